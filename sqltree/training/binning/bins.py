"""Chooses bins of nearly equal weight, from exact counts on a fine grid (see `grid`)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sqltree.model.columns import Field
from sqltree.training.binning.codings import Bins
from sqltree.training.binning.direct_lookup import ClampedLookup, DirectLookup
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.weighting import Weighting

CountCells: TypeAlias = Callable[[Sequence[Grid], Weighting], Iterable[tuple[Grid, Cells]]]
"""An engine's count of the rows in each cell of each grid."""
_Lookup = TypeVar("_Lookup", DirectLookup, ClampedLookup)


def find_bins(
    count_cells: CountCells, fields: Mapping[str, Field], max_bins: int, weighting: Weighting
) -> dict[str, Bins]:
    """Bin these key columns. Most need one pass; a cluster far from zero needs another."""
    bits = max(max_bins.bit_length(), 8) + 3
    grids = [Grid(column, field, bits) for column, field in fields.items()]
    found = {}
    while grids:
        counted = count_cells(grids, weighting)
        grids = []
        for grid, cells in counted:
            if grid.overflowed(cells):
                grids.append(replace(grid, guards_overflow=True))
            elif (crowded := _crowded(cells, max_bins)).any():
                grids.append(grid.refined(cells, crowded))
            else:
                found[grid.column] = _bins(grid, cells, max_bins)
    return found


def _crowded(cells: Cells, max_bins: int) -> NDArray[np.bool_]:
    """Which cells hold several values and are too coarse to build bins from."""
    divisible: NDArray[np.bool_] = cells.lows != cells.highs
    if len(cells.weights) <= max_bins:
        return divisible
    return divisible & (cells.weights > _ideal_weight(cells.weights, ~divisible, max_bins) / 2)


def _ideal_weight(weights: NDArray[np.float64], single: NDArray[np.bool_], bins: int) -> float:
    """The weight to aim for in a bin, once each value too heavy to share a bin has its own."""
    heaviest = np.sort(weights[single])[::-1]
    rest = np.concatenate([weights[~single], heaviest[bins - 1 :]]).sum()
    heaviest = heaviest[: bins - 1]
    # Summed from the light end, so that a dominant value does not swallow the others.
    remaining = rest + np.append(np.cumsum(heaviest[::-1])[::-1], 0.0)
    ideals = remaining / (bins - np.arange(len(remaining)))
    return float(ideals[np.argmax(np.append(heaviest, 0.0) <= ideals)])


def _bins(grid: Grid, cells: Cells, max_bins: int) -> Bins:
    count = len(cells.weights)
    lookup, slots, firsts = group_cells(cells, DirectLookup.candidates(grid, cells), max_bins)
    ends = np.append(firsts, count)[1:]
    lows, highs = tuple(cells.lows[firsts].tolist()), tuple(cells.highs[ends - 1].tolist())
    codes = np.searchsorted(firsts, np.arange(count), side="right")
    return Bins(lows, highs, cells.has_missing, lookup and lookup.with_codes(slots, codes))


def group_cells(
    cells: Cells, lookups: Iterable[_Lookup], max_bins: int
) -> tuple[_Lookup | None, NDArray[np.intp], NDArray[np.intp]]:
    """The lookup that suits the cells, if any, the slot of each, and the first cell of each bin."""
    is_single = cells.lows == cells.highs
    ideal = _ideal_weight(cells.weights, is_single, max_bins) if len(is_single) > max_bins else 0
    lookup, slots = _first_fine_lookup(cells, lookups, max_merged=ideal / 4)
    firsts = np.flatnonzero(np.diff(slots, prepend=-1))
    if len(firsts) > max_bins:
        slot_weights = np.add.reduceat(cells.weights, firsts)
        firsts = firsts[_fitting_starts(slot_weights, ideal, max_bins)]
    return lookup, slots, firsts


def _first_fine_lookup(
    cells: Cells, lookups: Iterable[_Lookup], max_merged: float
) -> tuple[_Lookup | None, NDArray[np.intp]]:
    """The first lookup that merges no more than `max_merged` weight, and each cell's slot."""
    for lookup in lookups:
        slots = lookup.slots_of(cells)
        is_shared = np.bincount(slots) > 1
        if not (np.bincount(slots, cells.weights)[is_shared] > max_merged).any():
            return lookup, slots
    return None, np.arange(len(cells.weights))


def _fitting_starts(weights: NDArray[np.float64], ideal: float, bins: int) -> NDArray[np.bool_]:
    """The `_bin_starts` for an `ideal` weight that is raised until there are at most `bins`."""
    while True:
        # Weights of very different sizes take thousands of steps. This bound keeps each cheap.
        is_heavy = weights >= ideal
        min_bins = 1 + np.count_nonzero(is_heavy[1:] | is_heavy[:-1])
        if min_bins <= bins and (starts := _bin_starts(weights, ideal)).sum() <= bins:
            return starts
        ideal *= 1 + 1 / min(bins, 256)


def _bin_starts(weights: NDArray[np.float64], ideal: float) -> NDArray[np.bool_]:
    """Which cells start a bin. A heavy cell stands alone, and the runs between are cut evenly."""
    starts = np.ones(len(weights), dtype=bool)
    edges = np.flatnonzero(np.diff(weights < ideal, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2).tolist():
        if end - start == 1:
            continue
        run = weights[start:end]
        reached = np.cumsum(run)
        width = reached[-1] / max(1, round(reached[-1] / ideal))
        starts[start:end] = np.diff((reached - run / 2) // width, prepend=-1) > 0
    return starts
