"""The queries that count rows by node, feature and code."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from sqltree.backends.polars.algebra import POLARS
from sqltree.backends.polars.routing import NODE
from sqltree.backends.polars.rows import piece_bytes
from sqltree.backends.polars.session import Session
from sqltree.training.backend import Plan
from sqltree.training.codings import code_name
from sqltree.training.nodes import GrowingNode
from sqltree.training.statistics import OUTCOME, ROWS, ClassStatistics

CELL = (NODE, "feature", "code")

# Below this, starting an aggregate for each feature costs more than stacking the features.
_FEWEST_ROWS_COUNTED_APART = 5_000
_MOST_AGGREGATES = 32


class Histograms:
    def __init__(self, session: Session, plan: Plan) -> None:
        self._session = session
        self._statistics = statistics = plan.statistics
        self._features = {code_name(feature): feature for feature in range(len(plan.codings))}
        # With many classes, one more key is cheaper than one more sum for each of them.
        self._by_class = isinstance(statistics, ClassStatistics) and len(statistics.classes) > 2
        self._keys = [NODE, OUTCOME] if self._by_class else [NODE]
        addends = (statistics.weight_addends if self._by_class else statistics.addends)(POLARS)
        self._addends = {name: term.cast(pl.Int64) for name, term in addends.items()}
        self._sums = [pl.len().cast(pl.Int64).alias(ROWS), *(pl.sum(name) for name in addends)]

    def count(self, pieces: Iterable[pl.LazyFrame]) -> pl.DataFrame:
        """`CELL` and the sums, for each cell that has rows."""
        counts: list[pl.DataFrame] = []
        for rows in self._gathered(pieces):
            counts.append(self._count_rows(rows))
            # Merging only when the backlog has multiplied keeps memory and time in proportion.
            if sum(map(len, counts)) > 4 * len(counts[0]):
                counts = [self._merged(counts)]
        return self._merged(counts)

    def _merged(self, counts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if len(counts) == 1:
            return counts[0]
        return self._session.collect(pl.concat(counts).lazy().group_by(CELL).sum())

    def _gathered(self, pieces: Iterable[pl.LazyFrame]) -> Iterator[pl.DataFrame]:
        """Join what a filter has left of the pieces: an aggregate also pays for each cell."""
        held: list[pl.DataFrame] = []
        for piece in pieces:
            query = piece.select(*self._keys, *self._features, **self._addends)
            held.append(self._session.collect(query))
            if sum(rows.estimated_size() for rows in held) >= piece_bytes(self._session):
                yield pl.concat(held)
                held = []
        if held:
            yield pl.concat(held)

    def _count_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        if len(rows) < _FEWEST_ROWS_COUNTED_APART:
            return self._session.collect(self._without_class(self._stacked(rows.lazy())))
        counts = [self._of_feature(rows.lazy(), code) for code in self._features]
        groups = (
            pl.concat(counts[start : start + _MOST_AGGREGATES])
            for start in range(0, len(counts), _MOST_AGGREGATES)
        )
        return pl.concat(self._session.collect(self._without_class(group)) for group in groups)

    def _stacked(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        codes = rows.unpivot(
            list(self._features),
            index=[*self._keys, *self._addends],
            variable_name="feature",
            value_name="code",
        )
        feature = pl.col("feature").cast(pl.Enum(list(self._features))).to_physical()
        keys = [*self._keys, feature.cast(pl.UInt16), pl.col("code").cast(pl.UInt32)]
        return codes.group_by(keys).agg(self._sums)

    def _of_feature(self, rows: pl.LazyFrame, code: str) -> pl.LazyFrame:
        cells = rows.group_by(*self._keys, code).agg(self._sums)
        feature = pl.lit(self._features[code], pl.UInt16).alias("feature")
        return cells.select(
            *self._keys, feature, pl.col(code).cast(pl.UInt32).alias("code"), ROWS, *self._addends
        )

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
    """The histograms of the `derived` nodes: each is its parent's, less its counted sibling's."""

    def credited(cells: pl.LazyFrame, owners: Iterable[GrowingNode | None]) -> pl.LazyFrame:
        heirs = pl.LazyFrame(
            {NODE: [node and node.number for node in owners], "heir": [n.number for n in derived]},
            {NODE: pl.UInt32, "heir": pl.UInt32},
        )
        return cells.join(heirs, on=NODE).with_columns(pl.col("heir").alias(NODE)).drop("heir")

    inherited = credited(parents, (node.parent for node in derived))
    given_up = credited(counted, (node.sibling for node in derived)).with_columns(-pl.exclude(CELL))
    return pl.concat([inherited, given_up]).group_by(CELL).sum().filter(pl.col(ROWS) > 0)
