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
        statistics = plan.statistics
        self._by_class: ClassStatistics | None = None
        if isinstance(statistics, ClassStatistics) and len(statistics.classes) > 2:
            # With many classes, grouping by class is cheaper than one sum for each class.
            self._by_class = statistics
            self._keys = [NODE, OUTCOME]
            addends = statistics.weight_addends(POLARS)
        else:
            self._keys = [NODE]
            addends = statistics.addends(POLARS)
        self._addends = {name: term.cast(pl.Int64) for name, term in addends.items()}
        self._sums = [pl.len().cast(pl.Int64).alias(ROWS), *(pl.sum(name) for name in addends)]

    def count(self, chunks: Iterable[pl.LazyFrame], features: range) -> pl.DataFrame:
        """The `CELL` columns and the sums, for each cell that has rows."""
        counts: list[pl.DataFrame] = []
        for rows in self._read_full_chunks(chunks, features):
            counts.append(self._count_rows(rows, features))
            # Merge when the partial counts have quadrupled: memory stays bounded, and time linear.
            if sum(map(len, counts)) > 4 * len(counts[0]):
                counts = [self._merge(counts)]
        return self._merge(counts)

    def _merge(self, counts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if len(counts) == 1:
            return counts[0]
        return self._session.collect(pl.concat(counts).lazy().group_by(CELL).sum())

    def _read_full_chunks(
        self, chunks: Iterable[pl.LazyFrame], features: range
    ) -> Iterator[pl.DataFrame]:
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
            cells = self._count_unpivoted(rows.lazy(), features)
        else:
            cells = pl.concat(self._count_feature(rows.lazy(), feature) for feature in features)
        if self._by_class is not None:
            cells = _pivot_classes(cells, self._by_class)
        return self._session.collect(cells)

    def _count_unpivoted(self, rows: pl.LazyFrame, features: range) -> pl.LazyFrame:
        """Count all the features in one aggregate, over a row for each row and feature."""
        names = list(map(code_name, features))
        codes = rows.unpivot(
            names, index=[*self._keys, *self._addends], variable_name="feature", value_name="code"
        )
        # Unpivoting gives the column's name, and an enum turns that into its place in `names`.
        position = pl.col("feature").cast(pl.Enum(names)).to_physical().cast(pl.UInt16)
        keys = [*self._keys, position + features.start, pl.col("code").cast(pl.UInt32)]
        return codes.group_by(keys).agg(self._sums)

    def _count_feature(self, rows: pl.LazyFrame, feature: int) -> pl.LazyFrame:
        code = pl.col(code_name(feature))
        cells = rows.group_by(*self._keys, code).agg(self._sums)
        keys = [pl.lit(feature, pl.UInt16).alias("feature"), code.cast(pl.UInt32).alias("code")]
        return cells.select(*self._keys, *keys, ROWS, *self._addends)


def _pivot_classes(cells: pl.LazyFrame, statistics: ClassStatistics) -> pl.LazyFrame:
    """Turn a row for each cell and class into a row for each cell, with a sum for each class."""
    parts = statistics.by_class(POLARS, [pl.col(name) for name in statistics.weight_names])
    return cells.with_columns(**parts).group_by(CELL).agg(pl.col(statistics.names).sum())


def subtract_siblings(
    parents: pl.LazyFrame, counted: pl.LazyFrame, derived: Sequence[GrowingNode]
) -> pl.LazyFrame:
    """The histograms of the `derived` nodes: each is its parent's, less its `counted` sibling's."""
    relatives = []
    for node in derived:
        assert node.parent
        relatives.append((node.number, node.parent.number, node.sibling.number))
    schema = {NODE: pl.UInt32, "parent": pl.UInt32, "sibling": pl.UInt32}
    family = pl.LazyFrame(relatives, schema, orient="row")

    def take_cells_from(relative: str, cells: pl.LazyFrame) -> pl.LazyFrame:
        """The cells of each derived node's relative, under the derived node's own number."""
        renamed = cells.rename({NODE: relative})
        return renamed.join(family.select(NODE, relative), on=relative).drop(relative)

    added = take_cells_from("parent", parents)
    removed = take_cells_from("sibling", counted).with_columns(-pl.exclude(CELL))
    return pl.concat([added, removed]).group_by(CELL).sum().filter(pl.col(ROWS) > 0)
