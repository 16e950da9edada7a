"""The training backend of every engine that speaks SQL."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from sqltree.backends.cells import read_cells
from sqltree.model.columns import Field
from sqltree.sqlgen.fit import nodes as node_statements
from sqltree.sqlgen.fit import staging, survey
from sqltree.sqlgen.fit.histograms import Histograms
from sqltree.sqlgen.fit.query import Columns, Query, select
from sqltree.sqlgen.fit.search import Search
from sqltree.sqlgen.fit.spelling import Spelling
from sqltree.sqlgen.fit.terms import SqlAlgebra
from sqltree.training.algebra import Key
from sqltree.training.backend import Batch, Candidate, Capacity, Limits, Plan, Spread, Summary
from sqltree.training.codings import Categories, Ranks, features_at_once
from sqltree.training.grid import Cells, Grid
from sqltree.training.keys import TARGET, WEIGHT, key_name
from sqltree.training.nodes import GrowingNode
from sqltree.training.routing import Route, find_route
from sqltree.training.settings import Problem
from sqltree.training.statistics import Sums
from sqltree.training.weighting import Weighting

_Item = TypeVar("_Item")

# Past this many joins, storing each row's node costs less than routing it again at every level.
_MOST_JOINS = 3
_CELLS_WORTH_A_LANE = 30_000


class Database(Protocol):
    """The little that differs between running a fit in one SQL engine and in another."""

    spelling: Spelling
    memory_bytes: int
    capacity: Capacity
    lanes: int
    """How many sorted subqueries can stream through windows at once. 0 if none keeps its order."""
    surveys_at_once: int
    joins_at_once: int
    """How many features one statement may survey and join: each takes a hash table."""
    columns_at_once: int
    """How many it may stage if none needs a join."""

    def keyed(self, names: Sequence[str], complete: Container[str] = ()) -> str:
        """A query for these key columns of the source.

        Those that are `complete` have no missing value, and -0.0 may stay as it is in them.
        """

    def supply(self, columns: Columns) -> str:
        """A query for a small table, good until the next statement has run."""

    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def fetch(self, sql: str) -> pa.Table: ...

    def store(self, name: str, sql: str, *, ordered: bool = False, afresh: bool = False) -> str:
        """Keep a query's result, and return the name to read it by.

        A table stored `afresh` keeps nothing of the tables that it was made from, not even their
        plans, so it can be rewritten from its predecessor any number of times.
        """

    def drop(self, table: str) -> None: ...


class SqlTrainer:
    def __init__(self, database: Database, problem: Problem) -> None:
        self._database = database
        self._problem = problem
        self._a = SqlAlgebra(database.spelling)
        self._row_keys = [TARGET, WEIGHT] if problem.weight else [TARGET]
        self._serial = count(1)
        self._dictionaries: dict[int, str] = {}
        self._histograms: defaultdict[int, list[tuple[range, str]]] = defaultdict(list)
        self._stored_at: set[GrowingNode] = set()

    @property
    def capacity(self) -> Capacity:
        return self._database.capacity

    def summarize(self) -> Summary:
        [row] = self._database.rows(survey.summary(self._a, self._keyed([]), self._problem.weight))
        return Summary(*row)

    def count_values(
        self, fields: Mapping[str, Field], most: int, weighting: Weighting
    ) -> Mapping[str, Mapping[Key, int]]:
        counts: dict[str, dict[Key, int]] = {name: {} for name in fields}
        for names in self._alike(fields, lambda name: self._key_type(fields[name])):
            sql = survey.value_counts(self._a, self._keyed(names), names, most, weighting)
            for index, key, rows in self._database.rows(sql):
                counts[names[index]][_as_key(key)] = rows
        return counts

    def count_cells(self, grids: Sequence[Grid], weighting: Weighting) -> Sequence[Cells]:
        cells: dict[Grid, Cells] = {}
        for group in self._alike(grids, lambda grid: self._key_type(grid.field)):
            keyed = self._keyed([grid.column for grid in group])
            table = self._database.fetch(survey.cell_counts(self._a, keyed, group, weighting))
            cells |= dict(zip(group, read_cells(table, group, weighting), strict=True))
        return [cells[grid] for grid in grids]

    def stage(self, plan: Plan) -> None:
        a, database, fields = self._a, self._database, self._problem.features
        self._plan = plan
        for feature, coding in enumerate(plan.codings):
            if isinstance(coding, Categories) and staging.is_enumerated(coding, a.spelling):
                self._dictionaries[feature] = f"categories{feature}"
                database.rows(
                    staging.enumeration(self._dictionaries[feature], coding, database.supply)
                )
        ranked = [
            feature for feature, coding in enumerate(plan.codings) if isinstance(coding, Ranks)
        ]
        for features in self._alike(ranked, lambda feature: self._key_type(fields[feature])):
            keyed = self._keyed(map(key_name, features))
            table = self._store(
                "ranks", staging.ranks(a, keyed, features, plan.statistics.weighting)
            )
            self._dictionaries |= dict.fromkeys(features, table)
        joins = any(staging.needs_join(coding, a.spelling) for coding in plan.codings)
        most = database.joins_at_once if joins else database.columns_at_once
        groups = features_at_once(plan.codings, most)
        complete = {key_name(i) for i, coding in enumerate(plan.codings) if not coding.has_missing}
        parts = []
        for features in groups:
            keyed = self._keyed(map(key_name, features), complete)
            chosen = {feature: fields[feature] for feature in features}
            sql = staging.staged(
                a.spelling, keyed, chosen, plan, self._dictionaries, database.supply
            )
            parts.append(self._store("staged", sql, ordered=len(groups) > 1))
        self._staged = parts[0]
        if len(parts) > 1:
            self._staged = self._store("staged", staging.side_by_side(parts), ordered=True)
            self._drop(parts)

    def total(self) -> Sums:
        [sums] = self._database.rows(node_statements.total(self._a, self._plan, self._staged))
        return sums

    def find_candidates(self, batch: Batch, limits: Limits) -> Mapping[int, Sequence[Candidate]]:
        a, supply = self._a, self._database.supply
        self._drop(table for _, table in self._histograms.pop(batch.level - 2, ()))
        histograms, query = Histograms(a, self._plan, supply), Query(a)
        route = self._route(batch.scanned)
        counts = histograms.count(query, self._staged, route, batch)
        parents = [t for group, t in self._histograms[batch.level - 1] if group == batch.features]
        histogram = histograms.add(query, counts, batch, parents)
        spent = []
        if batch.kept or not a.spelling.shared:  # the search reads it several times
            histogram = self._store("histograms", query.finish(f"SELECT * FROM {histogram}"))
            query = Query(a)
            if batch.kept:
                self._histograms[batch.level].append((batch.features, histogram))
            else:
                spent.append(histogram)
        if len(batch.searched) < len(batch.scanned) + len(batch.derived):
            query.add(
                "open_nodes",
                supply({"node": ("INTEGER", [node.number for node in batch.searched])}),
            )
            histogram += " SEMI JOIN open_nodes USING (node)"
        search = Search(a, self._plan, batch.features, supply, self._lanes(batch))
        sql = search.statement(query, select(["*"], histogram), limits)
        found = defaultdict(list)
        for node, candidate in map(Search.read, self._database.rows(sql)):
            found[node].append(candidate)
        self._drop(spent)
        return found

    def spreads(self, nodes: Sequence[GrowingNode]) -> Sequence[Spread]:
        route = self._route(nodes, first_joins=_MOST_JOINS)
        sql = node_statements.spreads(
            self._a, self._plan, self._staged, route, self._database.supply
        )
        return [
            Spread(low, high, tuple(squares)) for _, low, high, *squares in self._database.rows(sql)
        ]

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        keys: dict[tuple[int, int], Key] = {}
        for table in dict.fromkeys(self._dictionaries[feature] for feature, _ in codes):
            wanted = [pair for pair in codes if self._dictionaries[pair[0]] == table]
            rows = self._database.rows(
                staging.ranked_keys(self._a, table, wanted, self._database.supply)
            )
            keys |= {(feature, code): _as_key(key) for feature, code, key in rows}
        return keys

    def _lanes(self, batch: Batch) -> int:
        if batch.size > self._database.memory_bytes // 2:
            return 0  # a partitioned window is slower, but spills well
        return min(self._database.lanes, 1 + batch.cells // _CELLS_WORTH_A_LANE)

    def _route(self, nodes: Sequence[GrowingNode], first_joins: int = 0) -> Route:
        route = find_route(nodes, self._stored_at)
        spelling = self._a.spelling
        most_steps = _MOST_JOINS if self._stored_at else spelling.steps_in_case + first_joins
        if spelling.fold or len(route.steps) <= most_steps:
            return route
        leaves = nodes[0].root().leaves()
        route = find_route(leaves, self._stored_at)
        sql = node_statements.settled(
            self._a, self._plan, self._staged, route, leaves, self._database.supply
        )
        previous, self._staged = self._staged, self._store("staged", sql, ordered=True)
        self._database.drop(previous)
        self._stored_at = set(leaves)
        return find_route(nodes, self._stored_at)

    def _keyed(self, names: Iterable[str], complete: Container[str] = ()) -> str:
        return self._database.keyed(list(dict.fromkeys([*names, *self._row_keys])), complete)

    def _key_type(self, field: Field) -> str:
        return staging.key_type(field, self._database.spelling)

    def _store(self, stem: str, sql: str, *, ordered: bool = False) -> str:
        return self._database.store(f"{stem}{next(self._serial)}", sql, ordered=ordered)

    def _drop(self, tables: Iterable[str]) -> None:
        for table in tables:
            self._database.drop(table)

    def _alike(
        self, items: Iterable[_Item], kind: Callable[[_Item], Hashable]
    ) -> Iterator[Sequence[_Item]]:
        """Columns that can be surveyed in one UNION ALL."""
        groups = defaultdict(list)
        for item in items:
            groups[kind(item)].append(item)
        for group in groups.values():
            yield from _chunks(group, self._database.surveys_at_once)


def _chunks(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    return [items[start : start + most] for start in range(0, len(items), most)]


def _as_key(value: Key | Decimal) -> Key:
    """Some drivers return their widest integers as decimals."""
    return int(value) if isinstance(value, Decimal) else value
