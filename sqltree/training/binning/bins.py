"""Chooses bins of nearly equal weight, from exact counts on a fine grid (see `grid`)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sqltree.model.columns import Field
from sqltree.training.binning.codings import Bins
from sqltree.training.binning.direct_lookup import (
    ClampedLookup,
    DirectLookup,
    propose_direct_lookups,
)
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.weighting import Weighting

CountCells: TypeAlias = Callable[[Sequence[Grid], Weighting], Iterable[tuple[Grid, Cells]]]
"""An engine's count of the rows in each cell of each grid."""
_Lookup = TypeVar("_Lookup", DirectLookup, ClampedLookup)


class Grouping(NamedTuple, Generic[_Lookup]):
    """How a column's cells are grouped into bins."""

    first_cells: NDArray[np.intp]
    """The position of each bin's first cell."""
    lookup: _Lookup | None
    """None if no lookup suits the cells."""
    slots: NDArray[np.intp]
    """Each cell's slot in the lookup. A bin is made of whole slots."""


def find_bins(
    count_cells: CountCells, fields: Mapping[str, Field], max_bins: int, weighting: Weighting
) -> dict[str, Bins]:
    """Bin these key columns. Most need one pass; a cluster far from zero needs another."""
    bits = max(max_bins.bit_length(), 8) + 3  # so that a bin spans many cells
    grids = [Grid(column, field, bits) for column, field in fields.items()]
    found = {}
    while grids:
        to_count_again = []
        for grid, cells in count_cells(grids, weighting):
            if grid.has_overflowed(cells):
                to_count_again.append(replace(grid, guards_overflow=True))
                continue
            is_crowded = _find_crowded_cells(cells, max_bins)
            if is_crowded.any():
                to_count_again.append(grid.refine(cells, is_crowded))
            else:
                found[grid.column] = _build_bins(grid, cells, max_bins)
        grids = to_count_again
    return found


def group_cells(cells: Cells, lookups: Iterable[_Lookup], max_bins: int) -> Grouping[_Lookup]:
    """Group the cells into bins, by the first of the lookups whose slots are fine enough."""
    ideal = _find_ideal_weight(cells, max_bins) if len(cells.weights) > max_bins else 0
    lookup, slots = _choose_lookup(cells, lookups, max_merged=ideal / 4)
    first_cells = np.flatnonzero(np.diff(slots, prepend=-1))  # as if each slot were a bin
    if len(first_cells) > max_bins:
        slot_weights = np.add.reduceat(cells.weights, first_cells)
        first_cells = first_cells[_fit_bin_starts(slot_weights, ideal, max_bins)]
    return Grouping(first_cells, lookup, slots)


def _build_bins(grid: Grid, cells: Cells, max_bins: int) -> Bins:
    first_cells, lookup, slots = group_cells(cells, propose_direct_lookups(grid, cells), max_bins)
    cell_count = len(cells.weights)
    last_cells = np.append(first_cells, cell_count)[1:] - 1
    if lookup:
        codes = np.searchsorted(first_cells, np.arange(cell_count), side="right")
        lookup = lookup.with_codes(slots, codes)
    lows, highs = cells.lows[first_cells].tolist(), cells.highs[last_cells].tolist()
    return Bins(tuple(lows), tuple(highs), cells.has_missing, lookup)


def _find_crowded_cells(cells: Cells, max_bins: int) -> NDArray[np.bool_]:
    """Which cells hold several values and are too coarse to build bins from."""
    has_several_values: NDArray[np.bool_] = cells.lows != cells.highs
    if len(cells.weights) <= max_bins:
        return has_several_values
    return has_several_values & (cells.weights > _find_ideal_weight(cells, max_bins) / 2)


def _find_ideal_weight(cells: Cells, bins: int) -> float:
    """The weight to aim for in a bin, once each value too heavy to share a bin has its own."""
    has_one_value = cells.lows == cells.highs
    descending = np.sort(cells.weights[has_one_value])[::-1]
    heaviest, lighter = descending[: bins - 1], descending[bins - 1 :]
    rest = np.concatenate([cells.weights[~has_one_value], lighter]).sum()
    # Item k of these arrays is for the case that the k heaviest values have their own bins.
    # The sums start at the light end, so that a dominant value does not swallow the others.
    remaining = rest + np.append(np.cumsum(heaviest[::-1])[::-1], 0.0)
    ideals = remaining / (bins - np.arange(len(remaining)))
    next_can_share = np.append(heaviest, 0.0) <= ideals
    return float(ideals[np.argmax(next_can_share)])


def _choose_lookup(
    cells: Cells, lookups: Iterable[_Lookup], max_merged: float
) -> tuple[_Lookup | None, NDArray[np.intp]]:
    """The first lookup in which cells that share a slot weigh `max_merged` at most, and its slots.

    If there is none, each cell is a slot.
    """
    for lookup in lookups:
        slots = lookup.find_slots(cells)
        is_shared = np.bincount(slots) > 1
        is_heavy = np.bincount(slots, cells.weights) > max_merged
        if not (is_shared & is_heavy).any():
            return lookup, slots
    return None, np.arange(len(cells.weights))


def _fit_bin_starts(weights: NDArray[np.float64], ideal: float, bins: int) -> NDArray[np.bool_]:
    """Which slots start a bin. The `ideal` weight is raised until there are at most `bins`."""
    while True:
        # Weights of very different sizes take thousands of steps. This bound keeps each cheap.
        is_heavy = weights >= ideal
        min_bins = 1 + np.count_nonzero(is_heavy[1:] | is_heavy[:-1])
        if min_bins <= bins:
            starts = _mark_bin_starts(weights, ideal)
            if starts.sum() <= bins:
                return starts
        ideal *= 1 + 1 / min(bins, 256)


def _mark_bin_starts(weights: NDArray[np.float64], ideal: float) -> NDArray[np.bool_]:
    """Which slots start a bin. A heavy slot stands alone, and the runs between are cut evenly."""
    starts = np.ones(len(weights), dtype=bool)
    changes = np.flatnonzero(np.diff(weights < ideal, prepend=False, append=False))
    light_runs = changes.reshape(-1, 2).tolist()
    for start, end in light_runs:
        if end - start == 1:
            continue
        run = weights[start:end]
        cumulative = np.cumsum(run)
        bin_weight = cumulative[-1] / max(1, round(cumulative[-1] / ideal))
        bin_of_slot = (cumulative - run / 2) // bin_weight  # by the middle of the slot's weight
        starts[start:end] = np.diff(bin_of_slot, prepend=-1) > 0
    return starts
