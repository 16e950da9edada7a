"""The staged rows of a boosted fit in their parts: those that train, and any that are held out."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

from sqltree.expr.algebra import (
    EXACT,
    Algebra,
    Exact,
    Formula,
    Layer,
    Layers,
    T,
    at_most,
    nearest,
    scaled,
)
from sqltree.expr.limbs import Limbs
from sqltree.training.ensemble.quantiles import find_quantiles
from sqltree.training.keys import EXPOSURE, HELD_OUT
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows
from sqltree.training.statistics import UNITS, Side, Statistics

_MAX_TYPICAL_WEIGHT = 10  # times the mean
_BITS_BELOW_TYPICAL, _BITS_OF_MEAN = 48, 120


class BoostedRows:
    """It is the `TrainingRows` of an objective."""

    def __init__(self, staged: StagedRows, statistics: Statistics, *, holds_out: bool) -> None:
        self.statistics = statistics
        self._staged = staged
        self._holds_out = holds_out
        self._weighting = statistics.weighting
        sums = self._sums(lambda a: [statistics.addends_and_count(a)])
        self.count = sums[0][0]
        """The number of training rows."""
        self._sides = [statistics.side(EXACT, part) for part in sums]

    @property
    def totals(self) -> Side[Exact]:
        return self._sides[0]

    def is_training(self, a: Algebra[T]) -> T | None:
        """The condition, or None if no row is held out."""
        return a.column(HELD_OUT) == a.constant(0.0) if self._holds_out else None

    def weighted(self, a: Algebra[T], term: T) -> T:
        return term if self._weighting.is_uniform else term * a.column(UNITS)

    def typical_weight(self) -> Fraction:
        """The mean weight of the training rows, but for any that would dominate that mean."""
        if self._weighting.is_uniform:
            return Fraction(1)
        limbs = self._weighting.limbs
        bound = _MAX_TYPICAL_WEIGHT * float(Fraction(self.totals.weight) / self.count)

        def addends(a: Algebra[T]) -> list[Layer[T]]:
            is_typical = a.one_if(a.column(UNITS) <= a.constant(bound))
            terms = [a.whole(is_typical), *limbs.split(a, self.weighted(a, is_typical))]
            return [{f"limb{index}": term for index, term in enumerate(terms)}]

        rows, *weight = self._sums(addends)[0]
        return Fraction(limbs.join(EXACT, weight)) / rows

    def mean_class_weight(self) -> float:
        """The factor by which `class_weight` multiplies the training rows' total weight."""
        if not (factors := self._weighting.class_factors):
            return 1.0
        classes = zip(self.totals.parts, factors, strict=True)
        plain = sum(part / Fraction(factor) for part, factor in classes if factor)
        return float(self.totals.weight / plain)

    @cached_property
    def mean_exposure(self) -> float:
        """That of the training rows, by weight. It is 1 if they have no exposure."""
        if EXPOSURE not in self.statistics.staged_names:
            return 1.0
        median = self.quantile(lambda a: a.column(EXPOSURE), Fraction(1, 2))
        return self.mean_of(EXPOSURE, median)

    def mean_of(self, name: str, typical: float) -> float:
        """A column's weighted mean in the training rows, to nearly all the digits of `typical`."""
        exponent = math.frexp(typical)[1] - _BITS_BELOW_TYPICAL

        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            units = nearest(a, scaled(a, a.column(name), -exponent))
            yield {name: at_most(a, units, 2.0**_BITS_OF_MEAN)}

        return self.means(layers, name, exponent, _BITS_OF_MEAN)[0]

    def means(self, layers: Layers, name: str, exponent: int, bits: int) -> list[float]:
        """A column's weighted mean in the training rows, and then in any that are held out.

        It holds whole numbers of up to `2 ** bits` units of `2 ** exponent`.
        """
        limbs = Limbs.holding(self._weighting.bits + bits, self._weighting.rows)

        def addends(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield from layers(a)
            terms = limbs.split(a, self.weighted(a, a.column(name)))
            yield {f"limb{index}": term for index, term in enumerate(terms)}

        return [
            float(limbs.join(EXACT, sums) / side.weight * Fraction(2) ** exponent)
            for sums, side in zip(self._sums(addends), self._sides, strict=True)
        ]

    def mean_squares(self, names: Sequence[str], bits: int) -> list[Exact]:
        """Each column's weighted mean square in the training rows. They hold whole numbers."""
        limbs = Limbs.holding(self._weighting.bits + 2 * bits, self._weighting.rows)

        def addends(a: Algebra[T]) -> list[Layer[T]]:
            squares = (self.weighted(a, a.column(name) * a.column(name)) for name in names)
            terms = (term for square in squares for term in limbs.split(a, square))
            return [{f"limb{index}": term for index, term in enumerate(terms)}]

        sums = self._sums(addends)[0]
        by_column = (sums[at : at + limbs.count] for at in range(0, len(sums), limbs.count))
        return [limbs.join(EXACT, column) / self.totals.weight for column in by_column]

    def quantile(self, value: Formula, share: Fraction) -> float:
        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            group, is_training = a.constant(0), self.is_training(a)
            if is_training is not None:
                group = a.where(is_training, group, a.constant(-1))
            yield {ROW_GROUP: group, ROW_VALUE: value(a)}

        return find_quantiles(self._staged, layers, {0: share}, self._weighting)[0]

    def _sums(self, addends: Layers) -> list[tuple[int, ...]]:
        """For each part, the sum of each column of the last layer."""
        if not self._holds_out:
            return [self._staged.sum_rows(addends)]

        def by_part(a: Algebra[T]) -> Iterator[Layer[T]]:
            *earlier, last = addends(a)
            yield from earlier
            yield {
                f"{part}_{name}": a.where(
                    a.column(HELD_OUT) == a.constant(flag), a.whole(term), a.constant(0)
                )
                for part, flag in (("train", 0.0), ("validation", 1.0))
                for name, term in last.items()
            }

        sums = self._staged.sum_rows(by_part)
        return [sums[: len(sums) // 2], sums[len(sums) // 2 :]]
