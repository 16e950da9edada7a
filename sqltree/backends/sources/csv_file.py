"""CSV files, which DuckDB reads for every local backend."""

import glob
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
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

# Left to guess these, the sniffer drops whatever lines do not fit its guess.
_EVERY_LINE_COUNTS = {"header": True, "skip": 0, "comment": ""}
_NOT_FOUND = (None, "(empty)")


def open_csv(files: FileSet, options: Csv, wanted: Collection[str]) -> ArrowStream:
    """Each file's types are detected from all of its rows, once."""
    import duckdb

    connection = duckdb.connect(config={"temp_directory": ""})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return concatenate(files, lambda path: _open_file(connection, path, options), wanted)


def _open_file(connection: Any, path: Path, options: Csv) -> ArrowStream:
    description = f"'{path}' as CSV"
    with reading(description):
        if not path.stat().st_size:
            raise InputError(f"'{path}' is empty; a CSV file starts with a line of column names")
        pattern = glob.escape(str(path))
        settings = _sniff(connection, pattern, options)
        names = _header(connection, pattern, settings)
        check_names(names, f"'{path}'")
        relation = connection.read_csv(pattern, **settings)
        counts = relation.aggregate("count(COLUMNS(*))").fetchone()
    stream = relation_stream(relation, names, description)
    # DuckDB calls a column with no values text, which would clash with its kind elsewhere.
    fields = [
        field if count else field.with_type(pa.null())
        for field, count in zip(stream.schema, counts, strict=True)
    ]
    return replace(stream, schema=pa.schema(fields))


def _sniff(connection: Any, pattern: str, options: Csv) -> dict[str, Any]:
    """Arguments for `read_csv` that leave it nothing to detect."""
    nulls = ["", *options.null_values]
    told = {
        "delim": options.delimiter,
        "decimal_separator": options.decimal,
        "encoding": options.encoding,
        "dateformat": options.date_format,
        "nullstr": nulls,
    }
    given = {name: value for name, value in told.items() if value is not None} | _EVERY_LINE_COUNTS
    arguments = ", ".join(f"{name} = ${name}" for name in given)
    delimiter, quote, escape, date_format, timestamp_format, columns = connection.execute(
        "SELECT Delimiter, Quote, Escape, DateFormat, TimestampFormat, Columns "
        f"FROM sniff_csv($path, sample_size = -1, {arguments})",
        {"path": pattern, **given},
    ).fetchone()
    return {
        "auto_detect": False,
        "hive_partitioning": False,
        "header": True,
        "columns": {column["name"]: column["type"] for column in columns},
        "delimiter": delimiter,
        "quotechar": "" if quote in _NOT_FOUND else quote,
        "escapechar": "" if escape in _NOT_FOUND else escape,
        "date_format": date_format,
        "timestamp_format": timestamp_format,
        "decimal": options.decimal,
        "encoding": options.encoding,
        "na_values": nulls,
    }


def _header(connection: Any, pattern: str, settings: dict[str, Any]) -> list[str]:
    """The names as written: DuckDB renames those that repeat or differ only in case."""
    columns = dict.fromkeys(settings["columns"], "VARCHAR")
    as_text = settings | {"header": False, "columns": columns, "na_values": [""]}
    (written,) = connection.read_csv(pattern, **as_text).limit(1).fetchall()
    return [(name or "").strip() or made for name, made in zip(written, columns, strict=True)]
