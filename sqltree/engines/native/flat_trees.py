"""An ensemble's trees as flat arrays, whose splits test small integer codes instead of values."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native import traversal
from sqltree.engines.native.jit import Codes, Floats
from sqltree.model.columns import Kind, Value
from sqltree.model.links import TERMS_PER_GROUP, grouped_sum
from sqltree.model.model import Model
from sqltree.model.scores import Combination
from sqltree.model.tree import CategorySplit, Split, ThresholdSplit
from sqltree.model.values import from_python

MISSING, UNLISTED, FIRST_CATEGORY = range(3)
"""The codes of a categorical column. In any other column, a present value's code is 1 plus the
number of thresholds below it."""

# A split whose table would be longer than this searches a list, so memory follows the model's size.
_TABLE_BYTES, _TABLE_BYTES_PER_CATEGORY = 256, 32


class CodedColumn(NamedTuple):
    """A feature, with the sorted thresholds or categories that its codes refer to."""

    feature: int
    is_categorical: bool
    constants: Sequence[Value]

    def code_of(self, value: Any) -> int:
        """The code of a record's value. As in SQL, a double is compared with doubles."""
        if value is None:
            return MISSING
        key: Callable[[Any], Any] = float if isinstance(value, float) else lambda each: each
        at = bisect_left(self.constants, value, key=key)
        if not self.is_categorical:
            return 1 + at
        is_listed = at < len(self.constants) and key(self.constants[at]) == value
        return FIRST_CATEGORY + at if is_listed else UNLISTED

    def codes_by_constant(self) -> dict[Value, int]:
        first = FIRST_CATEGORY if self.is_categorical else 1
        return {constant: code for code, constant in enumerate(self.constants, first)}


class FlatTrees:
    """The nodes of all trees in preorder, laid out as `traversal` describes."""

    def __init__(self, model: Model, as_doubles: Collection[int]) -> None:
        """`as_doubles` names the features whose categories are to be rounded to doubles."""
        self._as_doubles = as_doubles
        self.columns = self._coded_columns(model)
        self._positions = {column.feature: at for at, column in enumerate(self.columns)}
        self._codes = [column.codes_by_constant() for column in self.columns]
        # All thresholds share the first table, whose only 1 is at its end. Each uses as much of
        # that end as it has codes that go left.
        self._zeros = 2 + max(map(len, self._codes), default=0)
        self._tables = bytearray(self._zeros) + b"\1"
        self._lists = array("I")

        roots = [0, *accumulate(len(tree.nodes) for tree in model.trees[:-1])]
        nodes = array("I")
        for root, tree in zip(roots, model.trees, strict=True):
            for at, node in enumerate(tree.nodes, root):
                if node.split:
                    nodes.extend(
                        self._encode_split(node.split, root + node.left, root + node.right)
                    )
                else:
                    nodes.extend((0, 0, 0, 0, at, at))  # a leaf is both of its own children
        self.roots = np.array(roots, np.uint32)
        self._arrays = (  # as `traversal.find_leaves` takes them
            np.frombuffer(nodes, np.uint32),
            np.frombuffer(self._tables, np.uint8),
            np.array(self._lists, np.uint32),
            self.roots,
            np.array([max(tree.depths) for tree in model.trees], np.uint32),
        )
        combination = Combination(model)
        # Each boosted tree adds to one score only, so those scores can share a row.
        width = combination.count if combination.is_forest else 1
        addends = np.zeros((width, len(nodes) // traversal.NODE_SIZE))
        self._sums = [
            _Sum(model, score, roots, addends[score % width]) for score in range(combination.count)
        ]

    def leaves(self, codes: Codes, rows: int) -> Codes:
        """For each tree and row, the position of its leaf among all nodes."""
        leaves = np.empty((len(self.roots), rows), np.uint32)
        traversal.find_leaves(codes, *self._arrays, leaves)
        return leaves

    def branches_taken(self, codes: Codes, rows: int) -> NDArray[np.uint8]:
        """For each node but the roots and each row, 1 if the node's parent would send it there."""
        nodes, tables, lists, *_ = self._arrays
        takes = np.empty((len(nodes) // traversal.NODE_SIZE, rows), np.uint8)
        traversal.find_branches(codes, nodes, tables, lists, takes)
        return takes

    def scores(self, leaves: Codes) -> list[Floats]:
        return [total.add_up(leaves) for total in self._sums]

    def _coded_columns(self, model: Model) -> list[CodedColumn]:
        constants: defaultdict[int, set[Value]] = defaultdict(set)
        for split in (node.split for tree in model.trees for node in tree.nodes):
            if isinstance(split, ThresholdSplit):
                constants[split.feature].add(split.threshold)
            elif isinstance(split, CategorySplit):
                constants[split.feature].update(self._categories(split))
        columns = []
        for index in model.used_features:
            feature = model.features[index]
            is_categorical = feature.categorical or feature.kind is Kind.STRING
            columns.append(CodedColumn(index, is_categorical, sorted(constants[index])))
        return columns

    def _categories(self, split: CategorySplit) -> Iterable[Value]:
        if split.feature in self._as_doubles:
            return (from_python(category, Kind.FLOAT) for category in split.categories)
        return split.categories

    def _encode_split(self, split: Split, left: int, right: int) -> tuple[int, ...]:
        """A node's six numbers, as `traversal` describes them."""
        if isinstance(split, CategorySplit):
            return self._encode_category_split(split, left, right)
        column = self._positions[split.feature]
        low = MISSING if split.missing_left else MISSING + 1
        if isinstance(split, ThresholdSplit):
            last_left = self._codes[column][split.threshold]
        else:  # every present value goes left
            last_left = self._zeros - 1
        span = last_left + 1 - low
        return column, low, span, self._zeros - span, left, right

    def _encode_category_split(
        self, split: CategorySplit, left: int, right: int
    ) -> tuple[int, ...]:
        column = self._positions[split.feature]
        inside, outside = (left, right) if split.categories_left else (right, left)
        members = [MISSING] if split.missing_left == split.categories_left else []
        members += [self._codes[column][category] for category in self._categories(split)]
        span = max(members, default=0) + 1
        if span > _TABLE_BYTES + _TABLE_BYTES_PER_CATEGORY * len(members):
            offset = len(self._lists)
            self._lists.extend(members)
            return column, traversal.LISTED, len(members), offset, inside, outside
        offset = len(self._tables)
        self._tables += b"\1" * (span + 1)
        for code in members:
            self._tables[offset + code] = 0
        return column, 0, span, offset, inside, outside


class _Sum:
    """Adds up one score in the order of `Combination.score`, so that it has the same bits.

    That order is in groups of `TERMS_PER_GROUP`. A kernel adds the terms within each group.
    """

    def __init__(self, model: Model, score: int, roots: Sequence[int], addends: Floats) -> None:
        """Fills in `addends`, which has a place for every node."""
        combination = Combination(model)
        trees = combination.trees(score)
        self._trees = np.array(trees, np.int64)
        self._addends = addends
        for tree in trees:
            by_leaf = combination.addends(tree, score)
            addends[roots[tree] :][list(by_leaf)] = list(by_leaf.values())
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
