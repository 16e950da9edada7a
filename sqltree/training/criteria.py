"""The split criteria. Each formula serves the engines' search and Python's final choice."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import ClassVar

from sqltree.expr.algebra import EXACT, Arithmetic, Exact, N, T, absolute, total
from sqltree.training.statistics import Side


class Criterion(ABC):
    """A way to score a split from its two sides.

    Methods that take an arithmetic `a` run both in an engine's doubles and in exact fractions.
    """

    tie: ClassVar[float] = 0
    """Scores this close count as equal."""

    has_zero_floor: ClassVar[bool] = False
    """Whether a score within its error bound of zero means that the split changes nothing."""

    may_lose = False
    """Whether the best split's gain can be negative."""

    min_gain = 0.0
    """The least that a split must gain, as a multiple of its node's noise."""

    @abstractmethod
    def score(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        """What splits are ranked by. It differs from the gain only by a constant of the node."""

    @abstractmethod
    def error_bound(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        """A bound on the rounding error of a score in doubles. It is never below `tie`."""

    @abstractmethod
    def gain(self, node: Side[Exact], left: Side[Exact], right: Side[Exact]) -> Exact:
        """The fall in impurity, from exact sides."""

    def scaled_gain(
        self, unit: Fraction, node: Side[Exact], left: Side[Exact], right: Side[Exact]
    ) -> float:
        """The double that is nearest to the gain times `unit`."""
        return float(self.gain(node, left, right) * unit)

    def gains_at_least(
        self, least: float, node: Side[Exact], left: Side[Exact], right: Side[Exact]
    ) -> bool:
        """Whether the gain, times the node's weight, is at least so much."""
        return self.gain(node, left, right) * node.weight >= least

    @abstractmethod
    def noise(self, node: Side[Exact], impurity: Exact) -> Exact:
        """The gain, times the rows, that one split at random has on average.

        It is on the scale of `score`. `impurity` is given for a regression only.
        """

    def add_penalty(self, a: Arithmetic[N], side: Side[N]) -> Side[N]:
        """The side with any L2 penalty added to its weight. Only boosting has one."""
        return side

    def exact_score(self, left: Side[Exact], right: Side[Exact]) -> Exact:
        left, right = _fractions(left), _fractions(right)
        score = self.score(EXACT, left, right)
        if self.has_zero_floor and score <= self.error_bound(EXACT, left, right):
            return 0
        return score

    def changes_nothing(self, left: Side[Exact], right: Side[Exact]) -> bool:
        """Whether the criterion `has_zero_floor`, and the split's score is at it."""
        return False

    def allows(self, a: Arithmetic[T], side: Side[T]) -> T | None:
        """The condition that each side of a split must meet, if there is one."""
        return None


class ClassCriterion(Criterion):
    @abstractmethod
    def cost(self, a: Arithmetic[N], side: Side[N]) -> N:
        """The impurity times the weight."""

    def score(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        return -(self.cost(a, left) + self.cost(a, right)) / (left.weight + right.weight)

    def error_bound(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        return a.constant(1e-12)

    def impurity(self, node: Side[Exact]) -> Exact:
        return self.cost(EXACT, _fractions(node)) / node.weight

    def gain(self, node: Side[Exact], left: Side[Exact], right: Side[Exact]) -> Exact:
        return max(0, self.impurity(node) + self.exact_score(left, right))


class Entropy(ClassCriterion):
    tie = 1e-12

    def cost(self, a: Arithmetic[N], side: Side[N]) -> N:
        nats = total([a.times_ln(part, part / side.weight) for part in side.parts])
        return nats * a.constant(-1 / math.log(2))

    def noise(self, node: Side[Exact], impurity: Exact) -> Exact:
        """In nats it is half of a chi-squared variable, as in the G-test."""
        return 0.5 / math.log(2)


class Gini(ClassCriterion):
    def cost(self, a: Arithmetic[N], side: Side[N]) -> N:
        return side.weight - total([part * part for part in side.parts]) / side.weight

    def noise(self, node: Side[Exact], impurity: Exact) -> Exact:
        classes_present = len([weight for weight in node.parts if weight])
        return self.impurity(node) / max(classes_present - 1, 1)


class SquaredError(Criterion):
    """The gain as a squared difference of means, which does not cancel as sums of squares do."""

    has_zero_floor = True

    def score(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        difference = _mean(left) - _mean(right)
        return difference * difference * _balance(left, right)

    def error_bound(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        error = (absolute(_mean(left)) + absolute(_mean(right))) * a.constant(1e-14)
        return (absolute(_mean(left) - _mean(right)) + error) * error * _balance(left, right)

    def gain(self, node: Side[Exact], left: Side[Exact], right: Side[Exact]) -> Exact:
        return self.score(EXACT, _fractions(left), _fractions(right))

    def noise(self, node: Side[Exact], impurity: Exact) -> Exact:
        return impurity

    def changes_nothing(self, left: Side[Exact], right: Side[Exact]) -> bool:
        # Nearly every split is far from the floor, and shows it without the cost of fractions.
        return math.isclose(self.mean(left), self.mean(right)) and not self.exact_score(left, right)

    def mean(self, side: Side[Exact]) -> float:
        """The double that is nearest to the mean."""
        return float(side.parts[0] / side.weight)


class Poisson(Criterion):
    """Half the Poisson deviance, for sides that sum the target from zero.

    The score is the gain divided by the node's mean, so its rounding error has one bound.
    """

    tie = 1e-12
    has_zero_floor = True

    def score(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        both, weight = left.parts[0] + right.parts[0], left.weight + right.weight
        # The sums are whole, so this changes only a node of zeros, which must not divide by zero.
        both = both + a.constant(1e-100)
        terms = []
        for side in (left, right):
            target_share, weight_share = side.parts[0] / both, side.weight / weight
            terms.append(a.times_ln(target_share, target_share / weight_share))
        return total(terms)

    def error_bound(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        return a.constant(self.tie)

    def gain(self, node: Side[Exact], left: Side[Exact], right: Side[Exact]) -> Exact:
        return self.exact_score(left, right) * _mean(_fractions(node))

    def noise(self, node: Side[Exact], impurity: Exact) -> Exact:
        if not impurity:  # the mean may be zero too
            return impurity
        return impurity / _mean(_fractions(node))

    def changes_nothing(self, left: Side[Exact], right: Side[Exact]) -> bool:
        return not self.exact_score(left, right)

    def allows(self, a: Arithmetic[T], side: Side[T]) -> T:
        """As in scikit-learn: a leaf that predicted zero would have no finite deviance."""
        return side.parts[0] > a.constant(0.0)


class Newton(SquaredError):
    """For sides that hold a loss's gradient and, as their weight, its hessian.

    A split is scored by G² / (H + penalty), summed over its sides. Give or take a constant of the
    node, that is the squared error's gain with the penalty added to each side's weight.
    """

    def __init__(self, penalty: float, min_gain: float = 0.0) -> None:
        self.min_gain = min_gain
        self._penalty = penalty
        self._penalty_ratio = penalty.as_integer_ratio()
        self.may_lose = penalty > 0

    def score(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        return super().score(a, self.add_penalty(a, left), self.add_penalty(a, right))

    def error_bound(self, a: Arithmetic[N], left: Side[N], right: Side[N]) -> N:
        return super().error_bound(a, self.add_penalty(a, left), self.add_penalty(a, right))

    def gain(self, node: Side[Exact], left: Side[Exact], right: Side[Exact]) -> Exact:
        numerator, denominator = self._total_gain(node, left, right)
        return Fraction(numerator, denominator * int(node.weight))

    def scaled_gain(
        self, unit: Fraction, node: Side[Exact], left: Side[Exact], right: Side[Exact]
    ) -> float:
        numerator, denominator = self._total_gain(node, left, right)
        return numerator * unit.numerator / (denominator * int(node.weight) * unit.denominator)

    def least_score(self, a: Arithmetic[N], node: Side[N], noise: N) -> N:
        """The score, less any penalty, at which a split gains `min_gain` times the noise.

        A score leaves out that a split pays the L2 penalty twice, where its node paid it once.
        """
        once = self.add_penalty(a, node).weight
        twice = once + a.constant(float(self._penalty))
        second_penalty = node.parts[0] / once * (node.parts[0] / twice) * a.constant(self._penalty)
        return (noise * a.constant(self.min_gain) + second_penalty) / twice

    def gains_at_least(
        self, least: float, node: Side[Exact], left: Side[Exact], right: Side[Exact]
    ) -> bool:
        numerator, denominator = self._total_gain(node, left, right)
        least_numerator, least_denominator = least.as_integer_ratio()
        return numerator * least_denominator >= least_numerator * denominator

    def mean(self, side: Side[Exact]) -> float:
        """The Newton step, G / (H + penalty)."""
        numerator, denominator = self._step_ratio(side)
        return numerator / denominator

    def _total_gain(
        self, node: Side[Exact], left: Side[Exact], right: Side[Exact]
    ) -> tuple[int, int]:
        """The gain times the node's weight, gl² / hl + gr² / hr - g² / h, as a ratio of integers.

        `Fraction` would be far slower, since it reduces the result of every operation.
        """
        g, h = self._step_ratio(node)
        gl, hl = self._step_ratio(left)
        gr, hr = self._step_ratio(right)
        _, scale = self._penalty_ratio
        return (gl * gl * hr + gr * gr * hl) * h - g * g * hl * hr, hl * hr * h * scale

    def _step_ratio(self, side: Side[Exact]) -> tuple[int, int]:
        """G and H + penalty, both scaled so that they are integers."""
        penalty, scale = self._penalty_ratio
        return int(side.parts[0]) * scale, int(side.weight) * scale + penalty

    def add_penalty(self, a: Arithmetic[N], side: Side[N]) -> Side[N]:
        return Side(side.weight + a.constant(self._penalty), side.parts) if self._penalty else side


def _fractions(side: Side[Exact]) -> Side[Exact]:
    """A node's sums are integers, whose quotients would be rounded."""
    return Side(Fraction(side.weight), [Fraction(part) for part in side.parts])


def _mean(side: Side[N]) -> N:
    return side.parts[0] / side.weight


def _balance(left: Side[N], right: Side[N]) -> N:
    """The product of the two sides' shares of the weight."""
    weight = left.weight + right.weight
    return left.weight / weight * (right.weight / weight)


CRITERIA: dict[str, Criterion] = {
    "entropy": Entropy(),
    "gini": Gini(),
    "squared_error": SquaredError(),
    "poisson": Poisson(),
}
