"""The two passes over a CSV file, both of which take batches of text from DuckDB's reader.

The columns of a batch are stacked into one before any SQL looks at the values. With an expression
for each column, DuckDB would need gigabytes to plan and run a query on a wide file.
"""

import glob
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from sqltree.errors import warn
from sqltree.sources.csv.column_types import Conversion, FormatCount
from sqltree.sources.csv.formats import ValueFormat, cleaned, count_query, literal
from sqltree.sources.csv.layout import (
    MAX_LINE_BYTES,
    CsvLayout,
    check_ending,
    check_lines,
    compression_of,
    open_text,
)
from sqltree.sources.csv.options import Csv
from sqltree.sources.source import ArrowStream
from sqltree.storage.library_errors import reading

if TYPE_CHECKING:
    from sqltree.storage.duckdb_filesystem import RemoteFiles

_BATCH_VALUES = 2**20  # enough to outweigh the planning of a query for each batch
# A compressed file's buffers cannot be evicted, and six of DuckDB's own size fill the memory limit.
_BUFFER_BYTES = 8_000_000
_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum):?\s*")


class CsvReader:
    """A private DuckDB that reads files with the same options."""

    def __init__(self, options: Csv) -> None:
        self._options = options
        # Each thread has its own buffers.
        self._database = duckdb.connect(config={"threads": 2, "temp_directory": ""})
        self._database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")

    def count_formats(self, layout: CsvLayout) -> tuple[CsvLayout, dict[str, list[FormatCount]]]:
        """Check every line, and count each column's formats. The layout may turn out irregular."""
        with reading(f"'{layout.file}' as CSV"):
            check_ending(layout)
            # DuckDB 1.5 may cut its own message in the middle of a character.
            with suppress(duckdb.Error, OSError, UnicodeError):
                return layout, self._count_formats(layout)
            # DuckDB reads an irregular file only in a mode that lets ragged rows through too.
            check_lines(layout)
            layout = replace(layout, is_regular=False)
            return layout, self._count_formats(layout)

    def stream(self, layout: CsvLayout, conversions: Mapping[str, Conversion]) -> ArrowStream:
        """The converted columns of a file."""

        def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            groups: dict[Conversion, list[str]] = {}
            for name in names:
                groups.setdefault(conversions[name], []).append(name)
            markers = {name: conversions[name].marker for name in names}
            for batch in self._text_batches(layout, markers):
                columns = {}
                for conversion, group in groups.items():
                    values = self._convert(batch.select(group), conversion)
                    for at, name in enumerate(group):
                        columns[name] = values.slice(at * len(batch), len(batch))
                yield pa.record_batch(columns)

        schema = pa.schema((name, each.arrow_type) for name, each in conversions.items())
        return ArrowStream(schema, f"'{layout.file}' as CSV", read)

    @cached_property
    def _remote(self) -> "RemoteFiles":
        from sqltree.storage.duckdb_filesystem import RemoteFiles

        return RemoteFiles(self._database)

    @contextmanager
    def _open_utf8(self, layout: CsvLayout) -> Iterator[tuple[str, str | None]]:
        """DuckDB's pattern for the file and its compression, or for a copy if it is not UTF-8."""
        file = layout.file
        if layout.encoding == "utf-8":
            pattern = self._remote.pattern_for(file) if file.is_remote else glob.escape(str(file))
            yield pattern, compression_of(file)
            return
        with TemporaryDirectory(prefix="sqltree-") as directory:
            path = Path(directory, "utf-8.csv")
            with (
                open_text(file, layout.encoding) as text,
                path.open("w", encoding="utf-8", newline="") as copy,
            ):
                shutil.copyfileobj(text, copy)
            yield glob.escape(str(path)), None

    def _count_formats(self, layout: CsvLayout) -> dict[str, list[FormatCount]]:
        query = count_query(self._options)
        totals: dict[tuple[int, int, str], tuple[int, str, str]] = {}
        last = ""
        for batch in self._text_batches(layout, dict.fromkeys(layout.names)):
            last = batch[0][-1].as_py() or ""
            positions = [pa.repeat(at, len(batch)) for at in range(batch.num_columns)]
            stacked = _stacked(batch).append_column("position", pa.chunked_array(positions))
            found = self._database.register("stacked", stacked).execute(query).fetchall()
            for at, code, unit, rows, low, high in found:
                before = totals.get((at, code, unit), (0, low, high))
                totals[at, code, unit] = before[0] + rows, min(before[1], low), max(before[2], high)
        self._database.unregister("stacked")
        if _TOTAL.fullmatch(last):
            warn(f"the last row of '{layout.file}' starts with {last!r}; remove it if it is a sum")
        counts: dict[str, list[FormatCount]] = {name: [] for name in layout.names}
        for (at, code, unit), total in sorted(totals.items()):
            count = FormatCount(layout.file, ValueFormat(code), unit, *total)
            counts[layout.names[at]].append(count)
        return counts

    def _convert(self, batch: pa.RecordBatch, conversion: Conversion) -> pa.Array:
        values = self._database.from_arrow(_stacked(batch))
        for step in (cleaned(self._options, trim=conversion.trim), *conversion.steps):
            values = values.project(f"{step} AS value")
        return values.to_arrow_table()["value"].combine_chunks()

    def _text_batches(
        self, layout: CsvLayout, markers: Mapping[str, str | None]
    ) -> Iterator[pa.RecordBatch]:
        """Some columns of the rows that are not blank, each with NULL for its marker, if any."""
        width = len(layout.names)
        with self._open_utf8(layout) as (pattern, compression), self._database.cursor() as cursor:
            # Without a limit, DuckDB keeps the whole file in memory.
            cursor.execute(f"SET memory_limit = '{200 + width // 4}MB'")
            cursor.execute("SET enable_progress_bar = false")
            query = _text_query(layout, markers, pattern, compression)
            for batch in cursor.sql(query).to_arrow_reader(_BATCH_VALUES // width):
                yield batch.rename_columns(list(markers))


def _text_query(
    layout: CsvLayout, markers: Mapping[str, str | None], pattern: str, compression: str | None
) -> str:
    columns = {name: f"c{position}" for position, name in enumerate(layout.names)}
    # In a file of one column, a blank line is the only way to write a missing value.
    is_single = len(columns) == 1
    # DuckDB forgives a field too many if it is NULL, so `nullstr` is what no field can be.
    null, is_kept = "" if is_single else "\n", str(is_single)
    selected = [columns[name] for name in markers]
    if marker := next(filter(None, markers.values()), None):
        # Only DuckDB sees the quotes. It takes one marker for all columns, so the rest get it back.
        null = marker
        selected = [
            column if own else f"coalesce({column}, {literal(marker)})"
            for column, own in zip(selected, markers.values(), strict=True)
        ]
        # The short blank rows of an irregular file end in NULL too.
        tested = columns.values() if layout.is_regular else ["c0"]
        is_kept = f"list_count([{', '.join(tested)}]) < {len(tested)}"
    # The arguments are in the text because a query with parameters is not streamed.
    return f"""
        SELECT {", ".join(selected)}
        FROM read_csv({literal(pattern)},
            auto_detect = false, hive_partitioning = false, compression = '{compression or "none"}',
            delim = {literal(layout.delimiter)}, quote = '"', escape = '{layout.escape}',
            skip = {layout.skipped_rows}, header = {layout.has_header},
            columns = {dict.fromkeys(columns.values(), "VARCHAR")},
            nullstr = {literal(null)}, allow_quoted_nulls = {bool(marker) and layout.quotes_all},
            strict_mode = {layout.is_regular}, parallel = {layout.is_regular},
            null_padding = {not layout.is_regular},
            buffer_size = {_BUFFER_BYTES}, max_line_size = {MAX_LINE_BYTES})
        WHERE {is_kept} OR regexp_matches(concat(*COLUMNS(*)), '\\P{{Zs}}')"""


def _stacked(batch: pa.RecordBatch) -> pa.Table:
    return pa.table({"value": pa.chunked_array(batch.columns)})
