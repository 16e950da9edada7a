"""Records what reached each node of a boosted tree, where the tree's own sums do not tell.

`leaf_of_row` is which of the tree's leaves a row reaches, or -1 if the tree did not grow on it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqltree.expr.algebra import Algebra, Formula, Layer, T
from sqltree.model.tree import Tree
from sqltree.training.ensemble.quantiles import weigh_groups
from sqltree.training.ensemble.strata import REPEAT_BITS
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows


def add_covers(staged: StagedRows, tree: Tree, leaf_of_row: Formula) -> Tree:
    """Give each node its cover: the sample weight that reached it."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: leaf_of_row(a), ROW_VALUE: a.constant(0.0)}

    weighting = staged.plan.statistics.weighting
    _, weights = weigh_groups(staged, layers, len(tree.leaves), weighting)
    covers = (math.ldexp(units, weighting.exponent) for units in _add_up(tree, weights.tolist()))
    return Tree(tuple(replace(n, cover=cover) for n, cover in zip(tree.nodes, covers, strict=True)))


def estimate_rows(sample: StagedRows, tree: Tree, leaf_of_row: Formula, repeats: str) -> Tree:
    """Give each node the rows of the table that its rows of the sample stand for."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        group, addend = a.whole(leaf_of_row(a)), a.whole(a.column(repeats))
        yield {ROW_GROUP: group, ROW_VALUE: a.constant(0.0), "addend": addend}

    [sums] = sample.summarize_groups(layers, len(tree.leaves)).sums
    counts = _add_up(tree, [round(total / 2**REPEAT_BITS) for total in sums.tolist()])
    return Tree(tuple(replace(n, rows=rows) for n, rows in zip(tree.nodes, counts, strict=True)))


def _add_up(tree: Tree, by_leaf: Sequence[int]) -> list[int]:
    """For each node, the total of its leaves."""
    totals = [0] * len(tree.nodes)
    for leaf, amount in zip(tree.leaves, by_leaf, strict=True):
        totals[leaf] = amount
    for index, node in reversed(list(enumerate(tree.nodes))):  # children before their parents
        if node.split:
            totals[index] = totals[node.left] + totals[node.right]
    return totals
