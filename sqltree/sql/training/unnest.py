"""Grouping many columns in one GROUP BY, after unnesting each row into one for every column.

A value costs several times what it does in `UnionAll`, but the statement hardly grows with the
columns. That suits DuckDB on a table of few rows, where planning takes most of the time.
"""

from collections.abc import Iterable, Mapping

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import Query, group_by, named, select
from sqltree.sql.training.cell_sums import CellSums
from sqltree.sql.training.union_all import UnionAll
from sqltree.training.binning.codings import code_name
from sqltree.training.plan import Plan


class Unnest(UnionAll):
    """The `Aggregation` for few rows. It counts frequent values and grid cells as its base does."""

    def select_distinct_values(self, query: Query, columns: Mapping[int, str]) -> str:
        query.add("unnested", select_unnested(query.a, "kept", columns, "value"))
        return "SELECT DISTINCT feature, value FROM unnested"

    def select_histogram_cells(
        self, query: Query, plan: Plan, features: range, slot_count: int, sums: CellSums
    ) -> str:
        codes = {feature: code_name(feature) for feature in features}
        carried = ["slot", *sums.addends]
        query.add("unnested", select_unnested(query.a, "routed", codes, "code", carried))
        cell = ["slot", "feature", "code"]
        return select([*cell, *sums.aggregates], "unnested", group_by(*cell))


def select_unnested(
    a: SqlAlgebra, source: str, columns: Mapping[int, str], name: str, carried: Iterable[str] = ()
) -> str:
    """Turn each row into one for each of the `columns`, which are given by feature.

    A new row has the `feature`, that column's value as `name`, and the `carried` columns.
    """
    lists = {"feature": a.array(columns), name: a.array(columns.values())}
    items = named({column: a.syntax.unnest.format(array) for column, array in lists.items()})
    return select([*carried, *items], source)
