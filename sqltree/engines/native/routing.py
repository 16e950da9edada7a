"""Routing a block's rows to the nodes of a tree.

The rows themselves never move. Their indices are put in an *order* in which each node's rows are
adjacent, and a table of *segments* says which node has which stretch of that order.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.native.jit import (
    CodeKernel,
    Codes,
    Flags,
    Floats,
    Ints,
    RowIndices,
    kernel,
    part,
    types_of,
)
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
        """The table of splits and their flags, as `route` takes them."""
        splits = np.empty((max(self._splits) + 1, len(_LEAF)), np.int64)
        splits[list(self._splits)] = list(self._splits.values())
        return splits, np.array(self._flags, np.bool_)

    def find_leaf_positions(self) -> Ints:
        """Add all the finished tree's splits. Gives, by node number, which leaf a node is in."""
        leaves = self._root.leaves()
        self.extend_to(leaves)
        leaf_of = {leaf: position for position, leaf in enumerate(leaves)}
        # Pruning may have made a leaf of a node whose rows were routed further.
        for node in self.nodes.values():
            if node.parent in leaf_of:
                leaf_of[node] = leaf_of[node.parent]
        by_number = np.zeros(max(self._splits) + 1, np.int64)
        by_number[[node.number for node in leaf_of]] = list(leaf_of.values())
        return by_number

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


@kernel("i8(i8[::1], u2[::1])", allocates=False)
def put_taken_first(taken: Ints, order: RowIndices) -> int:
    """Order the rows whose `taken` is 1 before those where it is 0, and count them."""
    front, back = 0, len(order) - 1
    # Each row is written at both ends and kept at one, since a branch would be mispredicted.
    for row in range(len(order)):
        order[uint64(front)] = order[uint64(back)] = row
        front += taken[row]
        back -= 1 - taken[row]
    return front


@part
def partition(
    column: Codes, rows: RowIndices, first: int, last: int, flags: Flags, spare: RowIndices
) -> int:
    """Put first the rows that go left, and count them.

    They are those whose code is from `first` to `last`, or else has its flag set, if there are any.
    """
    left, right, one = uint64(0), uint64(0), uint64(1)  # where each side's next row goes
    lowest, span, has_flags = uint64(first), uint64(last - first), len(flags) > 0
    for at in range(uint64(len(rows))):
        row = rows[at]
        code = uint64(column[row])
        # A code below the lowest wraps around.
        is_left = uint64(flags[code] if has_flags else code - lowest <= span)
        # It is written to both sides and kept on one, since a branch would be mispredicted.
        rows[left] = spare[right] = row
        left += is_left
        right += one - is_left
    for at in range(right):
        rows[left + at] = spare[at]
    return np.int64(left)  # type: ignore[return-value]


def route(codes: Codes, order: RowIndices, segments: Ints, splits: Ints, flags: Flags) -> Ints:
    """Send rows down the `splits` as far as they lead. Changes `order`, and gives new segments."""
    stack, result = np.empty((2, min(len(order), 2 * len(splits)) + 1, 2), np.int64)
    room = np.empty_like(order), stack, result
    found = ROUTE.load(codes.dtype)(codes, order, segments, splits, flags, *room)
    return result[:found]


def _route(
    codes: Codes,
    order: RowIndices,
    segments: Ints,
    splits: Ints,
    flags: Flags,
    spare: RowIndices,
    stack: Ints,
    result: Ints,
) -> int:
    """The `stack` holds segments that may split again, with the leftmost on top."""
    found = start = 0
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
            first, last = splits[node, _FIRST_CODE], splits[node, _LAST_CODE]
            flags_start = splits[node, _FLAGS_START]
            own_flags = flags[len(flags) if flags_start < 0 else flags_start :]
            column = codes[splits[node, _FEATURE]]
            left = start + partition(column, order[start:end], first, last, own_flags, spare)
            if left < end:
                stack[height, SEGMENT_NODE], stack[height, SEGMENT_END] = splits[node, _RIGHT], end
                height += 1
            stack[height, SEGMENT_NODE], stack[height, SEGMENT_END] = splits[node, _LEFT], left
            height += 1
    return found


ROUTE = CodeKernel(
    _route, types_of("u2[::1], i8[:, ::1], i8[:, ::1], b1[::1], u2[::1], i8[:, ::1], i8[:, ::1]")
)


def spread_to_rows(order: RowIndices, segments: Ints, by_node: Ints | Floats) -> NDArray[Any]:
    """Give each row the value that `by_node` has for its node."""
    values = np.empty(len(order), np.int64)
    _spread_bits(order, segments, by_node.view(np.int64), values)
    return values.view(by_node.dtype)


@kernel("void(u2[::1], i8[:, ::1], i8[::1], i8[::1])", allocates=False)
def _spread_bits(order: RowIndices, segments: Ints, by_node: Ints, values: Ints) -> None:
    start = uint64(0)
    for segment in range(len(segments)):
        value = by_node[segments[segment, SEGMENT_NODE]]
        end = uint64(segments[segment, SEGMENT_END])
        for at in range(start, end):
            values[order[at]] = value
        start = end
