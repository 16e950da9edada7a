"""A source as a SELECT. This is the only place where Spark meets the user's files and types."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, functions
from pyspark.sql.types import NullType, StringType, StructField, StructType

from sqltree.engines.spark.session import READER_SETTINGS, BorrowedSession
from sqltree.engines.spark.types import carrier_type, is_read_natively, spark_type
from sqltree.sources import (
    ArrowStream,
    EngineTable,
    ParquetFiles,
    Source,
    SourceVisitor,
    spool,
)
from sqltree.sources.arrow_types import convert, field_of, is_binary
from sqltree.sources.file_groups import FileGroup
from sqltree.sql.query import select, union_all

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ORDER = ("file_number", "row_index")
"""Spark reads the largest files first. Sorting by these columns restores the order of the rows."""

_READ_OPTIONS = {
    "__globPaths__": "false",
    "recursiveFileLookup": "true",  # which turns off Spark's own rules for partitions
    "ignoreCorruptFiles": "false",
    "ignoreMissingFiles": "false",
    "datetimeRebaseMode": "CORRECTED",
    "int96RebaseMode": "CORRECTED",
}
# Spark passes over files that look hidden or unfinished, and takes a colon for that of a URL.
_TROUBLING_NAME = re.compile(r"^[_.]|\._COPYING_$|:")


def scan(
    session: BorrowedSession, source: Source, names: Sequence[str], *, numbered: bool = False
) -> str:
    """A SELECT of the named columns, as in0, in1, ..., which can be run any number of times.

    Each has its `spark_type`, and text has no collation. With no names there is one column of
    NULLs, called `nothing`. `numbered` adds the columns of `ORDER`, except to a Spark DataFrame,
    whose order is its own.
    """
    session.enable_types(source.schema.field(name).type for name in names)
    return source.accept(_Scan(session, names, ORDER if numbered else ()))


@dataclass(frozen=True)
class _Scan(SourceVisitor[str]):
    session: BorrowedSession
    names: Sequence[str]
    order: Sequence[str]
    """`ORDER`, or no columns."""

    def visit_engine_table(self, source: EngineTable) -> str:
        view = self.session.adopt(lambda: _project_frame(source, self.names))
        return select(_aliases(self.names) or ["nothing"], view)

    def visit_files(self, source: ParquetFiles) -> str:
        session, names = self.session, self.names
        if not (names and _are_read_natively(source, names)):
            return self.visit_stream(source)
        session.configure(READER_SETTINGS)
        frames = session.run(lambda: list(_read_files(session, source, names, bool(self.order))))
        return union_all(select([*_aliases(names), *self.order], session.view(f)) for f in frames)

    def visit_stream(self, source: Source) -> str:
        self.session.configure(READER_SETTINGS)
        if not self.names:
            columns = ["NULL AS nothing", *(f"id AS {name}" for name in self.order)]
            return select(columns, f"range({source.rows})")
        uploaded = _upload(self.session, source, self.names)
        return select([*_aliases(self.names), *self.order], uploaded)


def _aliases(names: Sequence[str]) -> list[str]:
    return [f"in{position}" for position in range(len(names))]


def _project_frame(source: EngineTable, names: Sequence[str]) -> "DataFrame":
    """By position, since a name may hold anything, or differ from another only in case."""
    all_names = source.handle.columns  # the source's schema may leave some out
    frame = source.handle.toDF(*(f"c{position}" for position in range(len(all_names))))
    stored = frame.schema
    columns = []
    for name, alias in zip(names, _aliases(names), strict=True):
        field = stored[all_names.index(name)]
        column = field.name
        if isinstance(field.dataType, NullType):
            column = "CAST(NULL AS DOUBLE)"
        elif isinstance(field.dataType, StringType) and field.dataType != StringType():
            column = f"CAST(CAST({column} AS BINARY) AS STRING)"
        columns.append(f"{column} AS {alias}")
    projected: DataFrame = frame.selectExpr(*columns or ["NULL AS nothing"])
    return projected


def _are_read_natively(source: ParquetFiles, names: Sequence[str]) -> bool:
    """Not if a file is listed twice, since rows are told apart by their path."""
    wanted = set(names)
    paths = [path for group in source.groups for path in _locations(group)]
    stored = [field for group in source.groups for field in group.schema if field.name in wanted]
    # Spark would take any bytes for text, valid or not.
    texts = {field.name for field in source.schema if field.type == pa.string()}
    return (
        not source.is_remote  # the executors lack this process's credentials
        and all(is_read_natively(field.type) for field in stored)
        and not any(field.name in texts and is_binary(field.type) for field in stored)
        and not any(_TROUBLING_NAME.search(path.name) for path in paths)
        and not any(group.stored_names or group.byte_stream_split for group in source.groups)
        and len(set(paths)) == len(paths)
    )


def _locations(group: FileGroup) -> list[Path]:
    """Spark would cancel a `..` against the name before it, even that of a link."""
    return [file.local_path.parent.resolve() / file.path.name for file in group.files]


def _read_files(
    session: BorrowedSession, source: ParquetFiles, names: Sequence[str], numbered: bool
) -> Iterator["DataFrame"]:
    first = 0
    for group in source.groups:
        frame = _read_group(session, group, names)
        if numbered or any(name in source.partitions for name in names):
            frame = _with_file_facts(session, frame, source, group, names, first)
        columns = (
            _file_column(frame, alias, source.schema.field(name)).alias(alias)
            for name, alias in zip(names, _aliases(names), strict=True)
        )
        yield frame.select(*columns, *(ORDER if numbered else ()))
        first += len(group.files)


def _file_column(frame: "DataFrame", alias: str, field: pa.Field) -> Column:
    if alias not in frame.columns:
        return functions.lit(None).cast(spark_type(field))
    column = functions.col(alias)
    if field_of(field.name, field.type).kind:
        # Spark would skip rows by the footer's statistics, but pushes no filter through this.
        column = functions.greatest(column, column)
    return column.cast(spark_type(field))


def _read_group(session: BorrowedSession, group: FileGroup, names: Sequence[str]) -> "DataFrame":
    """The stored columns under their aliases, then each row's file and its place there."""
    stored = {f.name: f for f in group.schema if not pa.types.is_null(f.type)}
    aliases = {name: a for name, a in zip(names, _aliases(names), strict=True) if name in stored}
    schema = StructType([StructField(name, spark_type(stored[name])) for name in aliases])
    reader = session.spark.read.schema(schema).options(**_READ_OPTIONS)
    frame = reader.parquet(*(f"file:{path}" for path in _locations(group)))
    hidden = frame.metadataColumn("_metadata")
    located = frame.select("*", hidden["file_path"], hidden["row_index"])
    return located.toDF(*aliases.values(), "file_path", ORDER[1])


def _with_file_facts(
    session: BorrowedSession,
    frame: "DataFrame",
    source: ParquetFiles,
    group: FileGroup,
    names: Sequence[str],
    first: int,
) -> "DataFrame":
    """Join each row to its file's number, counted from `first`, and to its partitions' values."""
    # Spark is asked how it spells each path, so that no row's has to be decoded.
    spelt = (urlsplit(url).path for url in frame.inputFiles())
    urls = {Path(unquote(path)): f"file:{path}" for path in spelt}
    facts = {
        "file_path": pa.array([urls[path] for path in _locations(group)]),
        ORDER[0]: pa.array(range(first, first + len(group.files)), pa.int64()),
    }
    for name, alias in zip(names, _aliases(names), strict=True):
        if name in source.partitions:
            values = [source.partitions[name][file].as_py() for file in group.files]
            facts[alias] = pa.array(values, carrier_type(source.schema.field(name)))
    known = _from_table(session, pa.table(facts)).hint("broadcast")
    # A file that was spelt otherwise must stop the work, and not lose its rows.
    is_known = f"coalesce({ORDER[0]}, raise_error('unexpected file ' || file_path)) >= 0"
    return frame.join(known, "file_path", "left").where(is_known)


def _upload(session: BorrowedSession, source: Source, names: Sequence[str]) -> str:
    """A table of rows that only this process can read. Many of them go by way of a file."""
    fields = [source.schema.field(name) for name in names]
    for field in fields:
        spark_type(field)  # a refusal must come before the stream is used, and name the column
    types = [*map(carrier_type, fields), pa.int64(), pa.int64()]
    schema = pa.schema(zip([*_aliases(names), *ORDER], types, strict=True))

    def read(_: Sequence[str]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in source.batches(names):
            places = np.arange(start, start + len(batch), dtype=np.int64)
            start += len(batch)
            columns = [*batch.columns, pa.array(np.zeros_like(places)), pa.array(places)]
            yield pa.record_batch(list(map(convert, columns, types)), schema=schema)

    copy = spool(ArrowStream(schema, "the data", read), schema.names, session.directory)
    if copy.is_in_memory:
        table = copy.read_table(schema.names)
        return session.view(session.run(lambda: _from_table(session, table)))
    [(file, _)] = copy.split_by_file()
    reader = session.spark.read.schema(_spark_schema(schema)).options(**_READ_OPTIONS)
    return session.view(session.run(lambda: reader.parquet(f"file:{file}")))


def _from_table(session: BorrowedSession, table: pa.Table) -> "DataFrame":
    return session.spark.createDataFrame(table, _spark_schema(table.schema))


def _spark_schema(schema: pa.Schema) -> StructType:
    return StructType([StructField(field.name, spark_type(field)) for field in schema])
