"""Lets an imported model test boolean columns, which its library saw only as 0 and 1."""

from collections.abc import Container
from dataclasses import replace

from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Model
from sqltree.model.records import goes_left
from sqltree.model.tree import CategorySplit, Node, Tree


def with_booleans(model: Model, names: Container[str]) -> Model:
    """The model whose number features among `names` are booleans. Node ids stay as they are."""
    changed = {i: f for i, f in enumerate(model.features) if f.name in names and f.kind.is_number}
    if not changed:
        return model

    def convert(node: Node) -> Node:
        split = node.split
        if split is None or split.feature not in changed:
            return node
        feature = changed[split.feature]
        left = tuple(
            value
            for value in (False, True)
            if goes_left(split, None if feature.counts_as_missing(value) else float(value))
        )
        return replace(node, split=CategorySplit(split.feature, left, True, split.missing_left))

    # Categories and not a threshold, since false and true may both go to one side.
    features = (
        Feature(feature.name, Kind.BOOLEAN, categorical=True) if index in changed else feature
        for index, feature in enumerate(model.features)
    )
    trees = (Tree(tuple(map(convert, tree.nodes))) for tree in model.trees)
    return replace(model, features=tuple(features), trees=tuple(trees))
