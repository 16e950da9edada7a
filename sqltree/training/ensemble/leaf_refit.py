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
"""The column in which a staged row stores which of a tree's leaves it reaches."""


def refit_leaves(staged: StagedRows, tree: Tree, share: Fraction, leaf_of_row: Formula) -> Tree:
    """Give each leaf its quantile, and each other node the weighted mean of its children.

    `leaf_of_row` is which of the tree's leaves a row reaches, or -1 if the tree did not grow on it.
    """

    def residuals(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: leaf_of_row(a), ROW_VALUE: a.column(OUTCOME) - a.column(score_name(0))}

    shares = dict.fromkeys(range(len(tree.leaves)), share)
    found = find_quantiles(staged, residuals, shares, staged.plan.statistics.weighting)
    values = {leaf: found[index] for index, leaf in enumerate(tree.leaves)}
    for index, node in reversed(list(enumerate(tree.nodes))):  # children before their parents
        if node.split:
            left, right = values[node.left], values[node.right]
            right_share = tree.nodes[node.right].weight / node.weight
            values[index] = left + right_share * (right - left)
    return Tree(tuple(replace(node, value=(values[i],)) for i, node in enumerate(tree.nodes)))
