"""Counting every feature's histogram in one scan, with a grouping set for each.

That suits an engine that runs a CTE again for each reader, and would route the rows each time.
"""

from sqltree.sql.query import Query, named, select
from sqltree.sql.training.cell_sums import CellSums
from sqltree.sql.training.union_all import UnionAll
from sqltree.training.binning.codings import code_name
from sqltree.training.plan import Plan


class GroupingSets(UnionAll):
    """An `Aggregation` that surveys as its base does, since that reads stored columns."""

    def select_histogram_cells(
        self, query: Query, plan: Plan, features: range, slot_count: int, sums: CellSums
    ) -> str:
        codes = {feature: code_name(feature) for feature in features}
        tests = {feature: f"WHEN grouping({code}) = 0 THEN" for feature, code in codes.items()}
        cell = {
            "slot": "slot",
            "feature": f"CASE {' '.join(f'{tests[each]} {each}' for each in codes)} END",
            "code": f"CASE {' '.join(f'{tests[each]} {codes[each]}' for each in codes)} END",
        }
        sets = ", ".join(f"(slot, {code})" for code in codes.values())
        return select(
            [*named(cell), *sums.aggregates], "routed", f"GROUP BY GROUPING SETS ({sets})"
        )
