"""Training from inside DuckDB: `sqltree_fit`, and the versions of the models that it keeps."""
