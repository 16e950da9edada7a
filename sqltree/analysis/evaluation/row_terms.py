"""What an engine computes for each row of an evaluation, and how it sums that into `LeafTotals`."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from sqltree.analysis import probabilities
from sqltree.analysis.evaluation.losses import Deviance, own_loss, own_quantile
from sqltree.analysis.evaluation.totals import EPSILON, LABEL, LEAF
from sqltree.expr.algebra import Algebra, Key, Layer, T, absolute, at_most, choose_by
from sqltree.expr.relation import RowAlgebra, sums
from sqltree.model import outputs
from sqltree.model.classes import Threshold
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.links import MAX_EXPONENT
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output
from sqltree.model.scores import Combination
from sqltree.training.counted_rows import STATUS, Labels
from sqltree.training.keys import EXPOSURE, TARGET, as_double, nanoseconds_per_key

RATE, ACTUAL = "rate", "actual"
"""`RATE` is the prediction for one unit of exposure. `ACTUAL` is a regression's target or, in an
ensemble, the index of the true class, with -1 for a label that the model never saw."""

_SCORE, _LOSS = "log_rate", "losses"


def evaluated_outputs(model: Model, threshold: Threshold | None = None) -> dict[str, Output]:
    """What an engine scores for each row, beside the key columns."""
    if model.method is Method.TREE:
        return {LEAF: outputs.leaf_output(model)}
    if model.exposure is not None:
        return {
            _SCORE: outputs.score_outputs(model)[0],
            EXPOSURE: outputs.exposure_outputs(model)[0],
        }
    if not model.is_classifier:
        return {RATE: outputs.resolve_output(model)}
    return probabilities.class_outputs(model, threshold)


def row_terms(a: RowAlgebra[T], model: Model, labels: Labels) -> dict[str, T]:
    """All that an evaluation keeps of a row, from its keys and the `evaluated_outputs`.

    An ensemble of classes must have been through `probabilities.with_scores`.
    """
    is_tree = model.method is Method.TREE
    terms = {STATUS: labels.status(a), "weight": labels.row_weight(a)}
    terms[LEAF] = a.column(LEAF) if is_tree else a.constant(0)
    terms[LABEL] = a.column(TARGET) if model.is_classifier else a.constant(0)
    if model.is_classifier and is_tree:
        return terms
    if model.is_classifier:
        terms[LEAF] = a.column(probabilities.VOTE)
        terms[ACTUAL] = _class_index(a, model, labels.target)
        return terms | {name: a.column(name) for name in probabilities.score_columns(model)}
    terms[ACTUAL] = as_double(a, a.column(TARGET), labels.target)
    if model.exposure is not None:
        # From the score, since dividing the prediction by the exposure would break ties.
        rate = a.exp(at_most(a, a.column(_SCORE), MAX_EXPONENT))
        return terms | {RATE: rate, EXPOSURE: a.column(EXPOSURE)}
    if is_tree:
        means = tuple(node.value[0] for node in model.trees[0].nodes)
        return terms | {RATE: a.look_up(means, a.column(LEAF))}
    return terms | {RATE: a.column(RATE)}


def exposure(a: Algebra[T], model: Model) -> T:
    return a.constant(1.0) if model.exposure is None else a.column(EXPOSURE)


def residual(a: Algebra[T], model: Model) -> T:
    return a.column(ACTUAL) - a.column(RATE) * exposure(a, model)


def covered_weight(a: Algebra[T]) -> T:
    """A row's weight, if its target is at most the prediction."""
    return a.where(a.column(ACTUAL) <= a.column(RATE), a.column("weight"), a.constant(0.0))


def addends(a: RowAlgebra[T], model: Model) -> tuple[list[Layer[T]], dict[str, tuple[str, T]]]:
    """Layers over the `row_terms`, and the aggregates for the fields of `LeafTotals`."""
    weight = a.column("weight")
    if model.is_classifier and model.method is Method.TREE:
        return [], sums(a, "weight")
    if model.is_classifier:
        share, least = a.column(_LOSS), a.constant(EPSILON)
        clipped = a.where(share > least, at_most(a, share, 1 - EPSILON), least)
        losses = {_LOSS: ("sum", -a.times_ln(weight, clipped))}
        own = probabilities.probability_of(a, model, a.column(ACTUAL))
        own = a.where(a.column(ACTUAL) >= a.constant(0), own, a.constant(0.0))
        return [{_LOSS: own}], sums(a, "weight") | losses
    # Squared residuals keep their digits where squared targets, such as 1e9 plus noise, would not.
    target, error, factor = a.column(ACTUAL), a.column("residual"), exposure(a, model)
    zero, one, deviation = a.constant(0.0), a.constant(1.0), target - a.constant(_centre(model))
    summed = {
        "weight": weight,
        "residuals": weight * error,
        "absolute_errors": weight * absolute(error),
        "squares": weight * error * error,
        "deviations": weight * deviation,
        "squared_deviations": weight * deviation * deviation,
    }
    if loss := own_loss(model):
        # The loss is that of the rate, weighted by the exposure. A bad one is refused afterwards.
        divisor = a.where(factor > zero, factor, one)
        summed[_LOSS] = weight * divisor * loss.of_row(a, target / divisor, a.column(RATE))
    if own_quantile(model) is not None:
        summed["covered"] = covered_weight(a)
        summed["exact"] = a.where(error == zero, weight, zero)
    if isinstance(loss, Deviance):
        summed["bad_targets"] = a.where(loss.target_range.excludes(a, target), one, zero)
    if model.exposure is not None:
        is_sound = (factor > zero) & (factor < a.constant(math.inf))
        summed["bad_exposures"] = a.where(is_sound, zero, one)
    ends = {"min_target": ("min", target), "max_target": ("max", target)}
    return [{"residual": residual(a, model)}], {n: ("sum", t) for n, t in summed.items()} | ends


def _class_index(a: Algebra[T], model: Model, target: Field) -> T:
    found = ((_key(label, target), index) for index, label in enumerate(model.target.classes))
    indexes: dict[Any, int] = {key: index for key, index in found if key is not None}
    label, unseen = a.column(TARGET), a.constant(-1)
    tests = [a.where(label == a.constant(k), a.constant(at), unseen) for k, at in indexes.items()]
    return choose_by(a, label, list(indexes)[1:], tests or [unseen])


def _key(label: Value, field: Field) -> Key | None:
    """The key that a label has in this column, or None if the column cannot hold it."""
    if isinstance(label, str):
        return label
    if field.kind is Kind.FLOAT:
        return float(label)
    if field.kind is Kind.BOOLEAN:
        return int(label)
    units = Fraction(str(label)) / nanoseconds_per_key(field)
    units *= 10**field.scale if field.kind is Kind.DECIMAL else 1
    return int(units) if units.denominator == 1 and abs(units) < 10**38 else None


def _centre(model: Model) -> float:
    """Roughly the training target's mean. Deviations from it lose few digits when squared."""
    if not model.baselines:
        return model.trees[0].nodes[0].value[0]
    return float(Combination(model).responses(np.array([model.baselines])).item())
