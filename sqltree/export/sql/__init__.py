"""A model as SQL: an expression, or a query, view, function or macro around one."""
