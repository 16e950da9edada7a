"""What is wrong with a model, by its evaluation, in words."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from sqltree.analysis.metrics.measures import EvaluationRecord
from sqltree.analysis.metrics.tables import TITLES, measures_of
from sqltree.display.phrases import label_text, number_text, percent

_STANDARD_ERRORS = 3
_MIN_BIAS = 0.05  # of the typical error, or of the mean where that is less
_MIN_COVERAGE_GAP = 0.1  # of the shorter tail


def loss_to_constant(evaluations: Sequence[EvaluationRecord]) -> str | None:
    """Says so if the loss that the model was fitted by is, on average, worse than a constant's."""
    name = _loss_name(evaluations[0])
    own = fmean(getattr(each, name) for each in evaluations)
    constant = fmean(getattr(each.baseline, name) for each in evaluations)
    if own <= constant or math.isclose(own, constant):
        return None
    return (
        f"the model's {TITLES[name]} on these rows, {number_text(own)}, is worse than a constant "
        f"prediction's, {number_text(constant)}"
    )


def miscalibration(evaluation: EvaluationRecord) -> Iterator[str]:
    """Whether the predictions lie too high or too low, by more than chance and enough to matter."""
    if evaluation.quantile is not None:
        yield from _wrong_coverage(evaluation, evaluation.quantile)
    else:
        yield from _bias(evaluation)


def _loss_name(evaluation: EvaluationRecord) -> str:
    for name in ("log_loss", "deviance", "pinball_loss"):
        if getattr(evaluation, name) is not None:
            return name
    return "mse" if evaluation.quantile is None else "mae"


def _wrong_coverage(evaluation: EvaluationRecord, quantile: float) -> Iterator[str]:
    assert evaluation.coverage is not None
    # A target that equals its prediction may count on either side.
    below = evaluation.coverage - measures_of(evaluation).exact_share
    gap = max(quantile - evaluation.coverage, below - quantile)
    chance = _STANDARD_ERRORS * math.sqrt(quantile * (1 - quantile) / evaluation.rows)
    if gap > max(chance, _MIN_COVERAGE_GAP * min(quantile, 1 - quantile)):
        yield (
            f"the predictions cover {percent(evaluation.coverage)} of the targets, where the "
            f"{quantile:g} quantile should cover {percent(quantile)}"
        )


def _bias(evaluation: EvaluationRecord) -> Iterator[str]:
    whole = measures_of(evaluation).ranking.whole
    expected, actual = whole.expected / whole.size, whole.events / whole.size
    bias = expected - actual
    spread = math.sqrt(max(whole.squares / whole.size - bias * bias, 0.0))
    chance = _STANDARD_ERRORS * spread / math.sqrt(evaluation.rows)
    if abs(bias) <= max(chance, _MIN_BIAS * min(spread, abs(actual))):
        return
    if math.isclose(expected, actual):
        return
    side = "high" if bias > 0 else "low"
    if evaluation.labels is None:
        yield (
            f"the predictions have a bias: they are {number_text(abs(bias))} too {side} on "
            f"average, at {number_text(expected)} against an actual {number_text(actual)}"
        )
    else:
        label = evaluation.label
        subject = "the predicted label" if label is None else f"label {label_text(label)}"
        yield (
            f"the probability of {subject} is too {side}: {percent(expected)} on average, "
            f"against an actual {percent(actual)}"
        )
