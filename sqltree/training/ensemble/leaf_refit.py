"""Gives a grown tree's leaves the quantile of their residuals, for a loss that has no hessian."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from sqltree.expr.algebra import Algebra, Formula, Layer, T
from sqltree.model.tree import Tree
from sqltree.training.ensemble.quantiles import find_quantiles
from sqltree.training.objectives.base import score_name
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows
from sqltree.training.statistics import OUTCOME

LEAF = "reached_leaf"
"""The column that the staged rows must hold: which of the tree's leaves each reaches."""


def refitted(staged: StagedRows, tree: Tree, share: Fraction, is_taken: Formula) -> Tree:
    """`is_taken` holds for the rows that the tree grew on. A split gets its children's mean."""

    def residuals(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {
            ROW_GROUP: a.where(is_taken(a), a.column(LEAF), a.constant(-1)),
            ROW_VALUE: a.column(OUTCOME) - a.column(score_name(0)),
        }

    shares = dict.fromkeys(range(len(tree.leaves)), share)
    found = find_quantiles(staged, residuals, shares, staged.plan.statistics.weighting)
    values = {leaf: found[index] for index, leaf in enumerate(tree.leaves)}
    for index, node in reversed(list(enumerate(tree.nodes))):
        if node.split:
            right = tree.nodes[node.right].weight / node.weight
            values[index] = values[node.left] + right * (values[node.right] - values[node.left])
    return Tree(tuple(replace(node, value=(values[i],)) for i, node in enumerate(tree.nodes)))
