"""A table or a query of PostgreSQL, through ADBC, which reads the binary form of COPY."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

import pyarrow as pa

from sqltree.errors import InputError, listing
from sqltree.sources.databases.postgres_types import (
    Column,
    column_of,
    convert_fetched,
    measured_decimal,
    measures,
)
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.sources.extras import import_extra
from sqltree.sources.schemas import check_names
from sqltree.sources.source import ArrowStream
from sqltree.sources.streams import stream_of
from sqltree.storage.credentials import remember_password
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import SourceSpec

# Without these, a server that has gone silent would be waited for without end.
_TIMEOUTS = {"keepalives_idle": "15", "keepalives_interval": "5", "keepalives_count": "3"}
_TABLES = """
    SELECT nspname::text, relname::text, pg_table_is_visible(pg_class.oid)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'"""
_FORBIDDEN_COLUMNS = """
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    AND NOT has_column_privilege(attrelid, attnum, 'SELECT')"""
# The classes of SQLSTATE for a bad value, a broken constraint, and a missing cast or privilege.
_REJECTIONS = ("22", "23", "42")


def complete_url(given: str, options: Mapping[str, str]) -> str:
    """The URL as libpq takes it, with any login in the storage options, and with timeouts."""
    url = re.sub(r"^[^:]*", "postgresql", given)
    timeouts = dict(_TIMEOUTS)
    if "PGCONNECT_TIMEOUT" not in os.environ:
        timeouts["connect_timeout"] = "10"
    added = {name: value for name, value in timeouts.items() if f"{name}=" not in url}
    added |= {name: value for name, value in options.items() if name in ("user", "password")}
    # The driver takes all text for UTF-8, and does not ask for it. The last value in a URL counts.
    added["client_encoding"] = "UTF8"
    return url + ("&" if "?" in url else "?") + urlencode(added, quote_via=quote)


@contextmanager
def connect(spec: SourceSpec) -> Iterator[Any]:
    """A cursor in a transaction, which is rolled back unless the caller commits it."""
    driver = import_extra("adbc_driver_postgresql.dbapi", "postgres", "PostgreSQL")
    remember_password(spec.location)
    url = complete_url(spec.location, spec.storage_options)
    connection = driver.connect(url, autocommit=True)  # its own transactions allow no savepoint
    try:
        cursor = connection.cursor()
        try:
            cursor.execute("BEGIN")
            # So that a value's text is exact, whatever the server's settings.
            cursor.execute("SET LOCAL extra_float_digits = 3")
            cursor.execute("SET LOCAL DateStyle = ISO")
            yield cursor
        finally:
            with suppress(Exception):  # a connection that was lost has said so already
                cursor.close()
    finally:
        with suppress(Exception):
            connection.close()


def attempt(cursor: Any, sql: str) -> list[tuple[Any, ...]] | None:
    """A query's rows, or None if its values or types are rejected. The transaction goes on."""
    cursor.execute("SAVEPOINT attempt")
    try:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []
    except cursor.connection.Error as error:
        if not (error.sqlstate or "").startswith(_REJECTIONS):
            raise
        cursor.execute("ROLLBACK TO SAVEPOINT attempt")
        return None


def visible_tables(cursor: Any) -> dict[tuple[str, ...], str]:
    """Each table's full name, under every name that leads to it."""
    cursor.execute(_TABLES)
    tables: dict[tuple[str, ...], str] = {}
    for schema, name, is_on_search_path in cursor.fetchall():
        tables[schema, name] = quote_name(schema, name)
        if is_on_search_path:
            tables[name,] = quote_name(schema, name)
    return tables


def open_postgres(
    spec: SourceSpec, selection: Selection, is_copied: Callable[[str], bool] = lambda _: False
) -> ArrowStream:
    """A column that `is_copied` only passes to a result, so it is better as text than rounded."""
    description = selection.description
    with reading(description), _read_only(spec) as cursor:
        item = from_item(cursor, selection)
        stored = cursor.adbc_execute_schema(f"SELECT * FROM {item} AS rows")
        check_names(stored.names, description)
        # No statement that runs says *, which would need a grant on every column.
        aliases = {name: f"c{at}" for at, name in enumerate(stored.names)}
        rows = f"{item} AS rows({', '.join(aliases.values())})"
        columns = {field.name: column_of(aliases[field.name], field) for field in stored}
        unmeasured = {name: aliases[name] for name in columns if columns[name].needs_measuring}
        for name, found in _measure(cursor, rows, unmeasured).items():
            if decimal := measured_decimal(aliases[name], *found):
                columns[name] = decimal
            elif is_copied(name):
                columns[name] = Column(f"{aliases[name]}::text", pa.string())

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        arrays = [name for name in names if pa.types.is_list(columns[name].type)]
        selected = [f"{columns[name].sql} AS {aliases[name]}" for name in names]
        selected += [f"{_is_misshapen(aliases[name])} AS {aliases[name]}_shape" for name in arrays]
        with _read_only(spec) as cursor:
            if selection.table:
                _check_grants(cursor, item, names, description)
            cursor.execute(f"SELECT {', '.join(selected)} FROM {rows}")
            with cursor.fetch_record_batch() as reader:
                for batch in reader:
                    for name in arrays:
                        _check_shape(batch[f"{aliases[name]}_shape"], name)
                    yield pa.record_batch(
                        {name: _values(batch[aliases[name]], name, columns[name]) for name in names}
                    )

    schema = pa.schema((name, column.type) for name, column in columns.items())
    stream = stream_of(schema, description, read)
    return replace(stream, origin=selection.origin("postgresql"), is_repeatable=False)


@contextmanager
def _read_only(spec: SourceSpec) -> Iterator[Any]:
    with connect(spec) as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        yield cursor


def from_item(cursor: Any, selection: Selection) -> str:
    if selection.query:
        return f"(\n{selection.query}\n)"
    tables = visible_tables(cursor)
    return tables[selection.find_table(tables)]


def _measure(cursor: Any, rows: str, aliases: Mapping[str, str]) -> dict[str, tuple[Any, ...]]:
    """A column that cannot be read is left out. It fails again later, if it is needed at all."""
    if not aliases:
        return {}
    if found := attempt(cursor, f"SELECT {', '.join(map(measures, aliases.values()))} FROM {rows}"):
        return {name: found[0][2 * at : 2 * at + 2] for at, name in enumerate(aliases)}
    alone = {n: attempt(cursor, f"SELECT {measures(c)} FROM {rows}") for n, c in aliases.items()}
    return {name: found[0] for name, found in alone.items() if found}


def _check_grants(cursor: Any, table: str, names: Sequence[str], description: str) -> None:
    """The server's own error does not say which columns."""
    cursor.execute(_FORBIDDEN_COLUMNS, (table,))
    if forbidden := [name for (name,) in cursor.fetchall() if name in names]:
        raise InputError(
            f"cannot read {description}: permission denied for {listing(forbidden)}; ask for a "
            "grant, or leave such columns out with exclude or keep"
        )


def _is_misshapen(array: str) -> str:
    """The driver would flatten an array, and forget where its subscripts start."""
    return f"(array_ndims({array}) > 1 OR array_lower({array}, 1) <> 1)"


def _check_shape(is_misshapen: pa.Array, name: str) -> None:
    if is_misshapen.true_count:
        raise InputError(
            f"column {name!r} has an array with several dimensions, or one that does not start at "
            "1; leave it out of keep, or cast it to text in a query"
        )


def _values(given: pa.Array, name: str, column: Column) -> pa.Array:
    try:
        return convert_fetched(given, column.type)
    except OverflowError:
        raise InputError(
            f"column {name!r} has a timestamp later than the year 294246, which cannot be read; "
            "make it 'infinity' in a query"
        ) from None
    except pa.ArrowInvalid:
        raise InputError(
            f"numeric column {name!r} has gained digits since it was measured as {column.type}; "
            "cast it in a query, to numeric(18, 4) or float8 for example"
        ) from None
