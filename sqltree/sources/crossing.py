"""A source's rows, repeated for each row of a small table."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from sqltree.sources.source import ArrowStream, Source
from sqltree.sources.spark_frame import SparkFrame, from_spark
from sqltree.storage.library_errors import reading


def crossed(source: Source, names: Sequence[str], small: pa.Table) -> Source:
    """The named columns of the source, and then those of `small`, in every combination."""
    schema = pa.schema([*map(source.schema.field, names), *small.schema])
    if isinstance(source, SparkFrame):
        with reading(source.description):
            renamed = small.rename_columns([f"small{at}" for at in range(small.num_columns)])
            other = source.spark.createDataFrame(renamed).hint("broadcast")
            return from_spark(source.selected(names).crossJoin(other).toDF(*schema.names))

    def read(_: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in source.batches(names):
            for row in range(small.num_rows):
                constants = (pa.repeat(column[row], batch.num_rows) for column in small.columns)
                yield pa.record_batch([*batch.columns, *constants], schema=schema)

    return ArrowStream(
        schema,
        source.description,
        read,
        spark=source.spark,
        files=source.files,
        queries=source.queries,
    )
