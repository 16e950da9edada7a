"""A result's table in a DuckDB file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqltree.engines.duckdb.engine import open_duckdb
from sqltree.engines.duckdb.nanoseconds import for_writing
from sqltree.engines.duckdb.session import Session
from sqltree.engines.resources import Resources
from sqltree.errors import EngineError
from sqltree.results.tables.checking import Found, Request, Rows, check_table
from sqltree.results.tables.filling import fill_table
from sqltree.sources import Source
from sqltree.sources.databases.duckdb import tables_read
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import text
from sqltree.storage.file_kinds import database_in
from sqltree.storage.filesystem import locate
from sqltree.storage.locations import SourceSpec
from sqltree.storage.renames import move_file_unless_taken
from sqltree.storage.scratch import check_writable_directory, make_hidden_directory

_DECIMAL = re.compile(r"DECIMAL\(\d+,(\d+)\)")
_OTHER_SUFFIXES = (".csv", ".json", ".parquet", ".sqlite", ".sqlite3")
_CONNECTION_STRING = re.compile(r"(^|[\s;])(host|server|dbname|user|password|pwd)\s*=")


def check(spec: SourceSpec, request: Request, resources: Resources) -> None:
    file = locate(spec.location)
    if file.is_remote or (file.exists() and database_in(file) != "duckdb"):
        request.refuse("a result's table must be in a local DuckDB file or in PostgreSQL")
    if not file.exists():
        _check_new_name(spec, request)
        check_writable_directory(file.local_path)
        return
    with (
        open_duckdb(resources) as engine,
        _open_table(engine.session, file.local_path, request) as table,
    ):
        check_table(table, request)


def load(spec: SourceSpec, request: Request, resources: Resources, scored: Source) -> int:
    """A new file appears only with its table, and never in place of one that was made meanwhile."""
    path = locate(spec.location).local_path.resolve()
    if not path.exists():
        with make_hidden_directory(beside=path) as directory:
            new = Path(directory, "new.duckdb")
            written = _fill(new, request, resources, scored)
            if move_file_unless_taken(new, path):
                return written
    return _fill(path, request, resources, scored)


def is_read_by(data: object, spec: SourceSpec, selection: Selection) -> bool:
    file = locate(spec.location)
    if file.is_remote or not file.exists():
        return False
    read = {tuple(map(str.lower, table)) for table in tables_read(data, file.local_path)}
    return tuple(map(str.lower, _schema_and_name(selection))) in read


def _check_new_name(spec: SourceSpec, request: Request) -> None:
    """A DuckDB file may have any name, but these show that something else was meant."""
    name = os.fspath(spec.location).lower()
    is_connection = _CONNECTION_STRING.search(name) and not name.endswith((".duckdb", ".db"))
    if is_connection or name.endswith(_OTHER_SUFFIXES):
        request.refuse(
            "that would make a DuckDB file of this name; give one that ends in .duckdb, or a "
            "postgresql:// URL"
        )


def _fill(path: Path, request: Request, resources: Resources, scored: Source) -> int:
    with open_duckdb(resources) as engine, _open_table(engine.session, path, request) as table:
        session = engine.session
        select = engine.select_all_columns(scored)
        # Rows that had to be converted come as a stream, which can be read only once.
        is_streamed = for_writing(scored, scored.schema.names) is not scored
        rows = session.store(select) if is_streamed else f"({select})"
        types = {name: each for name, each, *_ in session.rows(f"DESCRIBE FROM {rows}")}
        session.execute(f"CREATE SCHEMA IF NOT EXISTS {table.schema}")
        table.load_indexes()
        return fill_table(table, request, Rows(rows, types))


@contextmanager
def _open_table(session: Session, path: Path, request: Request) -> Iterator["_DuckDBTable"]:
    """The table in a transaction, which commits on success and otherwise ends with the session."""
    session.open_for_writing(path)
    session.execute("SET SESSION TimeZone = 'UTC'")
    session.execute("BEGIN")
    try:
        yield _DuckDBTable(session, request)
        session.execute("COMMIT")
    except EngineError as error:  # such as a broken constraint, which is no fault of the engine
        request.refuse(str(error))


def _schema_and_name(selection: Selection) -> tuple[str, ...]:
    parts = tuple(selection.table or ())
    return parts if len(parts) == 2 else ("main", *parts)


class _DuckDBTable:
    text_type = "VARCHAR"

    def __init__(self, session: Session, request: Request) -> None:
        self._session = session
        schema, name = _schema_and_name(request.selection)
        [(database,)] = session.rows("SELECT current_database()")
        self.schema, self.name = quote_name(database, schema), quote_name(database, schema, name)
        self._is_this_table = (
            "database_name = current_database() "
            f"AND lower(schema_name) = lower({text(schema, DUCKDB)}) "
            f"AND lower(table_name) = lower({text(name, DUCKDB)})"
        )

    def load_indexes(self) -> None:
        """Insert no rows. Otherwise DuckDB 1.5 would take deleted keys for duplicates."""
        if self._has_index():
            column = quote_name(next(iter(self.types())))
            self.change(f"INSERT INTO {self.name} ({column}) SELECT NULL LIMIT 0")

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def change(self, sql: str) -> int:
        return sum(count for (count,) in self.query(sql))

    def quote(self, column: str) -> str:
        return quote_name(column)

    def find(self) -> Found | None:
        views = "(SELECT *, view_name AS table_name FROM duckdb_views())"
        found = self.query(
            f"SELECT true, comment FROM duckdb_tables() WHERE {self._is_this_table} "
            f"UNION ALL SELECT false, comment FROM {views} WHERE {self._is_this_table}"
        )
        return Found(*found[0]) if found else None

    def types(self) -> dict[str, str]:
        # Only the table's definition tells a generated column from one with a default.
        [(definition,)] = self.query(f"SELECT sql FROM duckdb_tables() WHERE {self._is_this_table}")
        columns = self.query(
            f"SELECT column_name, data_type FROM duckdb_columns() WHERE {self._is_this_table} "
            "ORDER BY column_index"
        )
        return {name: each for name, each in columns if not _is_generated(name, each, definition)}

    def cast(self, column: str, given: str, wanted: str) -> str:
        return f"TRY_CAST({column} AS {wanted})"

    def fits(self, rows: Rows, column: str, wanted: str) -> bool:
        value, given = quote_name(column), rows.types[column]
        back = self.cast(self.cast(value, given, wanted), wanted, given)
        return not self.query(
            f"SELECT 1 FROM {rows.sql} WHERE {back} IS DISTINCT FROM {value} LIMIT 1"
        )

    def add_column(self, column: str, wanted: str) -> None:
        self.change(f"ALTER TABLE {self.name} ADD COLUMN {quote_name(column)} {wanted}")

    def wider_type(self, old: str, new: str) -> str:
        scales = [int(match[1]) for match in map(_DECIMAL.fullmatch, (old, new)) if match]
        return f"DECIMAL(38,{max(scales)})" if len(scales) == 2 else new

    def retype(self, column: str, wanted: str, value: str) -> bool:
        if self._has_index():
            return False
        self.change(
            f"ALTER TABLE {self.name} ALTER {quote_name(column)} TYPE {wanted} USING {value}"
        )
        return True

    def set_comment(self, comment: str) -> None:
        self.change(f"COMMENT ON TABLE {self.name} IS '{comment}'")

    def check_deletable(self) -> None:
        """DuckDB's foreign keys do not cascade."""

    def _has_index(self) -> bool:
        return bool(self.query(f"SELECT 1 FROM duckdb_indexes() WHERE {self._is_this_table}"))


def _is_generated(column: str, type_name: str, definition: str) -> bool:
    names = f"{re.escape(column)}|{re.escape(quote_name(column))}"
    return bool(re.search(rf"(\(|, )({names}) {re.escape(type_name)} GENERATED ALWAYS", definition))
