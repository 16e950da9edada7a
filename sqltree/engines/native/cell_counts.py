"""Counting a column's rows by the cells of a grid, in a hash table for each thread."""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.cells import join_weights
from sqltree.engines.native.jit import Ints, kernel
from sqltree.engines.native.keys import Keys
from sqltree.expr.arrays import ArrayAlgebra
from sqltree.model.columns import Kind
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.weighting import Weighting

_ORIGIN, _DISTANCE, _LOW, _HIGH, _LIMBS = range(5)
"""The columns of the table. The first two hold the bits of a cell's place. A row whose low is
above its high is empty."""
_FIRST_SIZE = 1_024
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # as a fraction of 2 ** 64. A product's top bits mix all bits
_ALL_BUT_SIGN = 2**63 - 1


class CellCounts:
    def __init__(self, grid: Grid, weighting: Weighting) -> None:
        self._grid = grid
        self._weighting = weighting
        self._holds_floats = grid.field.kind is Kind.FLOAT
        self._has_missing = False
        self._table = _make_table(_FIRST_SIZE, _LIMBS + weighting.limbs.count)
        self._filled = 0

    def add(self, keys: Keys, limbs: Ints) -> None:
        """`limbs` has those of each row's weight."""
        values, is_present = keys.widen(), keys.find_present()
        if is_present is not None:
            self._has_missing = True
            values, limbs = values.compress(is_present), limbs.compress(is_present, axis=1)
        place = self._grid.place(ArrayAlgebra({self._grid.column: values}))
        sortable = _flip_negatives(values.view(np.int64)) if self._holds_floats else values
        # Without origins the place has one term, which then stands for both.
        self._add(place[0].view(np.int64), place[-1].view(np.int64), sortable, sortable, limbs)

    def absorb(self, other: "CellCounts") -> None:
        self._has_missing |= other._has_missing
        self._add_cells(other._table)

    def to_cells(self) -> Cells:
        cells = _list_cells(self._table)
        cells = cells.take(np.argsort(cells[_LOW]), axis=1)
        ends: NDArray[Any] = cells[_LOW : _HIGH + 1]
        if self._holds_floats:
            ends = _flip_negatives(ends).view(np.float64)
        weights = join_weights(list(cells[_LIMBS:]), self._weighting)
        return Cells(ends[0], ends[1], weights, self._has_missing)

    def _add_cells(self, table: Ints) -> None:
        cells = _list_cells(table)
        self._add(cells[_ORIGIN], cells[_DISTANCE], cells[_LOW], cells[_HIGH], cells[_LIMBS:])

    def _add(self, origins: Ints, distances: Ints, lows: Ints, highs: Ints, limbs: Ints) -> None:
        done = 0
        while True:
            rows = origins, distances, lows, highs, limbs
            done, self._filled = _add_to_cells(*rows, done, self._table, self._filled)
            if done == len(lows):
                return
            full = self._table
            self._table, self._filled = _make_table(4 * len(full), full.shape[1]), 0
            self._add_cells(full)


def _make_table(size: int, columns: int) -> Ints:
    table = np.zeros((size, columns), np.int64)
    table[:, _LOW] = 1
    return table


def _list_cells(table: Ints) -> Ints:
    """The rows that are filled, by column."""
    return table.compress(table[:, _LOW] <= table[:, _HIGH], axis=0).T.copy()


def _flip_negatives(bits: Ints) -> Ints:
    """Turn the bits of doubles into integers that sort as the doubles do, or back."""
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


_COLUMN = "Array(i8, 1, 'C', True)"  # it may be read-only, as Arrow's are


@kernel(
    f"({_COLUMN}, {_COLUMN}, {_COLUMN}, {_COLUMN}, i8[:, ::1], i8, i8[:, ::1], i8)", allocates=False
)
def _add_to_cells(
    origins: Ints,
    distances: Ints,
    lows: Ints,
    highs: Ints,
    limbs: Ints,
    start: int,
    table: Ints,
    filled: int,
) -> tuple[int, int]:
    """Add rows from `start` on, until the table is half full. Gives where it got, and `filled`."""
    mask, half = uint64(len(table) - 1), uint64(32)
    for row in range(uint64(start), uint64(len(lows))):
        if 2 * filled >= len(table):
            return np.int64(row), filled  # type: ignore[return-value]
        origin, distance = origins[row], distances[row]
        mixed = uint64(origin) * uint64(_GOLDEN_RATIO) + uint64(distance)
        at = (mixed ^ (mixed >> half)) * uint64(_GOLDEN_RATIO) >> half & mask
        while table[at, _LOW] <= table[at, _HIGH]:
            if table[at, _ORIGIN] == origin and table[at, _DISTANCE] == distance:
                break
            at = (at + uint64(1)) & mask
        else:
            table[at, _ORIGIN], table[at, _DISTANCE] = origin, distance
            table[at, _LOW], table[at, _HIGH] = lows[row], highs[row]
            filled += 1
        table[at, _LOW] = min(table[at, _LOW], lows[row])
        table[at, _HIGH] = max(table[at, _HIGH], highs[row])
        for limb in range(uint64(len(limbs))):
            table[at, uint64(_LIMBS) + limb] += limbs[limb, row]
    return len(lows), filled
