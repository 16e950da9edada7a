"""Rounds the weight of each row that a fit keeps to a whole number of units.

Sums of integers, unlike sums of doubles, do not depend on the order of the rows.
"""

import math
import operator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

from sqltree.expr.algebra import Algebra, Key, T, nearest, scaled, step
from sqltree.expr.limbs import Limbs
from sqltree.model.columns import Field
from sqltree.training.counted_rows import requirements
from sqltree.training.keys import HELD_OUT, TARGET, WEIGHT, as_double

_BITS_OF_LIGHTEST = 30  # the precision of the lightest weight
_MAX_BITS = 160  # of the heaviest, whatever that leaves of the lightest


@dataclass(frozen=True)
class Weighting:
    """Which rows a fit keeps, and how their weights are counted."""

    rows: int
    """How many rows are kept."""
    drops_rows: bool
    """Whether any row of the source is not kept."""
    column: Field | None = None
    """The source's column of sample weights."""
    classes: tuple[Key, ...] = ()
    class_factors: tuple[float, ...] = ()
    """One for each of `classes`; both are empty unless classes are weighted."""
    exponent: int = 0
    """A unit of weight is `2 ** exponent`."""
    bits: int = 0
    """No row weighs more than `2 ** bits` units."""
    is_multiplied: bool = False
    """Whether a sample multiplies each weight, by a hessian or by a bootstrap's copies."""
    lightest: float = 1.0
    """The least weight of a kept row, in the user's terms."""
    drops_held_out: bool = False
    """Whether the rows of a validation table are dropped too."""
    are_counts: bool = False
    """Whether the column holds only whole numbers, each of which stands for so many rows."""

    def times(self, *, bits: int, exponent: int = 0) -> Self:
        """The weighting after a further factor of up to `2 ** bits` units of `2 ** exponent`."""
        exponent += self.exponent
        return replace(self, exponent=exponent, bits=self.bits + bits, is_multiplied=True)

    def with_unit_for(self, lightest: float, heaviest: float, *, whole: bool) -> Self:
        """This weighting with a unit that suits the range. `whole` says that all are integers."""
        top = math.frexp(heaviest)[1]
        bits = top
        if not whole:
            limbs = Limbs.for_sum(top - math.frexp(lightest)[1] + _BITS_OF_LIGHTEST, self.rows)
            bits = limbs.count * limbs.width  # the last limb's spare bits add precision at no cost
        bits = min(bits, _MAX_BITS)
        return replace(self, exponent=top - bits, bits=bits, lightest=lightest)

    @property
    def is_uniform(self) -> bool:
        return not (self.column or self.class_factors or self.is_multiplied)

    @cached_property
    def limbs(self) -> Limbs:
        return Limbs.for_sum(self.bits, self.rows)

    def keeps(self, a: Algebra[T]) -> T | None:
        """The condition on key columns that a row is kept, or None if all are."""
        if not (self.drops_rows or self.drops_held_out):
            return None
        conditions = list(requirements(a, self.column).values())
        if self.drops_held_out:
            conditions.append(a.column(HELD_OUT) == a.constant(0.0))
        if self.class_factors:
            conditions.append(self._class_factor(a) > a.constant(0.0))
        return reduce(operator.and_, conditions)

    def units(self, a: Algebra[T]) -> T:
        """A kept row's weight in units, as a whole double above 0. Not for uniform weights."""
        first, *others = self._factors(a)
        units = nearest(a, scaled(a, math.prod(others, start=first), -self.exponent))
        if self.bits < _MAX_BITS:
            return units
        # The range was too wide for the unit, so the lightest rows may have rounded to nothing.
        return a.where(units > a.constant(0.0), units, a.constant(1.0))

    def limb_terms(self, a: Algebra[T]) -> dict[str, T]:
        """The limbs of `units` as weight0, weight1 and so on. Uniform weights have none."""
        limbs = [] if self.is_uniform else self.limbs.split(a, self.units(a))
        return {f"weight{index}": limb for index, limb in enumerate(limbs)}

    def _factors(self, a: Algebra[T]) -> list[T]:
        factors = [as_double(a, a.column(WEIGHT), self.column)] if self.column else []
        if self.class_factors:
            factors.append(self._class_factor(a))
        return factors

    def _class_factor(self, a: Algebra[T]) -> T:
        return step(a, a.column(TARGET), self.classes[1:], self.class_factors)
