"""Records each node's cover, the sample weight that reached it, where its weight is a hessian."""

import math
from collections.abc import Iterator
from dataclasses import replace

from sqltree.expr.algebra import Algebra, Layer, T
from sqltree.model.tree import Tree
from sqltree.training.ensemble.quantiles import weigh_groups
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows


def add_covers(staged: StagedRows, tree: Tree, column: str) -> Tree:
    """`column` holds which of the tree's leaves a row reached, or -1 if it was not sampled."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: a.column(column), ROW_VALUE: a.constant(0.0)}

    weighting = staged.plan.statistics.weighting
    _, weights = weigh_groups(staged, layers, len(tree.leaves), weighting)
    units = dict(zip(tree.leaves, weights.tolist(), strict=True))
    for index, node in reversed(list(enumerate(tree.nodes))):  # children before their parents
        if node.split:
            units[index] = units[node.left] + units[node.right]
    return Tree(
        tuple(
            replace(node, cover=math.ldexp(units[index], weighting.exponent))
            for index, node in enumerate(tree.nodes)
        )
    )
