"""Tells that a column to be scored is on another scale than in training, as 0.45 is from 45%.

A split records what share of the training rows went each way. A column is suspect if its values
leave one side of its most even split half empty, and would fill both sides once rescaled.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.errors import warn
from sqltree.model.columns import Value
from sqltree.model.model import Model

MIN_ROWS = 20
"""Fewer rows may well lie on one side of a split by chance."""

_FACTORS = (100, 1 / 100, 1000, 1 / 1000)  # percentages and cents; thousands
_MIN_SHARE = 0.02
_MIN_EXPECTED_ROWS = 6
_EMPTY = 0.5  # a side with less than this share of its expected rows is suspect
_FILLED = 0.7  # and a factor that gives each side this share explains it


@dataclass
class ScaleCheck:
    """Counts a column's values on either side of a threshold, as they are and when rescaled."""

    name: str
    threshold: float
    shares: tuple[float, float]
    """At least so much of the training data lay on the left, and on the right."""
    missing_left: bool
    _rows: int = 0
    _counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(_FACTORS) + 2, int))
    """How many values were up to each of the `cuts`."""

    @property
    def cuts(self) -> list[float]:
        """Infinity, which counts the values that are present, then the threshold on each scale."""
        return [math.inf, *(self.threshold * factor for factor in (1, *_FACTORS))]

    @property
    def is_cleared(self) -> bool:
        """Whether the rows so far lie on both sides, so that the rest need not be counted."""
        return self._rows >= MIN_ROWS and self._fill(self._counts[1]) >= _EMPTY

    def add_counts(self, rows: int, counts: Sequence[int]) -> None:
        """Add some rows, given how many of their values are up to each of the `cuts`."""
        self._rows += rows
        self._counts += counts

    def add_values(self, values: NDArray[Any]) -> None:
        self.add_counts(len(values), [int((values <= cut).sum()) for cut in self.cuts])

    def report(self, place: str) -> None:
        if self.is_cleared or self._rows < MIN_ROWS:
            return
        fills = dict(zip(_FACTORS, map(self._fill, self._counts[2:]), strict=True))
        factor = max(fills, key=fills.__getitem__)
        if fills[factor] >= _FILLED:
            size, remedy = ("larger", "divide") if factor > 1 else ("smaller", "multiply")
            times = round(max(factor, 1 / factor))
            warn(
                f"column {self.name!r} of {place} seems to be on another scale than in training: "
                f"its values are about {times:,} times {size}, and the model splits it at "
                f"{self.threshold:g}; if one is a percentage and the other a fraction, or their "
                f"units differ, {remedy} it by {times:,}"
            )

    def _fill(self, left: int) -> float:
        """The emptier side's rows, as a share of those expected there. It is 0 if too few are."""
        present = self._counts[0]
        expected = [share * self._rows for share in self.shares]
        expected[0 if self.missing_left else 1] -= self._rows - present
        if min(expected) < _MIN_EXPECTED_ROWS:
            return 0.0
        return float(min(left / expected[0], (present - left) / expected[1]))


def check_records(model: Model, rows: Sequence[Mapping[int, Value | None]]) -> None:
    """Check rows that hold their values by the feature's index."""
    if len(rows) < MIN_ROWS:
        return
    indexes = {feature.name: index for index, feature in enumerate(model.features)}
    for check in start_checks(model):
        check.add_values(np.array([row[indexes[check.name]] for row in rows], float))
        check.report("the records")


def start_checks(model: Model) -> list[ScaleCheck]:
    """A check for each number column that has a split with enough rows on both sides."""
    checks = []
    for index, (split, shares) in model.most_even_splits.items():
        feature = model.features[index]
        is_plain = not (feature.derivation or feature.missing_range)
        if feature.kind.is_number and is_plain and min(shares) > _MIN_SHARE:
            threshold = float(split.threshold)
            checks.append(ScaleCheck(feature.name, threshold, shares, split.missing_left))
    return checks
