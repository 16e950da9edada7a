"""The Poisson, gamma and Tweedie deviances, whose score is the logarithm of the mean.

They are one family, in which the variance is a power p of the mean m. A row's gradient is
`y * m ** (1 - p) - e * m ** (2 - p)`: its `ACTUAL` term less its `EXPECTED` one. Its exposure e is
1 unless a column gives it. Then m is a rate, and the loss is that of the row's rate `y / e`,
weighted by e, so that cutting a row into shorter ones changes no gradient's sum.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Layer, T, at_most, nearest, scaled
from sqltree.expr.elementary import exponentials, wide_logarithm
from sqltree.model.links import LOG
from sqltree.training.keys import EXPOSURE
from sqltree.training.objectives.base import (
    LOSS,
    Objective,
    TrainingRows,
    bounded_step,
    gradient_name,
    round_score,
    score_name,
)
from sqltree.training.statistics import OUTCOME, MeanStatistics
from sqltree.training.target_range import TargetRange

ACTUAL, EXPECTED, LOG_MEAN = "actual", "expected", "log_mean"
SATURATED = "saturated"
"""The part of half the deviance that does not depend on the score."""
_HESSIAN, _RATE = "hessian", "rate"

_MAX_LOG_MEAN = 350.0  # so that a target times any power of the mean is finite
_BITS_BELOW_TYPICAL, _BITS_ABOVE_HIGHEST, _MAX_BITS = 20, 12, 200
_FINER_BITS = 16  # of a loss, which is a small difference of the two terms
_AUTO_L2 = 0.3  # of a typical row's hessian
_MIN_HESSIAN = 1e-3  # of a typical row's


class Deviance(Objective):
    link = LOG
    target_range = TargetRange.NOT_NEGATIVE
    kept_columns = (_HESSIAN,)
    power: float

    def adapt_to(self, rows: TrainingRows) -> None:
        statistics = rows.statistics
        assert isinstance(statistics, MeanStatistics)
        mean = statistics.mean(rows.totals)
        if mean <= 0:
            raise InputError("the target is zero in every training row; hold fewer rows out")
        # The centre is a typical target even where a few wild ones dominate the mean.
        typical = max(min(mean, statistics.centre or mean), 1e-150)
        exposure = rows.mean_exposure
        rate = typical / exposure
        hessian = exposure * rate ** (2 - self.power)
        # The unit is far below a typical hessian, and the range far above the greatest gradient.
        highest_term = statistics.span[1] * rate ** (1 - self.power)
        top = math.frexp(highest_term)[1] + _BITS_ABOVE_HIGHEST
        self.exponent = max(math.frexp(hessian)[1] - _BITS_BELOW_TYPICAL, top - _MAX_BITS)
        self.bits = max(top - self.exponent, _BITS_BELOW_TYPICAL)
        self.hessian_bits = self.bits + 1
        self.min_hessian = _MIN_HESSIAN * hessian
        # Without it, the mean of rows that are all zero would sink by a fixed factor each round.
        self.auto_l2 = _AUTO_L2 * hessian
        self.loss_exponent = self.exponent - _FINER_BITS
        self.loss_bits = self.bits + 2 * _FINER_BITS
        self._has_exposure = EXPOSURE in statistics.staged_names
        self.constant_columns = (SATURATED,)
        # The mean is summed afresh, since any validation table has shaped the last digits of
        # `mean`, through the unit of its sums.
        self.baselines = (round_score(math.log(rows.mean_of(OUTCOME, mean) / exposure)),)

    def start(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from super().start(a)
        target = a.column(OUTCOME)
        yield {_RATE: target / a.column(EXPOSURE) if self._has_exposure else target}
        yield {SATURATED: wide_logarithm(a, a.column(_RATE))}
        yield from self._saturated(a, a.column(_RATE), a.column(SATURATED))
        yield from self._times_exposure(a, SATURATED)

    def layers(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from self._bounded_terms(a)
        actual, expected = a.column(ACTUAL), a.column(EXPECTED)
        hessian = actual * a.constant(self.power - 1) + expected * a.constant(2 - self.power)
        half = a.column(SATURATED) + self._fitted_half(a, actual, expected)
        yield {
            gradient_name(0): nearest(a, scaled(a, actual - expected, -self.exponent)),
            _HESSIAN: a.floor(scaled(a, hessian, -self.exponent)) + a.constant(1.0),
            LOSS: nearest(a, scaled(a, half, 1 - self.loss_exponent)),  # the 1 doubles it
        }
        # Rounding, or the bound on the terms, can take a deviance below zero.
        loss = at_most(a, a.column(LOSS), 2.0**self.loss_bits)
        yield {LOSS: a.where(a.column(LOSS) > a.constant(0.0), loss, a.constant(0.0))}

    def hessian(self, a: Algebra[T], gradient: T) -> T:
        return a.column(_HESSIAN)

    def step(self, newton_step: float, learning_rate: float) -> float:
        return bounded_step(newton_step, learning_rate)

    @abstractmethod
    def _terms(self, a: Algebra[T], target: T, log_mean: T) -> Iterator[Layer[T]]:
        """Computes `ACTUAL`, and `EXPECTED` for one unit of exposure."""

    @abstractmethod
    def _saturated(self, a: Algebra[T], target: T, log_target: T) -> Iterator[Layer[T]]:
        """Computes `SATURATED` for one unit of exposure."""

    @abstractmethod
    def _fitted_half(self, a: Algebra[T], actual: T, expected: T) -> T:
        """The rest of half the deviance."""

    def _times_exposure(self, a: Algebra[T], name: str) -> Iterator[Layer[T]]:
        if self._has_exposure:
            yield {name: a.column(name) * a.column(EXPOSURE)}

    def _bounded_terms(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        """The bounds are far beyond any sound fit, and keep the sums from overflowing."""
        score, lowest = a.column(score_name(0)), a.constant(-_MAX_LOG_MEAN)
        yield {LOG_MEAN: a.where(score > lowest, at_most(a, score, _MAX_LOG_MEAN), lowest)}
        yield from self._terms(a, a.column(OUTCOME), a.column(LOG_MEAN))
        yield from self._times_exposure(a, EXPECTED)
        bound = 2.0 ** (self.exponent + self.bits)
        yield {name: at_most(a, a.column(name), bound) for name in (ACTUAL, EXPECTED)}


class PoissonLoss(Deviance):
    power = 1.0

    def _terms(self, a: Algebra[T], target: T, log_mean: T) -> Iterator[Layer[T]]:
        yield from exponentials(a, {EXPECTED: log_mean})
        yield {ACTUAL: target}

    def _saturated(self, a: Algebra[T], target: T, log_target: T) -> Iterator[Layer[T]]:
        yield {SATURATED: target * log_target - target}

    def _fitted_half(self, a: Algebra[T], actual: T, expected: T) -> T:
        return expected - actual * a.column(LOG_MEAN)


class GammaLoss(Deviance):
    power = 2.0
    target_range = TargetRange.POSITIVE

    def _terms(self, a: Algebra[T], target: T, log_mean: T) -> Iterator[Layer[T]]:
        yield from exponentials(a, {ACTUAL: -log_mean})
        yield {ACTUAL: target * a.column(ACTUAL), EXPECTED: a.constant(1.0)}

    def _saturated(self, a: Algebra[T], target: T, log_target: T) -> Iterator[Layer[T]]:
        yield {SATURATED: -log_target - a.constant(1.0)}

    def _fitted_half(self, a: Algebra[T], actual: T, expected: T) -> T:
        return actual + expected * a.column(LOG_MEAN)


class TweedieLoss(Deviance):
    parameters = ("tweedie_power",)

    def __init__(self, *, tweedie_power: float) -> None:
        self.power = tweedie_power

    def _terms(self, a: Algebra[T], target: T, log_mean: T) -> Iterator[Layer[T]]:
        powers = {ACTUAL: 1 - self.power, EXPECTED: 2 - self.power}
        yield from exponentials(a, {name: log_mean * a.constant(p) for name, p in powers.items()})
        yield {ACTUAL: target * a.column(ACTUAL)}

    def _saturated(self, a: Algebra[T], target: T, log_target: T) -> Iterator[Layer[T]]:
        p, zero = self.power, a.constant(0.0)
        exponent = a.where(target > zero, log_target * a.constant(2 - p), zero)
        yield from exponentials(a, {SATURATED: exponent})
        term = a.column(SATURATED) * a.constant(1 / ((1 - p) * (2 - p)))
        yield {SATURATED: a.where(target > zero, term, zero)}

    def _fitted_half(self, a: Algebra[T], actual: T, expected: T) -> T:
        p = self.power
        return actual * a.constant(1 / (p - 1)) + expected * a.constant(1 / (2 - p))
