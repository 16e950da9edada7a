"""Squared error, whose gradient is the residual."""

import math
from collections.abc import Iterator

from sqltree.expr.algebra import Algebra, Layer, T, absolute, nearest, scaled
from sqltree.model.links import IDENTITY
from sqltree.training.keys import initial_name
from sqltree.training.objectives.base import (
    LOSS,
    Objective,
    TrainingRows,
    gradient_name,
    score_name,
)
from sqltree.training.statistics import OUTCOME, MeanStatistics

_BITS_OF_SPREAD = 32  # a residual's unit is this far below the targets' spread, if that is finer
_MAX_FINER_BITS = 32  # but at most this far below the targets' own unit
_MAX_EXPONENT, _MIN_EXPONENT = -10, -500  # the second keeps a squared unit within a double
_SPARE_BITS = 2


class SquaredErrorLoss(Objective):
    link = IDENTITY

    def adapt_to(self, rows: TrainingRows) -> None:
        statistics = rows.statistics
        assert isinstance(statistics, MeanStatistics)
        self.baselines = (statistics.mean(rows.totals),)
        self.exponent, self.bits = residual_units(rows, continues=self.continues)
        self.loss_exponent, self.loss_bits = 2 * self.exponent, 2 * self.bits

    def layers(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        residual = a.column(OUTCOME) - a.column(score_name(0))
        yield {gradient_name(0): nearest(a, scaled(a, residual, -self.exponent))}
        yield {LOSS: a.column(gradient_name(0)) * a.column(gradient_name(0))}


def residual_units(rows: TrainingRows, *, continues: bool) -> tuple[int, int]:
    """The exponent and the bits in which to count a residual."""
    statistics = rows.statistics
    assert isinstance(statistics, MeanStatistics)
    # Residuals have fractions even if targets do not, and may outgrow the targets' spread.
    top = statistics.exponent + statistics.bits
    if continues:  # the other model's scores may lie anywhere
        farthest = rows.largest(lambda a: absolute(a.column(OUTCOME) - a.column(initial_name(0))))
        top = max(top, math.frexp(farthest)[1])
    wanted = min(statistics.exponent, top - _BITS_OF_SPREAD, _MAX_EXPONENT)
    exponent = max(wanted, statistics.exponent - _MAX_FINER_BITS, _MIN_EXPONENT)
    return exponent, max(top - exponent, 0) + _SPARE_BITS
