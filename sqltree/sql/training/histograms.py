"""The CTEs that count rows by node, feature and code.

    routed -> cells -> counted -> histogram

Rows are grouped by their `slot`, the position of their node among those that are counted. It is a
smaller key than the node's number, which is joined to the cells afterwards.
"""

from collections.abc import Mapping, Sequence

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import (
    Query,
    SmallTable,
    Store,
    group_by,
    integer_table,
    named,
    select,
    union_all,
    where,
)
from sqltree.sql.training.cell_sums import choose_cell_sums, count_rows
from sqltree.sql.training.routing import Router, slot_table
from sqltree.sql.training.rows import Rows
from sqltree.sql.training.strategies import Strategies
from sqltree.training.binning.codings import code_name
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import NodeBatch
from sqltree.training.split_search import CELL
from sqltree.training.statistics import OUTCOME, ROWS
from sqltree.training.tree.routing import Route

_MIN_NODES_TO_SORT = 16


def select_counts(
    query: Query,
    router: Router,
    strategies: Strategies,
    rows: Rows,
    route: Route,
    batch: NodeBatch,
    store: Store,
) -> str:
    """A SELECT of node, feature, code and the sums, for the scanned nodes' cells that have rows."""
    a, statistics, nodes = router.a, router.plan.statistics, batch.scanned
    codes = list(map(code_name, batch.features))
    arrived = router.add_route(query, rows, route, [*codes, *statistics.staged_names])
    sums = choose_cell_sums(a, statistics)
    slot_count = sums.slot_count(batch)
    if sums.classes == 1:
        slot = "slot"
        slots = slot_table(a, nodes, slot_count)
        merge_classes = ""
    else:
        slot = f"({a.cast('slot', a.int32_type)} * {sums.classes} + {OUTCOME})"
        slots = _slot_table_by_class(a, nodes, sums.classes)
        merge_classes = group_by(*CELL)

    order = ""
    # Several trees would each bring their own copy of the rows, which is too much to sort.
    if strategies.sorts_by_node and not rows.has_nodes and len(nodes) >= _MIN_NODES_TO_SORT:
        order = a.syntax.sort_within_tasks.format("slot")
    # The remainder changes nothing, but shows the engine how small a table can hold the cells.
    slot = f"{slot} % {slot_count}"
    items = [f"{a.narrow(slot, slot_count)} AS slot", *codes, *named(sums.addends)]
    if strategies.stores_routed_rows:
        query.store("routed", select(items, arrived, order), store)
    else:
        query.select("routed", items, arrived, order, shared=True)
    cells = strategies.aggregation.select_histogram_cells(
        query, router.plan, batch.features, slot_count, sums
    )
    query.add("cells", cells)
    query.add("slots", router.supply(slots))
    return select([*CELL, *sums.statistics], "cells JOIN slots USING (slot)", merge_classes)


def select_code_counts(
    a: SqlAlgebra,
    strategies: Strategies,
    plan: Plan,
    table: str,
    sizes: Mapping[int, int],
    unless: str | None,
) -> str:
    """Rows of (feature, group, count) for `count_codes`, as a histogram of one node is counted."""
    groups = {}
    for feature, size in sizes.items():
        code = a.column(code_name(feature))
        groups[str(code)] = (
            a.quotient(a.whole(code) + a.constant(size - 1), size) if size > 1 else code
        )
    query, features = Query(a), range(min(sizes), max(sizes) + 1)
    is_counted = None if unless is None else a.column(unless) == a.constant(0.0)
    query.add_scan("routed", select(["0 AS slot", *named(groups)], table, where(is_counted)))
    sums = count_rows(a)
    query.add(
        "cells", strategies.aggregation.select_histogram_cells(query, plan, features, 1, sums)
    )
    return query.finish(select(["feature", "code", ROWS], "cells"))


def _slot_table_by_class(a: SqlAlgebra, nodes: Sequence[GrowingNode], classes: int) -> SmallTable:
    """A slot for each class of each node."""
    repeated = [node for node in nodes for _ in range(classes)]
    outcomes = integer_table(a, **{OUTCOME: list(range(classes)) * len(nodes)})
    return {**slot_table(a, repeated, len(repeated)), **outcomes}


def add_histogram(
    query: Query, router: Router, counts: str, batch: NodeBatch, parent_tables: Sequence[str]
) -> str:
    """Add a CTE with the cells of all the batch's nodes, and return its name.

    `counts` selects those of the scanned nodes. A derived node's are its parent's, which the level
    before kept in the `parent_tables`, less its sibling's.
    """
    counted = query.add("counted", counts, shared=bool(batch.derived))
    if not batch.derived:
        return counted
    family = integer_table(
        query.a,
        node=[node.number for node in batch.derived],
        parent=[node.parent.number if node.parent else None for node in batch.derived],
        sibling=[node.sibling.number for node in batch.derived],
    )
    query.add("family", router.supply(family))
    query.add("parents", union_all(select(["*"], table) for table in parent_tables))
    names = router.plan.statistics.names
    differences = {name: f"p.{name} - coalesce(s.{name}, 0)" for name in names}
    derived = select(
        ["f.node", "p.feature", "p.code", *named(differences)],
        "parents AS p JOIN family AS f ON p.node = f.parent",
        "LEFT JOIN counted AS s",
        "ON s.node = f.sibling AND s.feature = p.feature AND s.code = p.code",
        f"WHERE {differences[ROWS]} > 0",
    )
    return query.add("histogram", union_all([select(["*"], counted), derived]))
