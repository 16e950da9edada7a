"""Counts each class's rows by their score, in the engine. The result has a bounded size."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.metrics.diagnostics import warn_of_unused_weights
from sqltree.analysis.metrics.row_terms import ACTUAL, ROW_WEIGHT, true_class
from sqltree.errors import InputError, listing, warn
from sqltree.expr.algebra import nearest, scaled
from sqltree.expr.arrays import Floats
from sqltree.expr.relation import ROWS, Relation, sums
from sqltree.model.classes import class_names
from sqltree.model.model import Method, Model
from sqltree.model.outputs import probability_output, score_outputs
from sqltree.training.counted_rows import STATUS, Labels, RowStatus, is_counted

MAX_BANDS = 2**16
_MIN_ROWS_OF_A_CLASS = 20
_EXACT_BITS = 52
_SCORE, _BAND, _EVENTS = "row_score", "band", "events"


class Bands(NamedTuple):
    """Ranges of the score, from the lowest. Unless the rows are many, each is a single score."""

    lowest: Floats
    highest: Floats
    events: Floats
    """The weight of the second class."""
    weights: Floats


def count_by_score(context: AnalysisContext, X: object, y: object, sample_weight: object) -> Bands:
    from sqltree.matching.opening import open_evaluation_data  # it needs pyarrow

    data = context.as_data(X)
    rows, labels = open_evaluation_data(data, y, sample_weight, context.model, context.array_width)
    model = rows.model
    if labels.weight is None:
        warn_of_unused_weights(model, rows.source.fields)
    score = probability_output(model, 1) if model.method is Method.TREE else score_outputs(model)[0]
    with context.engine(rows.source) as engine:
        scored = engine.relation(rows, {_SCORE: score}, labels.fields)
        a = scored.a
        terms = {
            STATUS: labels.status(a),
            ROW_WEIGHT: labels.row_weight(a),
            ACTUAL: true_class(a, model, labels.target),
        }
        scored = scored.with_columns(terms).select(_SCORE, *terms).stored()
        classes = _summarize_classes(scored, model, labels)
        _warn_of_poor_rows(model, [part[ROWS] for part in classes])
        return _count_bands(scored.filter(is_counted(a)), classes)


def _summarize_classes(rows: Relation, model: Model, labels: Labels) -> list[dict[str, Any]]:
    """The range of each class's scores, and its heaviest row."""
    a = rows.a
    aggregates = _score_range(rows) | {"heaviest": ("max", a.column(ROW_WEIGHT))}
    found = rows.grouped([STATUS, ACTUAL], aggregates).fetch()
    counts: Counter[int] = Counter()
    for part in found:
        counts[part[STATUS]] += part[ROWS]
    labels.check_rows(counts)
    classes = [part for part in found if part[STATUS] == RowStatus.COUNTED]
    if {part[ACTUAL] for part in classes} != {0, 1}:
        raise InputError(
            f"to calibrate, {labels.subject} must have both of the model's classes, "
            f"{listing(class_names(model.target))}, and no other label"
        )
    return classes


def _warn_of_poor_rows(model: Model, rows_by_class: list[int]) -> None:
    if sum(rows_by_class) == model.training_rows:
        warn(
            "these are as many rows as the model was fitted on; if they are the same, the "
            "calibrated model will be too sure of itself, so use rows that it has not seen"
        )
    if (fewest := min(rows_by_class)) < _MIN_ROWS_OF_A_CLASS:
        warn(
            f"one class has only {fewest} of these rows, so the calibration will follow their "
            "noise; use more rows"
        )


def _count_bands(rows: Relation, classes: list[dict[str, Any]]) -> Bands:
    a, count = rows.a, sum(part[ROWS] for part in classes)
    # Weights become whole numbers whose total a double holds, so sums are alike on every engine.
    heaviest = max(part["heaviest"] for part in classes)
    shift = _EXACT_BITS - count.bit_length() - math.frexp(heaviest)[1]
    weight, zero = a.column(ROW_WEIGHT), a.constant(0.0)
    if count <= MAX_BANDS:
        band = a.column(_SCORE) + zero  # which makes -0.0 into 0.0
    else:
        lowest = min(part["lowest"] for part in classes)
        span = max(part["highest"] for part in classes) - lowest
        per_unit = (MAX_BANDS - 1) / span if span else 0.0
        band = a.floor((a.column(_SCORE) - a.constant(lowest)) * a.constant(per_unit))
    rows = rows.with_columns(
        {ROW_WEIGHT: nearest(a, scaled(a, weight, shift)), _BAND: band},
        {_EVENTS: a.where(a.column(ACTUAL) == a.constant(1), weight, zero)},
    ).filter(weight > zero)
    found = rows.grouped([_BAND], _score_range(rows) | sums(a, _EVENTS, ROW_WEIGHT)).fetch()
    names = ("lowest", "highest", _EVENTS, ROW_WEIGHT)
    table = np.array(sorted([each[name] for name in names] for each in found), np.float64) + 0.0
    return Bands(table[:, 0], table[:, 1], *np.ldexp(table[:, 2:].T, -shift))


def _score_range(rows: Relation) -> dict[str, tuple[str, Any]]:
    score = rows.a.column(_SCORE)
    return {"lowest": ("min", score), "highest": ("max", score)}
