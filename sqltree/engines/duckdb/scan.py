"""A source as a SELECT. This is the only place where DuckDB meets the user's files and types."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from sqltree.engines.duckdb.session import Session
from sqltree.errors import EngineError
from sqltree.sources import ArrowTable, ParquetFiles, Source, SourceVisitor
from sqltree.sources.arrow_types import convert, field_of, is_binary, plain_type
from sqltree.sources.file_groups import FileGroup
from sqltree.sources.parquet import name_damaged_file
from sqltree.sources.streams import exported_column
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import text
from sqltree.storage.filesystem import File

_TYPE_NAMES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint8(): "UTINYINT",
    pa.uint16(): "USMALLINT",
    pa.uint32(): "UINTEGER",
    pa.uint64(): "UBIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    pa.time64("ns"): "TIME_NS",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("ns"): "TIMESTAMP_NS",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
    pa.timestamp("ns", "UTC"): "TIMESTAMPTZ_NS",
}


def scan(session: Session, source: Source, names: Sequence[str]) -> str:
    """A SELECT of the named columns, as in0, in1, ..., in row order and with NaN visible.

    Numbers have their unified type and text is VARCHAR. Clocks of scale 6 are TIME, TIMESTAMP or
    TIMESTAMPTZ; those of scale 9 are TIME_NS, TIMESTAMP_NS or TIMESTAMPTZ_NS. Columns without a
    kind are as DuckDB reads them. With no names there is one column of NULLs, called `nothing`.
    The SELECT of a stream can be run once.
    """
    if not names:
        return f"SELECT NULL AS nothing FROM range({source.rows})"
    return source.accept(_Scan(session, names))


@dataclass(frozen=True)
class _Scan(SourceVisitor[str]):
    session: Session
    names: Sequence[str]

    def visit_files(self, source: ParquetFiles) -> str:
        selects = (
            _select_files(self.session, source, each, self.names) for each in _groups(source)
        )
        return "\nUNION ALL\n".join(selects)

    def visit_table(self, source: ArrowTable) -> str:
        schema = _imported_schema(source, self.names)
        return _select_arrow(self.session, _as_schema(source.read_table(self.names), schema))

    def visit_stream(self, source: Source) -> str:
        schema = _imported_schema(source, self.names)
        batches = (_as_schema(batch, schema) for batch in source.batches(self.names))
        return _select_arrow(self.session, pa.RecordBatchReader.from_batches(schema, batches))


@contextmanager
def naming_files(session: Session, source: Source, names: Sequence[str]) -> Iterator[None]:
    """Put this around statements that scan `source`: DuckDB's errors seldom say which file.

    It costs nothing unless a statement fails. Then each file is read alone, to find the culprit.
    """

    def read(file: Source, columns: Sequence[str]) -> None:
        session.execute(f"SELECT max(hash(COLUMNS(*))) FROM ({scan(session, file, columns)})")

    try:
        yield
    except EngineError:
        name_damaged_file(source, names, read, "polars")
        if source.as_duckdb_query() and source.is_repeatable:
            for _ in source.batches(names):  # if the query fails alone too, this says so
                pass
        raise


def query_column(column: str, duckdb_type: str, streamed: pa.DataType) -> str:
    """A column of a user's query, as `scan` would give it from the query's stream."""
    guarded = _without_statistics(_cast(exported_column(column, duckdb_type), streamed), streamed)
    # A column's own collation could make one category of 'a' and 'A'.
    return f'{guarded} COLLATE "binary"' if plain_type(streamed) == pa.string() else guarded


def _imported_schema(source: Source, names: Sequence[str]) -> pa.Schema:
    """Columns are renamed before DuckDB sees them, since it matches names in any letter case."""
    types = (_importable(source.schema.field(name).type) for name in names)
    return pa.schema((f"in{position}", each) for position, each in enumerate(types))


def _as_schema(data: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table | pa.RecordBatch:
    return data.from_arrays(list(map(convert, data.columns, schema.types)), schema=schema)


def _select_arrow(session: Session, data: pa.Table | pa.RecordBatchReader) -> str:
    columns = [_conformed(_unfiltered(field), field.type, field.type) for field in data.schema]
    return _select(columns, session.register(data))


def _unfiltered(field: pa.Field) -> str:
    """DuckDB 1.x hands filters to Arrow, which orders NaN otherwise and has none for extensions."""
    values = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    is_unsafe = pa.types.is_floating(values) or isinstance(values, pa.BaseExtensionType)
    return f"TRY({field.name})" if is_unsafe else str(field.name)


def _importable(stored: pa.DataType) -> pa.DataType:
    """DuckDB has no decimal of over 38 digits. Text keeps them all."""
    return pa.string() if pa.types.is_decimal256(stored) else stored


def _groups(source: ParquetFiles) -> Iterator[FileGroup]:
    """Partitions are looked up by DuckDB's `file_index`. If a column hides it, files go alone."""
    for group in source.groups:
        if source.partitions and "file_index" in map(str.lower, group.schema.names):
            yield from group.one_by_one()
        else:
            yield group


def _select_files(
    session: Session, source: ParquetFiles, group: FileGroup, names: Sequence[str]
) -> str:
    paths = ", ".join(text(session.pattern_for(file), DUCKDB) for file in group.files)
    return _select(
        [_file_column(source, group, name) for name in names],
        f"read_parquet([{paths}], can_have_nan = true, hive_partitioning = false)",
    )


def _file_column(source: ParquetFiles, group: FileGroup, name: str) -> str:
    unified = source.schema.field(name).type
    if name in source.partitions:
        return _partition_column(source.partitions[name], group.files, unified)
    position = group.schema.get_field_index(name)
    if position < 0:
        return _cast("NULL", unified)
    # By position, since a name may be empty or differ from another only in case.
    column, stored = f"#{position + 1}", group.schema.field(position).type
    if field_of(name, unified).kind:
        column = _without_statistics(column, stored)
    if is_binary(stored) and unified == pa.string():
        return f"decode({column})"
    return _cast(column, unified) if name in group.int96 else _conformed(column, stored, unified)


def _without_statistics(column: str, stored: pa.DataType) -> str:
    """The same values, by an expression about which the optimizer assumes nothing.

    It would fold tests by the footer's statistics, which some writers get wrong, and no option of
    `read_parquet` stops that. TRY expands a dictionary, so text is faster trimmed of nothing.
    """
    return f"ltrim({column}, '')" if plain_type(stored) == pa.string() else f"TRY({column})"


def _partition_column(
    values: Mapping[File, pa.Scalar], files: Sequence[File], unified: pa.DataType
) -> str:
    scalars = [values[file] for file in files]
    texts = [
        text(each.cast(pa.string()).as_py(), DUCKDB) if each.is_valid else "NULL"
        for each in scalars
    ]
    if len(set(texts)) == 1:
        return _cast(texts[0], unified)
    return f"CAST([{', '.join(texts)}] AS {_type_name(unified)}[])[file_index::BIGINT + 1]"


def _conformed(column: str, stored: pa.DataType, unified: pa.DataType) -> str:
    """Cast only where DuckDB may not read the stored type as the canonical one."""
    values = stored.value_type if pa.types.is_dictionary(stored) else stored
    is_uncertain = (
        isinstance(values, pa.BaseExtensionType)
        or (pa.types.is_timestamp(values) and values.unit in ("s", "ms"))
        or pa.types.is_time(values)  # Parquet may mark it as UTC, which makes it TIMETZ
    )
    if is_uncertain or plain_type(stored) != plain_type(unified):
        return _cast(column, unified)
    return column


def _cast(expression: str, target: pa.DataType) -> str:
    type_name = _type_name(target)
    return f"CAST({expression} AS {type_name})" if type_name else expression


def _type_name(stored: pa.DataType) -> str | None:
    plain = plain_type(stored)
    if pa.types.is_decimal128(plain):
        return f"DECIMAL({plain.precision}, {plain.scale})"
    return None if isinstance(plain, pa.BaseExtensionType) else _TYPE_NAMES.get(plain)


def _select(columns: Sequence[str], table: str) -> str:
    aliased = (
        column if column == f"in{position}" else f"{column} AS in{position}"
        for position, column in enumerate(columns)
    )
    return f"SELECT {', '.join(aliased)}\nFROM {table}"
