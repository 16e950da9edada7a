"""Finds a weighted quantile in each group of the staged rows, exactly and without sorting them.

Each pass cuts every group's range of values into equal slices, and asks the engine for the weight,
least value and greatest value of each slice. The slice that holds the quantile is the next range,
until it holds one value. That takes a few passes, whose results do not grow with the rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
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
    """The quantile is from `low` to `high`, where the rows below it weigh `weight` in all."""

    low: float
    high: float
    weight: Fraction


def find_quantiles(
    staged: StagedRows, layers: Layers, shares: Mapping[int, Fraction], weighting: Weighting
) -> dict[int, float]:
    """For each group that has rows, the value with that share of its weight below it.

    `layers` compute `ROW_VALUE` and `ROW_GROUP`, which is a key of `shares` or -1 to leave the row
    out. Shares are above 0 and below 1. One that falls between two rows gives the middle of their
    values, as a median does.
    """
    groups = max(shares) + 1

    def summarize(sliced: Layers, cells: int) -> tuple[GroupSummaries, NDArray[Any]]:
        return weigh_groups(staged, lambda a: chain(layers(a), sliced(a)), cells, weighting)

    whole, weights = summarize(lambda a: [], groups)
    ranges = (column.tolist() for column in (whole.groups, whole.lowest, whole.highest, weights))
    searches = {
        group: _Search(low, high, shares[group] * weight)
        for group, low, high, weight in zip(*ranges, strict=True)
    }
    slices = min(max(_SLICES_IN_A_PASS // groups, _MIN_SLICES), _MAX_SLICES)
    while unsettled := {group: s for group, s in searches.items() if s.low < s.high}:
        cells, weights = summarize(partial(_sliced, unsettled, groups, slices), groups * slices)
        reached = np.cumsum(weights)
        for group, search in unsettled.items():
            _narrow(search, cells, reached, int(np.searchsorted(cells.groups, group * slices)))
    return {group: search.low + 0.0 for group, search in searches.items()}


def weigh_groups(
    staged: StagedRows, layers: Layers, groups: int, weighting: Weighting
) -> tuple[GroupSummaries, NDArray[Any]]:
    """The range of `ROW_VALUE` in each `ROW_GROUP` that has rows, and its weight in units."""

    def weighed(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from layers(a)
        units = [a.constant(1)]
        if not weighting.is_uniform:
            units = weighting.limbs.split(a, a.column(UNITS))
        limbs = {f"limb{index}": a.whole(limb) for index, limb in enumerate(units)}
        yield {ROW_GROUP: a.whole(a.column(ROW_GROUP)), ROW_VALUE: a.column(ROW_VALUE), **limbs}

    summaries = staged.summarize_groups(weighed, groups)
    return summaries, _weights(summaries, weighting)


def _sliced(
    searches: Mapping[int, _Search], groups: int, slices: int, a: Algebra[T]
) -> Iterator[Layer[T]]:
    """Renumber `ROW_GROUP` by slice. The two ends of a range always fall in different slices."""
    nothing = _Search(1.0, 0.0, Fraction(0))
    ranges = [searches.get(group, nothing) for group in range(-1, groups)]
    group, value = a.column(ROW_GROUP), a.column(ROW_VALUE)
    yield {
        "low": a.look_up(tuple(each.low for each in ranges), group + a.constant(1)),
        "high": a.look_up(tuple(each.high for each in ranges), group + a.constant(1)),
    }
    low, high = a.column("low"), a.column("high")
    place = a.whole(a.floor((value - low) / (high - low) * a.constant(slices - 1.0)))
    cell = a.whole(group) * a.constant(slices) + place
    yield {ROW_GROUP: a.where((low <= value) & (value <= high), cell, a.constant(-1))}


def _narrow(search: _Search, cells: GroupSummaries, reached: NDArray[Any], first: int) -> None:
    """`reached` is the running weight of all cells, and `first` is where this group's begin."""
    wanted = search.weight + (int(reached[first - 1]) if first else 0)
    reaching = np.searchsorted(reached, ceil(wanted), side="left")
    passing = np.searchsorted(reached, floor(wanted), side="right")
    if reaching < passing:
        search.low = search.high = float(cells.highest[reaching] + cells.lowest[passing]) / 2
    else:
        search.low, search.high = float(cells.lowest[passing]), float(cells.highest[passing])
        search.weight = wanted - (int(reached[passing - 1]) if passing else 0)


def _weights(summaries: GroupSummaries, weighting: Weighting) -> NDArray[Any]:
    """In Python's integers, if one limb does not hold them."""
    *lower, weights = summaries.sums
    for limb in reversed(lower):
        weights = weights.astype(object) * 2**weighting.limbs.width + limb.astype(object)
    return weights
