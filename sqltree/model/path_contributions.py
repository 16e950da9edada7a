"""Path contributions (Saabas): each split's change in the expected score goes to its column.

Changes are whole numbers of one small unit, so their sums are exact in any order. That is why every
engine ranks a row's columns alike, ties included.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sqltree.expr.arrays import Floats
from sqltree.model.covers import covers
from sqltree.model.model import Model
from sqltree.model.per_model import once_per_model
from sqltree.model.scores import Combination
from sqltree.model.tree import Tree

_EXACT_BITS = 52  # of a double's 53. Rounding may carry a sum into the last
_SMALLEST_EXPONENT = -1022  # some engines have no smaller double


class PathContributions:
    """What each branch of a model's trees adds to each score. It keeps no reference to the model.

    Every amount but the `bases` is in `unit`s, and is a multiple of `spacing`.
    """

    def __init__(self, model: Model) -> None:
        combination = Combination(model)
        self._trees, self._features = model.trees, model.features
        self._is_forest = combination.is_forest
        self.columns = [index for index in model.used_columns if index != model.exposure]
        """The columns that can contribute."""
        self.spacing = 2 ** len(self.columns).bit_length()
        """Above the number of columns, so that SQL can keep a column's number in the low bits."""

        firsts, expected = zip(*(_expect_addends(model, tree) for tree in model.trees), strict=True)
        reach = max(
            sum(_longest_path(model.trees[tree], self._of_score(expected[tree], score))
                for tree in combination.trees(score))
            for score in range(combination.count)
        )  # fmt: skip
        self.unit = math.ldexp(1, max(math.frexp(reach)[1] - _EXACT_BITS, _SMALLEST_EXPONENT))
        has_pairs = any(model.features[index].pair for index in model.used_features)
        step = 2 * self.spacing if has_pairs else self.spacing  # a pair's change is halved
        self._expected = [np.rint(each / self.unit / step) * step for each in expected]
        self.noise: int = step * max(
            sum(max(model.trees[tree].depths) for tree in combination.trees(score))
            for score in range(combination.count)
        )
        """The most that rounding can add to a contribution. One that is no larger is no reason."""

        self.bases = []
        """Each score's mean over the training rows."""
        for score in range(combination.count):
            terms = list(model.baselines[score : score + 1])
            for tree in combination.trees(score):
                root = self._of_score(self._expected[tree], score)[0]
                terms += [float(self._of_score(firsts[tree], score)), root * self.unit]
            self.bases.append(math.fsum(terms))

    def changes(self, tree: int, score: int) -> Floats:
        """For each node of one of the score's trees, what the branch into it adds."""
        expected = self._of_score(self._expected[tree], score)
        changes: Floats = expected - expected[parents(self._trees[tree])]
        return changes

    def by_leaf(self, tree: int, score: int) -> dict[int, dict[int, float]]:
        """For each column that the tree tests, its contribution at each leaf."""
        found, changes = self._trees[tree], self.changes(tree, score).tolist()
        by_column: dict[int, dict[int, float]] = defaultdict(
            lambda: dict.fromkeys(found.leaves, 0.0)
        )
        so_far: dict[int, dict[int, float]] = {0: {}}  # by node, and by column on its path
        for index, node in enumerate(found.nodes):
            path = so_far.pop(index)
            if not node.split:
                for column, amount in path.items():
                    by_column[column][index] = amount
                continue
            derivation = self._features[node.split.feature].derivation
            columns = derivation.columns if derivation else [node.split.feature]
            for child in (node.left, node.right):
                so_far[child] = longer = dict(path)
                for column in columns:
                    longer[column] = longer.get(column, 0.0) + changes[child] / len(columns)
        return dict(by_column)

    def _of_score(self, by_score: Floats, score: int) -> Floats:
        """A forest's tree has numbers for every score, and a boosted one only for its own."""
        return by_score[..., score if self._is_forest else 0]


@once_per_model
def path_contributions(model: Model) -> PathContributions:
    return PathContributions(model)


def parents(tree: Tree) -> list[int]:
    """Each node's parent. The root is its own."""
    found = [0] * len(tree.nodes)
    for index, node in enumerate(tree.nodes):
        if node.split:
            found[node.left] = found[node.right] = index
    return found


def _expect_addends(model: Model, tree: Tree) -> tuple[Floats, Floats]:
    """What the tree's first leaf adds to each score, and each node's mean addend less that.

    Measured from a leaf, the means lose no digits to a large constant in the target.
    """
    combination = Combination(model)
    scores = range(combination.count if combination.is_forest else 1)
    leaves = list(tree.leaves)
    addends = np.array([[combination.addend(tree.nodes[at], s) for s in scores] for at in leaves])
    divisor = len(model.trees) if combination.is_forest else 1
    expected = np.zeros((len(tree.nodes), len(scores)))
    expected[leaves] = (addends - addends[0]) / divisor
    weights = np.array(covers(model, tree), np.float64)
    for splits in reversed(_splits_by_depth(tree)):
        left = [tree.nodes[at].left for at in splits]
        right = [tree.nodes[at].right for at in splits]
        both = weights[left] + weights[right]
        share = np.divide(weights[right], both, out=np.full(len(both), 0.5), where=both > 0)
        expected[splits] = expected[left] + (expected[right] - expected[left]) * share[:, None]
    return addends[0] / divisor, expected


def _splits_by_depth(tree: Tree) -> Sequence[list[int]]:
    levels: list[list[int]] = [[] for _ in range(max(tree.depths))]
    for index, node in enumerate(tree.nodes):
        if node.split:
            levels[tree.depths[index]].append(index)
    return levels


def _longest_path(tree: Tree, expected: Floats) -> float:
    """The greatest sum of the changes' sizes, from the root to a leaf."""
    above = parents(tree)
    lengths: list[float] = np.abs(expected - expected[above]).tolist()
    for index, parent in enumerate(above):
        lengths[index] += lengths[parent]
    return max(lengths)
