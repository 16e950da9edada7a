"""Parquet files that are stored alike, and reading one of them with pyarrow."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.sources.batches import BATCH_ROWS
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading

_BUFFER_BYTES = 2**16  # without a buffer, a row group's column is read whole, however large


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

    def stores_text(self, name: str) -> bool:
        position = self.schema.get_field_index(name)
        return position >= 0 and self.schema.field(position).type in (
            pa.string(),
            pa.large_string(),
        )

    def one_by_one(self) -> Iterator[Self]:
        """A group for each file."""
        return (replace(self, files=(file,)) for file in self.files)


def parquet_batches(
    file: File, names: Sequence[str], encoded: Sequence[str] = (), in_parallel: bool = True
) -> Iterator[pa.RecordBatch]:
    """The columns of text that are `encoded` come as dictionaries."""
    # Each request to a store is slow, so a row group's columns are fetched together.
    options: dict[str, Any] = (
        {"pre_buffer": True} if file.is_remote else {"buffer_size": _BUFFER_BYTES}
    )
    with parquet_reader(file, read_dictionary=encoded, **options) as reader:
        if file.is_remote:
            for row_group in range(reader.num_row_groups):
                yield from reader.iter_batches(BATCH_ROWS, [row_group], names, in_parallel)
        else:
            yield from reader.iter_batches(BATCH_ROWS, columns=names, use_threads=in_parallel)


@contextmanager
def parquet_reader(
    file: File, *, pre_buffer: bool = False, **options: object
) -> Iterator[pq.ParquetFile]:
    """Pre-buffering holds in memory all of the row groups that one call reads."""
    options |= {"coerce_int96_timestamp_unit": "us", "pre_buffer": pre_buffer}
    with (
        reading(f"'{file}' as Parquet"),
        file.open() as stream,
        pq.ParquetFile(stream, **options) as reader,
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
