"""Other libraries' lazy objects, read a batch at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.sources.batches import BATCH_ROWS
from sqltree.sources.memory import without_int128
from sqltree.sources.schemas import Declarations, check_names, first_chunk, readable_schema
from sqltree.sources.source import ArrowStream
from sqltree.storage.library_errors import reading

# DuckDB's own export lets these overflow, lose their offset, or pass for text.
_RELATION_EXPORTS = {
    "HUGEINT": "CAST({} AS DECIMAL(38, 0))",
    "UHUGEINT": "CAST({} AS DECIMAL(38, 0))",
    "TIME WITH TIME ZONE": "CAST(timezone(INTERVAL 0 HOUR, {}) AS TIME)",
    "UUID": "CAST({} AS BLOB)",
}


def relation_stream(relation: Any, names: Sequence[str], description: str) -> ArrowStream:
    """A DuckDB relation, run on its own connection, in which nothing is set or created."""
    return reopened_relation_stream(relation, names, description, lambda: nullcontext(relation))


def reopened_relation_stream(
    relation: Any,
    names: Sequence[str],
    description: str,
    reopen: Callable[[], AbstractContextManager[Any]],
) -> ArrowStream:
    """`relation` gives the columns, and `reopen` an equal relation for each pass."""
    check_names(names, description)
    stored = dict(zip(names, map(str, relation.types), strict=True))
    # By position, since DuckDB matches names without regard to case.
    expressions = {
        name: exported_column(f"#{position}", stored[name]) + f" AS c{position}"
        for position, name in enumerate(names, start=1)
    }
    with reading(description):
        exported = relation.project(", ".join(expressions.values())).limit(0).to_arrow_table()
    schema = pa.schema(
        (name, pa.uuid() if stored[name] == "UUID" else arrow_type)
        for name, arrow_type in zip(names, exported.schema.types, strict=True)
    )

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        columns = ", ".join(expressions[name] for name in names)
        with reopen() as opened, opened.project(columns).to_arrow_reader(BATCH_ROWS) as reader:
            for batch in reader:
                yield batch.rename_columns(names)

    return stream_of(schema, description, read)


def exported_column(column: str, duckdb_type: str) -> str:
    """A column of a relation, in the type that its stream has."""
    return _RELATION_EXPORTS.get(duckdb_type, "{}").format(column)


def dataset_stream(dataset: Any) -> ArrowStream:
    """An Arrow dataset, with the schema, partitioning and filter that its owner gave it."""
    import pyarrow.compute

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        columns = {name: pyarrow.compute.field(dataset.schema.names.index(name)) for name in names}
        yield from dataset.to_batches(
            columns=columns, batch_size=BATCH_ROWS, batch_readahead=2, fragment_readahead=1
        )

    return stream_of(dataset.schema, "the Arrow dataset", read)


def lazy_frame_stream(frame: Any) -> ArrowStream:
    """A Polars LazyFrame, which is never collected whole."""
    polars = sys.modules["polars"]
    description = "the Polars LazyFrame"
    with reading(description):
        frame = without_int128(frame)
        empty = polars.DataFrame(schema=frame.collect_schema()).to_arrow()
    schema = empty.schema

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        # By position, since Polars takes some names for regular expressions.
        projected = frame.select([polars.nth(schema.get_field_index(name)) for name in names])
        for chunk in projected.collect_batches(chunk_size=BATCH_ROWS):
            yield from chunk.to_arrow().to_batches()

    # Only Arrow has a stable way to get at the values of an extension type.
    has_extension = any(isinstance(each, pa.BaseExtensionType) for each in schema.types)
    return stream_of(schema, description, read, None if has_extension else frame)


def one_shot_stream(data: Any) -> ArrowStream:
    """A RecordBatchReader, or anything else with `__arrow_c_stream__`."""
    description = f"the {type(data).__name__}"
    with reading(f"{description} as a table"):
        is_reader = isinstance(data, pa.RecordBatchReader)
        reader = data if is_reader else pa.RecordBatchReader.from_stream(data)
    unread = [reader]

    @cache
    def head() -> list[pa.RecordBatch]:
        """The first batch, which can be looked at without using up the pass."""
        return list(islice(filter(len, reader), 1))

    def read(names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        if not unread:  # a second pass would silently find no rows
            raise InputError(f"{description} can be read only once; pass a new one")
        return chain(head(), unread.pop())

    return stream_of(reader.schema, description, read, peek=head)


def stream_of(
    stored: pa.Schema,
    description: str,
    read: Callable[[Sequence[str]], Iterable[pa.RecordBatch]],
    frame: Any = None,
    peek: Callable[[], Iterable[pa.RecordBatch]] | None = None,
) -> ArrowStream:
    """`peek` gives the first batch of a stream that `read` cannot start twice."""

    def sample(name: str) -> list[pa.Array]:
        with reading(description):
            return first_chunk(peek() if peek else read([name]), name)

    schema = readable_schema(stored, description)
    return ArrowStream(
        schema, description, read, frame, declared=Declarations.from_schema(stored, sample)
    )
