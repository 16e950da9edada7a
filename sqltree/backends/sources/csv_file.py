"""CSV files, which DuckDB reads for every local backend."""

import glob
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from sqltree.backends.csv_options import Csv
from sqltree.backends.sources.failures import reading
from sqltree.backends.sources.file_streams import concatenate
from sqltree.backends.sources.paths import FileSet
from sqltree.backends.sources.records import ArrowStream
from sqltree.backends.sources.schemas import check_names
from sqltree.backends.sources.streams import relation_stream
from sqltree.errors import InputError
from sqltree.sqlgen.dialects import DUCKDB
from sqltree.sqlgen.quoting import text

# Left to guess these, the sniffer drops whatever lines do not fit its guess.
_EVERY_LINE_COUNTS = {"header": True, "skip": 0, "comment": ""}
# The sniffer keeps all that it has read until memory runs short, and each thread has buffers.
_LIMITS: dict[str, Any] = {"memory_limit": "200MB", "threads": 2}
_NOT_FOUND = (None, "(empty)")


def open_csv(files: FileSet, options: Csv, wanted: Collection[str]) -> ArrowStream:
    """Each file's types are detected from all of its rows, once."""
    reader = _connect(spill_directory="")
    # What the sniffer has read of a compressed file cannot be dropped, only spilled.
    with TemporaryDirectory(prefix="sqltree-") as directory, _connect(directory) as sniffer:
        return concatenate(files, lambda path: _open_file(sniffer, reader, path, options), wanted)


def _connect(spill_directory: str) -> Any:
    import duckdb

    connection = duckdb.connect(config=_LIMITS | {"temp_directory": spill_directory})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def _open_file(sniffer: Any, reader: Any, path: Path, options: Csv) -> ArrowStream:
    description = f"'{path}' as CSV"
    with reading(description):
        if not path.stat().st_size:
            raise InputError(f"'{path}' is empty; a CSV file starts with a line of column names")
        settings = _sniff(sniffer, path, options)
        names = _header(reader, path, settings)
        check_names(names, f"'{path}'")
        relation = reader.sql(_call("read_csv", path, settings))
        [counts] = relation.aggregate("count(COLUMNS(*))").fetchall()
    stream = relation_stream(relation, names, description)
    # DuckDB calls a column with no values text, which would clash with its kind elsewhere.
    fields = [
        field if count else field.with_type(pa.null())
        for field, count in zip(stream.schema, counts, strict=True)
    ]
    return replace(stream, schema=pa.schema(fields))


def _sniff(connection: Any, path: Path, options: Csv) -> dict[str, Any]:
    """Arguments for `read_csv` that leave it nothing to detect."""
    told = {
        "delim": options.delimiter,
        "decimal_separator": options.decimal,
        "encoding": options.encoding,
        "dateformat": options.date_format,
        "nullstr": ["", *options.null_values],
        **_EVERY_LINE_COUNTS,
    }
    sniff = _call("sniff_csv", path, told | {"sample_size": -1})
    [(delimiter, quote, escape, date_format, timestamp_format, columns)] = connection.sql(
        f"SELECT Delimiter, Quote, Escape, DateFormat, TimestampFormat, Columns {sniff}"
    ).fetchall()
    return told | {
        "auto_detect": False,
        "hive_partitioning": False,
        "columns": {column["name"]: column["type"] for column in columns},
        "delim": options.delimiter or delimiter,
        "quote": "" if quote in _NOT_FOUND else quote,
        "escape": "" if escape in _NOT_FOUND else escape,
        "dateformat": date_format,
        "timestampformat": timestamp_format,
    }


def _header(connection: Any, path: Path, settings: dict[str, Any]) -> list[str]:
    """The names as written: DuckDB renames those that repeat or differ only in case."""
    columns = dict.fromkeys(settings["columns"], "VARCHAR")
    as_text = settings | {"header": False, "columns": columns, "nullstr": None}
    [written] = connection.sql(_call("read_csv", path, as_text)).limit(1).fetchall()
    return [(name or "").strip() or made for name, made in zip(written, columns, strict=True)]


def _call(function: str, path: Path, arguments: dict[str, Any]) -> str:
    """As text, because a query with parameters is not streamed."""
    named = [f"{name} = {_sql(value)}" for name, value in arguments.items() if value is not None]
    return f"FROM {function}({_sql(glob.escape(str(path)))}, {', '.join(named)})"


def _sql(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_sql, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_sql(key)}: {_sql(item)}" for key, item in value.items()) + "}"
    return text(value, DUCKDB) if isinstance(value, str) else str(value)
