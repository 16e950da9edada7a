"""Monotonic constraints, by the rules of scikit-learn's trees and LightGBM's boosting.

A split on a constrained feature must have its sides' values in the right order. The middle of the
two then bounds all the leaves below: from above on one side, and from below on the other. In a tree
or forest, no further constrained split may pass those bounds. Boosting scores every split with its
steps clipped to them.

The search works in doubles, and smoothing or a refit may move the leaves afterwards. So the promise
itself is kept by `make_monotonic`, on the values that the model will hold.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqltree.expr.algebra import EXACT, Algebra, Exact, T
from sqltree.model.tree import MissingSplit, Node, Tree
from sqltree.training.criteria import Criterion, Newton
from sqltree.training.nodes import CutRule, GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.statistics import Side


def allows(a: Algebra[T], criterion: Criterion, left: Side[T], right: Side[T]) -> T:
    """The condition that a cut meets the constraints.

    It reads the node's bounds and the feature's `direction`. A cut that only parts present from
    missing values has no `next_position`, and no direction.
    """
    first, second = _value(a, criterion, left), _value(a, criterion, right)
    lower, upper, zero = a.column("lower_bound"), a.column("upper_bound"), a.constant(0.0)
    direction = a.where(a.is_present(a.column("next_position")), a.column("direction"), zero)
    is_in_order = (second - first) * direction >= zero
    if isinstance(criterion, Newton):  # two steps that are clipped to one bound are no split
        return (
            is_in_order
            & ((first > lower) | (second > lower))
            & ((first < upper) | (second < upper))
        )
    fits = (first >= lower) & (second >= lower) & (first <= upper) & (second <= upper)
    return is_in_order & (fits | (direction == zero))


def clipping_cost(a: Algebra[T], criterion: Criterion, left: Side[T], right: Side[T]) -> list[T]:
    """How much of a boosted split's gain is lost by clipping its steps. Others have no term."""
    if not isinstance(criterion, Newton):
        return []
    lower, upper = a.column("lower_bound"), a.column("upper_bound")

    def cost(side: Side[T]) -> T:
        step = _value(a, criterion, side)
        excess = step - a.where(step < lower, lower, a.where(step > upper, upper, step))
        return excess * excess * criterion.add_penalty(a, side).weight

    node = Side(left.weight + right.weight, [left.parts[0] + right.parts[0]])
    return [cost(left) + cost(right) - cost(node)]


def bound_children(node: GrowingNode, plan: Plan) -> None:
    """Hand a node's bounds to its new children, and divide them if the split is constrained."""
    assert node.fork
    rule, children = node.fork.rule, node.children
    for child in children:
        child.lower, child.upper = node.lower, node.upper
    if not isinstance(rule, CutRule) or rule.first_right is None:
        return
    direction = plan.directions[rule.feature]
    if direction:
        sides = (plan.criterion.add_penalty(EXACT, child.side) for child in children)
        values = [_clip(side.parts[-1] / side.weight, node.lower, node.upper) for side in sides]
        low, high = children if direction > 0 else reversed(children)
        low.upper = high.lower = sum(values) / 2


class _Visit(NamedTuple):
    """A node that `make_monotonic` has yet to clip, and the bounds on its value."""

    node: int
    lower: float
    upper: float
    sibling_start: int | None = None
    """If it is the higher side of a constrained split, where the lower side's leaves start."""


def make_monotonic(tree: Tree, directions: Sequence[int]) -> Tree:
    """The tree with its values moved, where they must be, so that it is exactly monotonic."""
    if not directions:
        return tree
    nodes = list(tree.nodes)
    leaves: list[float] = []  # the values of those visited so far
    pending = [_Visit(0, -math.inf, math.inf)]
    while pending:
        index, lower, upper, sibling_start = pending.pop()
        if sibling_start is not None:  # a class's share may have been rounded to above its bound
            lower = max(lower, *leaves[sibling_start:])
            upper = max(lower, upper)
        node = nodes[index] = _clip_node(nodes[index], lower, upper)
        if not node.split:
            leaves.append(_prediction(node))
        elif isinstance(node.split, MissingSplit) or not directions[node.split.feature]:
            pending += [_Visit(node.right, lower, upper), _Visit(node.left, lower, upper)]
        else:
            rises = directions[node.split.feature] > 0
            low, high = (node.left, node.right) if rises else (node.right, node.left)
            values = [_clip(_prediction(nodes[child]), lower, upper) for child in (low, high)]
            middle = sum(values) / 2
            pending += [_Visit(high, middle, upper, len(leaves)), _Visit(low, lower, middle)]
    return Tree(tuple(nodes))


def _value(a: Algebra[T], criterion: Criterion, side: Side[T]) -> T:
    """The mean, the step, or the share of the second class."""
    return side.parts[-1] / criterion.add_penalty(a, side).weight


def _prediction(node: Node) -> float:
    """What is constrained: the mean, the step, or the share of the second class."""
    return node.value[0] if len(node.value) == 1 else node.shares[1]


def _clip_node(node: Node, lower: float, upper: float) -> Node:
    prediction = _prediction(node)
    if lower <= prediction <= upper:
        return node
    wanted = _clip(prediction, lower, upper)
    if len(node.value) == 1:
        return replace(node, value=(wanted,))
    second = wanted * node.weight
    while second / node.weight < wanted:  # rounding must not take the share below its bound
        second = math.nextafter(second, math.inf)
    return replace(node, value=(node.weight - second, second))


def _clip(value: Exact, lower: float, upper: float) -> float:
    return min(max(float(value), lower), upper)
