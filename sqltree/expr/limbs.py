"""Sums integers of any size exactly, in 64-bit columns.

A sum of doubles depends on their order, and engines' 128-bit types differ in speed and in how they
round. So each row's integer is cut into limbs: groups of bits narrow enough to be summed over all
rows without overflow. Ordinary data needs one limb.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sqltree.expr.algebra import Algebra, Arithmetic, N, T, nearest, scaled

_MAX_WIDTH = 48  # a limb is computed in a double, and has to be exact there
_BITS_OF_SUM = 62  # one fewer than a signed integer holds, so that two sums can still be added


@dataclass(frozen=True)
class Limbs:
    """A way to cut integers into `count` limbs of `width` bits."""

    count: int
    width: int

    @classmethod
    def for_sum(cls, bits: int, rows: int) -> Self:
        """Limbs for the sum of `rows` numbers, none larger than `2 ** bits`."""
        width = min(_MAX_WIDTH, _BITS_OF_SUM - rows.bit_length())
        return cls(max(1, math.ceil(bits / width)), width)

    def split(self, a: Algebra[T], number: T) -> list[T]:
        """The limbs of a whole double, lowest first.

        They are signed, so a small number of either sign leaves the high ones at zero.
        """
        # Each head is the number without the limbs below one, so a limb is the gap between two.
        heads = [number]
        heads += [nearest(a, scaled(a, number, -self.width * i)) for i in range(1, self.count)]
        limbs = [heads[i] - scaled(a, heads[i + 1], self.width) for i in range(self.count - 1)]
        return [a.whole(limb) for limb in (*limbs, heads[-1])]

    def join(self, a: Arithmetic[N], limbs: Sequence[N]) -> N:
        """The number that summed limbs stand for."""
        number = a.real(limbs[-1])
        for limb in reversed(limbs[:-1]):
            number = scaled(a, number, self.width) + a.real(limb)
        return number

    def join_each(self, a: Arithmetic[N], limbs: Sequence[N]) -> list[N]:
        """The numbers that these stand for, where each one's limbs follow the last one's."""
        starts = range(0, len(limbs), self.count)
        return [self.join(a, limbs[start : start + self.count]) for start in starts]
