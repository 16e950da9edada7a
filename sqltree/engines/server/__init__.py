"""Fitting, evaluating and scoring inside PostgreSQL, ClickHouse or Trino.

The statements are those of `engines/sql`. `profiles.py` has what differs between the three.
"""
