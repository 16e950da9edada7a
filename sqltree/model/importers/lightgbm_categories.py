"""Finds which feature each of a LightGBM model's lists of pandas categories belongs to.

LightGBM keeps a list for each categorical column of the frame, in order, but not the columns'
names. They need not be the features that it splits as categories: it splits an ordered categorical
as a number, and it can be told to split integers as categories. The range of codes that it records
for each feature nearly always leaves one way to match them. Where it does not, the caller must say.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from numbers import Real
from typing import Self, TypeAlias

from sqltree.errors import InputError, listing, warn

_Values: TypeAlias = Sequence[object]

# Each outweighs any amount of weaker evidence.
_CERTAIN, _STRONG = 2**36, 2**18


@dataclass(frozen=True)
class CodeRange:
    """What training saw of one feature."""

    highest: float | None
    """The highest code. Infinite if the values cannot be codes, and None if it is not recorded."""
    is_categorical: bool
    is_used: bool

    @classmethod
    def parse(cls, info: str, *, is_declared: bool, is_used: bool) -> Self:
        """`info` is "none" for a useless feature, "[0:2]" for a number, or codes as "-1:0:2"."""
        if info == "none":
            return cls(None, is_declared, is_used)
        numbers = list(map(float, info.strip("[]").split(":")))
        if not info.startswith("["):
            return cls(max(numbers), True, is_used)
        are_codes = all(number >= 0 and number.is_integer() for number in numbers)
        return cls(max(numbers) if are_codes else math.inf, False, is_used)


def match_categories(
    lists: Sequence[_Values], ranges: Mapping[str, CodeRange], given: Mapping[str, _Values]
) -> dict[str, _Values]:
    """The values of each feature that has some. Those `given` replace the model's own."""
    matched = dict(given)
    likeliest = _owners(lists, ranges, given, _evidence)
    by_size = _owners(lists, ranges, given, _evidence_of_size)
    for values, owners, rivals in zip(lists, likeliest, by_size, strict=True):
        unknown = f"LightGBM does not record which column has the categories {listing(values)}"
        remedy = "say which with categories (--categories)"
        if not any(ranges[name].is_used and name not in given for name in owners + rivals):
            owners = [name for name in owners if name in given]
        elif len(owners) > 1:
            raise InputError(f"{unknown}, and it could be any of {listing(owners)}; {remedy}")
        elif others := [name for name in rivals if name not in owners]:
            warn(f"{unknown}; took {owners[0]!r}, but if it is {others[0]!r}, {remedy}")
        for name in owners:
            if name not in given or _are_alike(values, given[name]):
                matched[name] = values
    return matched


def _evidence(values: _Values, codes: CodeRange) -> int:
    """How strongly a feature's codes suggest that these are its categories."""
    # An integer column may have the same range by chance. That is left to decide only where the
    # values are no numbers: after a mistake, scoring then refuses both columns for their types.
    is_safe = not any(isinstance(value, Real) for value in values)
    return _weigh(strong=codes.is_categorical, weak=is_safe and codes.highest == len(values) - 1)


def _evidence_of_size(values: _Values, codes: CodeRange) -> int:
    """A second opinion, which doubts a feature that never had the last of the codes."""
    return _weigh(strong=codes.highest == len(values) - 1, weak=codes.is_categorical)


def _weigh(*, strong: bool, weak: bool) -> int:
    return (_STRONG if strong else 0) + (1 if weak else 0)


def _owners(
    lists: Sequence[_Values],
    ranges: Mapping[str, CodeRange],
    given: Mapping[str, _Values],
    evidence: Callable[[_Values, CodeRange], int],
) -> list[list[str]]:
    """For each list, the features that have it in some matching with the most evidence."""

    def fit(values: _Values, name: str) -> float:
        if (ranges[name].highest or -1) >= len(values):
            return -math.inf
        is_given = name in given and _are_alike(values, given[name])
        return (_CERTAIN if is_given else 0) + evidence(values, ranges[name])

    fits = [[fit(values, name) for name in ranges] for values in lists]
    before = _best_totals(fits)
    after = _best_totals([row[::-1] for row in reversed(fits)])
    best = _total(before, len(lists), len(ranges))
    if best == -math.inf:
        raise InputError("its pandas categories fit none of its features")

    def best_with(at: int, feature: int) -> float:
        rest = _total(after, len(lists) - at - 1, len(ranges) - feature - 1)
        return _total(before, at, feature) + fits[at][feature] + rest

    return [
        [name for feature, name in enumerate(ranges) if best_with(at, feature) == best]
        for at in range(len(lists))
    ]


def _are_alike(values: _Values, given: _Values) -> bool:
    """As text, since that is all that the command line can give."""
    return list(map(str, values)) == list(map(str, given))


def _best_totals(fits: Sequence[Sequence[float]]) -> list[list[float]]:
    """At `[i][j]`, the best total fit of lists up to `i` to features up to `j`, keeping order."""
    totals: list[list[float]] = []
    for at, row in enumerate(fits):
        ending_at = (_total(totals, at, feature) + fit for feature, fit in enumerate(row))
        totals.append(list(accumulate(ending_at, max)))
    return totals


def _total(totals: Sequence[Sequence[float]], lists: int, features: int) -> float:
    """The best total of the first so many `lists` on the first so many `features`."""
    if not lists:
        return 0
    return totals[lists - 1][features - 1] if features else -math.inf
