"""How much of a tree's fall in impurity is owed to each feature."""

import math

from sqltree.model.model import Model


def feature_importances(model: Model) -> list[float]:
    """Each feature's share of the weighted gains, pairs included. All zero if there are none."""
    (tree,) = model.trees
    gains = [0.0] * len(model.features)
    for node in tree.nodes:
        if node.split:
            gains[node.split.feature] += node.weight / tree.nodes[0].weight * node.gain
    total = math.fsum(gains)
    return [gain / total if total > 0 else 0.0 for gain in gains]


def column_importances(model: Model) -> list[float]:
    """Each column's share, which includes half that of every pair it is in."""
    shares = feature_importances(model)
    for feature, share in zip(model.features, tuple(shares), strict=True):
        if feature.pair:
            shares[feature.pair.left] += share / 2
            shares[feature.pair.right] += share / 2
    return shares[: len(model.columns)]
