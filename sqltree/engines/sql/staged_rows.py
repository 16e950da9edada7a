"""The staged rows of an engine that speaks SQL: one table, which each row update replaces."""

from collections.abc import Mapping, Sequence

from sqltree.engines.cells import read_groups
from sqltree.engines.sql.database import Database
from sqltree.engines.sql.search import SqlSearch
from sqltree.expr.algebra import Formula, Key, Layers
from sqltree.sql.query import select
from sqltree.sql.relation import decimal_to_int
from sqltree.sql.training import row_updates, staging
from sqltree.sql.training.histograms import select_code_counts
from sqltree.sql.training.rows import Rows, SampledRows
from sqltree.training.binning.codings import code_name, features_at_once
from sqltree.training.draws import HASH, NUMBER, TAKEN
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import (
    Candidate,
    GroupSummaries,
    Growth,
    LeafLimits,
    NodeBatch,
    RowUpdate,
    StagedRows,
    TargetSummary,
    TreeBatch,
)
from sqltree.training.statistics import Sums


class SqlStagedRows:
    """The `StagedRows` of every engine that speaks SQL."""

    def __init__(
        self, database: Database, plan: Plan, table: str, dictionaries: Mapping[int, str]
    ) -> None:
        """`dictionaries` names the table that holds each ranked feature's keys."""
        self.plan = plan
        self.capacity = database.capacity
        self.table = table
        self._database = database
        self._dictionaries = dictionaries
        self._a = database.a
        self._columns = [*plan.code_names, *plan.statistics.staged_names]
        self._search: SqlSearch | None = None

    def number_rows(self, row_hash: Formula) -> None:
        sql = row_updates.select_numbered_rows(self._a, self.table, self._columns, row_hash)
        self._replace_table(sql, [*self._columns, HASH, NUMBER])

    def update_rows(self, update: RowUpdate) -> None:
        self._end_search()
        self._replace_table(self._select_updated(update), [*self.plan.code_names, *update.columns])

    def take_rows(self, layers: Layers, columns: Sequence[str], plan: Plan) -> StagedRows:
        sql = self._select_updated(RowUpdate(layers, columns), TAKEN)
        if received := self._send(sql, plan):
            return received
        sample = type(self)(self._database, plan, self._store("sample", sql), self._dictionaries)
        sample._columns = [*plan.code_names, *columns]
        return sample

    def hand_over(self) -> StagedRows:
        """All the rows in the database's receiver, or else where they are."""
        received = self._send(select(self._columns, self.table), self.plan)
        if received:
            self.drop()
        return received or self

    def count_codes(self, sizes: Sequence[int], unless: str | None) -> Sequence[Mapping[int, int]]:
        counts: list[dict[int, int]] = [{} for _ in sizes]
        strategies, codings = self._database.strategies, self.plan.codings[: len(sizes)]
        for features in features_at_once(codings, self.capacity.features):
            grouped = {feature: sizes[feature] for feature in features}
            sql = select_code_counts(self._a, strategies, self.plan, self.table, grouped, unless)
            for feature, group, rows in self._database.rows(sql):
                counts[feature][group] = rows
        return counts

    def sum_rows(self, addends: Layers) -> Sums:
        supply = self._database.supply
        sql = row_updates.select_sums(self._a.dialect, self.table, self._columns, addends, supply)
        [sums] = self._database.rows(sql)
        return sums

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        database = self._database
        sql = row_updates.select_group_summaries(
            self._a.dialect, self.table, self._columns, layers, database.supply
        )
        return read_groups(database.fetch(sql))

    def start_trees(self, batch: TreeBatch) -> Sequence[GrowingNode]:
        self._end_search()
        rows = Rows(self.table, has_nodes=False)
        if batch.sample:
            rows = SampledRows(self._a, self.table, self._columns, batch, self._database.supply)
        self._search = SqlSearch(self._database, batch.plan, rows)
        return self._search.start_trees()

    def grow_whole_tree(self, root: GrowingNode, growth: Growth) -> bool:
        return False

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        assert self._search
        return self._search.find_candidates(batch, limits)

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]:
        assert self._search
        return self._search.target_summaries(nodes)

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        keys: dict[tuple[int, int], Key] = {}
        for table in dict.fromkeys(self._dictionaries[feature] for feature, _ in codes):
            wanted = [pair for pair in codes if self._dictionaries[pair[0]] == table]
            sql = staging.select_ranked_keys(self._a, table, wanted, self._database.supply)
            for feature, code, key in self._database.rows(sql):
                keys[feature, code] = decimal_to_int(key)
        return keys

    def close(self) -> None:
        self._end_search()
        self.drop()

    def drop(self) -> None:
        """Drop the rows. `ranked_keys` still works."""
        self._database.drop(self.table)

    def _send(self, sql: str, plan: Plan) -> StagedRows | None:
        receiver = self._database.receiver
        if receiver is None or not receiver.holds(plan):
            return None
        return receiver.receive(plan, self._database.stream(sql, plan), self.ranked_keys)

    def _select_updated(self, update: RowUpdate, only: str | None = None) -> str:
        router = self._database.strategies.router(self._a, self.plan, self._database.supply)
        return row_updates.select_updated_rows(router, self.table, self._columns, update, only)

    def _store(self, stem: str, sql: str) -> str:
        last_codes = {code_name(i): coding.last_code for i, coding in enumerate(self.plan.codings)}
        return self._database.store(stem, sql, detached=True, last_codes=last_codes)

    def _replace_table(self, sql: str, columns: list[str]) -> None:
        updated = self._store("updated", sql)
        self.drop()
        self.table, self._columns = updated, columns

    def _end_search(self) -> None:
        if self._search:
            self._search.close()
        self._search = None
