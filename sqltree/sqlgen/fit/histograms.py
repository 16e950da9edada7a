"""The CTEs that count rows by node, feature and code."""

from collections.abc import Sequence

from sqltree.sqlgen.fit.query import Query, Supply, group_by, named, same, select, summed, union_all
from sqltree.sqlgen.fit.routing import Router, slots_of
from sqltree.sqlgen.fit.terms import SqlAlgebra
from sqltree.training.backend import Batch, Plan
from sqltree.training.codings import code_name
from sqltree.training.routing import Route
from sqltree.training.statistics import OUTCOME, ROWS, ClassStatistics

CELL = ("node", "feature", "code")


class Histograms:
    def __init__(self, a: SqlAlgebra, plan: Plan, supply: Supply) -> None:
        self._a = a
        self._plan = plan
        self._supply = supply
        self._router = Router(a, plan.codings, supply)

    def add(self, query: Query, counts: str, batch: Batch, parents: Sequence[str]) -> str:
        """Add the batch's derived histograms to its `counts`, and name the result.

        `parents` are the tables of histograms that the level before kept.
        """
        counted = query.add("counted", counts, shared=bool(batch.derived))
        if not batch.derived:
            return counted
        derived = self._subtract(query, batch, parents)
        return query.add("histogram", union_all([select(["*"], counted), derived]))

    def count(
        self, query: Query, table: str, route: Route, batch: Batch, features: Sequence[int]
    ) -> str:
        """A SELECT of `CELL` and the sums, for each of these features' cells that has rows."""
        a, statistics = self._a, self._plan.statistics
        codes = list(map(code_name, features))
        arrived = self._router.add(query, table, route, [*codes, *statistics.staged_names])
        slots = len(batch.scanned)
        # With many classes, one more key is cheaper than one more sum for each of them.
        by_class = isinstance(statistics, ClassStatistics) and len(statistics.classes) > 2
        keys = ["slot", OUTCOME] if by_class else ["slot"]
        addends = statistics.weight_addends(a) if by_class else statistics.addends(a)
        # The remainder changes nothing, but tells the engine how few groups there can be.
        items = [
            f"{a.narrow(f'slot % {slots}', slots)} AS slot",
            *keys[1:],
            *codes,
            *named(addends),
        ]
        query.add("routed", select(items, arrived), shared=True)
        sums = [f"count(*) AS {ROWS}", *summed(same(addends))]
        query.add(
            "cells",
            union_all(
                select(
                    [*keys, f"{feature} AS feature", f"{code} AS code", *sums],
                    "routed",
                    group_by(*keys, code),
                )
                for feature, code in zip(features, codes, strict=True)
            ),
        )
        query.add("slots", self._supply(slots_of(a, batch.scanned, slots)))
        source = "cells JOIN slots USING (slot)"
        if not by_class:
            return select([*CELL, *statistics.names], source)
        assert isinstance(statistics, ClassStatistics)
        parts = statistics.by_class(a, [a.column(name) for name in statistics.weight_names])
        return select([*CELL, *summed(same([ROWS, *addends]) | parts)], source, group_by(*CELL))

    def _subtract(self, query: Query, batch: Batch, parents: Sequence[str]) -> str:
        family: dict[str, list[int | None]] = {
            "node": [node.number for node in batch.derived],
            "parent": [node.parent.number if node.parent else None for node in batch.derived],
            "sibling": [node.sibling.number for node in batch.derived],
        }
        query.add(
            "family", self._supply({name: ("INTEGER", nodes) for name, nodes in family.items()})
        )
        query.add("parents", union_all(f"SELECT * FROM {table}" for table in parents))
        left = {name: f"p.{name} - coalesce(s.{name}, 0)" for name in self._plan.statistics.names}
        return select(
            ["f.node", "p.feature", "p.code", *named(left)],
            "parents AS p JOIN family AS f ON p.node = f.parent",
            "LEFT JOIN counted AS s",
            "ON s.node = f.sibling AND s.feature = p.feature AND s.code = p.code",
            f"WHERE {left[ROWS]} > 0",
        )
