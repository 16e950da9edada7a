"""A result's table in PostgreSQL. The rows go to a temporary table first, to be checked there."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sqltree.errors import InputError, listing
from sqltree.results.modes import Mode
from sqltree.results.tables.checking import Found, Request, Rows, check_table
from sqltree.results.tables.filling import fill_table
from sqltree.results.tables.postgres_types import plan_transfer
from sqltree.sources import Source
from sqltree.sources.databases.postgres import attempt, connect, from_item, visible_tables
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.storage.credentials import shown
from sqltree.storage.locations import SourceSpec, is_postgres

_MAX_NAME_BYTES = 63
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_INTEGERS = ("smallint", "integer", "bigint")
_STAGED = "sqltree_scored"
_COLUMNS = """
    SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ORDER BY attnum"""
# Not pg_partition_tree, which would lock them as if the source had read them.
_WITH_PARTITIONS = """
    WITH RECURSIVE tree (relid) AS (
        SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM tree
        JOIN pg_inherits ON inhparent = relid JOIN pg_class ON oid = inhrelid AND relispartition)
    SELECT relid FROM tree"""
_SCANS_SO_FAR = f"""
    SELECT sum(seq_scan + coalesce(idx_scan, 0))::bigint FROM pg_stat_xact_all_tables
    WHERE relid IN ({_WITH_PARTITIONS})"""
_DEPENDENT_TABLES = f"""
    SELECT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid IN ({_WITH_PARTITIONS}) AND confdeltype IN ('c', 'n', 'd')
    UNION SELECT inhrelid::regclass::text FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = to_regclass($1) AND NOT relispartition"""
_USERS_OF_COLUMN = """
    SELECT 1 FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refobjid = to_regclass($1) AND attname = $2
    AND classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass, 'pg_trigger'::regclass)"""
# ALTER TABLE waits for the table's readers, and every later reader then waits for it.
_LIMIT_WAIT = """
    SELECT set_config('lock_timeout', '10s', true) WHERE current_setting('lock_timeout') = '0'"""


def check(spec: SourceSpec, request: Request, kept: Iterable[pa.Field]) -> None:
    """A rehearsal, in a transaction that is rolled back."""
    for field in kept:
        check_column_name(field.name)
        plan_transfer(field)
    with connect(spec) as cursor:
        table = PostgresTable(cursor, request, find_full_name(cursor, request.selection))
        cursor.execute(f"CREATE TEMPORARY TABLE {_STAGED} ()")
        table.wait_for_turn()
        if not check_table(table, request):
            cursor.execute(f"CREATE TABLE {table.name} ()")


def load(spec: SourceSpec, request: Request, scored: Source) -> int:
    with connect(spec) as cursor:
        # Each statement must see what the writer before this one has committed.
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        table = PostgresTable(cursor, request, find_full_name(cursor, request.selection))
        written = table.fill(_stage(cursor, scored))
        cursor.execute("COMMIT")
    return written


def is_read_by(data: object, spec: SourceSpec, selection: Selection) -> bool:
    if not (isinstance(data, SourceSpec) and is_postgres(data)):
        return False
    with connect(spec) as cursor:
        name = find_full_name(cursor, selection)
        database = _identify_database(cursor)
    with connect(data) as cursor:
        if _identify_database(cursor) != database:
            return False
        cursor.execute("SET TRANSACTION READ ONLY")
        source = f"{from_item(cursor, Selection.parse(data, shown(data.location)))} AS rows"
        return PostgresTable(cursor, Request(selection, Mode.DEFAULT, ()), name).is_read_by(source)


def _identify_database(cursor: Any) -> object:
    """Many URLs can lead to one database."""
    cursor.execute("SELECT current_database()::text, pg_postmaster_start_time()")
    return cursor.fetchall()


def find_full_name(cursor: Any, selection: Selection) -> str:
    """The name of the table that a read would find, or else of a new one in the current schema."""
    tables = visible_tables(cursor)
    if found := selection.match_table(tables):
        return tables[found]
    for part in selection.table or ():
        _check_length(part)
    cursor.execute("SELECT current_schema()::text")
    [(current,)] = cursor.fetchall()
    parts = selection.table or ()
    return quote_name(*parts) if len(parts) == 2 else quote_name(current or "public", *parts)


def _stage(cursor: Any, scored: Source) -> Rows:
    """Send the rows to a temporary table, and give a query that restores their names and types."""
    transfers = {field.name: plan_transfer(field) for field in scored.schema}
    declared, restored = [], []
    for at, (name, transfer) in enumerate(transfers.items()):
        check_column_name(name)
        declared.append(f"c{at} {transfer.sent_type_name}")
        restored.append(f"{transfer.restore(f'c{at}')} AS {quote_name(name)}")
    cursor.execute(f"CREATE TEMPORARY TABLE {_STAGED} ({', '.join(declared)}) ON COMMIT DROP")
    read = pa.schema((name, each.read_as) for name, each in transfers.items())
    sent = pa.schema((f"c{at}", each.sent_as) for at, each in enumerate(transfers.values()))
    for batch in replace(scored, schema=read).batches(read.names):
        renamed = batch.rename_columns(sent.names).cast(sent)
        cursor.adbc_ingest(_STAGED, renamed, mode="append", temporary=True)
    cursor.execute(f"ANALYZE pg_temp.{_STAGED}")
    return Rows(
        f"(SELECT {', '.join(restored)} FROM pg_temp.{_STAGED}) AS scored",
        {name: each.type_name for name, each in transfers.items()},
    )


def check_column_name(name: str) -> None:
    if name in _SYSTEM_COLUMNS:
        raise InputError(
            f"PostgreSQL keeps the name {name!r} for a system column of every table; "
            "rename that column, or leave it out of keep"
        )
    _check_length(name)


def _check_length(name: str) -> None:
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise InputError(
            f"PostgreSQL would cut the name {name!r} to {_MAX_NAME_BYTES} bytes; "
            "give a shorter one, or leave that column out"
        )


class PostgresTable:
    text_type = "text"

    def __init__(self, cursor: Any, request: Request, name: str) -> None:
        self._cursor = cursor
        self._request = request
        self.name = name

    def fill(self, rows: Rows) -> int:
        self.wait_for_turn()
        if self._request.mode is not Mode.APPEND and check_table(self, self._request):
            # Other programs may read, but not write between the checks and the changes.
            self._cursor.execute(f"LOCK TABLE {self.name} IN SHARE ROW EXCLUSIVE MODE")
        return fill_table(self, self._request, rows)

    def is_read_by(self, source: str) -> bool:
        """Whether a FROM item reads the table or one of its partitions."""
        return self._is_planned_by(source) or self._is_read_by_function(source)

    def _is_planned_by(self, source: str) -> bool:
        """Planning locks each table behind it, even through views, and even if no row is wanted."""
        self.query(f"SELECT 1 FROM {source} LIMIT 0")
        return self._is_locked()

    def _is_locked(self) -> bool:
        locked = self.query(
            "SELECT relation::bigint FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 0"
        )
        return not self._list_partitions().isdisjoint(oid for (oid,) in locked)

    def _list_partitions(self) -> set[int]:
        """The ids of the table and of its partitions."""
        found = self.query(f"SELECT oid::bigint FROM ({_WITH_PARTITIONS}) AS t(oid)", self.name)
        return {oid for (oid,) in found}

    def _is_read_by_function(self, source: str) -> bool:
        """No plan shows what a function in FROM reads, so the source's first row is fetched."""
        # Without a parameter, ADBC would wrap EXPLAIN in a COPY, which cannot take it.
        first_row = f"SELECT 1 FROM {source} LIMIT $1::text::integer"
        if not any("Function Scan" in line for (line,) in self.query(f"EXPLAIN {first_row}", "1")):
            return False
        before = self.query(_SCANS_SO_FAR, self.name)
        self.query(first_row, "1")
        return self.query(_SCANS_SO_FAR, self.name) != before

    def wait_for_turn(self) -> None:
        """One call of sqltree's writes a table at a time, even a table that is yet to be made."""
        self.query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))", self.name)

    def query(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        self._cursor.execute(sql, parameters or None)
        return list(self._cursor.fetchall())

    def change(self, sql: str) -> int:
        self._cursor.executemany(sql, None)  # `execute` counts no rows
        return int(self._cursor.rowcount)

    def quote(self, column: str) -> str:
        return quote_name(column)

    def find(self) -> Found | None:
        found = self.query(
            "SELECT relkind IN ('r', 'p'), obj_description(oid, 'pg_class'), "
            "row_security_active(oid) FROM pg_class WHERE oid = to_regclass($1)",
            self.name,
        )
        if not found:
            return None
        [(is_table, comment, may_hide_rows)] = found
        if may_hide_rows and self._request.mode is not Mode.APPEND:
            self._request.refuse(
                "row security may hide some of its rows from this role, and those would not be "
                "replaced; write as a role that it does not apply to, or pass mode='append'"
            )
        return Found(is_table, comment)

    def types(self) -> dict[str, str]:
        return dict(self.query(_COLUMNS, self.name))

    def cast(self, column: str, given: str, wanted: str) -> str:
        """By way of text, which joins any two types, and keeps all the digits of a double."""
        if given.startswith("numeric") and wanted == "numeric":  # which needs no rewrite
            return f"{column}::numeric"
        if wanted in _INTEGERS:  # which do not read '1.00'
            return f"{column}::text::numeric::{wanted}"
        return f"{column}::text::{wanted}"

    def fits(self, rows: Rows, column: str, wanted: str) -> bool:
        value, given = quote_name(column), rows.types[column]
        back = self.cast(self.cast(value, given, wanted), wanted, given)
        changed = f"SELECT 1 FROM {rows.sql} WHERE {back} IS DISTINCT FROM {value} LIMIT 1"
        return attempt(self._cursor, changed) == []

    def add_column(self, column: str, wanted: str) -> None:
        self._alter(f"ADD COLUMN {quote_name(column)} {wanted}")

    def wider_type(self, old: str, new: str) -> str:
        return new

    def retype(self, column: str, wanted: str, value: str) -> bool:
        if self.query(_USERS_OF_COLUMN, self.name, column):
            return False
        self._alter(f"ALTER {quote_name(column)} TYPE {wanted} USING {value}")
        return True

    def set_comment(self, comment: str) -> None:
        attempt(self._cursor, f"COMMENT ON TABLE {self.name} IS '{comment}'")

    def check_deletable(self) -> None:
        if dependents := sorted(name for (name,) in self.query(_DEPENDENT_TABLES, self.name)):
            self._request.refuse(
                f"deleting its rows would also change {listing(dependents)}, by a foreign key or "
                "by inheritance; pass mode='update' with a key that is unique"
            )

    def _alter(self, action: str) -> None:
        self.query(_LIMIT_WAIT)
        self.change(f"ALTER TABLE {self.name} {action}")
