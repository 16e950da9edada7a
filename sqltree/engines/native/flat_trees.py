"""Runs the compiled loops of `traversal` over a model's flat arrays."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native import traversal
from sqltree.engines.native.jit import Codes, Floats
from sqltree.model.flat_model import NODE_SIZE, FlatModel
from sqltree.model.links import TERMS_PER_GROUP, grouped_sum
from sqltree.model.model import Model
from sqltree.model.scores import Combination


class FlatTrees(FlatModel):
    """A `FlatModel` that scores blocks of coded rows."""

    def __init__(self, model: Model, as_doubles: Collection[int]) -> None:
        super().__init__(model, as_doubles)
        self._sums = [
            _Sum(model, score, self.addends[score % len(self.addends)])
            for score in range(Combination(model).count)
        ]

    def leaves(self, codes: Codes, rows: int) -> Codes:
        """For each tree and row, the position of its leaf among all nodes."""
        leaves = np.empty((len(self.roots), rows), np.uint32)
        traversal.find_leaves(
            codes, self.nodes, self.tables, self.lists, self.roots, self.depths, leaves
        )
        return leaves

    def branches_taken(self, codes: Codes, rows: int) -> NDArray[np.uint8]:
        """For each node but the roots and each row, 1 if the node's parent would send it there."""
        takes = np.empty((len(self.nodes) // NODE_SIZE, rows), np.uint8)
        traversal.find_branches(codes, self.nodes, self.tables, self.lists, takes)
        return takes

    def scores(self, leaves: Codes) -> list[Floats]:
        return [total.add_up(leaves) for total in self._sums]


class _Sum:
    """Adds up one score in the order of `Combination.score`, so that it has the same bits.

    That order is in groups of `TERMS_PER_GROUP`. A kernel adds the terms within each group.
    """

    def __init__(self, model: Model, score: int, addends: Floats) -> None:
        combination = Combination(model)
        trees = combination.trees(score)
        self._trees = np.array(trees, np.int64)
        self._addends = addends
        baseline = [] if combination.is_forest else [model.baselines[score]]
        self._divisor = len(trees) if combination.is_forest else 1
        # The baseline, if there is one, is the first term of the first group.
        self._groups = (np.arange(len(trees), dtype=np.int64) + len(baseline)) // TERMS_PER_GROUP
        self._starts = np.full((self._groups[-1] + 1, 1), -0.0)  # adding to -0.0 changes no bit
        self._starts[: len(baseline), 0] = baseline

    def add_up(self, leaves: Codes) -> Floats:
        sums = self._starts.repeat(leaves.shape[1], axis=1)
        traversal.add_leaves(leaves, self._trees, self._addends, self._groups, sums)
        total: Floats = grouped_sum(list(sums)) / self._divisor
        return total
