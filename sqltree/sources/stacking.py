"""Several sources as one, in which the rows of each follow those of the one before."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.sources.arrow_types import convert
from sqltree.sources.source import ArrowStream, EngineTable, Projection, Source


class Part(NamedTuple):
    source: Source
    columns: Projection


def stack(parts: Sequence[Part], schema: pa.Schema, description: str) -> Source:
    """The schema's types must hold the values of every part."""
    in_engine = [(source, columns) for source, columns in parts if isinstance(source, EngineTable)]
    if in_engine:
        first, _ = in_engine[0]
        if not all(isinstance(part.source, type(first)) for part in parts):
            raise InputError(f"{description} must all be {first.plural}, or none of them")
        return first.stack(in_engine, schema, description)

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        fields = list(map(schema.field, names))
        for source, columns in parts:
            given = (columns[name] for name in names)
            stored = dict.fromkeys(each for each in given if isinstance(each, str))
            for batch in source.batches(list(stored)):
                arrays = [convert(_column(batch, columns[f.name]), f.type) for f in fields]
                yield pa.record_batch(arrays, schema=pa.schema(fields))

    queries = tuple(query for part in parts for query in part.source.queries)
    return ArrowStream(schema, description, read, owner=parts[0].source.owner, queries=queries)


def _column(batch: pa.RecordBatch, given: str | float | None) -> pa.Array:
    return batch.column(given) if isinstance(given, str) else pa.repeat(given, batch.num_rows)
