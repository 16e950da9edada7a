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


def encode_text(schema: pa.Schema, groups: Sequence[FileGroup]) -> pa.Schema:
    """The schema with a dictionary for each column that all the files store as text."""
    encoded = pa.dictionary(pa.int32(), pa.string())
    return pa.schema(
        each.with_type(encoded) if all(group.stores_text(each.name) for group in groups) else each
        for each in schema
    )


def share_out(
    groups: tuple[FileGroup, ...], parts: int
) -> Iterator[tuple[tuple[FileGroup, ...], slice]]:
    """Each part's files, and which of their row groups it reads. Files stay whole if they can."""
    singles = tuple(single for group in groups for single in group.one_by_one())
    for part in range(parts):
        turns = slice(part, None, parts)
        yield (singles[turns], slice(None)) if len(singles) >= parts else (groups, turns)


def parquet_batches(
    file: File, names: Sequence[str], encoded: Sequence[str] = (), part: slice | None = None
) -> Iterator[pa.RecordBatch]:
    """The columns of text that are `encoded` come as dictionaries.

    A `part` of the row groups is decoded by the caller's thread alone, since others take the rest.
    """
    # Each request to a store is slow, so a row group's columns are fetched together.
    options: dict[str, Any] = (
        {"pre_buffer": True} if file.is_remote else {"buffer_size": _BUFFER_BYTES}
    )
    with parquet_reader(file, read_dictionary=encoded, **options) as reader:
        row_groups = list(range(reader.num_row_groups))[part or slice(None)]
        if file.is_remote:
            for row_group in row_groups:
                yield from reader.iter_batches(BATCH_ROWS, [row_group], names)
        elif row_groups:
            yield from reader.iter_batches(BATCH_ROWS, row_groups, names, use_threads=not part)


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
