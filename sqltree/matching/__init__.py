"""Matches the rows to be scored to a model, and checks them, before any engine sees them.

Start at `opening.open_scoring_data`. What it gives, and what engines take, is `rows.MatchedRows`.
"""
