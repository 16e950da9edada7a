"""Finds a key's bin with one table lookup and no comparison. Most columns allow this.

The column's range is divided into equal slots, after up to three square roots if its tail is heavy.
A slot is computed from the key's grid cell, so no cell straddles two. Bins are then built from
whole slots. Columns that no such division suits use an `EdgeLookup`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, T
from sqltree.training.binning.grid import Cells, Grid

# So that the least value, which is often a heavy zero, has slot 1 to itself.
_ALMOST_2 = 2 - 2.0**-52


@dataclass(frozen=True, eq=False)
class DirectLookup:
    grid: Grid
    start: float
    square_roots: int
    slots_per_unit: float
    has_missing: bool
    codes: NDArray[np.integer] = field(default_factory=lambda: np.zeros(1, np.intp))
    """The code of each slot. Slot 0 is for missing values."""

    @classmethod
    def candidates(cls, grid: Grid, cells: Cells) -> Iterator[Self]:
        """The lookups that are worth trying for a column, cheapest first."""
        if grid.origins or grid.guards_overflow or len(cells.lows) < 2:
            return
        start, end = grid.place(_arrays(cells.lows[[0, -1]]))[0].tolist()
        if (span := end - start) < 1e-290:
            return
        for square_roots in range(4):
            for slots in (2**6, *(2 ** (grid.bits + finer) for finer in (0, 1, 2, 4))):
                yield cls(grid, start, square_roots, slots / span, cells.has_missing)
            span = float(np.sqrt(span))

    def slots_of(self, cells: Cells) -> NDArray[np.intp]:
        a = _arrays(cells.lows)
        return np.asarray(self._slot(a, self._distance(a)))

    def with_codes(self, slots: NDArray[np.intp], codes: NDArray[np.intp]) -> Self:
        table = np.zeros(slots[-1] + 1, np.intp)
        table[slots] = codes
        return replace(self, codes=_narrow(table))

    def code(self, a: Algebra[T]) -> T:
        distance = self._distance(a)
        if self.has_missing:
            distance = a.or_else(distance, a.constant(-1.5 / self.slots_per_unit))
        return a.look_up(self.codes, self._slot(a, distance))

    def _distance(self, a: Algebra[T]) -> T:
        distance = self.grid.place(a)[0] - a.constant(self.start)
        for _ in range(self.square_roots):
            distance = a.sqrt(distance)
        return distance

    def _slot(self, a: Algebra[T], distance: T) -> T:
        return a.whole(a.floor(distance * a.constant(self.slots_per_unit) + a.constant(_ALMOST_2)))


@dataclass(frozen=True, eq=False)
class ClampedLookup:
    """A lookup for floats of which only a sample was seen. It takes any key, and NaN as missing."""

    column: str
    lowest: float
    highest: float
    square_roots: int
    slots_per_unit: float
    last_slot: int
    codes: NDArray[np.integer] = field(default_factory=lambda: np.zeros(1, np.intp))

    @classmethod
    def candidates(cls, column: str, cells: Cells) -> Iterator[Self]:
        lowest, highest = cells.lows[[0, -1]].tolist()
        if not 1e-290 < (span := highest - lowest) < 1e290:
            return
        for square_roots in range(4):
            for slots in (2**12, 2**15):
                yield cls(column, lowest, highest, square_roots, slots / span, slots + 2)
            span = math.sqrt(span)

    def slots_of(self, cells: Cells) -> NDArray[np.intp]:
        return np.asarray(self._slot(_arrays(cells.lows)))

    def with_bins(self, last_slots: NDArray[np.intp]) -> Self:
        """With a bin that ends at each of these slots, and one more."""
        present = 1 + np.searchsorted(last_slots, np.arange(1, self.last_slot + 1))
        return replace(self, codes=_narrow(np.append(0, present)))

    def greatest_keys(
        self, slots: NDArray[np.intp], below: NDArray[np.float64], above: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """The greatest double in each slot, by bisection between a key below and one above."""
        # Halving would take a thousand steps to reach a lowest key of zero.
        above = np.where(slots == 1, np.nextafter(self.lowest, math.inf), above)
        while (np.nextafter(below, math.inf) < above).any():
            middle = below + (above - below) / 2
            is_within = self._slot(_arrays(middle)) <= slots
            below, above = np.where(is_within, middle, below), np.where(is_within, above, middle)
        return below

    def code(self, a: Algebra[T]) -> T:
        return a.look_up(self.codes, self._slot(a))

    def _slot(self, a: Algebra[T]) -> T:
        key, lowest = a.column(self.column), a.constant(self.lowest)
        distance = key - lowest
        for _ in range(self.square_roots):
            distance = a.sqrt(distance)
        inside = distance * a.constant(self.slots_per_unit) + a.constant(2.0)
        # Every engine puts NaN above infinity.
        last, missing = a.constant(float(self.last_slot)), a.constant(0.0)
        beyond = a.where(key <= a.constant(math.inf), last, missing)
        outside = a.where(key <= lowest, a.constant(1.0), beyond)
        is_inside = (key > lowest) & (key < a.constant(self.highest))
        return a.whole(a.floor(a.where(is_inside, inside, outside)))


@dataclass(frozen=True)
class _Arrays:
    """Enough of an `Algebra` to compute slots in NumPy, by the formula that engines use."""

    keys: NDArray[Any]

    floor = staticmethod(np.floor)
    sqrt = staticmethod(np.sqrt)
    where = staticmethod(np.where)

    def column(self, name: str) -> NDArray[Any]:
        return self.keys

    def constant(self, value: float) -> float:
        return value

    def real(self, whole: NDArray[Any], *, wide: bool = False) -> NDArray[np.float64]:
        return whole.astype(np.float64)

    def whole(self, real: NDArray[np.float64]) -> NDArray[np.intp]:
        return real.astype(np.intp)


def _narrow(codes: NDArray[np.intp]) -> NDArray[np.integer]:
    """A fit holds a table for each column, and one may have tens of thousands of slots."""
    return codes.astype(np.min_scalar_type(codes.max()))


def _arrays(keys: NDArray[Any]) -> Algebra[NDArray[Any]]:
    return cast("Algebra[NDArray[Any]]", _Arrays(keys))
