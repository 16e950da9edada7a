"""Puts an imported tree's nodes in preorder, and imported boosted trees together as a model."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqltree.errors import InputError, listing
from sqltree.model.columns import Kind
from sqltree.model.importers.columns import Column, typed_values
from sqltree.model.links import Link
from sqltree.model.model import ESTIMATOR_NAMES, Library, Method, Model, Target
from sqltree.model.tree import Node, Tree

REGRESSION = Target(None, Kind.FLOAT)


@dataclass(frozen=True)
class Objective:
    """What a library does with the sum of the trees."""

    link: Link
    target: Target = REGRESSION
    factor: float = 1.0
    """Multiplies each score before the link."""


def target_of(labels: Iterable[object]) -> Target:
    """The target of a classifier whose scores are in the order of these labels."""
    kind, values = typed_values(labels, "the labels")
    classes: Sequence[Any] = values
    if list(classes) != sorted(classes):
        raise InputError(f"the labels must be in ascending order; got {listing(classes)}")
    return Target(None, kind, values)


def preorder(root: int, node_at: Callable[[int], Node]) -> list[Node]:
    """The nodes below `root`. `node_at` gives each with its children's numbers in the library."""
    found: dict[int, Node] = {}
    pending = [root]
    while pending:
        number = pending.pop()
        if number in found:
            raise ValueError(f"node {number} is reached twice")
        node = found[number] = node_at(number)
        if node.split:
            pending += (node.right, node.left)
    ids = {number: index for index, number in enumerate(found)}
    return [
        replace(node, left=ids[node.left], right=ids[node.right]) if node.split else node
        for node in found.values()
    ]


def boosted_tree(nodes: Sequence[Node], factor: float) -> Tree:
    """A tree whose steps are its leaves' values times `factor`, with each split's whole `gain`.

    Libraries round or omit the inner nodes' statistics, so those are summed from the leaves.
    """
    done = list(nodes)
    for index, node in reversed(list(enumerate(nodes))):
        if not node.split:
            step = node.value[0] * factor
            if not (math.isfinite(step) and 0 <= node.weight < math.inf and node.rows >= 0):
                raise InputError(f"a leaf has the value {step} and the weight {node.weight}")
            done[index] = replace(node, value=(step,))
            continue
        left, right = done[node.left], done[node.right]
        weight = left.weight + right.weight
        share = left.weight / weight if weight else 0.5
        done[index] = replace(
            node,
            rows=left.rows + right.rows,
            weight=weight,
            value=(share * left.value[0] + (1 - share) * right.value[0],),
            gain=node.gain / weight if weight and math.isfinite(node.gain) else 0.0,
        )
    return Tree(tuple(done))


def boosted_model(
    library: Library,
    columns: Iterable[Column],
    objective: Objective,
    baselines: Sequence[float],
    trees: Sequence[Sequence[Node]],
) -> Model:
    """The model in which tree `i` adds to baseline `i % len(baselines)`."""
    classes = len(objective.target.classes)
    if not trees:
        raise InputError("the model has no trees")
    scores_fit = len(baselines) == classes or (len(baselines) == 1 and classes <= 2)
    if not scores_fit or len(trees) % len(baselines):
        raise ValueError(f"{len(trees)} trees and {len(baselines)} scores for {classes} classes")
    if not all(map(math.isfinite, baselines)):
        raise InputError(f"the model's base score is not finite: {listing(baselines)}")
    factors = [objective.factor] * len(baselines)
    starts = [float(baseline) * objective.factor for baseline in baselines]
    if len(baselines) == 2:  # the softmax of two scores is the logistic of their difference
        factors[0], starts = -factors[0], [starts[1] - starts[0]]
    steps = [boosted_tree(nodes, factors[at % len(factors)]) for at, nodes in enumerate(trees)]
    return Model(
        ESTIMATOR_NAMES[Method.BOOSTING, objective.target.task],
        {},
        objective.target,
        tuple(column.feature for column in columns),
        tuple(steps),
        tuple(starts),
        link=objective.link,
        imported_from=library,
    )
