"""A classifier's metrics, from the totals that an engine summed. NaN stands for undefined.

A *column* is a label's position among the `SortedLabels`.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from sqltree.analysis.metrics.leaf_weights import LeafWeights, weigh_leaves
from sqltree.analysis.metrics.ranking import TOP_CLASS, Ranking, Resolution
from sqltree.analysis.metrics.sorted_labels import SortedLabels
from sqltree.analysis.metrics.ties import rank_arrays
from sqltree.analysis.metrics.totals import EPSILON, LeafTotals
from sqltree.expr.arrays import Floats
from sqltree.model.classes import Threshold
from sqltree.model.model import Method, Model

_Confusion: TypeAlias = Mapping[tuple[int, int], float]
"""The weights that are not zero, by the columns of the true and of the predicted label."""


@dataclass(frozen=True)
class ClassTotals:
    """A confusion matrix and a log loss. A label that the model never saw has probability zero.

    The methods take the index of the class of interest as `label`, or None if there is none, and
    `rankings` by the index of the class.
    """

    labels: SortedLabels
    rows: int
    confusion: _Confusion
    log_loss: float
    """The weighted sum, not yet the mean."""
    threshold: Threshold | None
    leaves: LeafWeights | None
    """None for an ensemble."""

    @property
    def score(self) -> float:
        hits, actual, _ = self._margins(self.confusion)
        return float(hits.sum() / actual.sum())

    def metrics(self, label: int | None, rankings: Mapping[int, Ranking]) -> dict[str, Any]:
        by_column = self._rankings_by_column(label, rankings)
        return self._metrics(label, self.confusion, self.log_loss, by_column)

    def baseline(self, label: int | None) -> dict[str, Any]:
        """The metrics if every row got the shares that the labels have among these rows."""
        weights = self._label_weights
        shares = weights / weights.sum()
        predicted = int(shares.argmax())
        if self.threshold:
            own = self.labels.class_columns[self.threshold.label]
            other = self.labels.class_columns[1 - self.threshold.label]
            predicted = own if shares[own] > self.threshold.probability else other
        confusion = {
            (true, predicted): weight for true, weight in enumerate(weights.tolist()) if weight
        }
        rankings = {
            column: self._rank_constant(column, shares[column]) for column in self._columns(label)
        }
        return self._metrics(label, confusion, _log_loss(weights, shares), rankings)

    def rankings_by_label(
        self, label: int | None, rankings: Mapping[int, Ranking]
    ) -> dict[object, Ranking]:
        by_column = self._rankings_by_column(label, rankings)
        return {self.labels.values[column]: ranking for column, ranking in by_column.items()}

    @cached_property
    def _label_weights(self) -> Floats:
        _, actual, _ = self._margins(self.confusion)
        return actual

    def _columns(self, label: int | None) -> Sequence[int]:
        """Those of the labels that the metrics are about."""
        if label is None:
            return range(len(self.labels.values))
        return [self.labels.class_columns[label]]

    def _rankings_by_column(
        self, label: int | None, rankings: Mapping[int, Ranking]
    ) -> dict[int, Ranking]:
        known = {
            self.labels.class_columns[index]: ranking
            for index, ranking in rankings.items()
            if index != TOP_CLASS
        }
        return {
            column: known.get(column) or self._rank_constant(column, 0.0)
            for column in self._columns(label)
        }

    def _rank_constant(self, column: int, probability: float) -> Ranking:
        """The ranking of a label to which every row gives the same probability."""
        return rank_arrays(
            values=np.array([probability]),
            rows=np.array([float(self.rows)]),
            events=self._label_weights[[column]],
            others=np.delete(self._label_weights, column).sum(keepdims=True),
            resolution=Resolution(bands=1, steps=1),
        )

    def _margins(self, confusion: _Confusion) -> tuple[Floats, Floats, Floats]:
        """For each label, the weight that is predicted rightly, that has it, and that gets it."""
        hits, actual, predicted = np.zeros((3, len(self.labels.values)))
        for (true, vote), weight in confusion.items():
            actual[true] += weight
            predicted[vote] += weight
            if true == vote:
                hits[true] += weight
        return hits, actual, predicted

    def _matrix(self, confusion: _Confusion) -> tuple[tuple[float, ...], ...]:
        """The labels that no row has share one row of zeros, since a group may lack most."""
        size = len(self.labels.values)
        zeros = (0,) * size
        rows: defaultdict[int, list[float]] = defaultdict(lambda: list(zeros))
        for (true, vote), weight in confusion.items():
            rows[true][vote] = int(weight) if weight.is_integer() else weight
        return tuple(tuple(rows.get(true, zeros)) for true in range(size))

    def _metrics(
        self, label: int | None, confusion: _Confusion, loss: float, rankings: Mapping[int, Ranking]
    ) -> dict[str, Any]:
        """Here `rankings` are by column."""
        hits, actual, predicted = self._margins(confusion)
        if label is None:
            subject = None
            averaged = np.flatnonzero(actual + predicted).tolist()
            ranked = [ranking for column, ranking in rankings.items() if actual[column]]
        else:
            column = self.labels.class_columns[label]
            subject, averaged, ranked = self.labels.values[column], [column], [rankings[column]]
        weight = float(actual.sum())
        accuracy = float(hits.sum() / weight)
        auc = fmean(ranking.area for ranking in ranked)
        return {
            "score": accuracy,
            "accuracy": accuracy,
            "log_loss": loss / weight,
            "brier": math.fsum(ranking.whole.squares for ranking in rankings.values()) / weight,
            "auc": float(np.clip(auc, 0, 1)),
            "gini": float(np.clip(2 * auc - 1, -1, 1)),
            "ks": fmean(ranking.ks for ranking in ranked),
            "average_precision": fmean(ranking.average_precision for ranking in ranked),
            "precision": float(divide_or_zero(hits, predicted)[averaged].mean()),
            "recall": float(divide_or_zero(hits, actual)[averaged].mean()),
            "confusion_matrix": self._matrix(confusion),
            "labels": tuple(self.labels.values),
            "label": subject,
        }


def sum_classes(
    model: Model, labels: SortedLabels, parts: Sequence[LeafTotals], threshold: Threshold | None
) -> ClassTotals:
    parts = sorted(parts)  # so that the sums do not depend on the order that the engine gave
    if model.method is Method.TREE:
        leaves = weigh_leaves(model.trees[0], labels, parts, threshold)
        predicted = dict(zip(leaves.ids, leaves.predicted_columns, strict=True))
        seen = leaves.weights > 0
        loss = _log_loss(leaves.weights[seen], leaves.probabilities[seen])
    else:
        leaves = None
        predicted = dict(enumerate(labels.class_columns))
        loss = math.fsum(part.losses for part in parts)
    confusion: defaultdict[tuple[int, int], float] = defaultdict(float)
    for part in parts:
        confusion[labels.key_columns[part.label], predicted[part.leaf]] += part.weight
    rows = sum(part.rows for part in parts)
    return ClassTotals(labels, rows, confusion, loss, threshold, leaves)


def divide_or_zero(parts: Floats, wholes: Floats) -> Floats:
    """0 / 0 is 0, as in scikit-learn."""
    return parts / np.where(wholes > 0, wholes, 1)


def _log_loss(weights: Floats, probabilities: Floats) -> float:
    return float(-(weights * np.log(probabilities.clip(EPSILON, 1 - EPSILON))).sum())
