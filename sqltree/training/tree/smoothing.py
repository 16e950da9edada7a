"""Leaf smoothing: shrinks each node's prediction toward its parent's, from the root down."""

from dataclasses import replace

from sqltree.model.tree import Node, Tree


def smooth_values(tree: Tree, rows: float, *, is_classifier: bool) -> Tree:
    """The tree as if each node also held so many `rows` of what its parent predicts.

    A node's value depends only on its ancestors, so pruning before or after gives the same tree.
    """
    if not rows:
        return tree
    nodes = list(tree.nodes)
    for parent in nodes:  # in preorder, so each has been smoothed by the time it is reached
        if parent.split:
            for child in (parent.left, parent.right):
                nodes[child] = _shrink(nodes[child], parent, rows, is_classifier)
    return Tree(tuple(nodes))


def _shrink(node: Node, parent: Node, rows: float, is_classifier: bool) -> Node:
    prior = [share * node.weight for share in parent.shares] if is_classifier else parent.value
    pull = rows / (rows + node.rows)
    value = (own + pull * (other - own) for own, other in zip(node.value, prior, strict=True))
    return replace(node, value=tuple(value))
