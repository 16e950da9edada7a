"""The weight of each label at each leaf of a classification tree.

All the rows of a leaf get the same probabilities, so this small table gives the log loss and the
rankings for which an ensemble needs every row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqltree.analysis.metrics.ranking import TOP_CLASS, Ranking, Resolution
from sqltree.analysis.metrics.sorted_labels import SortedLabels
from sqltree.analysis.metrics.ties import rank_arrays
from sqltree.analysis.metrics.totals import LeafTotals
from sqltree.expr.arrays import Floats
from sqltree.model.classes import Threshold
from sqltree.model.outputs import leaf_vote
from sqltree.model.tree import Tree


@dataclass(frozen=True)
class LeafWeights:
    """Each field has an entry for each leaf that has rows, and a matrix a column for each label."""

    ids: list[int]
    rows: Floats
    weights: Floats
    probabilities: Floats
    predicted_columns: list[int]
    labels: SortedLabels

    def rank(self, label: int | None, resolution: Resolution) -> dict[int, Ranking]:
        """Rank by the class `label` or, without one, by every class and by `TOP_CLASS`."""
        # Summed from both sides, since subtracting a heavy label would lose the light ones.
        others = np.zeros_like(self.weights)
        others[:, 1:] += self.weights.cumsum(axis=1)[:, :-1]
        others[:, :-1] += self.weights[:, ::-1].cumsum(axis=1)[:, -2::-1]

        def rank_by(columns: int | list[int], resolution: Resolution) -> Ranking:
            cells = np.arange(len(self.ids)), columns
            values, events = self.probabilities[cells], self.weights[cells]
            return rank_arrays(values, self.rows, events, others[cells], resolution)

        class_columns = self.labels.class_columns
        if label is not None:
            return {label: rank_by(class_columns[label], resolution)}
        unbanded = replace(resolution, bands=1)
        rankings = {index: rank_by(column, unbanded) for index, column in enumerate(class_columns)}
        rankings[TOP_CLASS] = rank_by(self.predicted_columns, resolution)
        return rankings


def weigh_leaves(
    tree: Tree, labels: SortedLabels, parts: Sequence[LeafTotals], threshold: Threshold | None
) -> LeafWeights:
    ids = sorted({part.leaf for part in parts})
    positions = {leaf: position for position, leaf in enumerate(ids)}
    rows = np.zeros(len(ids))
    weights = np.zeros((len(ids), len(labels.values)))
    for part in parts:
        rows[positions[part.leaf]] += part.rows
        weights[positions[part.leaf], labels.key_columns[part.label]] += part.weight
    nodes = [tree.nodes[leaf] for leaf in ids]
    probabilities = np.zeros_like(weights)
    probabilities[:, labels.class_columns] = [node.shares for node in nodes]
    predicted = [labels.class_columns[leaf_vote(node, threshold)] for node in nodes]
    return LeafWeights(ids, rows, weights, probabilities, predicted, labels)
