"""The links of a calibrated ensemble, which map its one score to the second class's probability."""

from dataclasses import dataclass

from sqltree.expr.algebra import N
from sqltree.model.links import MAX_EXPONENT, Link, Scores

MAX_POINTS = 500
"""Of an isotonic curve. A binary search among them nests no deeper than every dialect allows."""


class Calibration(Link):
    """The probability never falls as the score rises, so a threshold is a cutoff of the score."""


@dataclass(frozen=True)
class Sigmoid(Calibration):
    """Platt's scaling: the log odds are a straight line in the score."""

    name = "sigmoid"
    slope: float
    intercept: float

    def inverse(self, scores: Scores[N], label: int | None) -> N:
        doubles, sign = scores.doubles, 1.0 if label == 0 else -1.0
        slope, intercept = (doubles.constant(sign * each) for each in (self.slope, self.intercept))
        against = doubles.clamp(scores.score(0) * slope + intercept, MAX_EXPONENT)
        one = doubles.constant(1.0)
        return one / (one + doubles.exp(against))


@dataclass(frozen=True)
class Isotonic(Calibration):
    """Straight lines join the points, and the curve is flat beyond them."""

    name = "isotonic"
    rereads_score = True
    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    def inverse(self, scores: Scores[N], label: int | None) -> N:
        second = scores.doubles.interpolate(scores.score(0), self.scores, self.probabilities)
        return scores.doubles.constant(1.0) - second if label == 0 else second
