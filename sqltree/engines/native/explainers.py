"""The two ways to share out a block of rows' scores among the columns: TreeSHAP, and by path."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native import paths, shapley
from sqltree.engines.native.flat_trees import FlatTrees
from sqltree.engines.native.jit import Codes, Floats
from sqltree.export.reasons import ContributionMethod
from sqltree.model.covers import covers
from sqltree.model.model import Model
from sqltree.model.path_contributions import parents, path_contributions
from sqltree.model.per_model import once_per_model
from sqltree.model.scores import Combination
from sqltree.model.tree import Tree

_BLOCK_CELLS = 2**22  # a block holds a number for each node or each tree, per row
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 32, 4_096
_ROUNDING = 1e-12  # a Shapley value under this share of all of a row's is only rounding


def explainer_of(model: Model, method: ContributionMethod) -> "Explainer":
    built = _explainers_of(model)
    if method not in built:
        kind = _PathExplainer if method is ContributionMethod.PATH else _ShapleyExplainer
        built[method] = kind(model)
    return built[method]


@once_per_model
def _explainers_of(model: Model) -> dict[ContributionMethod, "Explainer"]:
    return {}


class Explainer(ABC):
    """It numbers nodes as the model's `FlatTrees` do, and keeps no reference to the model."""

    def __init__(self, model: Model, bases: Sequence[float], cells: int) -> None:
        """`bases` has each score's mean, and `cells` is how many numbers `_route` gives a row."""
        self._features, self._columns, self._bases = model.features, len(model.columns), bases
        self.block_rows = min(max(_BLOCK_CELLS // cells, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)

    def for_all_scores(self, trees: FlatTrees, codes: Codes, rows: int) -> Floats:
        """By row, column and score. After the model's columns comes the base value."""
        routes = self._route(trees, codes, rows)
        by_score = [self._for_score(routes, score) for score in range(len(self._bases))]
        return np.stack(by_score, axis=2)

    def for_one_class(self, trees: FlatTrees, codes: Codes, rows: int, label: int | None) -> Floats:
        """By row and column, toward the class `label` or else toward each row's greatest score."""
        routes = self._route(trees, codes, rows)
        if len(self._bases) == 1:
            return self._for_score(routes, 0) * (-1 if label == 0 else 1)
        if label is not None:
            return self._for_score(routes, label)
        votes = np.argmax(trees.scores(trees.leaves(codes, rows)), axis=0)
        found = np.empty((rows, self._columns + 1))
        for vote in np.unique(votes):
            own = np.ascontiguousarray(routes[:, votes == vote])
            found[votes == vote] = self._for_score(own, vote)
        return found

    @abstractmethod
    def noise(self, contributions: Floats) -> Floats | float:
        """For each row, the greatest contribution that may be nothing but rounding."""

    @abstractmethod
    def _route(self, trees: FlatTrees, codes: Codes, rows: int) -> NDArray[Any]:
        """Where the trees send the rows, with a column for each row."""

    @abstractmethod
    def _add_contributions(self, routes: NDArray[Any], score: int, by_feature: Floats) -> None:
        """Add to `by_feature[feature, row]`."""

    def _for_score(self, routes: NDArray[Any], score: int) -> Floats:
        by_feature = np.zeros((len(self._features) + 1, routes.shape[1]))
        self._add_contributions(routes, score, by_feature)
        for index, feature in enumerate(self._features):
            if derivation := feature.derivation:  # its columns share its contribution
                for column in derivation.columns:
                    by_feature[column] += by_feature[index] / len(derivation.columns)
        by_feature[self._columns] = self._bases[score]
        return by_feature[: self._columns + 1].T


class _PathExplainer(Explainer):
    def __init__(self, model: Model) -> None:
        found, combination = path_contributions(model), Combination(model)
        super().__init__(model, found.bases, cells=len(model.trees))
        self._noise = found.noise * found.unit
        starts = [0, *accumulate(len(tree.nodes) for tree in model.trees)]
        self._parents = np.concatenate(
            [np.add(parents(tree), starts[at]) for at, tree in enumerate(model.trees)]
        )
        splits = (node.split for tree in model.trees for node in tree.nodes)
        self._tested = np.array([split.feature if split else 0 for split in splits])[self._parents]
        self._trees = [np.array(combination.trees(score)) for score in range(combination.count)]
        # Each boosted tree adds to one score only, so those scores can share a row.
        self._changes = np.zeros((combination.count if combination.is_forest else 1, starts[-1]))
        for score in range(combination.count):
            changes = self._changes[score % len(self._changes)]
            for tree in combination.trees(score):
                changes[starts[tree] : starts[tree + 1]] = found.changes(tree, score) * found.unit

    def noise(self, contributions: Floats) -> float:
        return self._noise

    def _route(self, trees: FlatTrees, codes: Codes, rows: int) -> Codes:
        return trees.leaves(codes, rows)

    def _add_contributions(self, routes: Codes, score: int, by_feature: Floats) -> None:
        branches = self._parents, self._tested, self._changes[score % len(self._changes)]
        paths.add_changes(routes, self._trees[score], *branches, by_feature)


class _ShapleyExplainer(Explainer):
    def __init__(self, model: Model) -> None:
        branches: list[_Branch] = []
        for grown in model.trees:
            branches += _list_branches(grown, covers(model, grown))
        self._branches = np.array([(b.depth, b.feature, b.earlier) for b in branches], np.int64)
        self._shares = np.array([(b.share, b.before) for b in branches], np.float64)
        reach = np.array([branch.reach for branch in branches])
        degree = max(branch.features_tested for branch in branches)
        points, weights = np.polynomial.legendre.leggauss(max(1, (degree + 1) // 2))
        self._quadrature = (points + 1) / 2, weights / 2  # moved from [-1, 1] to [0, 1]

        combination = Combination(model)
        ends = [0, *accumulate(len(tree.nodes) for tree in model.trees)]
        self._spans = []  # for each score, where the nodes of each of its trees start and end
        bases = []
        # Each boosted tree adds to one score only, so those scores can share a row.
        self._addends = np.zeros((combination.count if combination.is_forest else 1, ends[-1]))
        for score in range(combination.count):
            trees, addends = combination.trees(score), self._addends[score % len(self._addends)]
            base = model.baselines[score] if model.baselines else 0.0
            for tree in trees:
                by_leaf = combination.addends(tree, score)
                leaves = np.add(list(by_leaf), ends[tree])
                addends[leaves] = list(by_leaf.values())
                addends[leaves] /= len(trees) if combination.is_forest else 1
                base += addends[leaves] @ reach[leaves]
            self._spans.append(np.array([ends[tree : tree + 2] for tree in trees], np.int64))
            bases.append(base)
        super().__init__(model, bases, cells=ends[-1])

    def noise(self, contributions: Floats) -> Floats:
        sizes: Floats = np.abs(contributions).sum(axis=1, keepdims=True)
        return _ROUNDING * sizes

    def _route(self, trees: FlatTrees, codes: Codes, rows: int) -> NDArray[np.uint8]:
        return trees.branches_taken(codes, rows)

    def _add_contributions(self, routes: NDArray[np.uint8], score: int, by_feature: Floats) -> None:
        addends = self._addends[score % len(self._addends)]
        arrays = self._spans[score], self._branches, self._shares, addends
        shapley.add_contributions(routes, *arrays, *self._quadrature, by_feature)


class _Branch(NamedTuple):
    """The branch into a node. `shapley` describes the first five fields. A root has defaults."""

    depth: int = 0
    feature: int = 0
    earlier: int = 0
    share: float = 1.0
    before: float = 1.0
    reach: float = 1.0
    """The share of all rows that reach the node."""
    features_tested: int = 0
    """How many different features the path to the node tests."""


def _list_branches(tree: Tree, weights: Sequence[float]) -> list[_Branch]:
    """The branch into each node. `weights` has the weight of the rows that reached each."""
    branches = [_Branch()] * len(tree.nodes)
    # By node, and by feature on its path: the depth of its last branch, and `z` after that.
    tested: dict[int, dict[int, tuple[int, float]]] = {0: {}}
    for index, node in enumerate(tree.nodes):
        path = tested.pop(index)
        if not node.split:
            continue
        feature, depth = node.split.feature, tree.depths[index] + 1
        earlier, before = path.get(feature, (0, 1.0))
        both = weights[node.left] + weights[node.right]
        for child in (node.left, node.right):
            share = weights[child] / both if both else 0.5
            tested[child] = path | {feature: (depth, before * share)}
            reach, features = branches[index].reach * share, len(tested[child])
            branches[child] = _Branch(depth, feature, earlier, share, before, reach, features)
    return branches
