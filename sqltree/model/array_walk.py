"""Walks all of a model's trees at once in NumPy, a level at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.arrays import Floats
from sqltree.model.flat_model import LISTED, NODE_SIZE, FlatModel
from sqltree.model.links import TERMS_PER_GROUP
from sqltree.model.model import Model
from sqltree.model.records import Row
from sqltree.model.scores import Combination

_LEVELS_BETWEEN_CHECKS = 8  # of whether every row is at a leaf
_CODE_BITS = 32
_FIELDS = 5  # of a node


class ArrayWalk:
    """Gives the results of `walk_row`, bit for bit. It never changes, so threads may share one.

    For one record the time goes into calling NumPy and into cache misses. So a node's numbers lie
    together, and it is known by the place of the first. Each field is a view that starts a little
    later, which the same place indexes. The children come first: adding 0 or 1 picks one.
    """

    def __init__(self, model: Model) -> None:
        self._flat = flat = FlatModel(model)
        nodes = flat.nodes.reshape(-1, NODE_SIZE).astype(np.intp)
        column, low, span, offset, inside, outside = nodes.T
        is_listed = low == LISTED
        fields = [
            inside * _FIELDS,
            outside * _FIELDS,
            column + len(flat.columns) * (low == 1),
            np.where(is_listed, 0, span),
            np.where(is_listed, 0, offset),
        ]
        packed = np.column_stack(fields).ravel()
        self._children, self._inputs = packed, packed[2:]
        self._spans, self._offsets = packed[3:], packed[4:]
        self._roots = flat.roots.astype(np.intp) * _FIELDS
        self._depth = int(flat.depths.max())
        self._is_listed = is_listed.repeat(_FIELDS)
        # Each listed code is put after its node's place, so one search serves all lists.
        owners = np.flatnonzero(is_listed).repeat(span[is_listed]) * _FIELDS
        self._listed = np.sort(owners << _CODE_BITS | flat.lists)
        self._twinned = [column.feature for column in flat.columns if column.has_twins]

        combination = Combination(model)
        self._is_forest, self._scores = combination.is_forest, combination.count
        self._terms = len(combination.trees(0))
        self._baselines = np.array(model.baselines)[:, np.newaxis]

    def can_code(self, rows: Sequence[Row]) -> bool:
        """False if a double may stand for two categories, which a split could tell apart."""
        return not any(type(row[index]) is float for index in self._twinned for row in rows)

    def find_leaves(self, rows: Sequence[Row]) -> NDArray[np.intp]:
        """For each tree and row, the position of its leaf among all nodes."""
        count = len(rows)
        codes = self._flat.record_codes(rows)
        # `code - low` for both values of `low`. A missing code wraps around, past every span.
        inputs = np.concatenate([codes, codes - np.uint32(1)]).T.astype(np.intp, "C").ravel()
        at, row_starts = self._roots, None
        if count > 1:
            at = at.repeat(count)
            row_starts = np.tile(np.arange(count) * 2 * len(codes), len(self._roots))
        for level in range(1, self._depth + 1):
            places = self._inputs[at]
            if row_starts is not None:
                places += row_starts
            tested = inputs[places]
            entries = np.minimum(tested, self._spans[at])
            entries += self._offsets[at]
            is_outside = self._flat.tables[entries]
            if len(self._listed):
                self._search_lists(at, tested, is_outside)
            parents, at = at, self._children[at + is_outside]
            if level % _LEVELS_BETWEEN_CHECKS == 0 and (at == parents).all():
                break
        return (at // _FIELDS).reshape(-1, count)

    def node_ids(self, leaves: NDArray[np.intp], tree: int) -> list[int]:
        """The id that each row's leaf has within one tree."""
        ids: list[int] = (leaves[tree] - self._flat.roots[tree]).tolist()
        return ids

    def add_up(self, leaves: NDArray[np.intp]) -> Floats:
        """The scores of rows that reach these leaves, by score and row."""
        addends = self._flat.addends.take(leaves, axis=1)
        if self._is_forest:
            return _sum_in_groups(addends.swapaxes(0, 1)) / self._terms
        terms = np.empty((1 + self._terms, self._scores, leaves.shape[1]))
        terms[0] = self._baselines
        terms[1:] = addends.reshape(self._terms, self._scores, -1)
        return _sum_in_groups(terms)

    def _search_lists(
        self, at: NDArray[np.intp], tested: NDArray[np.intp], is_outside: NDArray[np.uint8]
    ) -> None:
        """Correct `is_outside` at the nodes that have a list of codes, and no table."""
        (asked,) = self._is_listed[at].nonzero()
        if len(asked):
            keys = at[asked] << _CODE_BITS | tested[asked]
            nearest = self._listed.take(self._listed.searchsorted(keys), mode="clip")
            is_outside[asked] = nearest != keys


def _sum_in_groups(terms: Floats) -> Floats:
    """`grouped_sum` along the first axis. Unlike `sum`, `accumulate` adds from left to right."""
    shape = terms.shape[1:]
    while len(terms) > TERMS_PER_GROUP:
        padded = np.empty((len(terms) + -len(terms) % TERMS_PER_GROUP, *shape))
        padded[: len(terms)] = terms
        padded[len(terms) :] = -0.0  # adding it changes no bit
        terms = np.add.accumulate(padded.reshape(-1, TERMS_PER_GROUP, *shape), axis=1)[:, -1]
    total: Floats = np.add.accumulate(terms)[-1]
    return total
