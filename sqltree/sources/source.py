"""The three forms in which data reaches an engine: Parquet files, an Arrow table or a stream.

Engines scan each form in their own way. Any other code reads all three with `batches`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.errors import InputError
from sqltree.model.columns import Field
from sqltree.sources.arrow_types import converted, field_of, is_binary
from sqltree.sources.partitions import Partitions, with_unstored
from sqltree.sources.schemas import Declarations
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading

BATCH_ROWS = 65_536


@dataclass(frozen=True, eq=False)
class DuckDBQuery:
    """A user's SELECT, which any DuckDB can run."""

    sql: str
    database: Path | None
    """The file whose tables it reads, if any."""
    storage_options: Mapping[str, str] = field(repr=False)
    columns: Mapping[str, str] = field(default_factory=dict)
    """DuckDB's type of each column, in order."""
    limits: dict[str, Any] = field(default_factory=dict)
    """Settings for a DuckDB of its own. They are filled in when an engine is opened."""


@dataclass(frozen=True, eq=False)
class _BaseSource:
    schema: pa.Schema
    """Unified over all files, with partition columns last."""
    description: str
    """What error messages call the data."""
    _: KW_ONLY
    spark: Any = None
    """The Spark session that the rows belong to, if they do."""
    files: FileSet | None = None
    """The files that the rows come from, if they are known."""
    lacking: Mapping[str, Sequence[File]] = field(default_factory=dict)
    """For each column that only some files store, the others. It is NULL in their rows."""
    declared: Declarations = field(default_factory=Declarations)
    origin: Mapping[str, object] = field(default_factory=dict)
    """For a job's record: the format, the location, and any table, query or version."""
    is_repeatable: bool = True
    """False if a second pass would succeed, but might find other rows."""
    queries: tuple[DuckDBQuery, ...] = ()
    """Those that reading the rows will run."""

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(field_of(field.name, field.type) for field in self.schema)

    def with_text(self, names: Collection[str]) -> Self:
        """The source with the binary columns among `names` read as UTF-8 text."""
        fields = [
            each.with_type(pa.string()) if each.name in names and is_binary(each.type) else each
            for each in self.schema
        ]
        return self if fields == list(self.schema) else self._with_schema(pa.schema(fields))

    def without(self, names: Collection[str]) -> Self:
        """The source with these columns left out."""
        fields = [each for each in self.schema if each.name not in names]
        return self if len(fields) == len(self.schema) else self._with_schema(pa.schema(fields))

    def _with_schema(self, schema: pa.Schema) -> Self:
        return replace(self, schema=schema)

    def batches(self, names: Sequence[str]) -> pa.RecordBatchReader:
        """The named columns in row order. With no names, the batches still count the rows."""
        schema = pa.schema([self.schema.field(name) for name in names])
        return pa.RecordBatchReader.from_batches(schema, self._conformed(schema))

    def _conformed(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with reading(self.description):
            for batch in self._read(list(dict.fromkeys(schema.names)) or self.schema.names[:1]):
                columns = [_column(batch, each) for each in schema]
                yield pa.record_batch(columns, schema=schema) if columns else batch.select([])

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        raise NotImplementedError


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


@dataclass(frozen=True, eq=False)
class ParquetFiles(_BaseSource):
    """Files that an engine reads by itself, as often as it likes."""

    groups: tuple[FileGroup, ...]
    """In row order. A column that a group lacks, and that is no partition, is NULL there."""
    partitions: Partitions
    rows: int

    @property
    def is_remote(self) -> bool:
        return any(group.is_remote for group in self.groups)

    def only(self, group: FileGroup) -> Self:
        """Some of the files, with the columns and types of all."""
        return replace(self, groups=(group,))

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for group in self.groups:
            present = set(group.schema.names)
            stored = {group.stored_names.get(name, name): name for name in names if name in present}
            for file in group.files:
                for batch in parquet_batches(file, list(stored)):
                    if group.stored_names and stored:
                        batch = batch.select(list(stored)).rename_columns(stored)
                    yield with_unstored(batch, names, file, self.partitions)


@dataclass(frozen=True, eq=False)
class ArrowTable(_BaseSource):
    """Data in memory."""

    table: pa.Table
    positional: bool = False
    """Whether the columns came without names, and were called x0, x1, ..."""

    @property
    def rows(self) -> int:
        return int(self.table.num_rows)

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        yield from self.table.select(names).to_batches(BATCH_ROWS)

    def _with_schema(self, schema: pa.Schema) -> Self:
        table = pa.table([_column(self.table, each) for each in schema], schema=schema)
        return replace(self, schema=schema, table=table)


@dataclass(frozen=True, eq=False)
class ArrowStream(_BaseSource):
    """Data of any size that can be relied on for one pass only."""

    read: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    """Given at least one name, batches with at least those columns, in any order."""
    frame: Any = None
    """The Polars LazyFrame behind the stream, if there is one."""
    query: DuckDBQuery | None = None
    """The query behind the stream, if an engine's own DuckDB could run it."""

    @property
    def rows(self) -> int:
        """Counting them uses up the pass."""
        return sum(batch.num_rows for batch in self.batches([]))

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        return self.read(names)

    def _with_schema(self, schema: pa.Schema) -> Self:
        return replace(self, schema=schema, frame=None)  # which still has the old columns


Source: TypeAlias = ParquetFiles | ArrowTable | ArrowStream


def _column(data: pa.Table | pa.RecordBatch, wanted: pa.Field) -> pa.Array:
    try:
        return converted(data.column(wanted.name), wanted.type)
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read column {wanted.name!r} as {wanted.type}: {error}") from error


def parquet_batches(file: File, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """A store is asked for a row group's columns together, since each request is slow."""
    with parquet_reader(file, pre_buffer=file.is_remote) as reader:
        for group in range(reader.num_row_groups) if file.is_remote else [None]:
            row_groups = None if group is None else [group]
            yield from reader.iter_batches(BATCH_ROWS, row_groups, names)


@contextmanager
def parquet_reader(file: File, *, pre_buffer: bool = False) -> Iterator[pq.ParquetFile]:
    """Pre-buffering holds in memory all of the row groups that one call reads."""
    with (
        reading(f"'{file}' as Parquet"),
        file.open() as stream,
        pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=pre_buffer) as reader,
    ):
        yield reader
