"""How much of its gradients a boosted tree explains, and the defaults that follow from that.

A table with little noise, or with many rows, can be learnt in larger steps. A noisy one cannot.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from sqltree.model.tree import Tree
from sqltree.training.nodes import GrowingNode

# All of these were chosen on the tuning tables of examples/benchmarks/real_tables.py.
_RATE_FACTOR = 0.024
_LOWEST_RATE, _HIGHEST_RATE = 0.05, 0.2  # for `_USUAL_ROUNDS`
_USUAL_ROUNDS, _ROUNDS_POWER = 100, 0.6
_HIGHEST_RATE_OF_FEW_ROUNDS = 0.5
STRONG_SIGNAL = 1_000
"""From this `signal_per_feature` on, drawing features costs more than it guards against."""


class Signal(NamedTuple):
    observations: float
    explained: float
    """The share of the gradients' sum of squares that the leaves' means account for."""


def measure_signal(root: GrowingNode, copies: float) -> Signal:
    """The root's `noise` must be known. Each row stands for `copies` observations."""
    observations = root.rows * copies
    if not root.noise:
        return Signal(observations, 0.0)
    sides = [leaf.side for leaf in root.leaves()]
    gain = sum(side.parts[0] * side.parts[0] / side.weight for side in sides)
    return Signal(observations, min(float(gain) / root.noise / observations, 1.0))


def signal_per_feature(trees: Sequence[Signal], features: int) -> float:
    """The observations for each feature, times what the trees explain over what they do not."""
    explained = fmean(tree.explained for tree in trees)
    if explained == 1:
        return math.inf
    return trees[0].observations / features * explained / (1 - explained)


def choose_learning_rate(signal: float, rounds: int, share: float) -> float:
    """The value of `learning_rate="auto"`, given the first round's `signal_per_feature`.

    Rows that are a small `share` of those a model has learnt from may move it only that far.
    """
    rate = min(max(_RATE_FACTOR * math.cbrt(signal), _LOWEST_RATE), _HIGHEST_RATE)
    rate *= (_USUAL_ROUNDS / rounds) ** _ROUNDS_POWER
    # Two digits are easy to read, and leave out the last bits of a power, which machines differ in.
    return float(f"{min(rate, _HIGHEST_RATE_OF_FEW_ROUNDS) * share:.2g}")


def shrink_steps(tree: Tree, rows: float) -> list[float]:
    """Each node's step, where a split of `n` rows keeps `n / (n + rows)` of the change it makes.

    This is hierarchical shrinkage (Agarwal and others, 2022).
    """
    nodes = tree.nodes
    steps = [node.value[0] for node in nodes]
    if not rows:
        return steps
    for index, node in enumerate(nodes):  # in preorder, so a parent's step is settled first
        if node.split:
            kept, own = node.rows / (node.rows + rows), node.value[0]
            for child in (node.left, node.right):
                steps[child] = steps[index] + kept * (nodes[child].value[0] - own)
    return steps
