"""A classifier's metrics, from the totals that an engine summed. NaN stands for undefined."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sqltree.analysis.evaluation.ranking import EVENTS, OTHERS, Ranking, Resolution, rank_leaves
from sqltree.analysis.evaluation.totals import EPSILON, Floats, LeafTotals
from sqltree.errors import InputError
from sqltree.expr.algebra import Key
from sqltree.expr.relation import ROWS
from sqltree.model.classes import Threshold
from sqltree.model.columns import Kind, Value
from sqltree.model.model import Model
from sqltree.model.outputs import leaf_vote
from sqltree.model.values import from_python, to_python
from sqltree.training.counted_rows import Labels
from sqltree.training.keys import value_of

TOP = -1
"""In place of a class: rank by the predicted class's probability, and count the hits as events."""

_Confusion: TypeAlias = Mapping[tuple[int, int], float]
"""The weights that are not zero, by the columns of the true and of the predicted label."""


class SortedLabels(NamedTuple):
    """The model's classes and any other labels seen. Arrays have a column for each."""

    values: Sequence[Value]
    columns: Mapping[Key, int]
    """By the key that the target column has for a label."""


def sorted_labels(model: Model, labels: Labels, leaves: Sequence[LeafTotals]) -> SortedLabels:
    keys = {leaf.label for leaf in leaves}
    seen = {key: _as_kind(value_of(key, labels.target), model.target.kind) for key in keys}
    values = sorted({*model.target.classes, *seen.values()})
    columns = {label: column for column, label in enumerate(values)}
    return SortedLabels(values, {key: columns[label] for key, label in seen.items()})


class ClassTotals:
    """A confusion matrix and a log loss. A label that the model never saw has probability zero.

    The methods take the index of the class of interest as `label`, or None if there is none.
    """

    def __init__(
        self,
        model: Model,
        labels: SortedLabels,
        leaves: Sequence[LeafTotals],
        threshold: Threshold | None,
    ) -> None:
        self.rows = sum(leaf.rows for leaf in leaves)
        self._threshold = threshold
        self.labels = [to_python(label, model.target.kind) for label in labels.values]
        columns = {label: column for column, label in enumerate(labels.values)}
        self._classes = [columns[label] for label in model.target.classes]
        votes = {leaf: self._vote(leaf) for leaf in {leaf.leaf for leaf in leaves}}
        self._confusion: defaultdict[tuple[int, int], float] = defaultdict(float)
        for leaf in sorted(leaves):  # whatever order the engine gave
            self._confusion[labels.columns[leaf.label], votes[leaf.leaf]] += leaf.weight
        self._hits, self._actual, _ = self._margins(self._confusion)
        self._loss = math.fsum(leaf.losses for leaf in leaves)

    @property
    def score(self) -> float:
        return float(self._hits.sum() / self._actual.sum())

    def by_label(self, label: int | None, rankings: Mapping[int, Ranking]) -> dict[object, Ranking]:
        found = self._by_column(label, rankings)
        return {self.labels[column]: ranking for column, ranking in found.items()}

    def metrics(self, label: int | None, rankings: Mapping[int, Ranking]) -> dict[str, Any]:
        return self._metrics(label, self._confusion, self._loss, self._by_column(label, rankings))

    def baseline(self, label: int | None) -> dict[str, Any]:
        """The metrics if every row got the shares that the labels have among these rows."""
        shares = self._actual / self._actual.sum()
        vote = int(shares.argmax())
        if threshold := self._threshold:
            own, other = self._classes[threshold.label], self._classes[1 - threshold.label]
            vote = own if shares[own] > threshold.probability else other
        confusion = {
            (at, vote): weight for at, weight in enumerate(self._actual.tolist()) if weight
        }
        rankings = {column: self._tied(column, shares[column]) for column in self._columns(label)}
        return self._metrics(label, confusion, _log_loss(self._actual, shares), rankings)

    def _vote(self, leaf: int) -> int:
        return self._classes[leaf]

    def _only_column(self, label: int | None) -> int | None:
        """The one label that the metrics are about, or None if they are means over all."""
        return None if label is None else self._classes[label]

    def _columns(self, label: int | None) -> Sequence[int]:
        only = self._only_column(label)
        return range(len(self.labels)) if only is None else [only]

    def _by_column(self, label: int | None, rankings: Mapping[int, Ranking]) -> dict[int, Ranking]:
        known = {self._classes[index]: found for index, found in rankings.items() if index != TOP}
        return {at: known.get(at) or self._tied(at, 0.0) for at in self._columns(label)}

    def _tied(self, column: int, probability: float) -> Ranking:
        events, others = self._actual[column], np.delete(self._actual, column).sum()
        addends = {ROWS: self.rows, EVENTS: events, OTHERS: others}
        arrays = {name: np.array([addend], np.float64) for name, addend in addends.items()}
        return rank_leaves(np.array([probability]), arrays, Resolution(1, 1))

    def _margins(self, confusion: _Confusion) -> tuple[Floats, Floats, Floats]:
        """For each label, the weight that is predicted rightly, that has it, and that gets it."""
        hits, actual, predicted = np.zeros((3, len(self.labels)))
        for (true, vote), weight in confusion.items():
            hits[true] += weight if true == vote else 0.0
            actual[true] += weight
            predicted[vote] += weight
        return hits, actual, predicted

    def _matrix(self, confusion: _Confusion) -> tuple[tuple[float, ...], ...]:
        """The labels that no row has share one row of zeros, since a group may lack most."""
        zeros = (0,) * len(self.labels)
        rows: defaultdict[int, list[float]] = defaultdict(lambda: list(zeros))
        for (true, vote), weight in confusion.items():
            rows[true][vote] = _int_if_whole(weight)
        return tuple(tuple(rows.get(true, zeros)) for true in range(len(self.labels)))

    def _metrics(
        self, label: int | None, confusion: _Confusion, loss: float, rankings: Mapping[int, Ranking]
    ) -> dict[str, Any]:
        hits, actual, predicted = self._margins(confusion)
        only, weight = self._only_column(label), float(actual.sum())
        averaged = np.flatnonzero(actual + predicted) if only is None else [only]
        ranked = [rankings[at] for at in rankings if actual[at] or only is not None]
        accuracy, auc = float(hits.sum() / weight), fmean(ranking.area for ranking in ranked)
        return {
            "score": accuracy,
            "accuracy": accuracy,
            "log_loss": loss / weight,
            "brier": math.fsum(ranking.whole.squares for ranking in rankings.values()) / weight,
            "auc": float(np.clip(auc, 0, 1)),
            "gini": float(np.clip(2 * auc - 1, -1, 1)),
            "ks": fmean(ranking.ks for ranking in ranked),
            "average_precision": fmean(ranking.average_precision for ranking in ranked),
            "precision": float(_ratios(hits, predicted)[averaged].mean()),
            "recall": float(_ratios(hits, actual)[averaged].mean()),
            "confusion_matrix": self._matrix(confusion),
            "labels": tuple(self.labels),
            "label": None if only is None else self.labels[only],
        }


class TreeClassTotals(ClassTotals):
    """The weight of each true label at each leaf of a classification tree."""

    def __init__(
        self,
        model: Model,
        labels: SortedLabels,
        leaves: Sequence[LeafTotals],
        threshold: Threshold | None,
    ) -> None:
        (self.tree,) = model.trees
        super().__init__(model, labels, leaves, threshold)
        self._reached = sorted({leaf.leaf for leaf in leaves})
        """The leaves that have rows. The arrays have a row for each."""
        places = {leaf: place for place, leaf in enumerate(self._reached)}
        self._rows = np.zeros(len(places))
        self._weights, self._shares = np.zeros((2, len(places), len(self.labels)))
        for leaf in sorted(leaves):
            self._weights[places[leaf.leaf], labels.columns[leaf.label]] += leaf.weight
            self._rows[places[leaf.leaf]] += leaf.rows
        for node, place in places.items():
            self._shares[place, self._classes] = self.tree.nodes[node].shares
        seen = self._weights > 0
        self._loss = _log_loss(self._weights[seen], self._shares[seen])

    def rankings(self, label: int | None, resolution: Resolution) -> dict[int, Ranking]:
        """That of the label or, without one, that of every class and of `TOP`."""
        weights, leaves = self._weights, np.arange(len(self._reached))
        # Summed from both sides, since subtracting a heavy label would lose the light ones.
        others = np.zeros_like(weights)
        others[:, 1:] += weights.cumsum(axis=1)[:, :-1]
        others[:, :-1] += weights[:, ::-1].cumsum(axis=1)[:, -2::-1]

        def rank(index: int, resolution: Resolution) -> Ranking:
            columns = list(map(self._vote, self._reached)) if index == TOP else self._classes[index]
            at = leaves, columns
            addends = {ROWS: self._rows, EVENTS: weights[at], OTHERS: others[at]}
            return rank_leaves(self._shares[at], addends, resolution)

        if label is not None:
            return {label: rank(label, resolution)}
        unbanded = Resolution(1, resolution.steps)
        found = {index: rank(index, unbanded) for index in range(len(self._classes))}
        return found | {TOP: rank(TOP, resolution)}

    def by_leaf(self) -> dict[int, tuple[float, tuple[float, ...]]]:
        """The weight that reached each leaf, and each class's share of it."""
        return {
            leaf: (float(row.sum()), tuple((row[self._classes] / row.sum()).tolist()))
            for leaf, row in zip(self._reached, self._weights, strict=True)
        }

    def node_errors(self) -> Floats:
        """The Brier score that each node would add if it were a leaf, with the root's as the unit.

        Accuracy would prune to the root wherever a class is too rare to win a leaf. Classes are
        reweighted to their shares at the root, so `class_weight` counts as it did in the fit.
        """
        weights = np.zeros((len(self.tree.nodes), len(self._classes)))
        weights[self._reached] = self._weights[:, self._classes]
        for index, node in reversed(list(enumerate(self.tree.nodes))):
            if node.split:
                weights[index] = weights[node.left] + weights[node.right]
        shares = np.array([node.shares for node in self.tree.nodes])
        weights *= _ratios(shares[0], weights[0])
        misses = 1 - 2 * shares + (shares**2).sum(axis=1, keepdims=True)
        errors: Floats = (weights * misses).sum(axis=1)
        return errors / (errors[0] or 1)

    def scores(self, errors: Floats) -> Floats:
        return 1 - errors

    def _vote(self, leaf: int) -> int:
        return self._classes[leaf_vote(self.tree.nodes[leaf], self._threshold)]


def _as_kind(label: Value, kind: Kind) -> Value:
    """Convert a numeric label to the kind of the model's, if it can be: 1.0 is the class 1."""
    with suppress(InputError):
        return from_python(label, kind) if kind.is_number else label
    return label


def _log_loss(weights: Floats, shares: Floats) -> float:
    return float(-(weights * np.log(shares.clip(EPSILON, 1 - EPSILON))).sum())


def _ratios(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, 1)  # 0 / 0 is 0, as in scikit-learn


def _int_if_whole(weight: float) -> int | float:
    return int(weight) if weight.is_integer() else weight
