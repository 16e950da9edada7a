"""Minimal cost-complexity pruning, with scikit-learn's meaning of alpha."""

import heapq
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from sqltree.model.tree import Tree


class Cut(NamedTuple):
    """One step of pruning: a node that becomes a leaf."""

    node: int
    alpha: float
    """The least `ccp_alpha` that makes this cut."""
    impurity: float
    """The weighted mean impurity of the leaves afterwards."""


def leaf_impurity(tree: Tree) -> float:
    """The weighted mean impurity of the leaves."""
    leaves = (tree.nodes[index] for index in tree.leaves)
    return sum(leaf.weight * leaf.impurity for leaf in leaves) / tree.nodes[0].weight


def find_cuts(tree: Tree) -> Iterator[Cut]:
    """The weakest-link cuts, down to the root. Each removes the subtree of least gain per split."""
    nodes = tree.nodes
    inner = [index for index, node in enumerate(nodes) if node.split]
    parents = {}
    for index in inner:
        parents[nodes[index].left] = parents[nodes[index].right] = index
    # For the subtree at each node: its gain, its number of splits, and where it ends in preorder.
    gains = [0.0] * len(nodes)
    splits = [0] * len(nodes)
    ends = [index + 1 for index in range(len(nodes))]

    def total_up(index: int) -> None:
        # Summed afresh each time: subtracting a cut's gain would leave its rounding error behind.
        node = nodes[index]
        own = node.gain * node.weight / nodes[0].weight
        gains[index] = own + gains[node.left] + gains[node.right]
        splits[index] = 1 + splits[node.left] + splits[node.right]

    for index in reversed(inner):
        total_up(index)
        ends[index] = ends[nodes[index].right]
    queue = sorted((gains[index] / splits[index], index) for index in inner)
    alpha, impurity = 0.0, leaf_impurity(tree)
    while splits[0]:
        queued, index = heapq.heappop(queue)
        if not splits[index]:  # it went with an earlier cut
            continue
        # A cut only raises its ancestors' gain per split, so a stale entry is early, never late.
        current = gains[index] / splits[index]
        if current > queued:
            heapq.heappush(queue, (current, index))
            continue
        alpha, impurity = max(alpha, current), impurity + gains[index]
        yield Cut(index, alpha, impurity)
        splits[index : ends[index]] = [0] * (ends[index] - index)
        gains[index] = 0.0
        while index in parents:
            index = parents[index]
            total_up(index)


def prune(tree: Tree, alpha: float) -> Tree:
    """The tree pruned at `alpha`. Zero prunes nothing, not even splits that gain nothing."""
    if not alpha:
        return tree
    return turn_into_leaves(tree, {cut.node for cut in find_cuts(tree) if cut.alpha <= alpha})


def turn_into_leaves(tree: Tree, new_leaves: Container[int]) -> Tree:
    """The tree without all that is below these nodes. The rest are numbered afresh."""
    new_ids: dict[int, int] = {}
    pending = [0]
    while pending:
        index = pending.pop()
        new_ids[index] = len(new_ids)
        node = tree.nodes[index]
        if node.split and index not in new_leaves:
            pending += (node.right, node.left)
    nodes = []
    for index in new_ids:
        node = tree.nodes[index]
        if node.left in new_ids:
            nodes.append(replace(node, left=new_ids[node.left], right=new_ids[node.right]))
        else:
            nodes.append(replace(node, gain=0.0, split=None, left=-1, right=-1))
    return Tree(tuple(nodes))
