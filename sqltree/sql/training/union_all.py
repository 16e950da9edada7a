"""Grouping many columns with one GROUP BY for each, under a UNION ALL.

Each hash table is small, and DuckDB indexes it as an array when its keys are narrow.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import (
    Query,
    group_by,
    named,
    named_sums,
    select,
    subquery,
    unchanged,
    union_all,
)
from sqltree.sql.training.cell_sums import CellSums
from sqltree.training.binning.codings import code_name
from sqltree.training.binning.grid import Grid
from sqltree.training.plan import Plan


@dataclass(frozen=True)
class UnionAll:
    """The `Aggregation` that needs no syntax of its own."""

    bounds_each_slot: bool = False
    """Whether each GROUP BY shows the engine the range of `slot` again, at a cost for each row.

    That is for an engine that forgets a column's range where it reads a shared CTE.
    """

    def select_distinct_values(self, query: Query, columns: Mapping[int, str]) -> str:
        return union_all(
            f"SELECT DISTINCT {feature} AS feature, {column} AS value FROM kept"
            for feature, column in columns.items()
        )

    def select_frequent_values(self, query: Query, columns: Sequence[str], limit: int) -> str:
        selects = []
        for index, column in enumerate(columns):
            counts = select(
                [f"{index} AS feature", column, "count(*) AS n"],
                "kept",
                f"WHERE {column} IS NOT NULL",
                group_by(column),
                f"ORDER BY n DESC, {column} LIMIT {limit}",
            )
            selects.append(select(["*"], subquery(counts, "commonest")))
        return union_all(selects)

    def select_grid_cells(
        self, query: Query, grids: Sequence[Grid], weights: Sequence[str], rows: int
    ) -> str:
        return select_cells_of_each_grid(query.a, grids, weights, group_by)

    def select_histogram_cells(
        self, query: Query, plan: Plan, features: range, slot_count: int, sums: CellSums
    ) -> str:
        slot = f"slot % {slot_count}" if self.bounds_each_slot else "slot"
        slot_keys = [slot]
        if slot_count == 1:
            slot, slot_keys = "0", []  # even a constant key is paid for in every row
        selects = []
        for feature in features:
            code = code_name(feature)
            items = [*named({"slot": slot, "feature": feature, "code": code}), *sums.aggregates]
            selects.append(select(items, "routed", group_by(*slot_keys, code)))
        return union_all(selects)


def select_cells_of_each_grid(
    a: SqlAlgebra, grids: Sequence[Grid], weights: Sequence[str], write_group_by: Callable[..., str]
) -> str:
    """`write_group_by` is given the terms that tell a grid's cells apart."""
    selects = []
    for index, grid in enumerate(grids):
        items = [f"{index} AS feature", *grid_aggregates(a, grid.column, weights)]
        selects.append(select(items, "kept", write_group_by(*map(str, grid.place(a)))))
    return union_all(selects)


def grid_aggregates(a: SqlAlgebra, column: str, weights: Sequence[str]) -> list[str]:
    """Select items for a cell's range and weight. Without `weights`, each row weighs 1."""
    totals = named_sums(a, unchanged(weights)) if weights else ["count(*) AS weight0"]
    return [f"min({column}) AS low", f"max({column}) AS high", *totals]
