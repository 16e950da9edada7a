"""The compiled loops that score rows: they walk trees and add up leaves."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.native.jit import Codes, Floats, Ints, kernel
from sqltree.model.flat_model import LISTED, NODE_SIZE

COLUMN, LOW, SPAN, OFFSET, INSIDE, OUTSIDE = range(6)
"""The six numbers that describe a node. It sends a row to its child `INSIDE` if the row's code in
`COLUMN` is in a set, and otherwise to `OUTSIDE`. A leaf is both of its own children.

A code is outside the set if `tables[OFFSET + min(code - LOW, SPAN)]` is 1, where the difference is
unsigned. That one lookup serves thresholds, categories and missing values without a branch.
"""

_ROWS_AT_ONCE = 32  # their steps are independent, so the processor overlaps them


@kernel(
    "void(u4[:, ::1], u4[::1], u1[::1], u4[::1], u4[::1], u4[::1], u4[:, ::1])", allocates=False
)
def find_leaves(
    codes: Codes,
    nodes: Codes,
    tables: NDArray[np.uint8],
    lists: Codes,
    roots: Codes,
    depths: Codes,
    leaves: Codes,
) -> None:
    """Set `leaves[tree, row]` to the node at which a row of `codes[column, row]` ends."""
    rows = leaves.shape[1]
    for tree in range(len(roots)):
        reached = leaves[tree]
        reached[:] = roots[tree]
        for start in range(0, rows, _ROWS_AT_ONCE):
            for _ in range(depths[tree]):
                moved = uint64(0)  # stays zero once all these rows are at leaves
                for row in range(uint64(start), uint64(min(start + _ROWS_AT_ONCE, rows))):
                    node = uint64(reached[row])
                    at = node * uint64(NODE_SIZE)
                    code = uint64(codes[nodes[at + uint64(COLUMN)], row])
                    low, span = uint64(nodes[at + uint64(LOW)]), uint64(nodes[at + uint64(SPAN)])
                    offset = uint64(nodes[at + uint64(OFFSET)])
                    if low != uint64(LISTED):
                        is_outside = uint64(tables[offset + min(code - low, span)])
                    else:  # a binary search of the list
                        while span > uint64(1):
                            half = span >> uint64(1)
                            offset += half * uint64(lists[offset + half] <= code)
                            span -= half
                        is_outside = uint64(lists[offset] != code)
                    child = uint64(nodes[at + uint64(INSIDE) + is_outside])
                    reached[row] = child
                    moved |= child ^ node
                if not moved:
                    break


@kernel("void(u4[:, ::1], i8[::1], f8[::1], i8[::1], f8[:, ::1])", allocates=False)
def add_leaves(leaves: Codes, trees: Ints, addends: Floats, groups: Ints, sums: Floats) -> None:
    """For each of the `trees` in turn, add what each row's leaf holds to its group's sum."""
    for at in range(len(trees)):
        reached, total = leaves[trees[at]], sums[groups[at]]
        for row in range(uint64(len(total))):
            total[row] += addends[reached[row]]


@kernel("void(u4[:, ::1], u4[::1], u1[::1], u4[::1], u1[:, ::1])", allocates=False)
def find_branches(
    codes: Codes, nodes: Codes, tables: NDArray[np.uint8], lists: Codes, takes: NDArray[np.uint8]
) -> None:
    """Set `takes[node, row]` to whether the node's parent would send the row there."""
    for node in range(len(takes)):
        column, low, span, offset, inside, outside = nodes[node * NODE_SIZE :][:NODE_SIZE]
        if inside == node:  # a leaf
            continue
        values, listed = codes[column], lists[offset:][:span]
        for row in range(uint64(takes.shape[1])):
            if low != LISTED:
                is_outside = tables[
                    uint64(offset) + min(uint64(values[row]) - uint64(low), uint64(span))
                ]
            else:
                at = min(np.searchsorted(listed, values[row]), len(listed) - 1)
                is_outside = listed[at] != values[row]
            takes[uint64(inside), row], takes[uint64(outside), row] = 1 - is_outside, is_outside
