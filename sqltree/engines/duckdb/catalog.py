"""Statements on a caller's own DuckDB connection, and the names of what is in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from sqltree.errors import EngineError, InputError
from sqltree.masking import log_statement
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier
from sqltree.storage.library_errors import summarize_error


class Catalog:
    """A connection whose statements are logged, and whose failures carry them."""

    def __init__(self, connection: object) -> None:
        # dbt wraps a Python model's connection in an object that passes its methods on.
        connection = getattr(getattr(connection, "cursor", None), "__self__", connection)
        if not isinstance(connection, duckdb.DuckDBPyConnection):
            raise InputError(
                "connection must be a DuckDB connection, as duckdb.connect() gives; "
                f"got {type(connection).__name__}"
            )
        self.connection = connection

    def run(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        log_statement(sql)
        try:
            return self.connection.execute(sql, parameters).fetchall()
        except duckdb.Error as error:
            raise EngineError(f"DuckDB failed: {summarize_error(error)}", sql) from None

    def value(self, sql: str, *parameters: object) -> Any:
        [(value,)] = self.run(sql, *parameters)
        return value

    def here(self, name: str) -> str:
        """The full name that `name` has in the current database and schema."""
        [place] = self.run("SELECT current_database(), current_schema()")
        return qualified(*place, name)

    @property
    def is_read_only(self) -> bool:
        sql = "SELECT readonly FROM duckdb_databases() WHERE database_name = current_database()"
        return bool(self.value(sql))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Within an open transaction, the outcome is left to its owner."""
        # Trying BEGIN would abort an open transaction. Outside one, each statement has a new id.
        if self.value("SELECT txid_current()") == self.value("SELECT txid_current()"):
            yield
            return
        self.run("BEGIN")
        try:
            yield
        except BaseException:
            self.run("ROLLBACK")
            raise
        self.run("COMMIT")


def qualified(*parts: str) -> str:
    return ".".join(identifier(part, DUCKDB) for part in parts)
