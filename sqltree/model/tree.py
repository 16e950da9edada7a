"""The fitted tree: a flat, immutable record that knows nothing of training."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from sqltree.model.columns import Value


@dataclass(frozen=True, slots=True)
class ThresholdSplit:
    """Values up to and including `threshold` go left. For booleans it is False."""

    feature: int
    threshold: Value
    missing_left: bool
    saw_missing: bool | None = field(default=None, compare=False)
    """Whether a training row was missing here, if that is known. It changes no prediction."""


@dataclass(frozen=True, slots=True)
class CategorySplit:
    """The sorted `categories` go to one side, and every other value, seen or not, to the other."""

    feature: int
    categories: tuple[Value, ...]
    categories_left: bool
    missing_left: bool
    saw_missing: bool | None = field(default=None, compare=False)


@dataclass(frozen=True)
class MissingSplit:
    """Present values go left and missing ones right."""

    feature: int

    @property
    def missing_left(self) -> bool:
        return False


Split: TypeAlias = ThresholdSplit | CategorySplit | MissingSplit


@dataclass(frozen=True, slots=True)
class Node:
    """What training saw at one node and, unless it is a leaf, where rows go next."""

    rows: int
    """Zero throughout a tree that was imported from XGBoost, which does not count rows."""
    weight: float
    value: tuple[float, ...]
    """The weight of each class, or one number: the mean, or a boosted tree's step."""
    impurity: float
    """Zero in a boosted tree, which has no impurity."""
    gain: float = 0.0
    """The impurity less the weighted mean of the children's, or the fall in a boosted loss."""
    split: Split | None = None
    left: int = -1
    right: int = -1
    cover: float = 0.0
    """The rows' total sample weight, in a boosted tree where neither `rows` nor `weight` is."""

    @property
    def vote(self) -> int:
        """The index of the heaviest class; the first, if they tie."""
        return self.value.index(max(self.value))

    @property
    def shares(self) -> tuple[float, ...]:
        return tuple(weight / self.weight for weight in self.value)


@dataclass(frozen=True)
class Tree:
    """Nodes in preorder, so a child always follows its parent. A node's id is its index.

    Trees can be thousands of levels deep: walk them with a loop, not by recursion.
    """

    nodes: tuple[Node, ...]

    @cached_property
    def depths(self) -> tuple[int, ...]:
        depths = [0] * len(self.nodes)
        for index, node in enumerate(self.nodes):
            if node.split:
                depths[node.left] = depths[node.right] = depths[index] + 1
        return tuple(depths)

    @cached_property
    def leaves(self) -> tuple[int, ...]:
        return tuple(index for index, node in enumerate(self.nodes) if not node.split)

    @cached_property
    def max_step(self) -> float:
        """The most that a boosted tree can move a score, in either direction."""
        return max(abs(self.nodes[leaf].value[0]) for leaf in self.leaves)

    @cached_property
    def features_seen_missing(self) -> frozenset[int]:
        """The features whose splits show that training had missing values.

        A node that saw none sends them to its heavier child, so any other choice shows that it did.
        """
        seen = set()
        for node in self.nodes:
            if split := node.split:
                left_is_heavier = self.nodes[node.left].weight >= self.nodes[node.right].weight
                if isinstance(split, MissingSplit) or split.missing_left != left_is_heavier:
                    seen.add(split.feature)
        return frozenset(seen)
