"""Builds histograms: the sums over the rows of each cell, which is a node, feature and code."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from sqltree.engines.polars.routing import NODE
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.polars.staged_table import chunk_bytes
from sqltree.export.polars.algebra import POLARS
from sqltree.training.binning.codings import code_name
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.split_search import CELL
from sqltree.training.statistics import OUTCOME, ROWS, ClassStatistics

# With fewer rows, one aggregate for each feature costs more than one over the unpivoted features.
_MIN_ROWS_COUNTED_APART = 5_000


class PolarsHistograms:
    def __init__(self, session: PolarsSession, plan: Plan) -> None:
        self._session = session
        self._statistics = statistics = plan.statistics
        # With many classes, grouping by class is cheaper than one sum for each class.
        self._by_class = isinstance(statistics, ClassStatistics) and len(statistics.classes) > 2
        self._keys = [NODE, OUTCOME] if self._by_class else [NODE]
        addends = (statistics.weight_addends if self._by_class else statistics.addends)(POLARS)
        self._addends = {name: term.cast(pl.Int64) for name, term in addends.items()}
        self._sums = [pl.len().cast(pl.Int64).alias(ROWS), *(pl.sum(name) for name in addends)]

    def count(self, chunks: Iterable[pl.LazyFrame], features: range) -> pl.DataFrame:
        """The `CELL` columns and the sums, for each cell that has rows."""
        counts: list[pl.DataFrame] = []
        for rows in self._refilled(chunks, features):
            counts.append(self._count_rows(rows, features))
            # Merge when the partial counts have quadrupled: memory stays bounded, and time linear.
            if sum(map(len, counts)) > 4 * len(counts[0]):
                counts = [self._merged(counts)]
        return self._merged(counts)

    def _merged(self, counts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if len(counts) == 1:
            return counts[0]
        return self._session.collect(pl.concat(counts).lazy().group_by(CELL).sum())

    def _refilled(self, chunks: Iterable[pl.LazyFrame], features: range) -> Iterator[pl.DataFrame]:
        """Concatenate filtered chunks up to full size, since each aggregate pays for every cell."""
        held: list[pl.DataFrame] = []
        for chunk in chunks:
            query = chunk.select(*self._keys, *map(code_name, features), **self._addends)
            held.append(self._session.collect(query))
            if sum(rows.estimated_size() for rows in held) >= chunk_bytes(self._session):
                yield pl.concat(held)
                held = []
        if held:
            yield pl.concat(held)

    def _count_rows(self, rows: pl.DataFrame, features: range) -> pl.DataFrame:
        if len(rows) < _MIN_ROWS_COUNTED_APART:
            cells = self._stacked(rows.lazy(), features)
        else:
            cells = pl.concat(self._of_feature(rows.lazy(), feature) for feature in features)
        return self._session.collect(self._without_class(cells))

    def _stacked(self, rows: pl.LazyFrame, features: range) -> pl.LazyFrame:
        names = list(map(code_name, features))
        codes = rows.unpivot(
            names, index=[*self._keys, *self._addends], variable_name="feature", value_name="code"
        )
        position = pl.col("feature").cast(pl.Enum(names)).to_physical().cast(pl.UInt16)
        keys = [*self._keys, position + features.start, pl.col("code").cast(pl.UInt32)]
        return codes.group_by(keys).agg(self._sums)

    def _of_feature(self, rows: pl.LazyFrame, feature: int) -> pl.LazyFrame:
        code = pl.col(code_name(feature))
        cells = rows.group_by(*self._keys, code).agg(self._sums)
        keys = [pl.lit(feature, pl.UInt16).alias("feature"), code.cast(pl.UInt32).alias("code")]
        return cells.select(*self._keys, *keys, ROWS, *self._addends)

    def _without_class(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        if not self._by_class:
            return cells
        statistics = self._statistics
        assert isinstance(statistics, ClassStatistics)
        parts = statistics.by_class(POLARS, [pl.col(name) for name in statistics.weight_names])
        return cells.with_columns(**parts).group_by(CELL).agg(pl.col(statistics.names).sum())


def subtracted(
    parents: pl.LazyFrame, counted: pl.LazyFrame, derived: Sequence[GrowingNode]
) -> pl.LazyFrame:
    """The histograms of the `derived` nodes: each is its parent's, less its `counted` sibling's."""
    family = pl.LazyFrame(
        [(n.number, n.parent and n.parent.number, n.sibling.number) for n in derived],
        dict.fromkeys((NODE, "parent", "sibling"), pl.UInt32),
        orient="row",
    )

    def cells_of(relative: str, cells: pl.LazyFrame) -> pl.LazyFrame:
        renamed = cells.rename({NODE: relative})
        return renamed.join(family.select(NODE, relative), on=relative).drop(relative)

    added = cells_of("parent", parents)
    removed = cells_of("sibling", counted).with_columns(-pl.exclude(CELL))
    return pl.concat([added, removed]).group_by(CELL).sum().filter(pl.col(ROWS) > 0)
