"""The SQL of `sqltree.training.screening`.

histogram -> blocks -> cuts -> bounds -> dropped
"""

from collections.abc import Mapping

from sqltree.sql.query import (
    Query,
    Supply,
    anti_join,
    group_by,
    integer_table,
    named,
    named_sums,
    select,
    unchanged,
)
from sqltree.sql.training.cuts import Cuts
from sqltree.training import screening
from sqltree.training.plan import Plan
from sqltree.training.protocol import LeafLimits, NodeBatch
from sqltree.training.screening import HIGH, LOW, PARTS
from sqltree.training.split_search import CELL, sum_names


def screened(
    query: Query,
    histogram: str,
    plan: Plan,
    batch: NodeBatch,
    limits: LeafLimits,
    *,
    supply: Supply,
    streams: int,
    reached: Mapping[int, float],
) -> str:
    """Narrow a SELECT of histogram cells to the features that may hold a node's best split.

    `reached` has, by node number, the score of a split that an earlier batch found.
    """
    if not (features := screening.screened_features(plan, batch)):
        return histogram
    a, names = query.a, plan.statistics.names
    cells = query.add("unscreened", histogram, shared=True)
    others = ", ".join(str(feature) for feature in batch.features if feature not in features)
    bits, mean = screening.block_bits(plan, batch, features), screening.cell_mean(a, plan)
    block = a.shift_right(a.whole(a.column("code")) + a.constant(2**bits - 1), bits)
    items = ["node", "feature", f"{block} AS code"]
    items += [*named_sums(a, unchanged(names)), *named({LOW: f"min({mean})", HIGH: f"max({mean})"})]
    ordered = f"WHERE feature NOT IN ({others})" if others else ""

    inner = Query(a, blocks=select(items, cells, ordered, group_by("1", "2", "3")))
    blocks = inner.add_layers("blocks", [*CELL, *names, LOW, HIGH], screening.block_parts(a, plan))
    Cuts(plan, batch.searched, features, supply, streams, PARTS).add_to(
        inner, select(["*"], blocks)
    )
    columns = ["node", "feature", *sum_names(plan, "left"), *sum_names(plan, "right"), *PARTS]
    bounds = inner.add_layers("cuts", columns, screening.block_bounds(a, plan, limits))
    items = ["node", "feature", "max(bound) AS bound", "max(reached) AS reached"]
    inner.select("bounds", items, bounds, group_by("node", "feature"))
    source, best = "bounds", "max(reached) OVER (PARTITION BY node)"
    if earlier := {n.number: reached[n.number] for n in batch.searched if n.number in reached}:
        scores = {
            **integer_table(a, node=list(earlier)),
            "earlier": (a.double_type, list(earlier.values())),
        }
        source += f" LEFT JOIN {inner.add('earlier_batches', supply(scores))} USING (node)"
        best = str(a.greatest([best, "earlier"]))
    inner.select("compared", ["node", "feature", "bound", f"{best} AS best"], source)
    dropped = inner.finish(select(["node", "feature"], "compared", "WHERE bound < best"))
    return select(["*"], anti_join(a, cells, query.add("dropped", dropped), ["node", "feature"]))
