"""Growing a whole boosted tree in one compiled call, on rows that fit one block.

On so few rows, Python's work for each level and node would be most of a fit. The loop goes depth
first, so that its few histograms stay in the processor's cache. It returns early only to ask for
an exact choice, or for more room, and then goes on from where it was.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from sqltree.engines.native import cuts
from sqltree.engines.native.algebra import VECTORS
from sqltree.engines.native.budgets import MAX_BLOCK_ROWS
from sqltree.engines.native.counting import ADDENDS, LAYOUT, Addends, Layout, count_rows
from sqltree.engines.native.cuts import FOUND, SEARCH, Found, Search, call_search_nodes, fill
from sqltree.engines.native.interpreter import interpret, make_registers
from sqltree.engines.native.jit import (
    CodeKernel,
    Codes,
    Flags,
    Floats,
    Ints,
    RowIndices,
    part,
    record_type,
    types_of,
)
from sqltree.engines.native.packing import cell_offsets, count_pairs
from sqltree.engines.native.program import Program
from sqltree.engines.native.routing import SEGMENT_END, partition
from sqltree.engines.native.search import NativeSearch
from sqltree.training.criteria import Newton
from sqltree.training.draws import child_seed, scramble, shuffle_front
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Growth

for _rule in (child_seed, scramble, shuffle_front):
    register_jitable(_rule)

MAX_WAITING = 18
"""The most nodes on the stack. The smaller child is taken first, so each has at most half the rows
of the one below it, and a block has under `2 ** 16`."""

_NUMBER, _START, _END, _DEPTH, _SEED, _SUMS = range(6)
"""The columns of the stack of nodes. A node has its rows from `_START` to `_END` of the order."""
_HEIGHT, _SPLITS = range(2)
"""What `_Tree.progress` holds: the height of the stack, and how many splits have been made."""
_LEAF, _UNDECIDED, _FRESH = -1, -2, -3
"""Choices other than a candidate's position. The last is for a tree that is not yet counted."""
_DONE, _ASKS, _NEEDS_ROOM = range(3)
_FIRST_ROOM = 256
_RELATIVE_ERROR = 1e-12  # a generous bound for the few operations of the least score


class _Room(NamedTuple):
    """Arrays that one step of the loop fills and reads."""

    rows: RowIndices
    segment: Ints
    slot: Ints
    shuffled: Ints
    allowed: Flags
    flags: Flags


_ROOM = record_type(_Room, "u2[::1], i8[:, ::1], i8[::1], i8[::1], b1[:, ::1], b1[::1]")


class _Tree(NamedTuple):
    """A tree that is growing. Its splits are the first of the candidates that were found."""

    order: RowIndices
    stack: Ints
    histograms: Ints
    """One for each node on the stack."""
    progress: Ints
    numbers: Floats
    """The noise and the bounds, which all its nodes share, as `search_nodes` takes them."""
    least_program: Ints
    least_registers: Ints
    rows_to_split: int
    max_depth: int
    drawn_features: int


_TREE = record_type(
    _Tree,
    "u2[::1], i8[:, ::1], i8[:, :, ::1], i8[::1], f8[:, ::1], i8[:, ::1], i8[:, ::1], i8, i8, i8",
)


class WholeTrees:
    """Grows the trees that share a plan and a search of all the features."""

    def __init__(self, plan: Plan, search: NativeSearch) -> None:
        assert isinstance(plan.criterion, Newton)
        self._search = search
        features = range(len(plan.codings))
        self._features = np.array([features], np.int64)
        self._offsets = cell_offsets(plan.codings, features)
        self._found = search.make_room(_FIRST_ROOM)
        self._histograms = np.empty((0, 0, 0), np.int64)
        self._room = _Room(
            np.empty(MAX_BLOCK_ROWS, np.uint16),
            np.zeros((1, 2), np.int64),
            np.zeros(1, np.int64),
            np.empty(len(features), np.int64),
            np.empty((1, len(features)), np.bool_),
            np.empty(np.diff(self._offsets).max(), np.bool_),
        )
        node = plan.statistics.side(VECTORS, list(map(VECTORS.column, plan.statistics.names)))
        least = plan.criterion.least_score(VECTORS, node, VECTORS.column("noise"))
        recorder = search.start_recording()
        program = Program(recorder, recorder.record([least]))
        bound = search.bind(search.prepare(0).columns, program, [cuts.MEAN])
        self._least = bound, make_registers(program.registers)

    def grow(
        self,
        root: GrowingNode,
        growth: Growth,
        codes: Codes,
        addends: Addends,
        order: RowIndices,
        fields: Ints,
    ) -> None:
        """`order` has the root's rows, and is changed."""
        grow, search = _GROW.load(codes.dtype), self._search.prepare(0)
        layout = Layout(fields, self._features, self._offsets, np.empty(2 * len(order), np.int64))
        tree, nodes = self._start(root, growth, order, fields), [root]
        self._found.used[:] = 0
        choice = _FRESH
        while True:
            outcome = grow(codes, addends, layout, search, tree, self._room, self._found, choice)
            # The split that is made next numbers its children after all those before it.
            replayed, made = len(nodes) // 2, tree.progress[_SPLITS]
            for number, candidate in self._search.read(self._found, replayed, made):
                growth.split(nodes[number], candidate)
                nodes += nodes[number].children
            if outcome == _DONE:
                return
            if outcome == _NEEDS_ROOM:
                self._double_room()
                choice = _UNDECIDED
                continue
            node = nodes[tree.stack[tree.progress[_HEIGHT] - 1, _NUMBER]]
            found = [each for _, each in self._search.read(self._found, made, self._found.used[0])]
            chosen = growth.choose(node, found)
            choice = _LEAF if chosen is None else found.index(chosen)

    def _start(self, root: GrowingNode, growth: Growth, order: RowIndices, fields: Ints) -> _Tree:
        shape = (MAX_WAITING, count_pairs(fields), 2 * int(self._offsets[-1]))
        if self._histograms.shape != shape:
            self._histograms = np.empty(shape, np.int64)
        stack = np.empty((MAX_WAITING, _SUMS + len(root.sums)), np.int64)
        stack[0] = (0, 0, root.rows, 0, root.seed, *root.sums)
        progress = np.array([1, 0], np.int64)
        numbers = np.array([(root.noise, root.lower, root.upper)])
        limits = growth.rows_to_split, growth.max_depth, growth.drawn_features
        return _Tree(order, stack, self._histograms, progress, numbers, *self._least, *limits)

    def _double_room(self) -> None:
        old, self._found = self._found, self._search.make_room(2 * len(self._found.candidates))
        for kept, larger in zip(old, self._found, strict=True):
            larger[: len(kept)] = kept


@part
def _is_open(tree: _Tree, node: Ints) -> bool:
    return bool(node[_END] - node[_START] >= tree.rows_to_split and node[_DEPTH] < tree.max_depth)


@part
def _count_node(
    codes: Codes, addends: Addends, layout: Layout, tree: _Tree, room: _Room, at: int
) -> None:
    """Count the histogram of the node at this place on the stack."""
    rows = tree.order[tree.stack[at, _START] : tree.stack[at, _END]]
    room.segment[0, SEGMENT_END], room.slot[0] = len(rows), 0
    for cells in tree.histograms[at]:
        fill(cells, len(cells), 0)
    count_rows(codes, addends, rows, room.segment, room.slot, layout, tree.histograms[at:])


@part
def _subtract(histogram: Ints, other: Ints) -> None:
    for pair in range(len(histogram)):
        for at in range(np.uint64(histogram.shape[1])):
            histogram[pair, at] -= other[pair, at]


@part
def _search_top(search: Search, fields: Ints, tree: _Tree, room: _Room, found: Found) -> bool:
    """Find the top node's candidates, after the splits so far. False if there is no room."""
    top, features = tree.progress[_HEIGHT] - 1, len(search.features)
    slots, shuffled, allowed = room.slot, room.shuffled, room.allowed
    slots[0], histograms, numbers = top, tree.histograms, tree.numbers
    for feature in range(features):
        shuffled[feature] = feature
    shuffle_front(shuffled, tree.drawn_features, tree.stack[top, _SEED])  # type: ignore[arg-type]
    found.used[0] = tree.progress[_SPLITS]
    for attempt in range(2):  # the features that were drawn, and if need be the others
        for place in range(features):
            allowed[0, shuffled[place]] = (place < tree.drawn_features) == (attempt == 0)
        if not call_search_nodes(search, histograms, fields, slots, numbers, allowed, found):
            return False
        if found.used[0] > tree.progress[_SPLITS]:
            break
    return True


@part
def _choose(search: Search, tree: _Tree, found: Found) -> int:
    """The top node's choice, if doubles are enough to settle it."""
    candidates = found.candidates[tree.progress[_SPLITS] : found.used[0]].view(np.float64)
    node, floats = tree.stack[tree.progress[_HEIGHT] - 1], search.columns.view(np.float64)
    for which in range(len(node) - _SUMS):
        search.columns[cuts.FIRST_SUM + which, 0] = node[_SUMS + which]
    floats[cuts.NOISE, 0] = tree.numbers[0, cuts.NOISE]
    interpret(tree.least_program, tree.least_registers, 1, tree.least_registers)
    least, choice = floats[cuts.MEAN, 0], _LEAF
    for row in range(len(candidates)):
        score = candidates[row, cuts.FOUND_SCORE]
        # An exact score within the error of zero counts as zero, so once would not be enough.
        margin = 3 * candidates[row, cuts.FOUND_ERROR] + least * _RELATIVE_ERROR
        if score + margin >= least:
            choice = 0 if len(candidates) == 1 and score - margin > least else _UNDECIDED
    return choice


@part
def _divide_rows(
    codes: Codes, search: Search, rows: RowIndices, split: Ints, orders: Ints, room: _Room
) -> int:
    """Put first the rows that go left, and count them."""
    feature, position = split[cuts.FEATURE], split[cuts.POSITION]
    order = orders[split[cuts.ORDER_START] : split[cuts.ORDER_END]]
    size = search.features[feature, cuts.END] - search.features[feature, cuts.START]
    flags = room.flags[: size if len(order) else 0]
    if len(order):
        pool_goes_left = False
        for place in range(position):
            pool_goes_left |= order[place] == size - 1
        for code in range(size):  # a category that is not in the order was pooled, if it has rows
            flags[code] = pool_goes_left
        for place in range(len(order)):
            flags[order[place]] = place < position
        flags[0] = split[cuts.MISSING_LEFT]
    first = 0 if split[cuts.MISSING_LEFT] else 1
    return partition(codes[feature], rows, first, position, flags, room.rows)


@part
def _replace_top(tree: _Tree, split: Ints, left_rows: int) -> None:
    """Put the top node's children in its place on the stack, the smaller one above."""
    top, made = tree.progress[_HEIGHT] - 1, tree.progress[_SPLITS]
    parent = tree.stack[top]
    start, end, depth, seed = parent[_START], parent[_END], parent[_DEPTH], parent[_SEED]
    middle = start + left_rows
    left_above = 1 if middle - start <= end - middle else 0
    left, right = tree.stack[top + left_above], tree.stack[top + 1 - left_above]
    for which in range(len(parent) - _SUMS):
        whole, on_left = parent[_SUMS + which], split[cuts.LEFT_SUMS + which]
        left[_SUMS + which], right[_SUMS + which] = on_left, whole - on_left
    left[_NUMBER], left[_START], left[_END] = 2 * made + 1, start, middle
    right[_NUMBER], right[_START], right[_END] = 2 * made + 2, middle, end
    left[_SEED], right[_SEED] = child_seed(seed, 0), child_seed(seed, 1)
    left[_DEPTH] = right[_DEPTH] = depth + 1
    tree.progress[_HEIGHT], tree.progress[_SPLITS] = top + 2, made + 1


def _grow(
    codes: Codes,
    addends: Addends,
    layout: Layout,
    search: Search,
    tree: _Tree,
    room: _Room,
    found: Found,
    choice: int,
) -> int:
    """Grow until the stack is empty, or Python is needed. `choice` is that for the top node."""
    progress, stack = tree.progress, tree.stack
    if choice == _FRESH:
        _count_node(codes, addends, layout, tree, room, progress[_HEIGHT] - 1)
        choice = _UNDECIDED
    while progress[_HEIGHT]:
        top = progress[_HEIGHT] - 1
        if choice == _UNDECIDED and _is_open(tree, stack[top]):
            if not _search_top(search, layout.fields, tree, room, found):
                return _NEEDS_ROOM
            choice = _choose(search, tree, found)
            if choice == _UNDECIDED:
                return _ASKS
        if choice < 0:
            progress[_HEIGHT] = top
        else:
            split = found.candidates[progress[_SPLITS]]
            for column in range(len(split)):
                split[column] = found.candidates[progress[_SPLITS] + choice, column]
            split[cuts.NODE] = stack[top, _NUMBER]
            rows = tree.order[stack[top, _START] : stack[top, _END]]
            _replace_top(tree, split, _divide_rows(codes, search, rows, split, found.orders, room))
            if _is_open(tree, stack[top]):  # if the larger child is not, neither is
                _count_node(codes, addends, layout, tree, room, top + 1)
                _subtract(tree.histograms[top], tree.histograms[top + 1])
        choice = _UNDECIDED
    return _DONE


_GROW = CodeKernel(_grow, (ADDENDS, LAYOUT, SEARCH, _TREE, _ROOM, FOUND, *types_of("i8")))
