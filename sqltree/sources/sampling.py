"""A random sample of a source's rows, from one pass in bounded memory."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.sources.arrow_types import convert, plain_type
from sqltree.sources.source import ArrowTable, EngineTable, Source

_MAX_ROWS, _MAX_VALUES = 100_000, 8_000_000


class Sample(NamedTuple):
    table: pa.Table
    """In random order, so that its first rows are a sample too. Its types have no encoding."""
    rows: int
    """Of the whole source."""

    def source(self, limit: int | None = None) -> Source:
        return ArrowTable(self.table.schema, "the sample", self.table.slice(0, limit))


def sample(source: Source, names: Sequence[str], limit: int | None = None) -> Sample:
    """By default 100,000 rows, or fewer of a wide table. The seed is fixed."""
    limit = limit or min(_MAX_ROWS, _MAX_VALUES // max(len(names), 1))
    schema = pa.schema((name, plain_type(source.schema.field(name).type)) for name in names)
    if isinstance(source, EngineTable):
        table, rows = source.sample(names, limit)
        return Sample(_convert(table, schema), rows)
    return _sample_batches(source.batches(names), schema, limit)


def _sample_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema, limit: int) -> Sample:
    """Each row draws a number, and the rows with the lowest draws are kept."""
    random = np.random.default_rng(0)
    tables, draws = [schema.empty_table()], [np.empty(0)]
    rows = 0
    bound = 1.0  # a row that draws this or more cannot be among the lowest
    for batch in batches:
        rows += batch.num_rows
        drawn = random.random(batch.num_rows)
        tables.append(_convert(batch, schema).filter(drawn < bound))
        draws.append(drawn[drawn < bound])
        if sum(map(len, draws)) > 2 * limit:
            kept, kept_draws = _keep_lowest(tables, draws, limit)
            tables, draws, bound = [kept], [kept_draws], kept_draws[-1]
    kept, _ = _keep_lowest(tables, draws, limit)
    return Sample(kept, rows)


def _keep_lowest(
    tables: Sequence[pa.Table], draws: Sequence[NDArray[Any]], limit: int
) -> tuple[pa.Table, NDArray[Any]]:
    drawn = np.concatenate(draws)
    lowest = drawn.argsort()[:limit]
    return pa.concat_tables(tables).take(lowest), drawn[lowest]


def _convert(data: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    return pa.table(list(map(convert, data.columns, schema.types)), schema=schema)
