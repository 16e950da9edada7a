"""How an ensemble's trees are summed into scores, written once for every engine.

Each sum has one order of additions, so a score has the same bits everywhere. So has the predicted
class, which only compares scores. The model's link turns scores into predictions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import N
from sqltree.expr.arrays import ArrayAlgebra, Floats
from sqltree.model.classes import Threshold
from sqltree.model.links import MAX_EXPONENT, Doubles, Scores, Store, grouped_sum
from sqltree.model.model import Method, Model
from sqltree.model.per_model import once_per_model
from sqltree.model.tree import Node

_ARRAYS = ArrayAlgebra()


class Combination:
    """The arithmetic of one model. A single tree is a forest of one.

    With more than two classes, each has a score, and the first of the greatest wins. Any other
    model has one score. Of two classes, the second wins if that score is above a `cutoff`.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._classes = len(model.target.classes)
        self.is_forest = model.method is not Method.BOOSTING
        """Whether a score is the mean of the trees, and not a baseline plus their sum."""
        self.count = self._classes if self._classes > 2 else 1
        """The number of scores."""

    def trees(self, score: int) -> range:
        """The trees that add to a score."""
        end = len(self._model.trees)
        return range(end) if self.is_forest else range(score, end, self.count)

    def addend(self, leaf: Node, score: int) -> float:
        """What a leaf adds to a score: a class's share, a mean, or a step."""
        if not (self.is_forest and self._classes):
            return leaf.value[0]
        label = score if self.count > 1 else self._classes - 1  # a lone score is the last class's
        return leaf.value[label] / leaf.weight

    def addends(self, tree: int, score: int) -> dict[int, float]:
        """What each of a tree's leaves adds to a score, by node id."""
        found = self._model.trees[tree]
        return {leaf: self.addend(found.nodes[leaf], score) for leaf in found.leaves}

    def score(
        self,
        doubles: Doubles[N],
        score: int,
        addend_of: Callable[[int], N],
        add: Callable[[Sequence[N]], N] = grouped_sum,
    ) -> N:
        """`addend_of` gives a tree's addend. Another `add` must keep the order of `grouped_sum`."""
        terms = [addend_of(tree) for tree in self.trees(score)]
        if self.is_forest:
            return add(terms) / doubles.constant(float(len(terms)))
        return add([doubles.constant(self._model.baselines[score]), *terms])

    def score_at(self, leaves: Sequence[int], score: int) -> float:
        """The score of a row that reaches these leaves."""
        nodes = [tree.nodes[leaf] for tree, leaf in zip(self._model.trees, leaves, strict=True)]
        return float(self.score(_ARRAYS, score, lambda t: self.addend(nodes[t], score)))

    def response(
        self,
        doubles: Doubles[N],
        score_of: Callable[[int], N],
        label: int,
        exposure: N | None = None,
    ) -> N:
        """The inverse link: the probability of class `label`, or a regression's prediction."""
        scores = Scores(doubles, score_of, self.count, _may_overflow(self._model))
        inverse = self._model.link.inverse(scores, label if self._classes else None)
        return inverse if exposure is None else doubles.unless_negative(exposure) * inverse

    def probabilities(
        self, doubles: Doubles[N], score_of: Callable[[int], N], store: Store[N]
    ) -> Callable[[int], N]:
        """The `response` for any class, such that all of them take work in proportion."""
        return self._model.link.inverses(
            Scores(doubles, score_of, self.count, _may_overflow(self._model)), store
        )

    def responses(self, scores: Floats, labels: Sequence[int] | None = None) -> Floats:
        """A column for each class, or one for a regression, from a column for each score.

        A further column is the exposure. Without it, a prediction is for one unit of exposure.
        `labels` are the indexes of the classes, if not all are wanted.
        """
        if self._classes == 1:
            return np.ones_like(scores)
        if labels is None:
            labels = range(self._classes or 1)

        # NumPy's scalars give the same bits as arrays of one element, in a fraction of the time.
        by_score = scores[0] if len(scores) == 1 else scores.T

        def score_of(score: int) -> Any:
            return by_score[score]

        exposure = score_of(self.count) if scores.shape[1] > self.count else None
        # Not by `probabilities`, whose last bits differ: a saved model must predict the same.
        responses = np.empty((len(scores), len(labels)))
        for column, label in enumerate(labels):
            responses[:, column] = self.response(_ARRAYS, score_of, label, exposure)
        return responses

    def cutoff(self, threshold: Threshold | None) -> float:
        """The greatest score at which `threshold` gives the first class.

        It is searched for, and not taken from a logarithm, so that `predict` agrees with
        `predict_proba` also where the threshold is one of its results.
        """
        if threshold is None:
            return _even_cutoff(self._model)
        low, high = -2 * MAX_EXPONENT, 2 * MAX_EXPONENT
        with np.errstate(over="ignore"):
            while True:
                middle = (low + high) / 2
                if not low < middle < high:  # they are neighbouring doubles
                    return low
                probability = self.responses(np.array([[middle]]))[0, threshold.label]
                is_above = probability > threshold.probability
                gives_second = is_above if threshold.label == 1 else not is_above
                if gives_second:
                    high = middle
                else:
                    low = middle

    def votes(self, scores: Floats, cutoff: float | None = None) -> NDArray[np.intp]:
        """The index of each row's class. Of two, the second wins above the `cutoff`."""
        if self._classes == 2:
            cutoff = self.cutoff(None) if cutoff is None else cutoff
            return (scores[:, 0] > cutoff).astype(np.intp)
        votes: NDArray[np.intp] = scores.argmax(axis=1)
        return votes


@once_per_model
def _even_cutoff(model: Model) -> float:
    """The greatest score at which the second class is not the likelier."""
    if model.is_calibrated:
        return Combination(model).cutoff(Threshold(0.5, 1))
    return model.link.threshold


@once_per_model
def _may_overflow(model: Model) -> bool:
    """Whether a score, or the difference of two, can exceed `MAX_EXPONENT`."""

    def reach(score: int) -> float:
        steps = (model.trees[tree].max_step for tree in Combination(model).trees(score))
        return abs(model.baselines[score]) + sum(steps)

    reaches = sorted(map(reach, range(len(model.baselines))))
    return sum(reaches[-2:]) > MAX_EXPONENT
