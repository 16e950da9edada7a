"""A tree's held-out score at every `ccp_alpha`, from one evaluation of the unpruned tree."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.evaluation.metrics import ModelTotals, TreeTotals
from sqltree.analysis.evaluation.totals import Floats
from sqltree.errors import InputError
from sqltree.training.tree.pruning import cuts


class PruningCurve:
    def __init__(self, totals: ModelTotals) -> None:
        if not isinstance(totals, TreeTotals):
            raise InputError("ccp_alpha is chosen for one tree; cross-validate an ensemble instead")
        tree, errors = totals.tree, totals.node_errors()
        # A split is pruned at its own alpha, or sooner if an ancestor is.
        pruned_at = np.full(len(tree.nodes), math.inf)
        for cut in cuts(tree):
            pruned_at[cut.node] = cut.alpha
        splits = [(index, node) for index, node in enumerate(tree.nodes) if node.split]
        for index, node in splits:
            for child in (node.left, node.right):
                pruned_at[child] = min(pruned_at[child], pruned_at[index])
        splits.sort(key=lambda split: pruned_at[split[0]])
        savings = [errors[index] - errors[node.left] - errors[node.right] for index, node in splits]
        self.alphas: Floats = pruned_at[[index for index, _ in splits]]
        """The alpha at which each split is pruned, in rising order."""
        self._scores = totals.scores(np.cumsum([errors[list(tree.leaves)].sum(), *savings]))

    def at(self, alphas: Floats) -> Floats:
        return self._scores[self._cuts_made(alphas)]

    def leaves_at(self, alphas: Floats) -> NDArray[np.intp]:
        return len(self.alphas) + 1 - self._cuts_made(alphas)

    def _cuts_made(self, alphas: Floats) -> NDArray[np.intp]:
        return np.where(alphas > 0, np.searchsorted(self.alphas, alphas, side="right"), 0)


def candidate_alphas(curves: Sequence[PruningCurve]) -> Floats:
    """Zero, and one alpha inside each range over which no curve's tree changes."""
    steps = np.unique(np.concatenate([curve.alphas for curve in curves]))
    steps = steps[steps > 0]
    roots = np.sqrt(steps)
    return np.unique(np.concatenate([[0.0], roots[:-1] * roots[1:], 2 * steps[-1:]]))
