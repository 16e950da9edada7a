"""`Source` and its four forms: Parquet files, a table in memory, a stream, a table in an engine.

Code outside this package never asks which form a source has. It asks what the source can do, or
has the source do it. An engine, which scans each form in its own way, passes a `SourceVisitor`.
The forms share this file because the visitor names them all, and each of them names the visitor.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.columns import Field
from sqltree.sources.arrow_types import convert, field_of, is_binary
from sqltree.sources.batches import BATCH_ROWS, CutCounts, Cuts, count_batch, has_values
from sqltree.sources.duckdb_query import DuckDBQuery
from sqltree.sources.file_groups import (
    FileGroup,
    columns_with_bounds,
    encode_text,
    parquet_batches,
    share_out,
)
from sqltree.sources.partitions import Partitions, with_unstored
from sqltree.sources.schemas import Declarations
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File, concurrently
from sqltree.storage.library_errors import reading

T = TypeVar("T")

DATABASE = "database"
"""The backend that works inside a server, and lets no row out."""

Projection: TypeAlias = Mapping[str, str | float | None]
"""For each column of a result: its name in a source, or its one value in all the rows."""


class SourceVisitor(ABC, Generic[T]):
    """A method for each form. A form whose method is not overridden is read as a stream."""

    @abstractmethod
    def visit_stream(self, source: "Source") -> T:
        """Rows that come from `batches`."""

    def visit_files(self, source: "ParquetFiles") -> T:
        return self.visit_stream(source)

    def visit_table(self, source: "ArrowTable") -> T:
        return self.visit_stream(source)

    def visit_engine_table(self, source: "EngineTable") -> T:
        return self.visit_stream(source)


@dataclass(frozen=True, eq=False)
class Owner:
    """An engine that alone may read some rows."""

    backend: str
    connection: Any
    """The caller's own connection to it."""
    refusal: str
    """The message for an attempt to read the rows in another way."""


class RowCheck(Protocol):
    """A check of a source's values, in the two ways that `Source.check` may run it."""

    def look_ahead(self, source: "Source") -> None:
        """Check now, reading as little as will do."""

    def watch(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str], description: str
    ) -> Iterator[pa.RecordBatch]:
        """Check the columns `names` of a stream's batches, while passing the batches on."""


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """Rows whose columns and types are known."""

    is_single_pass: ClassVar[bool] = False
    """Whether it can be relied on for one pass only."""
    knows_rows: ClassVar[bool] = False
    """Whether `rows` is known without reading them."""
    is_in_memory: ClassVar[bool] = False
    is_in_engine: ClassVar[bool] = False
    """Whether its rows stay in an engine, so that `batches` refuses."""

    schema: pa.Schema
    """Unified over all files, with partition columns last."""
    description: str
    """What error messages call the data."""
    _: KW_ONLY
    owner: Owner | None = None
    """The engine that the rows belong to: those of its own table, or of files that it wrote."""
    files: FileSet | None = None
    """The files that the rows come from, if they are known."""
    lacking: Mapping[str, Sequence[File]] = field(default_factory=dict)
    """For each column that only some files store, the others. It is NULL in their rows."""
    declared: Declarations = field(default_factory=Declarations)
    origin: Mapping[str, object] = field(default_factory=dict)
    """For a job's record: the format, the location, and any table, query or version."""
    positional: bool = False
    """Whether the columns came without names, and were called x0, x1, ..."""
    is_repeatable: bool = True
    """False if a second pass would succeed, but might find other rows."""
    queries: tuple[DuckDBQuery, ...] = ()
    """Those that reading the rows will run."""

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(field_of(field.name, field.type) for field in self.schema)

    @property
    def rows(self) -> int:
        """Unless it `knows_rows`, counting them takes a pass."""
        return sum(batch.num_rows for batch in self.batches([]))

    # Choosing and reading columns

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

    def batches(self, names: Sequence[str]) -> pa.RecordBatchReader:
        """The named columns in row order. With no names, the batches still count the rows."""
        schema = pa.schema([self.schema.field(name) for name in names])
        return pa.RecordBatchReader.from_batches(schema, self._read_as(schema))

    def divide(self, parts: int) -> Sequence["Source"]:
        """Up to so many sources that share out the rows. Their text may keep its dictionary."""
        return [self]

    def bring_here(self, subject: str) -> "Source":
        """The rows for a `subject` that needs them here. A server's table warns, or refuses."""
        return self

    def read_table(self, names: Sequence[str]) -> pa.Table:
        """The named columns, all in memory at once."""
        return self.batches(names).read_all()

    # Looking at values

    def check(self, check: RowCheck) -> Self:
        """The source to go on with. A stream allows no look ahead, so is checked as it is read."""
        check.look_ahead(self)
        return self

    def find_empty(self, names: Sequence[str], min_rows: int = 0) -> list[str]:
        """The named columns that have no value, or none if there are fewer than `min_rows` rows."""
        if self.rows < min_rows:
            return []
        return [
            name for name in names if not any(has_values(each[0]) for each in self.batches([name]))
        ]

    def find_empty_by_place(self, names: Sequence[str], min_rows: int) -> dict[str, list[str]]:
        """As `find_empty`, for each file or else for the whole, under its name in messages."""
        return {self.description: self.find_empty(names, min_rows)}

    def count_up_to(self, cuts: Cuts, *, first_only: bool) -> Iterator[CutCounts]:
        """Count values up to the cuts, a part of the rows at a time, or only in the first rows."""
        for batch in islice(self.batches(list(cuts)), 1 if first_only else None):
            yield count_batch(batch, cuts)

    def read_distinct(self, name: str, limit: int) -> Iterator[pa.Array]:
        """Chunks that hold each of a column's values, or at least `limit` different ones."""
        return (batch[name] for batch in self.batches([name]))

    # For engines

    @abstractmethod
    def accept(self, visitor: SourceVisitor[T]) -> T:
        """Call the visitor's method for this form."""

    def choose_backend(self, requested: str) -> str:
        """The backend that is to read the rows, given the one that the caller asked for."""
        if self.owner is None:
            return requested
        if requested not in ("auto", self.owner.backend):
            raise InputError(self.owner.refusal)
        return self.owner.backend

    @property
    def is_in_server(self) -> bool:
        return self.owner is not None and self.owner.backend == DATABASE

    @property
    def is_remote(self) -> bool:
        """Whether an engine would scan files in an object store."""
        return False

    def split_by_file(self) -> Iterator[tuple[File, Self]]:
        """Each file that an engine would scan by itself, and that file as a source."""
        return iter(())

    def has_int96(self, names: Collection[str]) -> bool:
        """Whether an engine would find any of these columns in Parquet's legacy timestamps."""
        return False

    def as_duckdb_query(self) -> DuckDBQuery | None:
        """The query behind the rows, if an engine's own DuckDB could run it."""
        return None

    def as_lazy_frame(self) -> Any | None:
        """The Polars query behind the rows, if there is one."""
        return None

    @abstractmethod
    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        """Given at least one name, batches with at least those columns, in their stored types."""

    def _read_as(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        names = list(dict.fromkeys(schema.names)) or self.schema.names[:1]
        with reading(self.description):
            for batch in self._read(names):
                columns = [_convert_column(batch, each) for each in schema]
                yield pa.record_batch(columns, schema=schema) if columns else batch.select([])

    def _with_schema(self, schema: pa.Schema) -> Self:
        return replace(self, schema=schema)


@dataclass(frozen=True, eq=False)
class ParquetFiles(Source):
    """Files that an engine reads by itself, as often as it likes."""

    knows_rows = True

    groups: tuple[FileGroup, ...]
    """In row order. A column that a group lacks, and that is no partition, is NULL there."""
    partitions: Partitions
    total_rows: int
    row_groups: slice | None = None
    """Which of each file's are read, if it is a part that `divide` made."""

    @property
    def rows(self) -> int:
        return self.total_rows

    def only(self, group: FileGroup) -> Self:
        """Some of the files, with the columns, the types and the `rows` of all."""
        return replace(self, groups=(group,))

    def divide(self, parts: int) -> Sequence[Source]:
        schema = encode_text(self.schema, self.groups)
        return [
            replace(self, schema=schema, groups=groups, row_groups=row_groups)
            for groups, row_groups in share_out(self.groups, parts)
        ]

    def find_empty_by_place(self, names: Sequence[str], min_rows: int) -> dict[str, list[str]]:
        def find_in(single: FileGroup) -> list[str]:
            filled = columns_with_bounds(single.files[0])
            if filled is None:
                return []
            doubtful = [name for name in names if single.stored_names.get(name, name) not in filled]
            return self.only(single).find_empty(doubtful, min_rows)

        singles = list(self._single_files())
        found = concurrently(find_in, singles, is_remote=self.is_remote)
        return {f"'{each.files[0]}'": empty for each, empty in zip(singles, found, strict=True)}

    def accept(self, visitor: SourceVisitor[T]) -> T:
        return visitor.visit_files(self)

    @property
    def is_remote(self) -> bool:
        return any(group.is_remote for group in self.groups)

    def split_by_file(self) -> Iterator[tuple[File, Self]]:
        return ((single.files[0], self.only(single)) for single in self._single_files())

    def has_int96(self, names: Collection[str]) -> bool:
        return any(group.int96.intersection(names) for group in self.groups)

    def _single_files(self) -> Iterator[FileGroup]:
        return (single for group in self.groups for single in group.one_by_one())

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for group in self.groups:
            present = set(group.schema.names)
            stored = {group.stored_names.get(name, name): name for name in names if name in present}
            encoded = [
                stored_name
                for stored_name, name in stored.items()
                if group.stores_text(name) and pa.types.is_dictionary(self.schema.field(name).type)
            ]
            for file in group.files:
                for batch in parquet_batches(file, list(stored), encoded, self.row_groups):
                    if group.stored_names and stored:
                        batch = batch.select(list(stored)).rename_columns(stored)
                    yield with_unstored(batch, names, file, self.partitions)


@dataclass(frozen=True, eq=False)
class ArrowTable(Source):
    """Data in memory."""

    knows_rows = True
    is_in_memory = True

    table: pa.Table

    @property
    def rows(self) -> int:
        return int(self.table.num_rows)

    def read_table(self, names: Sequence[str]) -> pa.Table:
        return self.table.select(names)

    def accept(self, visitor: SourceVisitor[T]) -> T:
        return visitor.visit_table(self)

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        yield from self.table.select(names).to_batches(BATCH_ROWS)

    def _with_schema(self, schema: pa.Schema) -> Self:
        table = pa.table([_convert_column(self.table, each) for each in schema], schema=schema)
        return replace(self, schema=schema, table=table)


@dataclass(frozen=True, eq=False)
class ArrowStream(Source):
    """Data of any size that can be relied on for one pass only."""

    is_single_pass = True

    read: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    """Given at least one name, batches with at least those columns, in any order."""
    frame: Any = None
    """The Polars LazyFrame that `read` runs, if any."""
    query: DuckDBQuery | None = None
    """The query that `read` runs, if an engine's own DuckDB could run it too."""

    def check(self, check: RowCheck) -> Self:
        def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            return check.watch(self.read(names), names, self.description)

        # Without its frame, so that Polars does not read around the check.
        return replace(self, read=read, frame=None)

    def accept(self, visitor: SourceVisitor[T]) -> T:
        return visitor.visit_stream(self)

    def as_duckdb_query(self) -> DuckDBQuery | None:
        return self.query

    def as_lazy_frame(self) -> Any | None:
        return self.frame

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        return self.read(names)

    def _with_schema(self, schema: pa.Schema) -> Self:
        return replace(self, schema=schema, frame=None)  # which still has the old columns


@dataclass(frozen=True, eq=False)
class EngineTable(Source):
    """A table whose rows stay in their engine, which does whatever needs them.

    It can be read any number of times, but only by that engine.
    """

    is_in_engine = True
    plural: ClassVar[str]
    """What error messages call tables of this engine."""

    owner: Owner = field(kw_only=True)
    handle: Any
    """The object by which the engine's client knows the table."""

    @abstractmethod
    def find_empty(self, names: Sequence[str], min_rows: int = 0) -> list[str]: ...

    @abstractmethod
    def count_up_to(self, cuts: Cuts, *, first_only: bool) -> Iterator[CutCounts]: ...

    @abstractmethod
    def read_distinct(self, name: str, limit: int) -> Iterator[pa.Array]: ...

    @abstractmethod
    def sample(self, names: Sequence[str], limit: int) -> tuple[pa.Table, int]:
        """Up to `limit` rows of the named columns in random order, and the number of all rows."""

    @abstractmethod
    def cross(self, names: Sequence[str], small: pa.Table) -> "EngineTable":
        """The named columns, and then those of `small`, in every combination of their rows."""

    @classmethod
    @abstractmethod
    def stack(
        cls, parts: Sequence[tuple[Self, Projection]], schema: pa.Schema, description: str
    ) -> "EngineTable":
        """One table with the rows of all the parts, whose values the schema's types hold."""

    def accept(self, visitor: SourceVisitor[T]) -> T:
        return visitor.visit_engine_table(self)

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        raise InputError(self.owner.refusal)


def _convert_column(data: pa.Table | pa.RecordBatch, wanted: pa.Field) -> pa.Array:
    try:
        return convert(data.column(wanted.name), wanted.type)
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read column {wanted.name!r} as {wanted.type}: {error}") from error
