"""Statements about whole nodes: their sums, their spread, and the rows that they hold."""

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import Query, group_by, named_sums, select
from sqltree.sql.training.routing import Router, slot_table
from sqltree.sql.training.rows import Rows
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.statistics import OUTCOME, ROWS, MeanStatistics
from sqltree.training.tree.routing import Route


def select_root_sums(a: SqlAlgebra, plan: Plan, rows: Rows) -> str:
    """Rows of (root, sums...)."""
    query = Query(a)
    sums = [f"count(*) AS {ROWS}", *named_sums(a, plan.statistics.addends(a))]
    columns = rows.input_columns(plan.statistics.staged_names)
    source = rows.add_source(query)
    if rows.has_nodes:
        table = rows.add_remaining_columns(query, source, ["node", *columns])
        return query.finish(select(["node", *sums], table, group_by("node")))
    table = rows.add_remaining_columns(query, source, columns)
    return query.finish(select(["0 AS node", *sums], table))


def select_target_summaries(router: Router, rows: Rows, route: Route) -> str:
    """Rows of (slot, lowest, highest, squares...), for each node that the route ends at in turn."""
    a, statistics = router.a, router.plan.statistics
    assert isinstance(statistics, MeanStatistics)
    query = Query(a)
    arrived = router.add_route(query, rows, route, statistics.staged_names)
    squares = named_sums(a, statistics.square_addends(a))
    items = ["slot", f"min({OUTCOME})", f"max({OUTCOME})", *squares]
    return query.finish(select(items, arrived, group_by("slot"), "ORDER BY slot"))


def select_rows_with_nodes(
    router: Router, rows: Rows, route: Route, leaves: list[GrowingNode]
) -> str:
    """The staged rows, each with the number of the leaf that holds it.

    Sorted by leaf, a run of rows touches few cells of a histogram, and those stay in the cache.
    """
    query, plan = Query(router.a), router.plan
    columns = [*plan.code_names, *plan.statistics.staged_names]
    arrived = router.add_route(query, rows, route, columns)
    query.add("slots", router.supply(slot_table(router.a, leaves, route.width)))
    joined = f"{arrived} JOIN slots USING (slot)"
    return query.finish(select(["node", *columns], joined, "ORDER BY slot"))
