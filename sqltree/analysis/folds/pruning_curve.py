"""A tree's held-out score at every `ccp_alpha`, from one evaluation of the unpruned tree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis.metrics.classification import ClassTotals, divide_or_zero
from sqltree.analysis.metrics.evaluator import ModelTotals
from sqltree.analysis.metrics.regression import ResidualTotals
from sqltree.expr.arrays import Floats
from sqltree.model.tree import Tree
from sqltree.training.tree.pruning import find_cuts


@dataclass(frozen=True)
class PruningCurve:
    alphas: Floats
    """The alpha at which each split is pruned, in rising order."""
    scores: Floats
    """The whole tree's score, and then the score after each of those splits is pruned."""

    def scores_at(self, alphas: Floats) -> Floats:
        return self.scores[self._cuts_made(alphas)]

    def leaves_at(self, alphas: Floats) -> NDArray[np.intp]:
        return len(self.alphas) + 1 - self._cuts_made(alphas)

    def _cuts_made(self, alphas: Floats) -> NDArray[np.intp]:
        return np.where(alphas > 0, np.searchsorted(self.alphas, alphas, side="right"), 0)


def trace_pruning(tree: Tree, totals: ModelTotals) -> PruningCurve:
    """`totals` are the tree's on held-out rows. The score is the Brier skill, or R²."""
    # A split is pruned at its own alpha, or sooner if an ancestor is.
    pruned_at = np.full(len(tree.nodes), math.inf)
    for cut in find_cuts(tree):
        pruned_at[cut.node] = cut.alpha
    splits = [index for index, node in enumerate(tree.nodes) if node.split]
    for index in splits:
        for child in (tree.nodes[index].left, tree.nodes[index].right):
            pruned_at[child] = min(pruned_at[child], pruned_at[index])
    splits.sort(key=lambda index: pruned_at[index])

    if isinstance(totals, ClassTotals):
        scores = 1 - _errors_while_pruning(tree, splits, _brier_errors(tree, totals))
    else:
        scores = totals.r2(_errors_while_pruning(tree, splits, _squared_errors(tree, totals)))
    return PruningCurve(pruned_at[splits], scores)


def candidate_alphas(curves: Sequence[PruningCurve]) -> Floats:
    """Zero, and one alpha inside each range over which no curve's tree changes."""
    steps = np.unique(np.concatenate([curve.alphas for curve in curves]))
    steps = steps[steps > 0]
    roots = np.sqrt(steps)
    geometric_means = roots[:-1] * roots[1:]
    return np.unique(np.concatenate([[0.0], geometric_means, 2 * steps[-1:]]))


def _errors_while_pruning(tree: Tree, splits: Sequence[int], node_errors: Floats) -> Floats:
    """The whole tree's error, and then its error after each of the splits becomes a leaf."""
    changes = [node_errors[list(tree.leaves)].sum()]
    for index in splits:
        node = tree.nodes[index]
        changes.append(node_errors[index] - node_errors[node.left] - node_errors[node.right])
    return np.cumsum(changes)


def _brier_errors(tree: Tree, totals: ClassTotals) -> Floats:
    """The Brier score that each node would add if it were a leaf, with the root's as the unit.

    Accuracy would prune to the root wherever a class is too rare to win a leaf. Classes are
    reweighted to their shares at the root, so `class_weight` counts as it did in the fit.
    """
    assert totals.leaves
    shares = np.array([node.shares for node in tree.nodes])
    weights = np.zeros_like(shares)
    weights[totals.leaves.ids] = totals.leaves.weights[:, totals.labels.class_columns]
    for index, node in reversed(list(enumerate(tree.nodes))):
        if node.split:
            weights[index] = weights[node.left] + weights[node.right]
    weights *= divide_or_zero(shares[0], weights[0])
    row_errors = 1 - 2 * shares + (shares**2).sum(axis=1, keepdims=True)  # by node and true class
    errors: Floats = (weights * row_errors).sum(axis=1)
    return errors / (errors[0] or 1)


def _squared_errors(tree: Tree, totals: ResidualTotals) -> Floats:
    """The squared error that each node would have if it were a leaf."""
    weights, residuals, squares = ([0.0] * len(tree.nodes) for _ in range(3))
    for part in totals.parts:
        weights[part.leaf] = part.weight
        residuals[part.leaf] = part.residuals
        squares[part.leaf] = part.squares
    # From the leaves upward, shift each child's sums to its parent's prediction.
    for index, node in reversed(list(enumerate(tree.nodes))):
        if not node.split:
            continue
        for child in (node.left, node.right):
            shift = tree.nodes[child].value[0] - node.value[0]
            shifted = residuals[child] + shift * weights[child]
            weights[index] += weights[child]
            residuals[index] += shifted
            squares[index] += squares[child] + shift * (residuals[child] + shifted)
    return np.array(squares)
