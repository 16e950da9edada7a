"""A source as a LazyFrame. This is the only place where Polars meets the user's files and types."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from sqltree.engines.polars.session import PolarsSession
from sqltree.errors import EngineError, InputError
from sqltree.export.polars.columns import importable_type, polars_type
from sqltree.sources import ArrowTable, ParquetFiles, Source, SourceVisitor
from sqltree.sources.arrow_types import convert, holds, is_interval
from sqltree.sources.file_groups import FileGroup
from sqltree.sources.parquet import name_damaged_file

# Polars 1.x keeps only the text of what a stream raises.
_WRAPPED_ERROR = re.compile(r"Python source, exception: InputError: (.*)")


def scan(source: Source, names: Sequence[str]) -> pl.LazyFrame:
    """The named columns, as in0, in1, ..., in row order and with NaN kept.

    Numbers have their unified type and text is String. A timestamp counts µs at scale 6 and ns at
    scale 9, in UTC if it is zoned; a Time counts ns at either scale. With no names there is one
    column of nulls, called `nothing`. The frame of a stream can be run once, unless the stream is
    a LazyFrame.
    """
    if not names:
        return pl.LazyFrame().select(nothing=pl.repeat(None, source.rows))
    return source.accept(_Scan(names))


@dataclass(frozen=True)
class _Scan(SourceVisitor[pl.LazyFrame]):
    names: Sequence[str]

    def visit_files(self, source: ParquetFiles) -> pl.LazyFrame:
        groups = _groups(source, self.names)
        return pl.concat(_scan_files(source, group, self.names) for group in groups)

    def visit_table(self, source: ArrowTable) -> pl.LazyFrame:
        return _imported(source.read_table(self.names)).lazy()

    def visit_stream(self, source: Source) -> pl.LazyFrame:
        frame = source.as_lazy_frame()
        if frame is None:
            return _scan_stream(source, self.names)
        # By position, since Polars takes some names for regular expressions.
        columns = [pl.nth(source.schema.get_field_index(name)) for name in self.names]
        return _select(frame, columns, source, self.names)


@contextmanager
def naming_files(session: PolarsSession, source: Source, names: Sequence[str]) -> Iterator[None]:
    """Put this around queries that scan `source`: Polars' errors seldom say which input failed.

    It costs nothing unless a query fails. Then each input is read alone, to find the culprit.
    """

    def read(file: Source, columns: Sequence[str]) -> None:
        session.collect(scan(file, columns).select(pl.all().hash().max()))

    try:
        yield
    except EngineError as error:
        if ours := _WRAPPED_ERROR.search(str(error)):
            raise InputError(ours[1]) from None
        name_damaged_file(source, names, read, "duckdb")
        if source.as_lazy_frame() is not None:
            for _ in source.batches(names):  # if the query fails alone too, this says so
                pass
        raise


def _groups(source: ParquetFiles, names: Sequence[str]) -> Iterator[FileGroup]:
    """Runs of files that one reader can take, and in which each partition is a constant."""
    partitions = [source.partitions[name] for name in names if name in source.partitions]
    for group in source.groups:
        # Polars refuses to read together two enums whose categories differ.
        if any(map(pa.types.is_dictionary, _stored_types(group, names))):
            yield from group.one_by_one()
            continue
        for _, files in groupby(group.files, lambda file: [each[file] for each in partitions]):
            yield replace(group, files=tuple(files))


def _scan_files(source: ParquetFiles, group: FileGroup, names: Sequence[str]) -> pl.LazyFrame:
    if _needs_arrow(group, names):
        return _scan_stream(source.only(group), names)

    def column(name: str) -> pl.Expr:
        if name in source.partitions:
            value = pa.repeat(source.partitions[name][group.files[0]], 1)
            return pl.lit(pl.Series(value)).first()  # a Python value would lose nanoseconds
        position = group.schema.get_field_index(name)
        return pl.nth(position) if position >= 0 else pl.lit(None)

    # Without statistics, because those of a float column leave out NaN.
    files = pl.scan_parquet(
        list(map(str, group.files)), glob=False, hive_partitioning=False, use_statistics=False
    )
    return _select(files, [column(name) for name in names], source, names)


def _needs_arrow(group: FileGroup, names: Sequence[str]) -> bool:
    """Whether Polars' own reader would refuse these files, or could change a result."""
    return (
        group.is_remote  # it would look for credentials of its own
        or group.claims_order  # Polars would believe it, and take the first value for the least
        or group.miscounts_rows  # Polars would believe that too
        or not group.int96.isdisjoint(names)  # they would overflow nanoseconds
        or not group.byte_stream_split.isdisjoint(names)
        or any(holds(stored, _prevents_opening) for stored in group.schema.types)
        or any(
            pa.types.is_time(stored)  # 24:00:00 would become null
            or pa.types.is_duration(stored)  # seconds would become milliseconds
            or pa.types.is_decimal256(stored)
            or isinstance(stored, pa.BaseExtensionType)  # no stable call gives their values
            for stored in _stored_types(group, names)
        )
    )


def _prevents_opening(stored: pa.DataType) -> bool:
    """An interval, or a zone that is an offset, even in a column that is not read."""
    if pa.types.is_timestamp(stored):
        return bool(stored.tz) and stored.tz.startswith(("+", "-"))
    return is_interval(stored)


def _stored_types(group: FileGroup, names: Sequence[str]) -> list[pa.DataType]:
    wanted = set(names)
    return [field.type for field in group.schema if field.name in wanted]


def _scan_stream(stream: Source, names: Sequence[str]) -> pl.LazyFrame:
    """Polars marks `register_io_source` unstable, but has no other way to take batches lazily."""

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in stream.batches(names):
            frame = _imported(batch[:limit])
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame.select(columns) if columns else frame
            if limit is not None:
                limit -= batch.num_rows
                if limit <= 0:
                    return

    schema = {f"in{i}": polars_type(stream.schema.field(name).type) for i, name in enumerate(names)}
    return register_io_source(read, schema=schema)


def _imported(data: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    columns = {}
    for position, (name, column) in enumerate(zip(data.column_names, data.columns, strict=True)):
        series = pl.Series(convert(column, importable_type(column.type)))
        if series.dtype == pl.Time and series.null_count() > column.null_count:
            raise InputError(
                f"column {name!r} holds the time 24:00:00, which Polars cannot; "
                "replace it, or use backend 'duckdb'"
            )
        columns[f"in{position}"] = series
    return pl.DataFrame(columns)


def _select(
    frame: pl.LazyFrame, columns: Sequence[pl.Expr], source: Source, names: Sequence[str]
) -> pl.LazyFrame:
    selected = {
        f"in{position}": column.cast(polars_type(source.schema.field(name).type))
        for position, (column, name) in enumerate(zip(columns, names, strict=True))
    }
    # Added and then picked, so that constants alone still fill every row.
    return frame.with_columns(**selected).select(list(selected))
