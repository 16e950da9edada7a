"""Matches the rows to be scored to a model, and checks them, before any engine sees them."""
