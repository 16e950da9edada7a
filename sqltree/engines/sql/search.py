"""Running the split search for one batch of trees, and keeping the tables between its levels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqltree.engines.sql.database import Database
from sqltree.sql.query import Query, integer_table, select, semi_join
from sqltree.sql.training.cuts import Cuts
from sqltree.sql.training.histograms import add_histogram, select_counts
from sqltree.sql.training.nodes import (
    select_root_sums,
    select_rows_with_nodes,
    select_target_summaries,
)
from sqltree.sql.training.rows import Rows, SampledRows
from sqltree.sql.training.search import SplitQuery, read_finalist
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits, NodeBatch, TargetSummary
from sqltree.training.tree.routing import Route, find_route

_CELLS_PER_STREAM = 30_000


class _KeptHistograms(NamedTuple):
    """A table of one batch's histograms, from which the next level subtracts."""

    features: range
    table: str


class SqlSearch:
    def __init__(self, database: Database, plan: Plan, rows: Rows) -> None:
        """Unless the rows are a sample, the search may replace their table, and drops it."""
        self._database = database
        self._plan = plan
        self._rows = rows
        self._a = database.a
        self._strategies = database.strategies
        self._router = database.strategies.router(self._a, plan, database.supply)
        self._roots: list[GrowingNode] = []
        self._kept_by_level: defaultdict[int, list[_KeptHistograms]] = defaultdict(list)
        self._tables_of_batch: list[str] = []
        self._stored_at: set[GrowingNode] = set()
        """The nodes whose numbers are stored beside the rows. Routes start there, if any are."""

    def start_trees(self) -> Sequence[GrowingNode]:
        rows = self._database.rows(select_root_sums(self._a, self._plan, self._rows))
        roots = [GrowingNode(number, tuple(sums)) for number, *sums in sorted(rows)]
        self._roots = [root for root in roots if root.rows]
        return self._roots

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        self._drop_histograms_of_level(batch.level - 2)
        self._drop_tables_of_batch()
        pairs = batch.allowed_pairs
        if pairs == []:  # no node may split on these features
            if batch.kept:
                self._store_histograms(batch)
            return {}
        query = Query(self._a)
        # The search reads the histograms several times.
        must_store = bool(batch.kept) or not self._strategies.reuses_ctes
        table = self._store_histograms(batch) if must_store else self._add_histograms(query, batch)
        searched = self._select_searched_cells(query, table, batch, pairs)
        candidates = self._search(query, searched, batch, limits)
        if must_store and not batch.kept:
            self._database.drop(table)
        return candidates

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]:
        route = self._prepare_route(nodes, is_last=True)
        rows = self._database.rows(select_target_summaries(self._router, self._rows, route))
        return [TargetSummary(low, high, tuple(squares)) for _, low, high, *squares in rows]

    def drop_histograms(self) -> None:
        self._drop_tables_of_batch()
        for level in list(self._kept_by_level):
            self._drop_histograms_of_level(level)

    def close(self) -> None:
        self.drop_histograms()
        self._drop_rows()

    def _add_histograms(self, query: Query, batch: NodeBatch) -> str:
        route = self._prepare_route(batch.scanned)
        store = self._store_for_batch
        counts = select_counts(
            query, self._router, self._strategies, self._rows, route, batch, store
        )
        if batch.derived and self._strategies.stores_counts:
            counts = select(["*"], query.store("counts", counts, store))
        level_before = self._kept_by_level[batch.level - 1]
        parents = [kept.table for kept in level_before if kept.features == batch.features]
        return add_histogram(query, self._router, counts, batch, parents)

    def _store_for_batch(self, stem: str, sql: str) -> str:
        self._tables_of_batch.append(self._database.store(stem, sql))
        return self._tables_of_batch[-1]

    def _store_histograms(self, batch: NodeBatch) -> str:
        query = Query(self._a)
        sql = query.finish(select(["*"], self._add_histograms(query, batch)))
        table = self._database.store("histograms", sql, detached=True)
        if batch.kept:
            self._kept_by_level[batch.level].append(_KeptHistograms(batch.features, table))
        return table

    def _select_searched_cells(
        self, query: Query, table: str, batch: NodeBatch, pairs: list[tuple[int, int]] | None
    ) -> str:
        """The cells of the allowed (node, feature) pairs, or else of the nodes that may split."""
        a, supply = self._a, self._database.supply
        if pairs:
            nodes, features = zip(*pairs, strict=True)
            query.add("drawn", supply(integer_table(a, node=nodes, feature=features)))
            return select(["*"], semi_join(a, table, "drawn", ["node", "feature"]))
        if len(batch.searched) < len(batch.scanned) + len(batch.derived):
            numbers = [node.number for node in batch.searched]
            query.add("open_nodes", supply(integer_table(a, node=numbers)))
            return select(["*"], semi_join(a, table, "open_nodes", ["node"]))
        return select(["*"], table)

    def _search(
        self, query: Query, cells: str, batch: NodeBatch, limits: LeafLimits
    ) -> dict[int, list[Candidate]]:
        plan, supply = self._plan, self._database.supply
        cuts = Cuts(plan, batch.searched, batch.features, supply, self._count_streams(batch))
        search = SplitQuery(plan, cuts, self._strategies.reuses_ctes)
        candidates = defaultdict(list)
        for row in self._database.rows(search.select_finalists(query, cells, limits)):
            node, candidate = read_finalist(row)
            candidates[node].append(candidate)
        return candidates

    def _count_streams(self, batch: NodeBatch) -> int:
        """How many sorted streams are to take the running sums."""
        if batch.size > self._database.memory_bytes // 2:
            return 0  # a partitioned window is slower, but spills well
        return min(self._strategies.sorted_streams, 1 + batch.cells // _CELLS_PER_STREAM)

    def _prepare_route(self, nodes: Sequence[GrowingNode], *, is_last: bool = False) -> Route:
        """The route to the nodes. If it is long, the rows are first stored with their leaves."""
        route = find_route(nodes, self._stored_at)
        if self._router.is_cheap(route, from_roots=not self._stored_at, is_last=is_last):
            return route
        self._store_rows_with_leaves()
        return find_route(nodes, self._stored_at)

    def _store_rows_with_leaves(self) -> None:
        leaves = [leaf for root in self._roots for leaf in root.leaves()]
        route = find_route(leaves, self._stored_at)
        sql = select_rows_with_nodes(self._router, self._rows, route, leaves)
        table = self._database.store("rows_with_nodes", sql, ordered=True)
        self._drop_rows()
        self._rows = Rows(table, has_nodes=True)
        self._stored_at = set(leaves)

    def _drop_rows(self) -> None:
        if not isinstance(self._rows, SampledRows):
            self._database.drop(self._rows.table)

    def _drop_tables_of_batch(self) -> None:
        while self._tables_of_batch:
            self._database.drop(self._tables_of_batch.pop())

    def _drop_histograms_of_level(self, level: int) -> None:
        for kept in self._kept_by_level.pop(level, ()):
            self._database.drop(kept.table)
