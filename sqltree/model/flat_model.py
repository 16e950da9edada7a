"""A model's trees as flat arrays, whose splits test small integer codes instead of values."""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.model.columns import Kind, Value
from sqltree.model.model import Model
from sqltree.model.scores import Combination
from sqltree.model.tree import CategorySplit, Split, ThresholdSplit
from sqltree.model.values import from_python

MISSING, UNLISTED, FIRST_CATEGORY = range(3)
"""The codes of a categorical column. In any other column, a present value's code is 1 plus the
number of thresholds below it."""

NODE_SIZE = 6
LISTED = 2**32 - 1
"""The `low` of a node whose set is instead the sorted codes `lists[offset : offset + span]`."""

# A split whose table would be longer than this searches a list, so memory follows the model's size.
_TABLE_BYTES, _TABLE_BYTES_PER_CATEGORY = 256, 32
_MIN_ROWS_BY_COLUMN = 32  # for fewer, NumPy's calls cost more than they save


class CodedColumn:
    """A feature, with the sorted thresholds or categories that its codes refer to."""

    def __init__(self, feature: int, is_categorical: bool, constants: Sequence[Value]) -> None:
        self.feature = feature
        self.is_categorical = is_categorical
        self.constants = constants
        first = FIRST_CATEGORY if is_categorical else 1
        self.codes_by_constant = {constant: code for code, constant in enumerate(constants, first)}
        self._doubles = [_round(each) for each in constants if not isinstance(each, str)]
        self._double_array = np.array(self._doubles)
        self.has_twins = is_categorical and len(set(self._doubles)) < len(self._doubles)
        """Whether two categories round to one double, for which no one code is then right."""

    def code_of(self, value: Any) -> int:
        """The code of a record's value. As in SQL, a double is compared with doubles."""
        if value is None:
            return MISSING
        if not self.is_categorical:
            return 1 + bisect_left(self._doubles if type(value) is float else self.constants, value)
        if type(value) is not float:
            return self.codes_by_constant.get(value, UNLISTED)
        at = bisect_left(self._doubles, value)
        is_listed = at < len(self._doubles) and self._doubles[at] == value
        return FIRST_CATEGORY + at if is_listed else UNLISTED

    def codes_of(self, values: Sequence[Value | None]) -> Sequence[int] | NDArray[np.intp]:
        if self.is_categorical or not set(map(type, values)) <= {float, NoneType}:
            return [self.code_of(value) for value in values]
        doubles = np.array(values, np.float64)
        return np.where(np.isnan(doubles), MISSING, 1 + self._double_array.searchsorted(doubles))


def _round(number: Value) -> float:
    try:
        return float(number)
    except OverflowError:  # an integer beyond every double
        return math.inf if int(number) > 0 else -math.inf


class FlatModel:
    """The nodes of all trees in preorder. It keeps no reference to the model.

    A node is six numbers: `column, low, span, offset, inside, outside`. It sends a row to the child
    `outside` if `tables[offset + min(code - low, span)]` is 1, where the difference is unsigned,
    and otherwise to `inside`. `low` is 0, 1 or `LISTED`. A leaf is both of its own children.
    """

    def __init__(self, model: Model, as_doubles: Collection[int] = ()) -> None:
        """`as_doubles` names the features whose categories are to be rounded to doubles."""
        self._as_doubles = as_doubles
        self.columns = self._coded_columns(model)
        self._positions = {column.feature: at for at, column in enumerate(self.columns)}
        self._codes = [column.codes_by_constant for column in self.columns]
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
        self.nodes = np.frombuffer(nodes, np.uint32)
        self.tables = np.frombuffer(self._tables, np.uint8)
        self.lists = np.array(self._lists, np.uint32)
        self.depths = np.array([max(tree.depths) for tree in model.trees], np.uint32)

        combination = Combination(model)
        # Each boosted tree adds to one score only, so those scores can share a row.
        width = combination.count if combination.is_forest else 1
        self.addends = np.zeros((width, len(nodes) // NODE_SIZE))
        """What each leaf adds to a score, in the row `score % len(addends)`."""
        for score in range(combination.count):
            for index in combination.trees(score):
                by_leaf = combination.addends(index, score)
                self.addends[score % width, roots[index] :][list(by_leaf)] = list(by_leaf.values())

    def record_codes(self, rows: Sequence[Mapping[int, Value | None]]) -> NDArray[np.uint32]:
        """The codes of records that `read_row` has read, by column and row."""
        columns = self.columns
        codes: Sequence[object]
        if len(rows) < _MIN_ROWS_BY_COLUMN:
            codes = [column.code_of(row[column.feature]) for column in columns for row in rows]
        else:
            codes = [column.codes_of([row[column.feature] for row in rows]) for column in columns]
        return np.array(codes, np.uint32).reshape(len(columns), len(rows))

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
        """A node's six numbers."""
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
            return column, LISTED, len(members), offset, inside, outside
        offset = len(self._tables)
        self._tables += b"\1" * (span + 1)
        for code in members:
            self._tables[offset + code] = 0
        return column, 0, span, offset, inside, outside
