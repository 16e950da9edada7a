"""Compares two tables' counts of a column by the population stability index (PSI).

An ordered column has a bin between each two edges, and a categorical one keeps its most common
categories apart. Missing values are one more bin.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.drift.counts import Counts
from sqltree.model.columns import Kind, Value

MODERATE, LARGE = 0.1, 0.25
"""The customary thresholds of a PSI."""

_CATEGORY_BINS = 50
_MIN_SHARE = 1e-4  # an empty bin would make the index infinite
_SIMULATIONS = 10_000
_FALSE_ALARMS = 5e-4  # few, since a table has many columns and is checked every day
_AMPLE_ROWS = 5_000  # in both tables: chance then gives far less than `MODERATE`


class Shift(NamedTuple):
    """A row of the table that `drift` returns."""

    feature: str
    rows: int
    """The new ones. That table leaves this out."""
    psi: float | None
    """None if there are too many categories, or too few rows."""
    missing_before: float
    missing_after: float
    unseen: float | None
    """The share of the new rows that are in a category which the reference lacks."""
    new_categories: Sequence[Value] = ()
    """The most common first."""
    kind: Kind | None = None
    """That of the `new_categories`."""
    too_few_rows: int = 0
    """The rows of the smaller table, if so few could show this shift by chance alone."""

    @property
    def is_emptied(self) -> bool:
        return self.missing_after == 1 and self.missing_before < 1


def ordered_shift(name: str, before: Counts, after: Counts) -> Shift:
    def bins(counts: Counts) -> list[int]:
        up_to = counts.up_to or [0] * len(before.up_to)  # a column without a type has no values
        return [high - low for low, high in pairwise([0, *up_to, counts.present, counts.rows])]

    shift = Shift(name, after.rows, None, before.missing, after.missing, unseen=0.0)
    return _with_psi(shift, bins(before), bins(after))


def category_shift(name: str, before: Counts, after: Counts) -> Shift:
    shift = Shift(name, after.rows, None, before.missing, after.missing, unseen=None)
    old, new = before.categories, after.categories
    if old is None or new is None:
        return shift
    common = most_common(old)[:_CATEGORY_BINS]

    def bins(counts: Counts, categories: Mapping[Value, int]) -> list[int]:
        own = [categories.get(value, 0) for value in common]
        return [*own, counts.present - sum(own), counts.rows - counts.present]

    if before.lists_all:
        unseen = {value: count for value, count in new.items() if value not in old}
        shift = shift._replace(
            unseen=sum(unseen.values()) / after.rows,
            new_categories=most_common(unseen),
            kind=after.kind,
        )
    return _with_psi(shift, bins(before, old), bins(after, new))


def most_common(counts: Mapping[Any, int]) -> list[Value]:
    return sorted(counts, key=lambda value: (-counts[value], value))


def _with_psi(shift: Shift, before: Sequence[int], after: Sequence[int]) -> Shift:
    old, new = np.array(before), np.array(after)
    psi = float(_psi(old, new))
    rows = min(sum(before), sum(after))
    if psi >= MODERATE and rows < _AMPLE_ROWS and _could_be_chance(old, new):
        return shift._replace(too_few_rows=rows)
    return shift._replace(psi=psi)


def _could_be_chance(before: NDArray[Any], after: NDArray[Any]) -> bool:
    """Whether two samples of one population, of these sizes, can differ as much.

    They are simulated, since the chi-squared law of the index fails where bins are nearly empty.
    The gap is tested too, as it shows a move to one side in fewer rows than the index does.
    """
    random = np.random.default_rng(0)
    pooled = (before + after) / (before + after).sum()
    old, new = (random.multinomial(bins.sum(), pooled, _SIMULATIONS) for bins in (before, after))
    return all(
        np.mean(measure(old, new) >= measure(before, after)) > _FALSE_ALARMS
        for measure in (_psi, _gap)
    )


def _psi(before: NDArray[Any], after: NDArray[Any]) -> Any:
    """This and `_gap` take counts, whose last axis is for the bins."""
    old, new = (np.maximum(_shares(counts), _MIN_SHARE) for counts in (before, after))
    return ((new - old) * np.log(new / old)).sum(axis=-1)


def _gap(before: NDArray[Any], after: NDArray[Any]) -> Any:
    """The Kolmogorov-Smirnov statistic of the bins."""
    return np.abs((_shares(after) - _shares(before)).cumsum(axis=-1)).max(axis=-1)


def _shares(counts: NDArray[Any]) -> Any:
    return counts / counts.sum(axis=-1, keepdims=True)
