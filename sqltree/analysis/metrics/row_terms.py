"""What an engine computes for each row of an evaluation, and how it sums that into `LeafTotals`."""

import math
from fractions import Fraction

import numpy as np

from sqltree.analysis import probabilities
from sqltree.analysis.metrics.losses import Deviance, own_loss, own_quantile
from sqltree.analysis.metrics.totals import EPSILON, GROUP_KEY, LABEL, LEAF
from sqltree.expr.algebra import Algebra, Key, Layer, T, absolute, at_most, choose_by
from sqltree.expr.relation import Aggregates, Relation, RowAlgebra, sums
from sqltree.model import outputs
from sqltree.model.classes import Threshold
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.links import MAX_EXPONENT
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output
from sqltree.model.scores import Combination
from sqltree.training.counted_rows import STATUS, Labels
from sqltree.training.keys import EXPOSURE, TARGET, as_double, nanoseconds_per_key

RATE = "rate"
"""A regression's prediction, for one unit of any exposure."""
ACTUAL = "actual"
"""A regression's target. In an ensemble, the true class's index, or -1 for an unknown label."""
ROW_WEIGHT = "weight"

_SCORE, _RESIDUAL, _TRUE_PROBABILITY = "log_rate", "residual", "true_probability"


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


def keep_row_terms(rows: Relation, model: Model, labels: Labels, *, has_groups: bool) -> Relation:
    """Reduce the key columns and the `evaluated_outputs` to all that an evaluation needs."""
    a = rows.a
    terms = {STATUS: labels.status(a), ROW_WEIGHT: labels.row_weight(a)}
    if not model.is_classifier:
        terms |= _regression_terms(a, model, labels.target)
    elif model.method is Method.TREE:
        terms |= {LEAF: a.column(LEAF), LABEL: a.column(TARGET)}
    else:
        rows = probabilities.with_scores(rows, model)
        terms |= {LEAF: a.column(probabilities.VOTE), LABEL: a.column(TARGET)}
        terms[ACTUAL] = true_class(a, model, labels.target)
        terms |= {name: a.column(name) for name in probabilities.score_columns(model)}
    terms[GROUP_KEY] = a.column(GROUP_KEY) if has_groups else a.constant(0)
    return rows.with_columns(terms).select(*terms)


def _regression_terms(a: RowAlgebra[T], model: Model, target: Field) -> dict[str, T]:
    zero = a.constant(0)
    terms = {LEAF: zero, LABEL: zero, ACTUAL: as_double(a, a.column(TARGET), target)}
    if model.method is Method.TREE:
        means = tuple(node.value[0] for node in model.trees[0].nodes)
        return terms | {LEAF: a.column(LEAF), RATE: a.look_up(means, a.column(LEAF))}
    if model.exposure is not None:
        # From the score, since dividing the prediction by the exposure would break ties.
        rate = a.exp(at_most(a, a.column(_SCORE), MAX_EXPONENT))
        return terms | {RATE: rate, EXPOSURE: a.column(EXPOSURE)}
    return terms | {RATE: a.column(RATE)}


def exposure(a: Algebra[T], model: Model) -> T:
    return a.constant(1.0) if model.exposure is None else a.column(EXPOSURE)


def residual(a: Algebra[T], model: Model) -> T:
    return a.column(ACTUAL) - a.column(RATE) * exposure(a, model)


def covered_weight(a: Algebra[T]) -> T:
    """A row's weight, if its target is at most the prediction."""
    return a.where(a.column(ACTUAL) <= a.column(RATE), a.column(ROW_WEIGHT), a.constant(0.0))


def addends(a: RowAlgebra[T], model: Model) -> tuple[list[Layer[T]], Aggregates[T]]:
    """Layers over the kept terms, and then the aggregates for the fields of `LeafTotals`."""
    if not model.is_classifier:
        return [{_RESIDUAL: residual(a, model)}], _regression_aggregates(a, model)
    if model.method is Method.TREE:
        return [], sums(a, ROW_WEIGHT)
    is_known = a.column(ACTUAL) >= a.constant(0)
    of_class = probabilities.probability_of(a, model, a.column(ACTUAL))
    layer = {_TRUE_PROBABILITY: a.where(is_known, of_class, a.constant(0.0))}
    probability, least = a.column(_TRUE_PROBABILITY), a.constant(EPSILON)
    clipped = a.where(probability > least, at_most(a, probability, 1 - EPSILON), least)
    loss = -a.times_ln(a.column(ROW_WEIGHT), clipped)
    return [layer], sums(a, ROW_WEIGHT) | {"losses": ("sum", loss)}


def _regression_aggregates(a: RowAlgebra[T], model: Model) -> Aggregates[T]:
    zero, one = a.constant(0.0), a.constant(1.0)
    weight, target, error = a.column(ROW_WEIGHT), a.column(ACTUAL), a.column(_RESIDUAL)
    row_exposure = exposure(a, model)
    # Squared deviations keep their digits where squared targets, such as 1e9 plus noise, would not.
    deviation = target - a.constant(_centre(model))
    summed = {
        "weight": weight,
        "residuals": weight * error,
        "absolute_errors": weight * absolute(error),
        "squares": weight * error * error,
        "deviations": weight * deviation,
        "squared_deviations": weight * deviation * deviation,
    }
    if loss := own_loss(model):
        # The loss is that of the rate, weighted by the exposure. A bad exposure is refused later.
        divisor = a.where(row_exposure > zero, row_exposure, one)
        summed["losses"] = weight * divisor * loss.row_loss(a, target / divisor, a.column(RATE))
    if own_quantile(model) is not None:
        summed["covered"] = covered_weight(a)
        summed["exact"] = a.where(error == zero, weight, zero)
    if isinstance(loss, Deviance):
        summed["bad_targets"] = a.where(loss.target_range.excludes(a, target), one, zero)
    if model.exposure is not None:
        is_valid = (row_exposure > zero) & (row_exposure < a.constant(math.inf))
        summed["bad_exposures"] = a.where(is_valid, zero, one)
    aggregates = {name: ("sum", term) for name, term in summed.items()}
    return aggregates | {"min_target": ("min", target), "max_target": ("max", target)}


def true_class(a: Algebra[T], model: Model, target: Field) -> T:
    """A binary search among the classes' keys, which ends in a test for the one that it found."""
    indexes: dict[Key, int] = {}
    for index, label in enumerate(model.target.classes):
        key = _key(label, target)
        if key is not None:
            indexes[key] = index
    actual, unknown = a.column(TARGET), a.constant(-1)
    tests = [
        a.where(actual == a.constant(key), a.constant(index), unknown)
        for key, index in indexes.items()
    ]
    return choose_by(a, actual, list(indexes)[1:], tests or [unknown])


def _key(label: Value, field: Field) -> Key | None:
    """The key that a label has in this column, or None if the column cannot hold it."""
    if isinstance(label, str):
        return label
    if field.kind is Kind.FLOAT:
        return float(label)
    if field.kind is Kind.BOOLEAN:
        return int(label)
    units = Fraction(str(label)) / nanoseconds_per_key(field)
    if field.kind is Kind.DECIMAL:
        units *= 10**field.scale
    return int(units) if units.denominator == 1 and abs(units) < 10**38 else None


def _centre(model: Model) -> float:
    """Roughly the training target's mean. Deviations from it lose few digits when squared."""
    if not model.baselines:
        return model.trees[0].nodes[0].value[0]
    return float(Combination(model).responses(np.array([model.baselines])).item())
