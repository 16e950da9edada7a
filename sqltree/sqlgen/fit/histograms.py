"""The CTEs that count rows by node, feature and code."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqltree.sqlgen.fit.packing import packed_cells
from sqltree.sqlgen.fit.query import (
    Query,
    Supply,
    group_by,
    named,
    same,
    select,
    summed,
    union_all,
)
from sqltree.sqlgen.fit.routing import Router, slots_of
from sqltree.sqlgen.fit.rows import Rows
from sqltree.sqlgen.fit.terms import SqlAlgebra
from sqltree.training.backend import Batch, Plan
from sqltree.training.codings import code_name
from sqltree.training.routing import Route
from sqltree.training.statistics import OUTCOME, ROWS, ClassStatistics, Statistics

CELL = ("node", "feature", "code")


class _Tally(NamedTuple):
    """How rows become a cell's sums."""

    keys: Sequence[str]
    """Grouped by as well, and then summed out."""
    addends: Mapping[str, object]
    aggregates: Sequence[str]
    sums: Sequence[str]


class Histograms:
    def __init__(self, a: SqlAlgebra, plan: Plan, supply: Supply) -> None:
        self._a = a
        self._plan = plan
        self._supply = supply
        self._router = Router(a, plan, supply)

    def add(self, query: Query, counts: str, batch: Batch, parents: Sequence[str]) -> str:
        """Add the batch's derived histograms to its `counts`, and name the result.

        `parents` are the tables of histograms that the level before kept.
        """
        counted = query.add("counted", counts, shared=bool(batch.derived))
        if not batch.derived:
            return counted
        derived = self._subtract(query, batch, parents)
        return query.add("histogram", union_all([select(["*"], counted), derived]))

    def count(self, query: Query, rows: Rows, route: Route, batch: Batch) -> str:
        """A SELECT of `CELL` and the sums, for each of the scanned nodes' cells that has rows."""
        a, statistics, features = self._a, self._plan.statistics, batch.features
        codes = list(map(code_name, features))
        arrived = self._router.add(query, rows, route, [*codes, *statistics.staged_names])
        slots = len(batch.scanned)
        tally = _tally(a, statistics)
        # The remainder changes nothing, but tells the engine how few groups there can be.
        slot = f"{a.narrow(f'slot % {slots}', slots)} AS slot"
        items = [slot, *tally.keys, *codes, *named(tally.addends)]
        query.add("routed", select(items, arrived), shared=True)
        query.add("cells", self._cells(query, dict(zip(features, codes, strict=True)), tally))
        query.add("slots", self._supply(slots_of(a, batch.scanned, slots)))
        regrouped = group_by(*CELL) if tally.keys else ""
        return select([*CELL, *tally.sums], "cells JOIN slots USING (slot)", regrouped)

    def _cells(self, query: Query, codes: Mapping[int, str], tally: _Tally) -> str:
        keys = ["slot", *tally.keys]
        if self._a.spelling.explode:
            addends, aggregates = list(tally.addends), tally.aggregates
            return packed_cells(self._a, query, self._plan, codes, tally.keys, addends, aggregates)
        return union_all(
            select(
                [*keys, f"{feature} AS feature", f"{code} AS code", *tally.aggregates],
                "routed",
                group_by(*keys, code),
            )
            for feature, code in codes.items()
        )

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


def _tally(a: SqlAlgebra, statistics: Statistics) -> _Tally:
    """Every aggregate is paid for once per row and feature, so use as few as will do."""
    classes = len(statistics.classes) if isinstance(statistics, ClassStatistics) else 0
    count = f"count(*) AS {ROWS}"
    if isinstance(statistics, ClassStatistics) and classes > 2:
        weights = statistics.weight_addends(a)
        parts = statistics.by_class(a, [a.column(name) for name in statistics.weight_names])
        sums_by_cell = summed(same([ROWS, *weights]) | parts)
        return _Tally([OUTCOME], weights, [count, *summed(same(weights))], sums_by_cell)
    addends = statistics.addends(a)
    weighting, row_bits = statistics.weighting, statistics.weighting.rows.bit_length()
    # The first addend is then a class's flag or a weight: never negative, and of a known size.
    is_bounded = classes == 2 if weighting.is_uniform else weighting.limbs.count == 1
    if not is_bounded or 2 * row_bits + weighting.bits > 63:
        return _Tally([], addends, [count, *summed(same(addends))], statistics.names)
    first, *others = addends
    packed = {"packed": f"{a.whole(addends.pop(first))} * {2**row_bits} + 1", **addends}
    sums = {ROWS: f"packed & {2**row_bits - 1}", first: f"packed >> {row_bits}"}
    return _Tally([], packed, summed(same(packed)), [*named(sums), *others])
