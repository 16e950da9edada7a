"""A table or a query of a SQLite file, through the standard library.

SQLite stores any value in any column, and has no dates or booleans. So a column's type is settled
by its declaration together with what it holds. ADBC's driver would guess from the first rows alone.
"""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.sources.schemas import check_names
from sqltree.sources.source import ArrowStream
from sqltree.sources.streams import stream_of
from sqltree.storage.library_errors import reading

_BATCH_VALUES = 2**18
_STEPS_BETWEEN_SIGNALS = 1_000_000
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_SPACE_BEFORE_ZONE = re.compile(r"\s+(?=[Z+-])")
_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_MAX_DIGITS = 38
# For a column that holds nothing, by the first that its declaration contains, as in SQLite.
_AFFINITIES = {
    "INT": pa.int64(),
    **dict.fromkeys(("CHAR", "CLOB", "TEXT"), pa.string()),
    **dict.fromkeys(("REAL", "FLOA", "DOUB"), pa.float64()),
}

_Contents: TypeAlias = set[str]
"""A column's storage classes, with "clock" and "zone" if the text of any of its dates has one."""


def open_sqlite(path: Path, selection: Selection) -> ArrowStream:
    description = selection.description
    with reading(description), _connected(path) as connection:
        if selection.query:
            sql = selection.query
        else:
            listed = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
            bare = connection.execute(listed).fetchall()
            tables = [*bare, *(("main", name) for (name,) in bare)]
            sql = f"SELECT * FROM {quote_name(*selection.find_table(tables))}"
        # Only a view tells what a query's columns were declared as. A temporary one is in memory.
        connection.execute(f"CREATE TEMP VIEW sqltree_rows AS {sql}")
        columns = connection.execute("PRAGMA temp.table_info(sqltree_rows)").fetchall()
        names = [name for _, name, *_ in columns]
        check_names([_name_in_query(name, names) for name in names], description)
        aliases = ", ".join(f"c{at}" for at in range(len(names)))
        rows = f"WITH sqltree_query({aliases}) AS (\n{sql}\n)"
        declarations = [declared.upper() for _, _, declared, *_ in columns]
        types = list(map(_column_type, declarations, _survey(connection, rows, declarations)))
    schema = pa.schema(zip(names, types, strict=True))

    def read(wanted: Sequence[str]) -> Iterator[pa.RecordBatch]:
        selected = ", ".join(f"c{names.index(name)} AS {quote_name(name)}" for name in wanted)
        with _connected(path) as connection:
            cursor = connection.execute(f"{rows} SELECT {selected} FROM sqltree_query")
            while batch := cursor.fetchmany(_BATCH_VALUES // len(wanted) + 1):
                values = zip(wanted, zip(*batch, strict=True), strict=True)
                yield pa.record_batch(
                    {n: _array(v, schema.field(n), description) for n, v in values}
                )

    stream = stream_of(schema, description, read)
    return replace(stream, origin=selection.origin("sqlite"), is_repeatable=False)


def _name_in_query(name: str, names: Sequence[str]) -> str:
    """A view calls a query's second column `a` "a:1"."""
    first = re.sub(r":\d+$", "", name)
    return first if first in names else name


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    # An engine may ask for each batch from another thread.
    uri = f"{path.as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
        # Python sees Ctrl-C only when it runs. The handler then raises, which stops the query.
        connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
        misused = _stand_in_for_collations(connection)
        try:
            yield connection
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT:
                raise
            if not misused:
                raise KeyboardInterrupt from None
        if misused:
            raise InputError(
                f"the query on '{path}' compares text by the collation {misused[0]!r}, which only "
                "the program that made the file has; add COLLATE BINARY to that comparison"
            )


def _stand_in_for_collations(connection: sqlite3.Connection) -> list[str]:
    """SQLite refuses a column whose collation it lacks, even if nothing is compared by it.

    A stand-in that is ever called stops the query, and adds its name to the list that is returned.
    """
    misused: list[str] = []

    def stop(name: str, *_texts: str) -> int:
        misused.append(name)
        connection.interrupt()
        return 0

    connection.execute("SELECT 1 FROM sqlite_master LIMIT 0")  # which loads the tables' collations
    for _, name in connection.execute("PRAGMA collation_list").fetchall():
        if name not in _COLLATIONS:
            connection.create_collation(name, partial(stop, name))
    return misused


def _survey(
    connection: sqlite3.Connection, rows: str, declarations: Sequence[str]
) -> list[_Contents]:
    """What each column holds. No text is decoded or compared, since it may never be needed."""

    def summarize(summaries: Sequence[str]) -> list[_Contents]:
        sql = f"{rows} SELECT {', '.join(summaries)} FROM sqltree_query"
        found = connection.execute(sql).fetchone()
        return [set((each or "null").split(",")) - {"null"} for each in found]

    def summarize_alone(summary: str) -> _Contents:
        """A computed column that fails will fail again when it is read, if it ever is."""
        try:
            return summarize([summary])[0]
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return set()

    summaries = [_summary(f"c{at}", declared) for at, declared in enumerate(declarations)]
    try:
        return summarize(summaries)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        summarize(["group_concat(NULL)"])  # so that a query which fails as a whole says so now
        return list(map(summarize_alone, summaries))


def _summary(column: str, declared: str) -> str:
    kind = f"typeof({column})"
    if declared.startswith(("DATE", "TIMESTAMP")):
        kind += (
            f" || CASE WHEN {kind} <> 'text' OR {column} NOT GLOB '*:*' THEN '' "
            f"WHEN {column} GLOB '*:*[Zz+-]*' THEN ',clock,zone' ELSE ',clock' END"
        )
    return f"group_concat(DISTINCT {kind})"


def _column_type(declared: str, classes: _Contents) -> pa.DataType:
    """A column that mixes numbers with text is taken for numbers, and fails if it is read."""
    if classes <= {"text", "clock", "zone"}:
        has_clock = declared == "DATE" and "clock" in classes
        if has_clock or declared.startswith(("DATETIME", "TIMESTAMP")):
            return pa.timestamp("us", "UTC" if "zone" in classes else None)
        if declared in ("DATE", "TIME"):
            return pa.date32() if declared == "DATE" else pa.time64("us")
    if declared in ("BOOL", "BOOLEAN") and classes <= {"integer"}:
        return pa.bool_()
    if (match := _DECIMAL.fullmatch(declared)) and classes <= {"integer", "real"}:
        digits, scale = int(match[1]), int(match[2] or 0)
        if max(scale, 1) <= digits <= _MAX_DIGITS:
            return pa.decimal128(digits, scale)
    held = {"real": pa.float64(), "integer": pa.int64(), "blob": pa.binary(), "text": pa.string()}
    types = [held[each] for each in held if each in classes]
    types += [each for sign, each in _AFFINITIES.items() if sign in declared]
    return types[0] if types else pa.null()


def _array(values: Sequence[Any], field: pa.Field, description: str) -> pa.Array:
    try:
        return _converted(values, field.type)
    except (ValueError, TypeError, ArithmeticError):
        for value in values:
            try:
                _converted([value], field.type)
            except (ValueError, TypeError, ArithmeticError):
                raise InputError(
                    f"column {field.name!r} of {description} is {field.type}, but holds "
                    f"{value!r:.60}; exclude it, or convert it in a query"
                ) from None
        raise


def _converted(values: Sequence[Any], target: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(target):  # stored as doubles, whose shortest text is what was inserted
        return pa.array([None if v is None else Decimal(repr(v)) for v in values], target)
    if pa.types.is_time(target):
        return pa.array([None if v is None else _parse_moment(v).time() for v in values], target)
    if pa.types.is_timestamp(target):
        return pa.array([None if v is None else _parse_moment(v) for v in values], target)
    if pa.types.is_date(target):
        return pa.array(values, pa.string()).cast(target)
    if pa.types.is_boolean(target):
        return pa.array(values, pa.int64()).cast(target)
    return pa.array(values, target)


def _parse_moment(text: str) -> datetime:
    """As SQLite's `datetime` reads it, but to the microsecond. An offset gives the time in UTC."""
    text = _SPACE_BEFORE_ZONE.sub("", str.upper(text).strip())
    if text[2:3] == ":":
        text = f"2000-01-01 {text}"
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment
