"""Parquet files that are stored alike, and reading one of them with pyarrow."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.sources.batches import BATCH_ROWS
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading


@dataclass(frozen=True)
class FileGroup:
    """Consecutive files that store the same columns in the same order and types."""

    schema: pa.Schema
    files: tuple[File, ...]
    int96: frozenset[str] = frozenset()
    """The columns of timestamps in the legacy form, which readers give different units."""
    byte_stream_split: frozenset[str] = frozenset()
    """The columns of fixed-length values in that encoding, which only pyarrow decodes."""
    claims_order: bool = False
    """Whether a footer says that the rows are sorted."""
    miscounts_rows: bool = False
    """Whether a footer's total of rows is not that of its row groups."""
    stored_names: Mapping[str, str] = field(default_factory=dict)
    """For a column that these files know by another name, that name."""

    @property
    def is_remote(self) -> bool:
        return any(file.is_remote for file in self.files)

    def one_by_one(self) -> Iterator[Self]:
        """A group for each file."""
        return (replace(self, files=(file,)) for file in self.files)


def parquet_batches(file: File, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    with parquet_reader(file, pre_buffer=file.is_remote) as reader:
        if file.is_remote:
            # Each request to a store is slow, so a row group's columns are fetched together.
            for row_group in range(reader.num_row_groups):
                yield from reader.iter_batches(BATCH_ROWS, [row_group], names)
        else:
            yield from reader.iter_batches(BATCH_ROWS, columns=names)


@contextmanager
def parquet_reader(file: File, *, pre_buffer: bool = False) -> Iterator[pq.ParquetFile]:
    """Pre-buffering holds in memory all of the row groups that one call reads."""
    with (
        reading(f"'{file}' as Parquet"),
        file.open() as stream,
        pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=pre_buffer) as reader,
    ):
        yield reader


def columns_with_bounds(file: File) -> set[str] | None:
    """The columns whose least and greatest values are in the footer, or None if it has no rows."""
    with parquet_reader(file) as reader:
        footer = reader.metadata
    if not any(footer.row_group(at).num_rows for at in range(footer.num_row_groups)):
        return None
    chunks = map(footer.row_group(0).column, range(footer.num_columns))
    bounded = (each for each in chunks if each.statistics and each.statistics.has_min_max)
    return {each.path_in_schema for each in bounded}
