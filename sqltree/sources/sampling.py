"""A random sample of a source's rows, from one pass in bounded memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sqltree.sources.arrow_types import converted, plain_type
from sqltree.sources.source import ArrowTable, Source
from sqltree.sources.spark_frame import SparkFrame
from sqltree.storage.library_errors import reading

_MAX_ROWS, _MAX_VALUES = 100_000, 8_000_000


class Sample(NamedTuple):
    table: pa.Table
    """In random order, so that its first rows are a sample too. Its types have no encoding."""
    rows: int
    """Of the whole source."""

    def source(self, limit: int | None = None) -> ArrowTable:
        return ArrowTable(self.table.schema, "the sample", self.table.slice(0, limit))


def sample(source: Source, names: Sequence[str], limit: int | None = None) -> Sample:
    """Each row draws a number, and the lowest draws are kept. The seed is fixed.

    By default that is 100,000 rows, or fewer of a wide table.
    """
    limit = limit or min(_MAX_ROWS, _MAX_VALUES // max(len(names), 1))
    schema = pa.schema((name, plain_type(source.schema.field(name).type)) for name in names)
    if isinstance(source, SparkFrame):
        table, rows = _from_spark(source, names, limit)
        return Sample(pa.table([*map(converted, table.columns, schema.types)], schema=schema), rows)
    random, bound, rows = np.random.default_rng(0), 1.0, 0
    tables, draws = [schema.empty_table()], [np.empty(0)]

    def keep_lowest() -> None:
        drawn = np.concatenate(draws)
        lowest = drawn.argsort()[:limit]
        tables[:], draws[:] = [pa.concat_tables(tables).take(lowest)], [drawn[lowest]]

    for batch in source.batches(names):
        rows += batch.num_rows
        drawn = random.random(batch.num_rows)
        plain = pa.table(list(map(converted, batch.columns, schema.types)), schema=schema)
        tables.append(plain.filter(drawn < bound))
        draws.append(drawn[drawn < bound])
        if sum(map(len, draws)) > 2 * limit:
            keep_lowest()
            bound = draws[0][-1]
    keep_lowest()
    return Sample(tables[0], rows)


def _from_spark(source: SparkFrame, names: Sequence[str], limit: int) -> tuple[Any, int]:
    from pyspark.sql.functions import rand

    with reading(source.description):
        frame = source.selected(names)
        return frame.orderBy(rand(0)).limit(limit).toArrow(), frame.count()
