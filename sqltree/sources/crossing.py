"""A source's rows, repeated for each row of a small table."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from sqltree.sources.source import ArrowStream, EngineTable, Source


def cross(source: Source, names: Sequence[str], small: pa.Table) -> Source:
    """The named columns of the source, and then those of `small`, in every combination."""
    if isinstance(source, EngineTable):
        return source.cross(names, small)
    schema = pa.schema([*map(source.schema.field, names), *small.schema])

    def read(_: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in source.batches(names):
            for row in range(small.num_rows):
                constants = (pa.repeat(column[row], batch.num_rows) for column in small.columns)
                yield pa.record_batch([*batch.columns, *constants], schema=schema)

    return ArrowStream(
        schema,
        source.description,
        read,
        owner=source.owner,
        files=source.files,
        queries=source.queries,
    )
