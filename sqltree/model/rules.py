"""Summarizes the path to each leaf as one constraint on each feature that the path tests."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sqltree.model.columns import Value
from sqltree.model.tree import CategorySplit, MissingSplit, Split, Tree


@dataclass(frozen=True)
class Range:
    """The values with `above < value <= up_to`. None leaves that end open."""

    above: Value | None = None
    up_to: Value | None = None


@dataclass(frozen=True)
class CategorySet:
    """The sorted `listed` values or, if they are `excluded`, all others, seen or not."""

    listed: tuple[Value, ...]
    excluded: bool


ANY_VALUE = Range()


@dataclass(frozen=True)
class Constraint:
    """The values that one feature may have."""

    feature: int
    present: Range | CategorySet | None
    """The values allowed besides missing ones. None allows no other."""
    allows_missing: bool
    saw_missing: bool = field(default=True, compare=False)
    """False if no training row was missing at the last test of the feature."""


def side_constraint(split: Split, *, left: bool) -> Constraint:
    """The constraint that sends a row to one side of a split."""
    present: Range | CategorySet | None
    if isinstance(split, MissingSplit):
        present = ANY_VALUE if left else None
    elif isinstance(split, CategorySplit):
        present = CategorySet(split.categories, excluded=split.categories_left != left)
    else:
        present = Range(up_to=split.threshold) if left else Range(above=split.threshold)
    saw_missing = isinstance(split, MissingSplit) or split.saw_missing is not False
    return Constraint(split.feature, present, split.missing_left == left, saw_missing)


def leaf_constraints(tree: Tree) -> Iterator[tuple[int, tuple[Constraint, ...]]]:
    """Each leaf in order of id, with its constraints in the order of their first tests."""
    pending: list[tuple[int, dict[int, Constraint]]] = [(0, {})]
    while pending:
        index, known = pending.pop()
        node = tree.nodes[index]
        if node.split is None:
            yield index, tuple(known.values())
            continue
        for child in (node.right, node.left):
            constraint = side_constraint(node.split, left=child == node.left)
            if earlier := known.get(constraint.feature):
                constraint = _intersection(earlier, constraint)
            pending.append((child, known | {constraint.feature: constraint}))


def _intersection(first: Constraint, second: Constraint) -> Constraint:
    present: Range | CategorySet | None
    match first.present, second.present:
        case Range() as one, Range() as other:
            present = _overlap(one, other)
        case CategorySet() as one, CategorySet() as other:
            present = _common(one, other)
        case (CategorySet() as categories, Range()) | (Range(), CategorySet() as categories):
            present = categories  # the only range of a categorical feature is ANY_VALUE
        case _:
            present = None
    allows_missing = first.allows_missing and second.allows_missing
    return Constraint(first.feature, present, allows_missing, second.saw_missing)


def _overlap(one: Range, other: Range) -> Range | None:
    lows: list[Any] = [end for end in (one.above, other.above) if end is not None]
    highs: list[Any] = [end for end in (one.up_to, other.up_to) if end is not None]
    if lows and highs and max(lows) >= min(highs):
        return None
    return Range(max(lows, default=None), min(highs, default=None))


def _common(one: CategorySet, other: CategorySet) -> CategorySet | None:
    if one.excluded and other.excluded:
        either: set[Any] = {*one.listed, *other.listed}
        return CategorySet(tuple(sorted(either)), excluded=True)
    if one.excluded:
        one, other = other, one
    # Now `one` lists the values that it allows. Keep those that `other` allows too.
    in_other = set(other.listed)
    kept = tuple(value for value in one.listed if (value in in_other) != other.excluded)
    return CategorySet(kept, excluded=False) if kept else None
