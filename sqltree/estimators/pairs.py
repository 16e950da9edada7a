"""Turns the parameter `pair_features` into the sums and differences that a fit also tries."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import cast

from sqltree.errors import InputError, suggest, warn
from sqltree.model.columns import Field, Kind, Operator, Pair
from sqltree.parameters.limits import MAX_FEATURES
from sqltree.parameters.values import PAIRS_EXAMPLE
from sqltree.training.keys import Problem

_FAMILIES: dict[str, tuple[Operator, ...]] = {"sum": ("+",), "sum_and_difference": ("+", "-")}


def with_pairs(problem: Problem, pair_features: str | Sequence[Sequence[str]] | None) -> Problem:
    """Add the pairs after the columns, so that a column wins where their splits tie."""
    if pair_features is None:
        return problem
    if isinstance(pair_features, str):
        pairs = _list_family(problem, pair_features)
    else:
        _check_count(problem, len(pair_features))
        pairs = [
            Pair(_find_side(problem, left), cast(Operator, operator), _find_side(problem, right))
            for left, operator, right in pair_features
        ]
    names, directions = list(_name_pairs(problem.columns, pairs)), dict(problem.directions)
    for name, pair in zip(names, pairs, strict=True):
        needed = _required_directions(problem, pair)
        if len(needed) > 1:
            raise InputError(
                f"no split on the pair {name!r} can meet monotonic_cst for both of its columns; "
                "remove it from pair_features"
            )
        if needed:
            directions[name] = needed.pop()
    features = (*problem.columns, *(Field(name, Kind.FLOAT, "double") for name in names))
    return replace(problem, features=features, derived=tuple(pairs), directions=directions)


def _required_directions(problem: Problem, pair: Pair) -> set[int]:
    """The directions that the monotonic constraints on a pair's columns require of the pair."""
    left = problem.directions.get(problem.columns[pair.left].name, 0)
    right = problem.directions.get(problem.columns[pair.right].name, 0)
    return {left, right if pair.operator == "+" else -right} - {0}


def _list_family(problem: Problem, family: str) -> list[Pair]:
    """Every sum, and then every difference, but for those that `monotonic_cst` rules out."""
    numbers = [
        index
        for index, field in enumerate(problem.columns)
        if field.usable_kind.is_number and field.name not in problem.categorical
    ]
    if len(numbers) < 2:
        warn(
            f"pair_features={family!r} adds nothing: it needs two number features that are not "
            f"categorical, and found {len(numbers)}"
        )
    _check_count(problem, len(_FAMILIES[family]) * math.comb(len(numbers), 2))
    pairs = (
        Pair(left, operator, right)
        for operator in _FAMILIES[family]
        for left, right in combinations(numbers, 2)
    )
    return [pair for pair in pairs if len(_required_directions(problem, pair)) < 2]


def _find_side(problem: Problem, name: str) -> int:
    names = [field.name for field in problem.columns]
    subject = f"pair_features names {name!r}, which is"
    if name not in names:
        raise InputError(f"{subject} not among the features; {suggest(name, names)}")
    index = names.index(name)
    field = problem.columns[index]
    if not field.usable_kind.is_number:
        raise InputError(f"{subject} of type {field.type_name}; a pair takes two number columns")
    if name in problem.categorical:
        other = "ordinal_features" if name in problem.orders else "categorical_features"
        raise InputError(f"{subject} in {other}; remove it from one of the two")
    return index


def _check_count(problem: Problem, pairs: int) -> None:
    room = MAX_FEATURES - len(problem.columns)
    if pairs > room:
        raise InputError(
            f"pair_features gives {pairs:,} pairs, and the limit beside {len(problem.columns):,} "
            f"columns is {room:,}; list the pairs that you want, as in {PAIRS_EXAMPLE}, "
            "or choose fewer columns with features or exclude"
        )


def _name_pairs(columns: Sequence[Field], pairs: Iterable[Pair]) -> Iterable[str]:
    """A pair whose name is taken, as by a column called "a + b", gains parentheses."""
    taken = {field.name for field in columns}
    for pair in pairs:
        name = f"{columns[pair.left].name} {pair.operator} {columns[pair.right].name}"
        while name in taken:
            name = f"({name})"
        taken.add(name)
        yield name
