"""The staged rows of a boosted fit, in two parts: those that train, and any that are held out."""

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
    Repeated,
    T,
    at_most,
    nearest,
    scaled,
)
from sqltree.expr.limbs import Limbs
from sqltree.training.ensemble.quantiles import find_quantiles, weigh_groups
from sqltree.training.keys import EXPOSURE, HELD_OUT
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows
from sqltree.training.statistics import UNITS, Side, Sums

_MAX_TYPICAL_WEIGHT = 10  # times the mean
_BITS_BELOW_TYPICAL = 48  # the precision to which a column's mean is summed
_BITS_OF_MEAN = 120  # a value with more is capped


def measure_rows(staged: StagedRows, *, holds_out: bool) -> "BoostedRows":
    """Total the training rows, and those marked `HELD_OUT` if it `holds_out` any."""
    statistics = staged.plan.statistics
    sums = _sum_parts(staged, lambda a: [statistics.addends_and_count(a)], holds_out=holds_out)
    return BoostedRows(staged, sums)


class BoostedRows:
    """Answers questions about the training rows. Most answers cost a pass over the staged rows."""

    def __init__(self, staged: StagedRows, sums: Sequence[Sums]) -> None:
        """`sums` are those of the training rows, and then of any that are held out."""
        self.statistics = staged.plan.statistics
        self.count = sums[0][0]
        """The number of training rows."""
        self._staged = staged
        self._holds_out = len(sums) > 1
        self._weighting = self.statistics.weighting
        self._sides = [self.statistics.side(EXACT, part) for part in sums]

    @property
    def totals(self) -> Side[Exact]:
        return self._sides[0]

    def is_training(self, a: Algebra[T]) -> T | None:
        """The condition that a row trains, or None if no row is held out."""
        return a.column(HELD_OUT) == a.constant(0.0) if self._holds_out else None

    def weigh(self, a: Algebra[T], term: T) -> T:
        """The term times the row's weight in units."""
        return term if self._weighting.is_uniform else term * a.column(UNITS)

    def find_typical_weight(self) -> Fraction:
        """The training rows' mean weight in units, without any rows that would dominate it."""
        if self._weighting.is_uniform:
            return Fraction(1)
        limbs = self._weighting.limbs
        bound = _MAX_TYPICAL_WEIGHT * float(Fraction(self.totals.weight) / self.count)

        def addends(a: Algebra[T]) -> Iterator[Layer[T]]:
            is_typical = a.one_if(a.column(UNITS) <= a.constant(bound))
            yield _name_terms([a.whole(is_typical), *limbs.split(a, self.weigh(a, is_typical))])

        rows, *weight = self._sum_parts(addends)[0]
        return Fraction(limbs.join(EXACT, weight)) / rows

    def mean_class_weight(self) -> float:
        """The factor by which `class_weight` multiplies the training rows' total weight."""
        factors = self._weighting.class_factors
        if not factors:
            return 1.0
        classes = zip(self.totals.parts, factors, strict=True)
        without_factors = sum(weight / Fraction(factor) for weight, factor in classes if factor)
        return float(self.totals.weight / without_factors)

    @cached_property
    def mean_exposure(self) -> float:
        """The training rows' weighted mean exposure, or 1 if they have none."""
        if EXPOSURE not in self.statistics.staged_names:
            return 1.0
        median = self.quantile(lambda a: a.column(EXPOSURE), Fraction(1, 2))
        return self.mean_of(EXPOSURE, median)

    def mean_of(self, name: str, typical: float) -> float:
        """A column's weighted mean in the training rows, to nearly all the digits of `typical`."""
        exponent = math.frexp(typical)[1] - _BITS_BELOW_TYPICAL

        def to_units(a: Algebra[T]) -> Iterator[Layer[T]]:
            units = nearest(a, scaled(a, a.column(name), -exponent))
            yield {name: at_most(a, units, 2.0**_BITS_OF_MEAN)}

        return self.means(name, exponent, _BITS_OF_MEAN, to_units)[0]

    def means(
        self, name: str, exponent: int, bits: int, layers: Layers | None = None
    ) -> list[float]:
        """A column's weighted mean in the training rows, and then in any that are held out.

        After any `layers`, it holds whole numbers of up to `2 ** bits` units of `2 ** exponent`.
        """
        limbs = Limbs.for_sum(self._weighting.bits + bits, self._weighting.rows)

        def addends(a: Algebra[T]) -> Iterator[Layer[T]]:
            if layers:
                yield from layers(a)
            yield _name_terms(limbs.split(a, self.weigh(a, a.column(name))))

        parts = self._sum_parts(Repeated(("means", name, bits, layers), addends))
        return [
            float(limbs.join(EXACT, sums) / side.weight * Fraction(2) ** exponent)
            for sums, side in zip(parts, self._sides, strict=True)
        ]

    def mean_squares(self, names: Sequence[str], bits: int, factor: str | None) -> list[Exact]:
        """Each column's weighted mean square in the training rows. They hold whole numbers.

        Each square is multiplied by any column `factor`, which is at most the row's weight.
        """
        weight_bits = self._weighting.bits * (2 if factor else 1)
        limbs = Limbs.for_sum(weight_bits + 2 * bits, self._weighting.rows)

        def addends(a: Algebra[T]) -> Iterator[Layer[T]]:
            terms = []
            for name in names:
                square = self.weigh(a, a.column(name) * a.column(name))
                terms += limbs.split(a, square * a.column(factor) if factor else square)
            yield _name_terms(terms)

        sums = self._sum_parts(Repeated(("squares", *names, bits), addends))[0]
        totals = limbs.join_each(EXACT, sums)
        return [total / self.totals.weight for total in totals]

    def quantile(self, value: Formula, share: Fraction) -> float:
        """The value that has this share of the training rows' weight below it."""

        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            group, is_training = a.constant(0), self.is_training(a)
            if is_training is not None:
                group = a.where(is_training, group, a.constant(-1))
            yield {ROW_GROUP: group, ROW_VALUE: value(a)}

        return find_quantiles(self._staged, layers, {0: share}, self._weighting)[0]

    def largest(self, value: Formula) -> float:
        """The greatest value in any row, also of those that are held out."""

        def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
            yield {ROW_GROUP: a.constant(0), ROW_VALUE: value(a)}

        summaries, _ = weigh_groups(self._staged, layers, 1, self._weighting)
        return float(summaries.highest[0])

    def _sum_parts(self, addends: Layers) -> list[Sums]:
        return _sum_parts(self._staged, addends, holds_out=self._holds_out)


def _sum_parts(staged: StagedRows, addends: Layers, *, holds_out: bool) -> list[Sums]:
    """The sums of the last layer over the training rows, and then over any that are held out."""
    if not holds_out:
        return [staged.sum_rows(addends)]

    def by_part(a: Algebra[T]) -> Iterator[Layer[T]]:
        *earlier, last = addends(a)
        yield from earlier
        terms = {}
        for part, mark in (("train", 0.0), ("validation", 1.0)):
            is_in_part = a.column(HELD_OUT) == a.constant(mark)
            for name, term in last.items():
                terms[f"{part}_{name}"] = a.where(is_in_part, a.whole(term), a.constant(0))
        yield terms

    is_repeated = isinstance(addends, Repeated)
    sums = staged.sum_rows(Repeated(("by part", addends), by_part) if is_repeated else by_part)
    half = len(sums) // 2
    return [sums[:half], sums[half:]]


def _name_terms(terms: Sequence[T]) -> Layer[T]:
    return {f"limb{index}": term for index, term in enumerate(terms)}
