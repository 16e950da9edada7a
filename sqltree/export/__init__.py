"""A model as SQL, or as a Polars expression."""
