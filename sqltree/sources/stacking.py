"""Several sources as one, in which the rows of each follow those of the one before."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.sources.arrow_types import converted
from sqltree.sources.source import ArrowStream, Source
from sqltree.sources.spark_frame import SparkFrame, from_spark
from sqltree.storage.library_errors import reading


class Part(NamedTuple):
    source: Source
    columns: Mapping[str, str | float | None]
    """For each column of the whole: its name in this source, or its one value in all the rows."""


def stacked(parts: Sequence[Part], schema: pa.Schema, description: str) -> Source:
    """The schema's types must hold the values of every part."""
    in_spark = [isinstance(part.source, SparkFrame) for part in parts]
    if all(in_spark):
        with reading(description):
            union = reduce(lambda above, below: above.union(below), map(_selected, parts))
        return from_spark(union)
    if any(in_spark):
        raise InputError(f"{description} must all be Spark DataFrames, or none of them")

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        fields = list(map(schema.field, names))
        for source, columns in parts:
            stored = (columns[name] for name in names)
            for batch in source.batches(list({n: n for n in stored if isinstance(n, str)})):
                arrays = [converted(_column(batch, columns[f.name]), f.type) for f in fields]
                yield pa.record_batch(arrays, schema=pa.schema(fields))

    queries = tuple(query for part in parts for query in part.source.queries)
    return ArrowStream(schema, description, read, spark=parts[0].source.spark, queries=queries)


def _column(batch: pa.RecordBatch, given: str | float | None) -> pa.Array:
    return batch.column(given) if isinstance(given, str) else pa.repeat(given, batch.num_rows)


def _selected(part: Part) -> Any:
    """By position, since a name may hold anything."""
    from pyspark.sql.functions import col, lit

    assert isinstance(part.source, SparkFrame)
    names = part.source.dataframe.columns
    frame = part.source.dataframe.toDF(*(f"c{at}" for at in range(len(names))))
    given = part.columns.values()
    columns = (col(f"c{names.index(g)}") if isinstance(g, str) else lit(g) for g in given)
    return frame.select(*columns).toDF(*part.columns)
