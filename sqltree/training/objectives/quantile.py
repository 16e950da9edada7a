"""The pinball loss of a quantile, and absolute error, which is twice that of the median.

The gradient tells only on which side of its score a row lies, and there is no hessian. So a tree
is grown on those sides, and each of its leaves then steps to the quantile of its residuals.

Sides alone cannot part two groups that lie above their score, however far apart. Small steps never
quite reach the nearer one, so the farther would stay with it. The slope is therefore softened near
zero, over the distance that the last tree's leaves had to go, which shrinks as the fit converges.
"""

from collections.abc import Iterator
from fractions import Fraction
from statistics import fmean
from typing import ClassVar

from sqltree.expr.algebra import Algebra, Layer, T, absolute, nearest, scaled
from sqltree.model.links import IDENTITY
from sqltree.model.model import Model
from sqltree.model.tree import Tree
from sqltree.training.objectives.base import (
    LOSS,
    Objective,
    TrainingRows,
    gradient_name,
    score_name,
)
from sqltree.training.objectives.squared_error import residual_units
from sqltree.training.statistics import OUTCOME

_FINER_BITS = 8  # of a loss, which is a fraction of a residual


class QuantileLoss(Objective):
    link = IDENTITY
    parameters: ClassVar[tuple[str, ...]] = ("quantile",)
    exponent, bits = -20, 20
    _factor = 1  # times the pinball loss
    leaf_quantile: Fraction

    def __init__(self, *, quantile: float) -> None:
        self.leaf_quantile = Fraction(repr(quantile))  # 0.9 of ten rows is exactly nine
        self._slopes = self._factor * quantile, self._factor * (quantile - 1)
        self._softness = 0.0
        """The distance from the score within which the gradient is softened."""

    def adapt_to(self, rows: TrainingRows) -> None:
        self.baselines = (rows.quantile(lambda a: a.column(OUTCOME), self.leaf_quantile),)
        exponent, bits = residual_units(rows, continues=self.continues)
        self.loss_exponent, self.loss_bits = exponent - _FINER_BITS, bits + _FINER_BITS

    def continue_from(self, model: Model) -> None:
        """Soften as its own next round would have. A step is a quantile times the rate."""
        super().continue_from(model)
        rate = model.parameters.get("learning_rate")
        if isinstance(rate, float) and not model.imported_from:
            self.note_quantiles(model.trees[-1])
            self._softness /= rate

    def note_quantiles(self, tree: Tree) -> None:
        """Soften over the mean size of the quantiles, each weighted by how far it moves rows."""
        leaves = [tree.nodes[leaf] for leaf in tree.leaves]
        sizes = [abs(leaf.value[0]) for leaf in leaves]
        moves = [leaf.weight / tree.nodes[0].weight * abs(leaf.value[0]) for leaf in leaves]
        self._softness = fmean(sizes, moves) if any(moves) else 0.0

    def layers(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        residual, zero = a.column(OUTCOME) - a.column(score_name(0)), a.constant(0.0)
        above, below = map(a.constant, self._slopes)
        # A row that is met exactly pulls neither way, which matters where many targets are equal.
        yield {"slope": a.where(residual > zero, above, a.where(residual < zero, below, zero))}
        loss = nearest(a, scaled(a, residual * a.column("slope"), -self.loss_exponent))
        gradient = a.column("slope")
        if self._softness:
            distance = absolute(residual)
            gradient = gradient * (distance / (distance + a.constant(self._softness)))
        yield {gradient_name(0): nearest(a, scaled(a, gradient, -self.exponent)), LOSS: loss}


class AbsoluteErrorLoss(QuantileLoss):
    parameters = ()
    _factor = 2

    def __init__(self) -> None:
        super().__init__(quantile=0.5)
