"""PostgreSQL, through psycopg."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.columns import Kind
from sqltree.sources.batches import BATCH_ROWS
from sqltree.sources.databases.postgres import complete_url, visible_tables
from sqltree.sources.databases.postgres_types import declared_decimal, fit_decimal
from sqltree.sources.extras import import_extra
from sqltree.sources.schemas import check_names
from sqltree.sources.servers.server import (
    Cause,
    Column,
    Relation,
    Server,
    Settings,
    alias_columns,
    from_rows,
    unusable_type,
)
from sqltree.sql.dialects import DIALECTS

# How each type is read plainly, and what it then is. Any other is its text.
_TYPES = {
    "bool": ("{}", pa.bool_()),
    "int2": ("{}", pa.int16()),
    "int4": ("{}", pa.int32()),
    "int8": ("{}", pa.int64()),
    "oid": ("{}::bigint", pa.int64()),
    "float4": ("{}", pa.float32()),
    "float8": ("{}", pa.float64()),
    "money": ("{}::numeric", pa.decimal128(21, 2)),
    "date": ("{}", pa.date32()),
    "time": ("{}", pa.time64("us")),
    "timetz": ("({} AT TIME ZONE 'UTC')::time", pa.time64("us")),
    "timestamp": ("{}", pa.timestamp("us")),
    "timestamptz": ("{}", pa.timestamp("us", "UTC")),
}
_UNUSABLE = ("bytea", "interval")
# In these, text has the order that its UTF-8 has.
_ENCODINGS = ("UTF8", "LATIN1", "SQL_ASCII")
# Compiling a model's SQL takes longer than running it, and cannot be cancelled.
_ALWAYS = {"jit": "off", "extra_float_digits": 3}
# By SQLSTATE, or by its class.
_CAUSES = {
    "42501": Cause.RIGHT,
    "25006": Cause.RIGHT,  # a read-only transaction, as on a replica
    "57014": Cause.TIMEOUT,
    "55P03": Cause.TIMEOUT,
    "53100": Cause.DISK,
    "53400": Cause.DISK,  # temp_file_limit
    "53200": Cause.MEMORY,
    "3F000": Cause.SCHEMA,
    "54": Cause.SIZE,
    "57": Cause.CONNECTION,
    "08": Cause.CONNECTION,
}


class PostgresServer(Server):
    dialect = DIALECTS["postgres"]
    title = "PostgreSQL"

    def describe(
        self, item: str, trained: Callable[[Sequence[str]], Mapping[str, Kind]]
    ) -> Relation:
        fields = self.call(lambda: self._describe(f"SELECT * FROM {item} AS given"))
        check_names([name for name, _, _ in fields], "the query")
        sql = alias_columns(item, len(fields))
        columns, unmeasured = {}, {}
        for position, (name, type_name, modifier) in enumerate(fields):
            stored = f"c{position}"
            columns[name] = _column_of(stored, type_name, modifier)
            if type_name == "numeric" and not declared_decimal(modifier):
                unmeasured[name] = stored
        return Relation(sql, columns | self._measure(sql, unmeasured))

    def list_tables(self) -> Iterable[tuple[str, ...]]:
        def list_them() -> Iterable[tuple[str, ...]]:
            with self.transaction({}) as cursor:
                return visible_tables(cursor)

        return self.call(list_them)

    @contextmanager
    def transaction(self, settings: Settings) -> Iterator[Any]:
        """A cursor, for use within `call`. In a caller's open transaction it has a savepoint."""
        import psycopg

        if self.client.broken and isinstance(self.spec.location, str):
            del self.client  # so that scratch tables can still be dropped
        wanted = {name: str(value) for name, value in {**_ALWAYS, **settings}.items()}
        # A caller's connection may give rows as dicts. Without parameters, `%` is plain text.
        with (
            self.client.transaction(),
            psycopg.RawCursor(self.client, row_factory=psycopg.rows.tuple_row) as cursor,
        ):
            found = _configure(cursor, wanted)
            yield cursor
            _configure(cursor, found)  # a savepoint's settings would outlast it

    def _connect(self, url: str, options: Mapping[str, str]) -> Any:
        psycopg = import_extra("psycopg", "postgres", "PostgreSQL")
        client = psycopg.connect(complete_url(url, options), autocommit=True)
        client.prepare_threshold = None  # a pooler may not keep prepared statements
        client.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return client

    def _rows(self, sql: str, settings: Settings) -> list[tuple[Any, ...]]:
        return self._query(sql, settings)[1]

    def _fetch(self, sql: str, settings: Settings) -> pa.Table:
        return pa.table(from_rows(*self._query(sql, settings)))

    def _stream(self, sql: str, settings: Settings) -> Generator[pa.RecordBatch, None, None]:
        with self.transaction(settings) as cursor:
            cursor.execute(f"DECLARE sqltree_rows NO SCROLL CURSOR FOR {sql}", binary=True)
            while rows := cursor.execute(f"FETCH {BATCH_ROWS} FROM sqltree_rows").fetchall():
                yield from_rows([column.name for column in cursor.description], rows)
            cursor.execute("CLOSE sqltree_rows")

    def _cancel(self) -> None:
        self.client.cancel_safe()

    def _find_cause(self, error: Exception) -> Cause:
        state = getattr(error, "sqlstate", None)
        if state is None:
            return Cause.CONNECTION if self.client.closed else Cause.OTHER
        return _CAUSES.get(state) or _CAUSES.get(state[:2], Cause.OTHER)

    def _query(self, sql: str, settings: Settings) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.transaction(settings) as cursor:
            cursor.execute(sql, binary=True, prepare=False)  # which also allows only one statement
            if cursor.description is None:
                return [], []
            return [column.name for column in cursor.description], cursor.fetchall()

    def _describe(self, sql: str) -> list[tuple[str, str, int]]:
        """Each column's name, type and modifier. Nothing runs, so `*` needs no grant."""
        import psycopg

        with self.transaction({}) as cursor:
            [(encoding,)] = cursor.execute("SHOW server_encoding").fetchall()
            if encoding not in _ENCODINGS:
                raise InputError(
                    f"the database's encoding is {encoding}, in which text has another order than "
                    "in UTF-8; give its URL, and use backend 'duckdb'"
                )
            libpq, codec = self.client.pgconn, self.client.info.encoding
            prepared = libpq.prepare(b"", sql.encode(codec))
            if prepared.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(prepared, codec)
            found = libpq.describe_prepared(b"")
            types = dict(
                cursor.execute(
                    "SELECT oid::bigint, typname::text FROM pg_type WHERE oid = ANY($1)",
                    [[found.ftype(at) for at in range(found.nfields)]],
                )
            )
            return [
                (found.fname(at).decode(codec), types[found.ftype(at)], found.fmod(at))
                for at in range(found.nfields)
            ]

    def _measure(self, rows: str, numerics: Mapping[str, str]) -> dict[str, Column]:
        """Of a numeric such as sum(amount), only the values tell whether a decimal holds it."""
        if not numerics:
            return {}
        items = []
        for stored in numerics.values():
            largest = f"max(abs(nullif({stored}, 'NaN')))"
            items += [f"max(scale({stored}))", f"length(ltrim(trunc({largest})::text, '0'))"]
            items.append(f"{largest} = 'Infinity'")
        [found] = self.rows(f"SELECT {', '.join(items)} FROM {rows}")
        columns = {}
        for at, (name, stored) in enumerate(numerics.items()):
            scale, whole_digits, is_infinite = found[3 * at : 3 * at + 3]
            decimal = fit_decimal(whole_digits or 0, scale or 0, spare_digits=2)
            if decimal and not is_infinite:
                columns[name] = _as_decimal(stored, decimal)
        return columns


def _configure(cursor: Any, settings: Mapping[str, str]) -> dict[str, str]:
    """Change settings for the transaction, and give the values that they had."""
    cursor.execute(
        "SELECT name, current_setting(name), set_config(name, value, true) "
        "FROM unnest($1::text[], $2::text[]) AS wanted (name, value)",
        [list(settings), list(settings.values())],
        prepare=False,
    )
    return {name: value for name, value, _ in cursor.fetchall()}


def _column_of(stored: str, type_name: str, modifier: int) -> Column:
    if type_name in _TYPES:
        template, arrow_type = _TYPES[type_name]
        return Column(stored, template.format(stored), arrow_type)
    if type_name == "numeric":
        decimal = declared_decimal(modifier)
        return (
            _as_decimal(stored, decimal)
            if decimal
            else Column(stored, f"{stored}::float8", pa.float64())
        )
    is_usable = not type_name.startswith("_") and type_name not in _UNUSABLE  # `_` marks an array
    arrow_type = pa.string() if is_usable else unusable_type(type_name, "PostgreSQL")
    return Column(stored, f"{stored}::text", arrow_type)


def _as_decimal(stored: str, decimal: pa.DataType) -> Column:
    return Column(stored, f"nullif({stored}, 'NaN')", decimal)
