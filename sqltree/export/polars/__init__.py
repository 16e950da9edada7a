"""A model as a Polars expression."""
