"""Rows in the order of their predictions, which gives AUC, KS, Gini, the bands and the curves.

A *tie* is the rows that share a predicted value. `ties.py` builds a ranking from them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sqltree.expr.arrays import Floats

CURVE_STEPS = 200
TOP_CLASS = -1
"""In place of a class: rank by the predicted class's probability, and count the hits as events."""

# The other fields of a slice are summed.
_MERGED_BY: dict[str, Callable[[Any], Any]] = {
    "band": min,
    "step": min,
    "rows": sum,
    "lowest": min,
    "highest": max,
    "gap": max,
}


class Slice(NamedTuple):
    """Sums over neighbouring ties."""

    band: int
    step: int
    """Which of the equal parts of the curve the ties are in."""
    rows: int
    size: float
    """The weight, times any exposure."""
    events: float
    """The weight of the label that is ranked, or the weighted sum of a regression's target."""
    others: float
    """The weight of the other labels, or a regression's `size`."""
    expected: float
    """The events that the model predicts."""
    squares: float
    """The weighted squared errors."""
    covered: float
    """The weight of a regression's targets that are at most the prediction."""
    lowest: float
    highest: float
    precisions: float
    """For each of the `events`, the precision of a threshold just below it."""
    pairs: float
    """For each of the `others`, the events that rank above it. A tie counts a half."""
    gap: float
    """The greatest difference between the shares of the events and of the others so far."""


class Band(NamedTuple):
    """A row of `Evaluation.bands`, which describes the fields."""

    band: int
    rows: int
    weight: float
    lowest: float
    highest: float
    actual: float
    expected: float
    lift: float
    captured: float
    coverage: float


@dataclass(frozen=True)
class Resolution:
    """How finely to keep a ranking."""

    bands: int
    steps: int
    """The equal parts into which a curve is divided."""

    @property
    def common_share(self) -> float:
        """A tie that would fill more than two bands gets one to itself."""
        return 2 / self.bands


@dataclass(frozen=True)
class Ranking:
    """Rows in the order of one label's probability, or of a prediction, from the highest."""

    slices: Sequence[Slice]
    whole: Slice
    """All the slices, merged."""
    resolution: Resolution

    @classmethod
    def from_slices(cls, slices: Iterable[Slice], resolution: Resolution) -> Self:
        ordered = sorted(slices, key=lambda each: -each.highest)
        return cls(ordered, _merge(ordered), resolution)

    @property
    def area(self) -> float:
        """Under the ROC curve or, in a regression, under the gains curve."""
        whole = self.whole
        return whole.pairs / whole.events / whole.others if self.has_both_sides else math.nan

    @property
    def ks(self) -> float:
        return min(self.whole.gap, 1.0) if self.has_both_sides else math.nan

    @property
    def average_precision(self) -> float:
        """Zero without events, as in scikit-learn."""
        whole = self.whole
        return min(whole.precisions / whole.events, 1.0) if whole.events else 0.0

    @property
    def has_common_tie(self) -> bool:
        least = self.whole.size * self.resolution.common_share
        return any(
            each.lowest == each.highest and each.size > least for each in self._band_slices()
        )

    def bands(self) -> list[Band]:
        per_event = 1 / self.whole.events if self.whole.events else math.nan
        bands = []
        events_so_far = 0.0
        for number, part in enumerate(self._band_slices(), start=1):
            events_so_far += part.events
            band = Band(
                band=number,
                rows=part.rows,
                weight=part.size,
                lowest=part.lowest,
                highest=part.highest,
                actual=part.events / part.size,
                expected=part.expected / part.size,
                lift=part.events / part.size * self.whole.size * per_event,
                captured=events_so_far * per_event,
                coverage=part.covered / part.size,
            )
            bands.append(band)
        return bands

    def merged_by(self, key: Callable[[Slice], int]) -> list[Slice]:
        """Merge the neighbouring slices that have the same key."""
        return [_merge(list(run)) for _, run in groupby(self.slices, key)]

    def cumulative(self, field: str) -> Floats:
        """The running sum of a field of the slices, from 0."""
        return np.cumsum([0.0, *(getattr(each, field) for each in self.slices)])

    def _band_slices(self) -> list[Slice]:
        """One for each band. Where common ties have cut them into too many, the smallest merge."""
        parts = self.merged_by(lambda each: each.band)
        while len(parts) > self.resolution.bands:
            sizes = [left.size + right.size for left, right in pairwise(parts)]
            at = sizes.index(min(sizes))
            parts[at : at + 2] = [_merge(parts[at : at + 2])]
        return parts

    @property
    def has_both_sides(self) -> bool:
        """Whether there are both events and others, without which there is no curve."""
        return self.whole.events > 0 and self.whole.others > 0


def _merge(slices: Sequence[Slice]) -> Slice:
    fields = {}
    for name, values in zip(Slice._fields, zip(*slices, strict=True), strict=True):
        fields[name] = _MERGED_BY.get(name, math.fsum)(values)
    return Slice(**fields)
