"""Joins a boosted model and the rounds that continue it into one model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqltree.expr.names import unused_name
from sqltree.model.columns import Feature, Kind
from sqltree.model.covers import covers
from sqltree.model.model import Model
from sqltree.model.renumbering import change_splits
from sqltree.model.tree import CategorySplit, Split, ThresholdSplit, Tree


def join_models(first: Model, second: Model) -> Model:
    """`second` has every column that `first` uses, and its trees start from `first`'s scores."""
    second = replace(second, trees=tuple(_keep_covers(t, second, first) for t in second.trees))
    features = _join_columns(first, second)
    columns = {column.name: index for index, column in enumerate(features)}
    trees: list[Tree] = []
    for model in (first, second):
        places = {}
        for index in model.used_features:
            feature = model.features[index]
            if feature.derivation:
                moved = [columns[model.features[at].name] for at in feature.derivation.columns]
                places[index] = _find_or_add(features, _derive_from(feature, moved))
            else:
                places[index] = columns[feature.name]
        trees += (_move_splits(tree, places, features) for tree in model.trees)
    features += (feature for feature in second.features if feature.is_exposure)
    return replace(
        second,
        features=tuple(features),
        trees=tuple(trees),
        baselines=first.baselines,
        imported_from=first.imported_from,
    )


def _keep_covers(tree: Tree, own: Model, other: Model) -> Tree:
    """Spell its covers out, if an imported model would take them from another of its sums."""
    if (sizes := covers(own, tree)) == covers(other, tree):
        return tree
    nodes = zip(tree.nodes, sizes, strict=True)
    return Tree(tuple(replace(node, cover=float(size)) for node, size in nodes))


def _join_columns(first: Model, second: Model) -> list[Feature]:
    """A column that the two split as different kinds of number is a float."""
    earlier = {first.features[index].name: first.features[index] for index in first.used_columns}
    columns = []
    for index, column in enumerate(second.columns):
        other = earlier.get(column.name, column)
        if index not in second.used_columns:
            columns.append(other)
        elif other.kind is column.kind:
            columns.append(column)
        else:
            columns.append(replace(column, kind=Kind.FLOAT))
    return columns


def _derive_from(feature: Feature, columns: Sequence[int]) -> Feature:
    """The same derived feature, whose columns are now at these positions."""
    if feature.pair:
        return replace(feature, pair=replace(feature.pair, left=columns[0], right=columns[1]))
    assert feature.date_part
    return replace(feature, date_part=replace(feature.date_part, column=columns[0]))


def _find_or_add(features: list[Feature], wanted: Feature) -> int:
    for index, feature in enumerate(features):
        if feature.derivation == wanted.derivation:
            return index
    name = unused_name(wanted.name, [feature.name for feature in features])
    features.append(replace(wanted, name=name))
    return len(features) - 1


def _move_splits(tree: Tree, places: Mapping[int, int], features: Sequence[Feature]) -> Tree:
    """The tree with its splits on the `features`. `places` has their indexes by the old ones."""

    def move(split: Split) -> Split:
        split = replace(split, feature=places[split.feature])
        if features[split.feature].kind is not Kind.FLOAT:
            return split
        if isinstance(split, ThresholdSplit):
            return replace(split, threshold=float(split.threshold))
        if isinstance(split, CategorySplit):
            return replace(split, categories=tuple(sorted(set(map(float, split.categories)))))
        return split

    return change_splits(tree, move)
