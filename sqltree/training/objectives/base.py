"""What boosting needs to know of a loss function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import ClassVar, Protocol

from sqltree.expr.algebra import Algebra, Exact, Formula, Layer, T
from sqltree.model.links import Link
from sqltree.model.model import SCORE_UNIT, Model
from sqltree.model.tree import Tree
from sqltree.training.keys import initial_name
from sqltree.training.statistics import Side, Statistics
from sqltree.training.target_range import TargetRange

LOSS = "loss"

_ALWAYS_SAFE_STEP = 1.5  # a step this small, toward Newton's and no further, lowers the loss


def score_name(index: int) -> str:
    return f"score{index}"


def gradient_name(index: int) -> str:
    return f"gradient{index}"


class TrainingRows(Protocol):
    """What an objective may ask about the rows, to choose its units and its baselines."""

    statistics: Statistics

    @property
    def totals(self) -> Side[Exact]:
        """Their weight, and their weight in each class or their weighted target."""

    @property
    def mean_exposure(self) -> float:
        """Their weighted mean exposure, or 1 if they have none."""

    def mean_of(self, name: str, typical: float) -> float:
        """A column's weighted mean, to nearly all the digits of a `typical` value."""

    def quantile(self, value: Formula, share: Fraction) -> float:
        """The value that has this share of their weight below it."""

    def largest(self, value: Formula) -> float:
        """The greatest value in any row, also of those that are held out."""


class Objective(ABC):
    """A loss with its gradient, hessian, baseline and link.

    Gradients, hessians and losses are whole numbers of a power-of-two unit, so that their sums do
    not depend on the order of the rows. A gradient here points downhill, as a residual does.
    """

    link: ClassVar[Link]
    parameters: ClassVar[tuple[str, ...]] = ()
    """The settings that its constructor takes, by name."""
    target_range: ClassVar[TargetRange | None] = None
    scores = 1
    """How many scores a row has. Each round grows a tree for each."""
    baselines: tuple[float, ...]
    """The constant scores that minimise the loss of the training rows."""
    continues = False
    """Whether the rows start from another model's scores instead."""
    exponent: int
    bits: int
    """A gradient is at most `2 ** bits` units of `2 ** exponent`."""
    hessian_bits = 0
    """A hessian is at most `2 ** hessian_bits` of the same units; 0 if it is always 1."""
    min_hessian = 0.0
    """The least hessian that a leaf may have, as a multiple of the lightest row's weight."""
    auto_l2 = 0.0
    """What `l2_regularization="auto"` adds to a hessian, as a multiple of a typical weight."""
    loss_exponent: int
    loss_bits: int
    """A row's loss is at most `2 ** loss_bits` units of `2 ** loss_exponent`."""
    loss_per_gain = 1.0
    """How far the loss falls for each unit of squared gradient over hessian."""
    constant_columns: tuple[str, ...] = ()
    """Columns of `start` that rows must keep, for `layers` to read."""
    kept_columns: tuple[str, ...] = ()
    """Further columns of `layers` that rows must keep, for `hessian` to read."""
    leaf_quantile: Fraction | None = None
    """If it is set, a leaf's step is this quantile of its residuals, and not Newton's."""

    @abstractmethod
    def adapt_to(self, rows: TrainingRows) -> None:
        """Set the baselines, and the units that suit these rows. It is called once, and first."""

    def continue_from(self, model: Model) -> None:
        """Start from this model's scores. It is called before `adapt_to`."""
        self.continues = True

    def start(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        """Computes each row's first scores, and the `constant_columns`."""
        yield {
            score_name(index): a.column(initial_name(index))
            if self.continues
            else a.constant(score)
            for index, score in enumerate(self.baselines)
        }

    @abstractmethod
    def layers(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        """Computes each row's gradients and `LOSS`, from its scores and `OUTCOME`."""

    def hessian(self, a: Algebra[T], gradient: T) -> T | None:
        """A row's hessian in units, which is at least one; or None if the hessian is always 1."""
        return None

    def note_quantiles(self, tree: Tree) -> None:  # noqa: B027
        """Called with each tree whose leaves hold a `leaf_quantile`, before the next `layers`."""

    def step(self, newton_step: float, learning_rate: float) -> float:
        """What a leaf adds to the score."""
        return newton_step * learning_rate


def bounded_step(newton_step: float, learning_rate: float) -> float:
    """A step that lowers a leaf's loss, if its hessian grows at most e-fold for a step of 1.

    That holds on the scale of log odds or of a log mean. There a leaf of confident mistakes has
    almost no hessian, and Newton's step would overshoot by any amount.
    """
    step = newton_step * learning_rate
    if abs(step) > _ALWAYS_SAFE_STEP:
        bound = max(_ALWAYS_SAFE_STEP, math.log1p(abs(newton_step)))
        step = math.copysign(min(abs(step), bound), step)
    return round_score(step)


def round_score(score: float) -> float:
    """The nearest multiple of `SCORE_UNIT`. Sums of such scores are exact."""
    return round(score / SCORE_UNIT) * SCORE_UNIT
