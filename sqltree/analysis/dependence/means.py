"""Partial dependence: the mean prediction of the rows, had they all the same value of a feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqltree.analysis import probabilities
from sqltree.analysis.metrics.row_terms import evaluated_outputs
from sqltree.analysis.metrics.totals import LEAF
from sqltree.analysis.probabilities import CLASS, PROBABILITY
from sqltree.expr.arrays import Floats
from sqltree.expr.relation import ROWS, Relation, sums
from sqltree.model.columns import Feature
from sqltree.model.model import Method, Model, Target
from sqltree.model.outputs import Output, resolve_output
from sqltree.model.values import to_python

POINT = "point"
"""The column that says which of the feature's values a row was given."""

_MEAN = "mean"


@dataclass(frozen=True)
class Dependence:
    feature: Feature
    values: Any
    """An Arrow array, which ends with the missing value."""
    target: Target
    classes: Sequence[int]
    """The indexes of the classes whose probabilities are averaged. Empty in a regression."""
    means: Floats
    """A row for each value, and a column for each class or one for a regression."""
    counts: Sequence[int]
    """How many sampled rows have each value."""
    is_ordinal: bool
    """Whether the categories have a declared order."""


def averaged_outputs(model: Model, label: int | None) -> dict[str, Output]:
    """What to score for `mean_predictions`. `label` is the index of the class of interest."""
    if not model.is_classifier:
        return {_MEAN: resolve_output(model)}
    if label is None:
        return evaluated_outputs(model)
    name = to_python(model.target.classes[label], model.target.kind)
    return {_MEAN: resolve_output(model, "probability", name)}


def mean_predictions(rows: Relation, model: Model, label: int | None, points: int) -> Floats:
    """`Dependence.means`, from rows that have `POINT` and the `averaged_outputs`."""
    if not model.is_classifier or label is not None:
        return _means_of_one_output(rows, points)
    totals = np.zeros((points, len(model.target.classes)))
    if model.method is Method.TREE:
        found = rows.grouped([POINT, LEAF], {}).fetch()
        nodes = model.trees[0].nodes
        shares = {leaf: np.array(nodes[leaf].shares) for leaf in {row[LEAF] for row in found}}
        for row in sorted(found, key=lambda row: row[LEAF]):  # one order of sums on any engine
            totals[row[POINT]] += row[ROWS] * shares[row[LEAF]]
    else:
        rows = probabilities.for_each_class(probabilities.with_scores(rows, model), model, [POINT])
        for row in rows.grouped([POINT, CLASS], sums(rows.a, PROBABILITY)).fetch():
            totals[row[POINT], row[CLASS]] = row[PROBABILITY]
    totals /= totals.sum(axis=1, keepdims=True)  # each row's probabilities add up to 1
    return totals


def _means_of_one_output(rows: Relation, points: int) -> Floats:
    """A row that lacks its exposure has no prediction, and does not count."""
    a = rows.a
    means = np.full((points, 1), np.nan)
    predicted = rows.filter(a.is_present(a.column(_MEAN)))
    for row in predicted.grouped([POINT], sums(a, _MEAN)).fetch():
        means[row[POINT]] = row[_MEAN] / row[ROWS]
    return means
