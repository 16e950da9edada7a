"""Finds a weighted quantile in each group of the staged rows, exactly and without sorting them.

Each pass cuts every group's range of values into equal slices, and asks the engine for the weight,
least value and greatest value of each slice. The slice that holds the quantile is the next range,
until it holds one value. That takes a few passes, whose results do not grow with the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import ceil, floor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, Layer, Layers, T
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, GroupSummaries, StagedRows
from sqltree.training.statistics import UNITS
from sqltree.training.weighting import Weighting

_SLICES_IN_A_PASS = 2**15
_MIN_SLICES, _MAX_SLICES = 16, 1024  # of one group


@dataclass
class _Search:
    """What is known so far of one group's quantile."""

    low: float
    high: float
    """The quantile lies from `low` to `high`."""
    weight: Fraction
    """The weight of the rows in that range that must lie below it."""


def find_quantiles(
    staged: StagedRows, layers: Layers, shares: Mapping[int, Fraction], weighting: Weighting
) -> dict[int, float]:
    """For each group that has rows, the value with that share of its weight below it.

    `layers` compute `ROW_VALUE` and `ROW_GROUP`, which is a key of `shares` or -1 to leave the row
    out. Shares are above 0 and below 1. One that falls between two rows gives the middle of their
    values, as a median does.
    """
    groups = max(shares) + 1
    whole, weights = weigh_groups(staged, layers, groups, weighting)
    searches = {}
    for at, group in enumerate(whole.groups.tolist()):
        below = shares[group] * int(weights[at])
        searches[group] = _Search(whole.lowest.item(at), whole.highest.item(at), below)

    slices = min(max(_SLICES_IN_A_PASS // groups, _MIN_SLICES), _MAX_SLICES)
    while unsettled := {group: each for group, each in searches.items() if each.low < each.high}:
        by_slice = partial(_group_by_slice, layers, unsettled, groups, slices)
        summaries, weights = weigh_groups(staged, by_slice, groups * slices, weighting)
        running = np.cumsum(weights)
        for group, search in unsettled.items():
            first = int(np.searchsorted(summaries.groups, group * slices))
            _narrow(search, summaries, running, first)
    return {group: search.low + 0.0 for group, search in searches.items()}  # never -0.0


def weigh_groups(
    staged: StagedRows, layers: Layers, groups: int, weighting: Weighting
) -> tuple[GroupSummaries, NDArray[Any]]:
    """The range of `ROW_VALUE` in each `ROW_GROUP` that has rows, and its weight in units."""

    def with_weights(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from layers(a)
        units = [a.constant(1)]
        if not weighting.is_uniform:
            units = weighting.limbs.split(a, a.column(UNITS))
        limbs = {f"limb{index}": a.whole(limb) for index, limb in enumerate(units)}
        yield {ROW_GROUP: a.whole(a.column(ROW_GROUP)), ROW_VALUE: a.column(ROW_VALUE), **limbs}

    summaries = staged.summarize_groups(with_weights, groups)
    return summaries, _join_limbs(summaries.sums, weighting)


def _group_by_slice(
    layers: Layers, searches: Mapping[int, _Search], groups: int, slices: int, a: Algebra[T]
) -> Iterator[Layer[T]]:
    """Make each slice of each search's range a group, and leave out the rows outside the ranges.

    The two ends of a range always fall in different slices, so every pass narrows it.
    """
    yield from layers(a)
    empty = _Search(1.0, 0.0, Fraction(0))
    ranges = [searches.get(group, empty) for group in range(-1, groups)]
    group, value = a.column(ROW_GROUP), a.column(ROW_VALUE)
    yield {
        "low": a.look_up(tuple(each.low for each in ranges), group + a.constant(1)),
        "high": a.look_up(tuple(each.high for each in ranges), group + a.constant(1)),
    }
    low, high = a.column("low"), a.column("high")
    place = a.whole(a.floor((value - low) / (high - low) * a.constant(slices - 1.0)))
    number = a.whole(group) * a.constant(slices) + place
    yield {ROW_GROUP: a.where((low <= value) & (value <= high), number, a.constant(-1))}


def _narrow(search: _Search, slices: GroupSummaries, running: NDArray[Any], first: int) -> None:
    """Narrow the search to the slice that holds its quantile.

    `running` is the running weight of all groups' slices, and `first` is where this group's begin.
    """

    def weight_before(index: int) -> int:
        return int(running[index - 1]) if index else 0

    wanted = weight_before(first) + search.weight
    reaching = int(np.searchsorted(running, ceil(wanted), side="left"))
    passing = int(np.searchsorted(running, floor(wanted), side="right"))
    if reaching < passing:  # one slice ends at exactly that weight, so it lies between two rows
        search.low = search.high = float(slices.highest[reaching] + slices.lowest[passing]) / 2
    else:
        search.low, search.high = float(slices.lowest[passing]), float(slices.highest[passing])
        search.weight = wanted - weight_before(passing)


def _join_limbs(limbs: Sequence[NDArray[np.int64]], weighting: Weighting) -> NDArray[Any]:
    """Each group's weight. With several limbs they are Python's integers, which cannot overflow."""
    *lower, weights = limbs
    for limb in reversed(lower):
        weights = weights.astype(object) * 2**weighting.limbs.width + limb.astype(object)
    return weights
