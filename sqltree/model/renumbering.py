"""Moves a model's splits to other positions among its features."""

from collections.abc import Callable
from dataclasses import replace

from sqltree.model.model import Model
from sqltree.model.tree import Split, Tree


def change_splits(tree: Tree, change: Callable[[Split], Split]) -> Tree:
    nodes = (replace(node, split=change(node.split)) if node.split else node for node in tree.nodes)
    return Tree(tuple(nodes))


def drop_unused_date_parts(model: Model) -> Model:
    """A model that splits on no part then fits a file that earlier releases can read."""
    kept = [
        index
        for index, feature in enumerate(model.features)
        if not feature.date_part or index in model.used_features
    ]
    if len(kept) == len(model.features):
        return model
    places = {index: place for place, index in enumerate(kept)}

    def move(split: Split) -> Split:
        return replace(split, feature=places[split.feature])

    return replace(
        model,
        features=tuple(model.features[index] for index in kept),
        trees=tuple(change_splits(tree, move) for tree in model.trees),
    )
