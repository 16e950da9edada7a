"""Finds a key's bin with one table lookup and no comparison. Most columns allow this.

The column's range is divided into equal slots, after up to three square roots if its tail is heavy.
Bins are then built from whole slots, and a table gives each slot's bin. Where the column was
counted on a grid, a slot is computed from the key's cell, so that no cell straddles two.
Columns that no such division suits use an `EdgeLookup`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, T
from sqltree.expr.arrays import ArrayAlgebra
from sqltree.training.binning.grid import Cells, Grid

_MAX_SQUARE_ROOTS = 3
# Added to every slot, so that the least key, which is often a heavy zero, has slot 1 to itself.
_ALMOST_2 = 2 - 2.0**-52


@dataclass(frozen=True, eq=False)
class DirectLookup:
    """A lookup for a column that was counted in full. It takes only keys within the range seen."""

    grid: Grid
    start: float
    """The cell of the least key."""
    square_roots: int
    slots_per_unit: float
    has_missing: bool
    codes: NDArray[np.integer] = field(default_factory=lambda: np.zeros(1, np.intp))
    """The code of each slot. Slot 0 is for missing values."""

    def find_slots(self, cells: Cells) -> NDArray[np.intp]:
        a = ArrayAlgebra({self.grid.column: cells.lows})
        return np.asarray(self._slot(a, self._distance(a)))

    def with_codes(self, slots: NDArray[np.intp], codes: NDArray[np.intp]) -> Self:
        """Give these slots these codes. No key is in any other slot."""
        table = np.zeros(slots[-1] + 1, np.intp)
        table[slots] = codes
        return replace(self, codes=_narrow(table))

    def code(self, a: Algebra[T]) -> T:
        distance = self._distance(a)
        if self.has_missing:
            in_slot_zero = a.constant(-1.5 / self.slots_per_unit)
            distance = a.or_else(distance, in_slot_zero)
        return a.look_up(self.codes, self._slot(a, distance))

    def _distance(self, a: Algebra[T]) -> T:
        [cell] = self.grid.place(a)
        return _take_square_roots(a, cell - a.constant(self.start), self.square_roots)

    def _slot(self, a: Algebra[T], distance: T) -> T:
        return a.whole(a.floor(distance * a.constant(self.slots_per_unit) + a.constant(_ALMOST_2)))


def propose_direct_lookups(grid: Grid, cells: Cells) -> Iterator[DirectLookup]:
    """The lookups that are worth trying for a column, cheapest first."""
    if grid.origins or grid.guards_overflow or len(cells.lows) < 2:
        return
    [outer_cells] = grid.place(ArrayAlgebra({grid.column: cells.lows[[0, -1]]}))
    start, end = outer_cells.tolist()
    span = end - start
    if span < 1e-290:  # dividing by it could overflow
        return
    for square_roots in range(_MAX_SQUARE_ROOTS + 1):
        for slot_bits in (6, grid.bits, grid.bits + 1, grid.bits + 2, grid.bits + 4):
            yield DirectLookup(grid, start, square_roots, 2**slot_bits / span, cells.has_missing)
        span = math.sqrt(span)


@dataclass(frozen=True, eq=False)
class ClampedLookup:
    """A lookup for floats of which only a sample was seen. It takes any key, and NaN as missing.

    Slot 0 is for missing values, slot 1 for keys up to `lowest`, and `last_slot` for keys from
    `highest` on. The slots between divide the sample's range.
    """

    column: str
    lowest: float
    highest: float
    square_roots: int
    slots_per_unit: float
    last_slot: int
    codes: NDArray[np.integer] = field(default_factory=lambda: np.zeros(1, np.intp))
    """The code of each slot."""

    def find_slots(self, cells: Cells) -> NDArray[np.intp]:
        return np.asarray(self._slot(ArrayAlgebra({self.column: cells.lows})))

    def with_bins(self, last_slots: NDArray[np.intp]) -> Self:
        """With a bin that ends at each of these slots, and one more."""
        present = 1 + np.searchsorted(last_slots, np.arange(1, self.last_slot + 1))
        return replace(self, codes=_narrow(np.append(0, present)))

    def find_greatest_keys(
        self, slots: NDArray[np.intp], below: NDArray[np.float64], above: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """The greatest double in each slot, by bisection between a key below and one above."""
        # Halving would take a thousand steps to reach a lowest key of zero.
        above = np.where(slots == 1, np.nextafter(self.lowest, math.inf), above)
        while (np.nextafter(below, math.inf) < above).any():
            middle = below + (above - below) / 2
            is_within = self._slot(ArrayAlgebra({self.column: middle})) <= slots
            below = np.where(is_within, middle, below)
            above = np.where(is_within, above, middle)
        return below

    def code(self, a: Algebra[T]) -> T:
        return a.look_up(self.codes, self._slot(a))

    def _slot(self, a: Algebra[T]) -> T:
        key, lowest = a.column(self.column), a.constant(self.lowest)
        distance = _take_square_roots(a, key - lowest, self.square_roots)
        inside = distance * a.constant(self.slots_per_unit) + a.constant(2.0)
        is_present = key <= a.constant(math.inf)  # every engine puts NaN above infinity
        above = a.where(is_present, a.constant(float(self.last_slot)), a.constant(0.0))
        outside = a.where(key <= lowest, a.constant(1.0), above)
        is_inside = (key > lowest) & (key < a.constant(self.highest))
        return a.whole(a.floor(a.where(is_inside, inside, outside)))


def propose_clamped_lookups(column: str, cells: Cells) -> Iterator[ClampedLookup]:
    """The lookups that are worth trying for a column's sample, cheapest first."""
    lowest, highest = cells.lows[[0, -1]].tolist()
    span = highest - lowest
    if not 1e-290 < span < 1e290:  # a slot's arithmetic could overflow
        return
    for square_roots in range(_MAX_SQUARE_ROOTS + 1):
        for slots in (2**12, 2**15):
            yield ClampedLookup(column, lowest, highest, square_roots, slots / span, slots + 2)
        span = math.sqrt(span)


def _take_square_roots(a: Algebra[T], term: T, times: int) -> T:
    for _ in range(times):
        term = a.sqrt(term)
    return term


def _narrow(codes: NDArray[np.intp]) -> NDArray[np.integer]:
    """A fit holds a table for each column, and one may have tens of thousands of slots."""
    return codes.astype(np.min_scalar_type(codes.max()))
