"""Routing a block's rows to the nodes of a tree.

The rows themselves never move. Their indices are put in an *order* in which each node's rows are
adjacent, and a table of *segments* says which node has which stretch of that order.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy import uint64

from sqltree.engines.native.intrinsics import prefetch
from sqltree.engines.native.jit import CODE_TYPES, Codes, Flags, Ints, RowIndices, kernel
from sqltree.training.binning.codings import MISSING, Coding
from sqltree.training.nodes import CutRule, GrowingNode

SEGMENT_NODE, SEGMENT_END = range(2)
"""The columns of a table of segments. Each segment starts where the one before it ends."""
_FEATURE, _LEFT, _RIGHT, _FIRST_CODE, _LAST_CODE, _FLAGS_START = range(6)
"""The columns of a table of splits, which has a row for each node number.

A leaf's feature is -1. A cut sends left the codes from its first to its last, and has -1 as the
start of its flags. A split of categories has a flag for each code, which is true if it goes left.
"""
_LEAF = (-1, 0, 0, 0, 0, 0)

EVERY_ROW = np.arange(2**16, dtype=np.uint16)
"""The indices of the rows of the largest block."""
_AHEAD = 32  # how many rows early a row's code is fetched from memory


class SplitTable:
    """The splits of one tree that rows have been, or are about to be, routed through."""

    def __init__(self, root: GrowingNode, codings: Sequence[Coding]) -> None:
        self._root = root
        self.nodes = {root.number: root}
        """Every node that rows may be in, by number and with parents first."""
        self._codings = codings
        self._splits = {root.number: _LEAF}
        self._flags = bytearray(1)

    def extend_to(self, nodes: Iterable[GrowingNode]) -> bool:
        """Add the splits that lead to these nodes, and say whether any was new."""
        known = len(self.nodes)
        for node in nodes:
            ancestors = []
            while node.parent and node.number not in self.nodes:
                node = node.parent
                ancestors.append(node)
            for ancestor in reversed(ancestors):
                self._add(ancestor)
        return len(self.nodes) > known

    def to_arrays(self) -> tuple[Ints, Flags]:
        """The table of splits and their flags, as `partition` takes them."""
        splits = np.empty((max(self._splits) + 1, len(_LEAF)), np.int64)
        splits[list(self._splits)] = list(self._splits.values())
        return splits, np.array(self._flags, np.bool_)

    def make_leaf_finder(self) -> Callable[[Codes, RowIndices, Ints], Ints]:
        """A function that finds which of the finished tree's leaves each row of a block reaches.

        It takes the block's codes, order and segments, which may be anywhere on the way down.
        """
        leaves = self._root.leaves()
        self.extend_to(leaves)
        splits, flags = self.to_arrays()
        leaf_of = {leaf: position for position, leaf in enumerate(leaves)}
        # Pruning may have made a leaf of a node whose rows were routed further.
        for node in self.nodes.values():
            if node.parent in leaf_of:
                leaf_of[node] = leaf_of[node.parent]
        by_number = np.zeros(len(splits), np.int64)
        by_number[[node.number for node in leaf_of]] = list(leaf_of.values())

        def find_leaves(codes: Codes, order: RowIndices, segments: Ints) -> Ints:
            segments = partition(codes, order, segments, splits, flags)
            return _spread_to_rows(order, segments, by_number)

        return find_leaves

    def _add(self, node: GrowingNode) -> None:
        assert node.fork
        rule, left, right = node.fork.rule, node.fork.left, node.fork.right
        if isinstance(rule, CutRule):
            first_code = MISSING if rule.missing_left else MISSING + 1
            test = (first_code, rule.last_left, -1)
        else:
            test = (0, 0, len(self._flags))
            self._flags += bytes(rule.sides(self._codings[rule.feature]))
        self._splits[node.number] = (rule.feature, left.number, right.number, *test)
        for child in (left, right):
            self.nodes[child.number] = child
            self._splits[child.number] = _LEAF


def one_segment(node: int, end: int) -> Ints:
    return np.array([(node, end)], np.int64)


@kernel("i8(i8[::1], u2[::1])")
def put_taken_first(taken: Ints, order: RowIndices) -> int:
    """Order the rows whose `taken` is 1 before those where it is 0, and count them."""
    front, back = 0, len(order) - 1
    # Each row is written at both ends and kept at one, since a branch would be mispredicted.
    for row in range(len(order)):
        order[uint64(front)] = order[uint64(back)] = row
        front += taken[row]
        back -= 1 - taken[row]
    return front


@kernel(*(f"({code}[:, ::1], u2[::1], i8[:, ::1], i8[:, ::1], b1[::1])" for code in CODE_TYPES))
def partition(codes: Codes, order: RowIndices, segments: Ints, splits: Ints, flags: Flags) -> Ints:
    """Send rows down the `splits` as far as they lead. Changes `order`, and gives new segments."""
    size = min(len(order), 2 * len(splits)) + 1
    result, found = np.empty((size, 2), np.int64), 0
    stack = np.empty((size, 2), np.int64)  # segments that may split again, the leftmost on top
    rights = np.empty_like(order)
    row_size, last = uint64(codes.shape[1]), uint64(len(order) - 1)
    start = 0
    for segment in range(len(segments)):
        stack[0, SEGMENT_NODE] = segments[segment, SEGMENT_NODE]
        stack[0, SEGMENT_END] = segments[segment, SEGMENT_END]
        height = 1
        while height:
            height -= 1
            node, end = stack[height, SEGMENT_NODE], stack[height, SEGMENT_END]
            if start == end:
                continue
            if splits[node, _FEATURE] < 0:
                result[found, SEGMENT_NODE], result[found, SEGMENT_END] = node, end
                found += 1
                start = end
                continue
            feature, first = uint64(splits[node, _FEATURE]), uint64(splits[node, _FIRST_CODE])
            span, flags_start = uint64(splits[node, _LAST_CODE]) - first, splits[node, _FLAGS_START]
            left, right = uint64(start), uint64(0)  # where each side's next row goes
            for at in range(uint64(start), uint64(end)):
                ahead = order[min(at + uint64(_AHEAD), last)]
                prefetch(codes, ahead * row_size + feature)
                row = order[at]
                code = uint64(codes[row, feature])
                if flags_start < 0:
                    is_left = code - first <= span  # a code below the first wraps around
                else:
                    is_left = flags[uint64(flags_start) + code]
                # It is written to both sides and kept on one, since a branch would be mispredicted.
                order[left] = rights[right] = row
                left += uint64(is_left)
                right += uint64(not is_left)
            for at in range(right):
                order[left + at] = rights[at]
            if right:
                stack[height, SEGMENT_NODE], stack[height, SEGMENT_END] = splits[node, _RIGHT], end
                height += 1
            stack[height, SEGMENT_NODE], stack[height, SEGMENT_END] = splits[node, _LEFT], left
            height += 1
    return result[:found].copy()


@kernel("i8[::1](u2[::1], i8[:, ::1], i8[::1])")
def _spread_to_rows(order: RowIndices, segments: Ints, by_node: Ints) -> Ints:
    """Give each row the value that `by_node` has for its node."""
    values, start = np.empty(len(order), np.int64), uint64(0)
    for segment in range(len(segments)):
        value = by_node[segments[segment, SEGMENT_NODE]]
        end = uint64(segments[segment, SEGMENT_END])
        for at in range(start, end):
            values[order[at]] = value
        start = end
    return values
