"""Fits a calibration curve to the counts by score, by scikit-learn's two methods."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sqltree.analysis.calibration.counts import Bands
from sqltree.errors import InputError
from sqltree.expr.arrays import Floats
from sqltree.model.calibration import MAX_POINTS, Isotonic, Sigmoid

_MAX_STEPS = 100
_TOLERANCE = 1e-13
_DIGITS = 9  # fewer than machines agree on, whose `exp` differs in the last bit


def fit_sigmoid(bands: Bands) -> Sigmoid:
    """Platt's targets stop short of 0 and 1, so that classes which never overlap have a curve."""
    events, others = bands.events.sum(), (bands.weights - bands.events).sum()
    targets = bands.events * (events + 1) / (events + 2)
    targets += (bands.weights - bands.events) / (others + 2)
    scores = (bands.lowest + bands.highest) / 2
    centre, spread = scores.mean(), scores.std() or 1.0
    shares = bands.weights / bands.weights.sum()
    slope, height = _regress((scores - centre) / spread, targets / bands.weights, shares)
    if slope < 0:
        raise InputError(
            "on these rows a higher score means a lower chance of the class, so calibrating would "
            "turn the model around; check the labels, or give more rows"
        )
    line = slope / spread, height - slope * centre / spread
    return Sigmoid(*(float(f"{number:.{_DIGITS}g}") + 0.0 for number in line))


def _regress(scores: Floats, targets: Floats, weights: Floats) -> Floats:
    """The slope and the intercept of a logistic regression, by Newton's method."""
    design = np.column_stack([scores, np.ones_like(scores)])

    def loss(line: Floats) -> float:
        log_odds = design @ line
        return float(weights @ (np.logaddexp(0, log_odds) - targets * log_odds))

    line = np.zeros(2)
    for _ in range(_MAX_STEPS):
        chances = np.exp(-np.logaddexp(0, -design @ line))
        gradient = design.T @ (weights * (chances - targets))
        hessian = (design.T * weights * chances * (1 - chances)) @ design
        step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]  # equal scores make it singular
        while loss(line - step) > loss(line) + _TOLERANCE:
            step /= 2
        line -= step
        if abs(step).max() < _TOLERANCE:
            break
    return line


class _Step(NamedTuple):
    """Neighbouring bands that get one probability."""

    lowest: float
    highest: float
    events: float
    weight: float

    @property
    def probability(self) -> float:
        return self.events / self.weight

    def joined(self, above: "_Step") -> "_Step":
        events, weight = self.events + above.events, self.weight + above.weight
        return _Step(self.lowest, above.highest, events, weight)

    def cost_of_joining(self, above: "_Step") -> float:
        """How much the squared error would rise."""
        gap = above.probability - self.probability
        return gap * gap * self.weight * above.weight / (self.weight + above.weight)


def fit_isotonic(bands: Bands) -> Isotonic:
    """Pools adjacent violators, and then the most alike steps if there are too many."""
    steps: list[_Step] = []
    for step in map(_Step, *(column.tolist() for column in bands)):
        while steps and steps[-1].probability >= step.probability:
            step = steps.pop().joined(step)
        steps.append(step)
    while 2 * len(steps) > MAX_POINTS:
        costs = [below.cost_of_joining(above) for below, above in pairwise(steps)]
        at = costs.index(min(costs))
        steps[at : at + 2] = [steps[at].joined(steps[at + 1])]
    points = {end: step.probability for step in steps for end in (step.lowest, step.highest)}
    return Isotonic(tuple(points), tuple(points.values()))
