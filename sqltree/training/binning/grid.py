"""The fine grid on which a column is counted, so that its bins come from exact counts.

A key's cell is the key rounded to a few significant bits. That needs no first pass for the range,
and copes with heavy tails, outliers and sentinel values. It is too coarse only for a cluster far
from zero, such as a year of timestamps. There the grid gains an origin, from which the keys above
it are measured, and the column is counted again.
"""

from bisect import bisect_right, insort
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, T, absolute, choose_by
from sqltree.model.columns import Field, Kind
from sqltree.training.keys import nanoseconds_per_key

_TOO_LARGE_TO_ROUND = 1e290


@dataclass(frozen=True)
class Cells:
    """The cells of a grid that hold rows, in order. Their number does not grow with the rows."""

    lows: NDArray[Any]
    highs: NDArray[Any]
    """The least and the greatest key in each cell."""
    weights: NDArray[np.float64]
    has_missing: bool


@dataclass(frozen=True)
class Grid:
    column: str
    field: Field
    bits: int
    """The significant bits that a cell keeps."""
    origins: tuple[int | float, ...] = ()
    """In order. A key is measured from the nearest one at or below it, or else from zero."""
    guards_overflow: bool = False
    """Whether to leave huge and infinite keys unrounded. Otherwise they overflow into one cell."""

    def place(self, a: Algebra[T]) -> list[T]:
        """The terms that identify a key's cell: its origin, if any, and its rounded distance."""
        key = a.column(self.column)
        if not self.origins:
            return [self._round(a, key)]
        origins = [a.constant(origin) for origin in (self._zero, *self.origins)]
        if self.origins[0] < 0 and self.field.kind is not Kind.FLOAT and not self.field.is_wide:
            # ClickHouse finds no common type for a negative literal and a large positive one.
            origins = list(map(a.whole, origins))
        origin = choose_by(a, key, self.origins, origins)
        return [origin, self._round(a, key - origin)]

    def has_overflowed(self, cells: Cells) -> bool:
        """Whether some key was too large to round, so that the count must be taken again."""
        if self.guards_overflow or not len(cells.lows):
            return False
        limit = _TOO_LARGE_TO_ROUND
        return bool(cells.lows[0] <= -limit or cells.highs.max() >= limit)

    def refine(self, cells: Cells, is_crowded: NDArray[np.bool_]) -> Self:
        """A grid that divides each of the crowded cells."""
        origins = list(self.origins)
        lows, highs = cells.lows[is_crowded].tolist(), cells.highs[is_crowded].tolist()
        for low, high in zip(lows, highs, strict=True):
            below = bisect_right(origins, low)
            # An origin within this distance already cuts the cell in sixteen or more.
            near = (high - low) * 2 ** (self.bits - 5)
            if below == 0 or high - origins[below - 1] > near:
                insort(origins, low)
        # With an origin at zero no distance spans it, so none overflows.
        if origins[0] < 0 and 0 not in origins:
            insort(origins, self._zero)
        return replace(self, origins=tuple(origins))

    @property
    def _zero(self) -> int | float:
        return 0.0 if self.field.kind is Kind.FLOAT else 0

    def _round(self, a: Algebra[T], distance: T) -> T:
        if self.field.kind is not Kind.FLOAT:
            distance = a.real(distance, wide=self.field.is_wide)
        factor = nanoseconds_per_key(self.field)
        if factor > 1:
            distance = distance * a.constant(float(factor))  # the same cells in any time unit
        rounded = round_to_bits(a, distance, self.bits)
        if not self.guards_overflow:
            return rounded
        return a.where(absolute(distance) < a.constant(_TOO_LARGE_TO_ROUND), rounded, distance)


def round_to_bits(a: Algebra[T], real: T, bits: int) -> T:
    """Round a double to so many significant bits, by Veltkamp's splitting."""
    shifted = real * a.constant(2.0 ** (53 - bits) + 1)
    return shifted - (shifted - real)
