"""The integers that are summed over rows, for a classification and for a regression.

A row of the staged table holds its codes, its `OUTCOME` and, unless all weigh the same, its
`UNITS` of weight. Any set of rows is described by a tuple of sums: the count of rows, the limbs of
their weight (if they are weighted), and the limbs of each of the criterion's parts. Limbs are the
pieces of an integer that is too large to sum in 64 bits. Ordinary data needs only one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Generic, NamedTuple, Self, TypeAlias

from sqltree.expr.algebra import (
    EXACT,
    Algebra,
    Arithmetic,
    Exact,
    Key,
    N,
    T,
    nearest,
    scaled,
    step,
    total,
)
from sqltree.expr.elementary import wide_logarithm
from sqltree.expr.limbs import Limbs
from sqltree.model.columns import Field, Kind
from sqltree.training.keys import TARGET, as_double
from sqltree.training.weighting import Weighting

OUTCOME = "outcome"
UNITS = "units"
GRADIENT = "gradient"
ROWS = "n"

Sums: TypeAlias = tuple[int, ...]

_BITS_OF_SPREAD = 32  # the target's unit is at least this far below its spread
_BITS_OF_TYPICAL_GAP = 20  # and this far below the typical gap between its quantiles
_MAX_BITS = 200  # but never further below its spread than this
_MIN_EXPONENT, _MIN_POISSON_EXPONENT = -1000, -900  # so that scaling by a unit stays finite
_DOUBLE_BITS = 53  # in a double's significand
_BITS_OF_LOG, _BITS_BELOW_LOG = 10, 32  # before and after the point of a logarithm


class Side(NamedTuple, Generic[N]):
    """A set of rows as a criterion sees it."""

    weight: N
    parts: Sequence[N]
    """The weight of each class, or the weighted sum of the target alone."""


@dataclass(frozen=True)
class Statistics(ABC):
    """What each staged row adds to the sums, and how those become the `Side` of a split."""

    weighting: Weighting
    _: KW_ONLY
    carried: tuple[tuple[str, Field], ...] = ()
    """Key columns that are staged as doubles, with 0 for a missing value, and are never summed."""

    @cached_property
    def weight_names(self) -> tuple[str, ...]:
        """The sums that make up the weight. If all rows weigh the same, that is their count."""
        if self.weighting.is_uniform:
            return (ROWS,)
        return _limb_names("weight", self.weighting.limbs)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each sum, in the order of a `Sums` tuple."""
        if self.weighting.is_uniform:
            return (ROWS, *self._part_names())
        return (ROWS, *self.weight_names, *self._part_names())

    @cached_property
    def impurity_unit(self) -> Fraction:
        """What an impurity of 1, computed from these sums, is in the user's terms."""
        return Fraction(1)

    @property
    def addend_bits(self) -> int:
        """No row adds more than `2 ** addend_bits` to any sum."""
        return self.weighting.bits

    @property
    def staged_names(self) -> tuple[str, ...]:
        """The staged table's columns besides the codes."""
        summed = (OUTCOME,) if self.weighting.is_uniform else (OUTCOME, UNITS)
        return (*summed, *(name for name, _ in self.carried))

    def staged(self, a: Algebra[T]) -> dict[str, T]:
        """The staged table's columns besides the codes, from the key columns."""
        weight = {} if self.weighting.is_uniform else {UNITS: self.weighting.units(a)}
        carried = {
            name: a.or_else(as_double(a, a.column(name), field), a.constant(0.0))
            for name, field in self.carried
        }
        return {OUTCOME: self._outcome(a), **weight, **carried}

    def weight_addends(self, a: Algebra[T]) -> dict[str, T]:
        if self.weighting.is_uniform:
            return {}
        limbs = self.weighting.limbs.split(a, a.column(UNITS))
        return dict(zip(self.weight_names, limbs, strict=True))

    @abstractmethod
    def addends(self, a: Algebra[T]) -> dict[str, T]:
        """What a staged row adds to each sum but the count."""

    def addends_and_count(self, a: Algebra[T]) -> dict[str, T]:
        return {ROWS: a.constant(1), **self.addends(a)}

    @abstractmethod
    def side(self, a: Arithmetic[N], sums: Sequence[N]) -> Side[N]:
        """Join the limbs of some rows' sums."""

    @property
    @abstractmethod
    def ordering_parts(self) -> Sequence[int]:
        """Categories are ordered once by the mean of each of these parts."""

    @abstractmethod
    def _outcome(self, a: Algebra[T]) -> T: ...

    @abstractmethod
    def _part_names(self) -> Sequence[str]: ...

    def _weight_and_rest(self, sums: Sequence[N]) -> tuple[Sequence[N], Sequence[N]]:
        """The limbs of the weight, and the sums that follow them."""
        start = 0 if self.weighting.is_uniform else 1
        end = start + len(self.weight_names)
        return sums[start:end], sums[end:]


@dataclass(frozen=True)
class ClassStatistics(Statistics):
    """The outcome is the class's index. The first class has no sum: it is what the others leave."""

    classes: tuple[Key, ...]

    def addends(self, a: Algebra[T]) -> dict[str, T]:
        weights = self.weight_addends(a)
        if self.weighting.is_uniform and len(self.classes) == 2:
            return {self.names[1]: a.column(OUTCOME)}  # an index of 1 counts the second class
        return weights | self.by_class(a, list(weights.values()) or [a.constant(1)])

    def by_class(self, a: Algebra[T], weight_limbs: Sequence[T]) -> dict[str, T]:
        """Credit a weight to the class in `OUTCOME`."""
        terms = (
            a.where(a.column(OUTCOME) == a.constant(index), limb, a.constant(0))
            for index in range(1, len(self.classes))
            for limb in weight_limbs
        )
        return dict(zip(self._part_names(), terms, strict=True))

    def side(self, a: Arithmetic[N], sums: Sequence[N]) -> Side[N]:
        weight, rest = self._weight_and_rest(sums)
        count, join = len(weight), self.weighting.limbs.join
        others = [rest[start : start + count] for start in range(0, len(rest), count)]
        first = weight
        if others:  # limb by limb, while they are still exact integers
            first = [limb - total(rest[index::count]) for index, limb in enumerate(weight)]
        return Side(join(a, weight), [join(a, limbs) for limbs in (first, *others)])

    @property
    def ordering_parts(self) -> Sequence[int]:
        return (1,) if len(self.classes) == 2 else range(len(self.classes))

    def _outcome(self, a: Algebra[T]) -> T:
        return step(a, a.column(TARGET), self.classes[1:], range(len(self.classes)))

    def _part_names(self) -> Sequence[str]:
        indices = range(1, len(self.classes))
        return [name for i in indices for name in _limb_names(f"class{i}", self.weighting.limbs)]


@dataclass(frozen=True)
class MeanStatistics(Statistics):
    """The outcome is the target. It is summed in units of `2 ** exponent`, from `centre`."""

    field: Field
    centre: float
    exponent: int
    bits: int
    """No outcome is further than `2 ** bits` units from the centre."""
    span: tuple[float, float] = (-math.inf, math.inf)
    """The lowest and highest outcome, so that a loss can refuse those outside its range."""

    @classmethod
    def for_target(
        cls, weighting: Weighting, field: Field, quantiles: Sequence[float], highest: float
    ) -> Self:
        """The statistics with a unit that is small beside the target's spread and its bulk.

        `quantiles` are distinct and start at the lowest value. Their median gap is the scale of
        the ordinary rows, however wild a few others are.
        """
        spread = highest - quantiles[0]
        gaps = sorted(high - low for low, high in pairwise(quantiles))
        top = math.frexp(spread)[1]
        exponent = 0  # at most, so that whole numbers are exact
        if gaps and field.kind not in (Kind.INTEGER, Kind.BOOLEAN):
            typical = math.frexp(gaps[(len(gaps) - 1) // 2])[1]
            exponent = min(0, top - _BITS_OF_SPREAD, typical - _BITS_OF_TYPICAL_GAP)
        exponent = max(exponent, top - _MAX_BITS, _MIN_EXPONENT)
        centre = quantiles[len(quantiles) // 2]
        return cls(weighting, field, centre, exponent, top - exponent, (quantiles[0], highest))

    @property
    def unit(self) -> float:
        return 2.0**self.exponent

    @cached_property
    def impurity_unit(self) -> Fraction:
        return Fraction(self.unit) ** 2

    @property
    def addend_bits(self) -> int:
        return self.weighting.bits + self.bits

    @cached_property
    def limbs(self) -> Limbs:
        return Limbs.for_sum(self.weighting.bits + self.bits, self.weighting.rows)

    @cached_property
    def square_limbs(self) -> Limbs:
        return Limbs.for_sum(self.weighting.bits + 2 * self.bits, self.weighting.rows)

    def addends(self, a: Algebra[T]) -> dict[str, T]:
        limbs = self.limbs.split(a, self._weighted_target(a))
        return self.weight_addends(a) | dict(zip(self._part_names(), limbs, strict=True))

    def mean(self, side: Side[Exact]) -> float:
        offset = Fraction(side.parts[0]) / Fraction(side.weight) * Fraction(self.unit)
        return float(Fraction(self.centre) + offset)

    def square_addends(self, a: Algebra[T]) -> dict[str, T]:
        """The weighted squares, which only a node's recorded variance needs."""
        limbs = self.square_limbs.split(a, self._weigh(a, self._offset(a) * self._offset(a)))
        return dict(zip(_limb_names("squares", self.square_limbs), limbs, strict=True))

    def impurity(self, side: Side[Exact], squares: Sums) -> Exact:
        """The variance as a multiple of `impurity_unit`, from the sums of `square_addends`."""
        mean = Fraction(side.parts[0]) / side.weight
        return max(0, self.square_limbs.join(EXACT, squares) / side.weight - mean**2)

    def side(self, a: Arithmetic[N], sums: Sequence[N]) -> Side[N]:
        weight, rest = self._weight_and_rest(sums)
        return Side(self.weighting.limbs.join(a, weight), [self.limbs.join(a, rest)])

    @property
    def ordering_parts(self) -> Sequence[int]:
        return (0,)

    def _outcome(self, a: Algebra[T]) -> T:
        return as_double(a, a.column(TARGET), self.field)

    def _part_names(self) -> Sequence[str]:
        return _limb_names("target", self.limbs)

    def _weighted_target(self, a: Algebra[T]) -> T:
        return self._weigh(a, self._offset(a))

    def _offset(self, a: Algebra[T]) -> T:
        """The outcome's distance from the centre, in whole units."""
        return nearest(a, scaled(a, a.column(OUTCOME) - a.constant(self.centre), -self.exponent))

    def _weigh(self, a: Algebra[T], term: T) -> T:
        return term if self.weighting.is_uniform else term * a.column(UNITS)


@dataclass(frozen=True)
class PoissonStatistics(MeanStatistics):
    """The target is summed from zero, and `y ln y` takes the place of its square."""

    @classmethod
    def from_plain(cls, plain: MeanStatistics) -> Self:
        top = math.frexp(max(map(abs, plain.span)))[1]
        # A constant target has no spread to choose a unit by.
        lowest, highest = plain.span
        finest = top - _DOUBLE_BITS if lowest == highest else plain.exponent
        exponent = max(finest, top - _MAX_BITS, _MIN_POISSON_EXPONENT)
        return cls(plain.weighting, plain.field, 0.0, exponent, top - exponent, plain.span)

    @cached_property
    def impurity_unit(self) -> Fraction:
        return Fraction(self.unit)

    @cached_property
    def square_limbs(self) -> Limbs:
        bits = self.weighting.bits + self.bits + _BITS_OF_LOG + _BITS_BELOW_LOG
        return Limbs.for_sum(bits, self.weighting.rows)

    def square_addends(self, a: Algebra[T]) -> dict[str, T]:
        term = self._offset(a) * wide_logarithm(a, a.column(OUTCOME))
        units = self._weigh(a, nearest(a, scaled(a, term, _BITS_BELOW_LOG)))
        limbs = self.square_limbs.split(a, units)
        return dict(zip(_limb_names("squares", self.square_limbs), limbs, strict=True))

    def impurity(self, side: Side[Exact], squares: Sums) -> Exact:
        """Half the deviance."""
        logs = self.square_limbs.join(EXACT, squares) / side.weight / 2**_BITS_BELOW_LOG
        mean = self.mean(side)
        half_deviance = float(logs * self.impurity_unit) - EXACT.times_ln(mean, mean)
        return Fraction(max(0.0, half_deviance)) / self.impurity_unit


@dataclass(frozen=True)
class GradientStatistics(MeanStatistics):
    """The outcome is a gradient, and `GRADIENT` is that times the row's weight.

    The weight in `UNITS` includes the hessian, so the mean of a set of rows is its Newton step.
    """

    @classmethod
    def for_gradients(
        cls, by_hessian: Weighting, plain: Weighting, exponent: int, bits: int
    ) -> Self:
        """For gradients of up to `2 ** bits` units of `2 ** exponent`.

        `plain` has the rows' own weights, and `by_hessian` has those times their hessians.
        """
        field = Field(GRADIENT, Kind.FLOAT, "double")
        step_exponent = exponent + plain.exponent - by_hessian.exponent
        return cls(by_hessian, field, 0.0, step_exponent, plain.bits + bits)

    @property
    def staged_names(self) -> tuple[str, ...]:
        return (*super().staged_names, GRADIENT)

    @property
    def addend_bits(self) -> int:
        return max(self.weighting.bits, self.bits)

    @cached_property
    def limbs(self) -> Limbs:
        return Limbs.for_sum(self.bits, self.weighting.rows)

    def side(self, a: Arithmetic[N], sums: Sequence[N]) -> Side[N]:
        if self._has_single_limbs:  # as nearly always; a small fit would feel the general way
            return Side(a.real(sums[-2]), [a.real(sums[-1])])
        return super().side(a, sums)

    @cached_property
    def _has_single_limbs(self) -> bool:
        return len(self.weight_names) == self.limbs.count == 1

    def square_addends(self, a: Algebra[T]) -> dict[str, T]:
        return {}

    def _weighted_target(self, a: Algebra[T]) -> T:
        return a.column(GRADIENT)


def _limb_names(stem: str, limbs: Limbs) -> tuple[str, ...]:
    return (stem,) if limbs.count == 1 else tuple(f"{stem}_{i}" for i in range(limbs.count))
