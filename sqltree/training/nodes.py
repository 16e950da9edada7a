"""The nodes of a tree while it grows. Their splits test staged codes, not yet values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from sqltree.expr.algebra import Exact
from sqltree.training.binning.codings import MISSING, Coding
from sqltree.training.statistics import Side, Sums


@dataclass(frozen=True, slots=True)
class CutRule:
    """Present codes up to `last_left` go left."""

    feature: int
    missing_left: bool
    last_left: int
    first_right: int | None
    """The next code that the node's rows have; None if only missing values go right."""
    saw_missing: bool = field(default=True, compare=False)

    def without_gap(self) -> Self:
        """The same split of the node's rows, between two adjacent codes.

        A threshold midway across the gap might lie inside a bin. Rows that the tree never saw
        would then go one way by their code, and another by their value.
        """
        if self.first_right is None:
            return self
        middle = (self.last_left + self.first_right - 1) // 2
        return replace(self, last_left=middle, first_right=middle + 1)

    def sides(self, coding: Coding) -> list[bool]:
        """For each code, whether it goes left."""
        present = range(MISSING + 1, coding.last_code + 1)
        return [self.missing_left, *(code <= self.last_left for code in present)]


@dataclass(frozen=True, slots=True)
class SetRule:
    """The `listed` codes go to one side, and all other present codes to the other."""

    feature: int
    missing_left: bool
    listed: frozenset[int]
    listed_left: bool
    saw_missing: bool = field(default=True, compare=False)

    def sides(self, coding: Coding) -> list[bool]:
        """For each code, whether it goes left."""
        sides = [not self.listed_left] * (coding.last_code + 1)
        for code in self.listed:
            sides[code] = self.listed_left
        sides[MISSING] = self.missing_left
        return sides


@dataclass(frozen=True, slots=True)
class Fork:
    """A node's split, and the two children that it makes."""

    rule: CutRule | SetRule
    left: "GrowingNode"
    right: "GrowingNode"


@dataclass(eq=False, slots=True)
class GrowingNode:
    """A node, whose rows are those that its ancestors' splits send to it."""

    number: int
    """It is unique among the trees that grow together."""
    sums: Sums
    """The integers summed over its rows, of which the first counts them."""
    depth: int = 0
    parent: "GrowingNode | None" = field(default=None, repr=False)
    fork: Fork | None = field(default=None, repr=False)
    side: Side[Exact] = field(init=False, repr=False)
    """Its sums as the criterion sees them, in integers, which the grower fills in."""
    seed: int = 0
    """It draws the node's features. Unlike `number`, no other tree affects it."""
    noise: float = 0.0
    """What a split at random would gain, times the weight. It is measured only if needed."""
    lower: float = -math.inf
    upper: float = math.inf
    """The bounds that monotonic constraints put on the values of its leaves."""

    @property
    def rows(self) -> int:
        return self.sums[0]

    @property
    def children(self) -> tuple["GrowingNode", ...]:
        return (self.fork.left, self.fork.right) if self.fork else ()

    @property
    def sibling(self) -> "GrowingNode":
        assert self.parent and self.parent.fork
        fork = self.parent.fork
        return fork.right if fork.left is self else fork.left

    @property
    def root(self) -> "GrowingNode":
        node = self
        while node.parent:
            node = node.parent
        return node

    def preorder(self) -> Iterator["GrowingNode"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            if node.fork:
                pending += (node.fork.right, node.fork.left)

    def discard(self) -> None:
        """Unlink a tree that has served, so that it is freed without a search for cycles."""
        for node in self.preorder():
            node.parent = None

    def leaves(self) -> list["GrowingNode"]:
        """From left to right."""
        return [node for node in self.preorder() if not node.fork]
