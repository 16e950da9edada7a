"""Log loss, for two classes or more."""

import math
from collections.abc import Iterator

from sqltree.expr.algebra import (
    Algebra,
    Layer,
    T,
    absolute,
    choose_by,
    nearest,
    scaled,
    total,
)
from sqltree.expr.elementary import decays, greatest, logarithm
from sqltree.model.links import LOGIT
from sqltree.training.objectives.base import (
    LOSS,
    Objective,
    TrainingRows,
    bounded_step,
    gradient_name,
    round_score,
    score_name,
)
from sqltree.training.statistics import OUTCOME, ClassStatistics

_MIN_BITS, _MAX_BITS = 20, 28  # of a gradient
_BITS_OF_RAREST = 12  # the precision of the rarest class's share
_MIN_HESSIAN = 1e-3
_MIN_SHARE = 2.0**-40  # of a class that has no rows, whose logarithm must be finite


class LogLoss(Objective):
    """With two classes there is one score, the second's. The first class's is fixed at zero."""

    link = LOGIT
    loss_exponent, loss_bits = -24, 48
    loss_per_gain = 0.5
    auto_l2 = 0.1

    def adapt_to(self, rows: TrainingRows) -> None:
        statistics, totals = rows.statistics, rows.totals
        assert isinstance(statistics, ClassStatistics)
        classes = len(statistics.classes)
        self.scores = classes if classes > 2 else 1
        shares = [float(part / totals.weight) for part in totals.parts]
        # Few bits let a cell's sums share integers. A rare class's small gradients need more.
        _, rarest_exponent = math.frexp(max(min(shares), _MIN_SHARE))
        self.bits = min(max(_BITS_OF_RAREST - rarest_exponent, _MIN_BITS), _MAX_BITS)
        self.exponent, self.hessian_bits = -self.bits, self.bits - 1
        # Each of K trees steps as if the others stood still, and would overshoot by this much.
        self._redundancy = classes / (classes - 1) if classes > 2 else 1.0
        logs = [math.log(max(share, _MIN_SHARE)) for share in shares]
        if classes > 2:
            self.baselines = tuple(round_score(log) for log in logs)
        else:
            second = logs[1] if classes == 2 else math.log(_MIN_SHARE)
            self.baselines = (round_score(second - logs[0]),)
        # Where one class has nearly all the weight, every row's hessian is small from the start.
        mean_hessian = math.fsum(share * (1 - share) for share in shares) / classes
        self.min_hessian = min(_MIN_HESSIAN, mean_hessian / 10)

    def layers(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        """A softmax. Each class's `odds` are against the class with the `top` score."""
        scores = [a.column(score_name(index)) for index in range(self.scores)]
        label, top, zero = a.column(OUTCOME), a.column("top"), a.constant(0.0)
        if self.scores == 1:
            yield from self._binary_odds(a)
            scores.insert(0, zero)
        else:
            yield from greatest(a, "top", list(map(score_name, range(self.scores))))
            yield from decays(a, {f"odds{i}": top - score for i, score in enumerate(scores)})
        odds = [a.column(f"odds{index}") for index in range(len(scores))]
        yield {"all_odds": total(odds)}
        yield from logarithm(a, LOSS, a.column("all_odds"), len(odds))
        behind_top = top - choose_by(a, label, range(1, len(scores)), scores)
        layer = {LOSS: nearest(a, scaled(a, a.column(LOSS) + behind_top, -self.loss_exponent))}
        scored_classes = [1] if self.scores == 1 else range(self.scores)
        for index, own in enumerate(scored_classes):
            is_own = a.real(a.one_if(label == a.constant(own)))
            residual = is_own - odds[own] / a.column("all_odds")
            layer[gradient_name(index)] = nearest(a, scaled(a, residual, self.bits))
        yield layer

    def hessian(self, a: Algebra[T], gradient: T) -> T:
        """p (1 - p), rounded up so that it is never zero. The gradient's size is p or 1 - p."""
        other = a.constant(1.0) - scaled(a, absolute(gradient), self.exponent)
        return a.floor(absolute(gradient) * other * a.constant(self._redundancy)) + a.constant(1.0)

    def step(self, newton_step: float, learning_rate: float) -> float:
        return bounded_step(newton_step, learning_rate)

    @staticmethod
    def _binary_odds(a: Algebra[T]) -> Iterator[Layer[T]]:
        """The `top` score and both classes' `odds`, with only one exponential."""
        score, lesser = a.column(score_name(0)), a.column("lesser")
        zero, one = a.constant(0.0), a.constant(1.0)
        yield from decays(a, {"lesser": absolute(score)})
        yield {
            "top": a.where(score > zero, score, zero),
            "odds0": a.where(score > zero, lesser, one),
            "odds1": a.where(score > zero, one, lesser),
        }
