"""A fitted model: its trees, and what their numbers refer to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from sqltree.model.columns import Feature, Kind, Value
from sqltree.model.tree import Tree


@dataclass(frozen=True)
class Target:
    """What a model predicts."""

    name: str | None
    """None if the target was given as an array."""
    kind: Kind
    classes: tuple[Value, ...] = ()
    """The sorted labels; empty for a regression, whose kind is always float."""


@dataclass(frozen=True)
class Model:
    """Everything that a model file holds."""

    estimator: str
    """The public class that fitted it, such as "DecisionTreeClassifier"."""
    parameters: Mapping[str, object]
    """The settings that shaped it, as JSON values. Never resources, a backend or column choices."""
    target: Target
    features: tuple[Feature, ...]
    trees: tuple[Tree, ...]

    @property
    def is_classifier(self) -> bool:
        return bool(self.target.classes)

    @cached_property
    def used_features(self) -> tuple[int, ...]:
        """The features that some split tests: all that scoring needs."""
        splits = (node.split for tree in self.trees for node in tree.nodes)
        return tuple(sorted({split.feature for split in splits if split}))
