"""A random sample of a source's rows, from one pass in bounded memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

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
    sampler = Sampler(source, names, limit)
    if isinstance(source, EngineTable):
        table, rows = source.sample(names, sampler.limit)
        return Sample(_convert(table, sampler.schema), rows)
    for batch in source.batches(names):
        sampler.add(batch)
    return sampler.finish()


class Sampler:
    """Each row of the batches draws a number, and the rows with the lowest draws are kept."""

    def __init__(self, source: Source, names: Sequence[str], limit: int | None = None) -> None:
        self.limit = limit or min(_MAX_ROWS, _MAX_VALUES // max(len(names), 1))
        self.schema = pa.schema(
            (name, plain_type(source.schema.field(name).type)) for name in names
        )
        self._random = np.random.default_rng(0)
        self._tables, self._draws = [self.schema.empty_table()], [np.empty(0)]
        self._rows = 0
        self._bound = 1.0  # a row that draws this or more cannot be among the lowest

    def add(self, batch: pa.RecordBatch) -> None:
        self._rows += batch.num_rows
        drawn = self._random.random(batch.num_rows)
        self._tables.append(_convert(batch, self.schema).filter(drawn < self._bound))
        self._draws.append(drawn[drawn < self._bound])
        if sum(map(len, self._draws)) > 2 * self.limit:
            self._keep_lowest()
            self._bound = self._draws[0][-1]

    def finish(self) -> Sample:
        self._keep_lowest()
        return Sample(self._tables[0], self._rows)

    def _keep_lowest(self) -> None:
        drawn = np.concatenate(self._draws)
        lowest = drawn.argsort()[: self.limit]
        self._tables, self._draws = [pa.concat_tables(self._tables).take(lowest)], [drawn[lowest]]


def _convert(data: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    return pa.table(list(map(convert, data.columns, schema.types)), schema=schema)
