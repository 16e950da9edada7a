"""Computes feature importances: each feature's share of the decrease in impurity or loss."""

import math
from collections.abc import Iterable, Sequence

from sqltree.model.model import Method, Model
from sqltree.model.tree import Tree


def feature_importances(model: Model) -> list[float]:
    """Each feature's share of the weighted gains, pairs included. All zero if there are none.

    A date part's gains go to its column.
    Every tree of a forest that gains anything counts alike. Boosted trees count by their gains.
    """
    if model.method is Method.BOOSTING:
        return _shares(_add_up(_gains(model, tree, 1.0) for tree in model.trees))
    shares = [_shares(_gains(model, tree, tree.nodes[0].weight)) for tree in model.trees]
    return shares[0] if len(shares) == 1 else _shares(_add_up(shares))


def column_importances(model: Model) -> list[float]:
    """Each column's share, which includes half that of every pair it is in."""
    shares = feature_importances(model)
    for feature, share in zip(model.features, tuple(shares), strict=True):
        if feature.pair:
            shares[feature.pair.left] += share / 2
            shares[feature.pair.right] += share / 2
    return shares[: len(model.columns)]


def _gains(model: Model, tree: Tree, unit: float) -> list[float]:
    """Each feature's gains in one tree, with its nodes' weights as multiples of `unit`."""
    gains = [0.0] * len(model.features)
    for node in tree.nodes:
        if node.split:
            gains[model.credited_feature(node.split.feature)] += node.weight / unit * node.gain
    return gains


def _add_up(by_tree: Iterable[Sequence[float]]) -> list[float]:
    return [math.fsum(gains) for gains in zip(*by_tree, strict=True)]


def _shares(gains: Sequence[float]) -> list[float]:
    total = math.fsum(gains)
    return [gain / total if total > 0 else 0.0 for gain in gains]
