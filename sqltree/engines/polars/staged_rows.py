"""The `StagedRows` for Polars, which builds histograms and searches them as trees grow."""

from collections.abc import Mapping, Sequence

import polars as pl

from sqltree.engines.cells import read_groups
from sqltree.engines.polars.histograms import PolarsHistograms, subtract_siblings
from sqltree.engines.polars.routing import NODE
from sqltree.engines.polars.search import PolarsSplitSearch
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.polars.staged_table import StagedTable
from sqltree.engines.polars.tree_rows import sample_trees
from sqltree.export.polars.algebra import POLARS
from sqltree.expr.algebra import Formula, Key, Layers
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import (
    Candidate,
    Capacity,
    GroupSummaries,
    Growth,
    LeafLimits,
    NodeBatch,
    RowUpdate,
    TargetSummary,
    TreeBatch,
)
from sqltree.training.statistics import OUTCOME, MeanStatistics, Sums

_MAX_HISTOGRAM_BYTES = 128 * 2**20
_MAX_AGGREGATES = 32


class PolarsStagedRows:
    def __init__(
        self,
        session: PolarsSession,
        plan: Plan,
        table: StagedTable,
        dictionaries: Mapping[int, pl.Series],
    ) -> None:
        """`dictionaries` holds the sorted keys of each feature that is coded by `Ranks`."""
        self.plan = plan
        histogram_bytes = min(session.memory_bytes // 4, _MAX_HISTOGRAM_BYTES)
        self.capacity = Capacity(histogram_bytes, _MAX_AGGREGATES)
        self._session = session
        self._table = table
        self._dictionaries = dictionaries
        self._kept_histograms: dict[int, dict[range, list[pl.LazyFrame]]] = {}
        """By level and then by range of features, the cells that the next level subtracts from."""

    def number_rows(self, row_hash: Formula) -> None:
        self._table.number_rows(row_hash)

    def update_rows(self, update: RowUpdate) -> None:
        self._table.update_rows(update)

    def take_rows(self, layers: Layers, columns: Sequence[str], plan: Plan) -> "PolarsStagedRows":
        table = self._table.take_rows(layers, columns, plan)
        return PolarsStagedRows(self._session, plan, table, self._dictionaries)

    def count_codes(self, sizes: Sequence[int], unless: str | None) -> Sequence[Mapping[int, int]]:
        return self._table.count_codes(sizes, unless)

    def sum_rows(self, addends: Layers) -> Sums:
        return self._table.sum_rows(addends)

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        return read_groups(self._table.summarize_groups(layers).to_arrow())

    def start_trees(self, batch: TreeBatch) -> Sequence[GrowingNode]:
        self._kept_histograms.clear()
        self._statistics = batch.plan.statistics
        roots, self._rows = sample_trees(self._session, self._table, batch)
        self._histograms = PolarsHistograms(self._session, batch.plan)
        self._search = PolarsSplitSearch(self._session, batch.plan)
        return roots

    def grow_whole_tree(self, root: GrowingNode, growth: Growth) -> bool:
        return False

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        histogram = self._build_histograms(batch)
        pairs = batch.allowed_pairs
        if pairs is None:
            searched = _filter_nodes(histogram, batch.searched)
        elif pairs:
            allowed = pl.LazyFrame(pairs, {NODE: pl.UInt32, "feature": pl.UInt16}, orient="row")
            searched = histogram.join(allowed, on=[NODE, "feature"], how="semi")
        else:
            return {}
        return self._search.find_candidates(searched, batch, limits)

    def _build_histograms(self, batch: NodeBatch) -> pl.LazyFrame:
        """Count the scanned nodes, derive the others, and keep what the next level will need."""
        self._kept_histograms.pop(batch.level - 2, None)
        histogram = self._histograms.count(self._rows.select(batch.scanned), batch.features).lazy()
        if batch.derived:
            parents = pl.concat(self._kept_histograms[batch.level - 1][batch.features])
            derived = self._session.collect(subtract_siblings(parents, histogram, batch.derived))
            histogram = pl.concat([histogram, derived.lazy()])
        if batch.kept:
            kept = self._session.collect(_filter_nodes(histogram, batch.kept))
            by_features = self._kept_histograms.setdefault(batch.level, {})
            by_features.setdefault(batch.features, []).append(kept.lazy())
        return histogram

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]:
        assert isinstance(self._statistics, MeanStatistics)
        squares = self._statistics.square_addends(POLARS)
        summary = [pl.min("lowest"), pl.max("highest"), *map(pl.sum, squares)]
        partial = []
        for chunk in self._rows.select(nodes):
            rows = chunk.select(NODE, lowest=OUTCOME, highest=OUTCOME, **squares)
            partial.append(self._session.collect(rows.group_by(NODE).agg(summary)))
        merged = self._session.collect(pl.concat(partial).lazy().group_by(NODE).agg(summary))
        found = {}
        for number, lowest, highest, *sums in merged.rows():
            found[number] = TargetSummary(lowest, highest, tuple(sums))
        return [found[node.number] for node in nodes]

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        return {(feature, code): self._dictionaries[feature][code - 1] for feature, code in codes}

    def close(self) -> None:
        self._kept_histograms.clear()
        self._table.close()


def _filter_nodes(histogram: pl.LazyFrame, nodes: Sequence[GrowingNode]) -> pl.LazyFrame:
    return histogram.filter(pl.col(NODE).is_in([node.number for node in nodes]))
