"""Counting rows into histograms, which is where boosting spends most of its time.

The sums are integers, so neither the threads nor the blocks can change them. Several nodes are
counted in one pass. A node's *slot* is its position among them.
"""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.native.budgets import MAX_BLOCK_ROWS
from sqltree.engines.native.intrinsics import add_pair
from sqltree.engines.native.jit import (
    CodeKernel,
    Codes,
    Ints,
    RowIndices,
    kernel,
    part,
    record_type,
    types_of,
)
from sqltree.engines.native.packing import SHIFT, WIDTH, WORD, Packing, count_pairs, read_field
from sqltree.engines.native.routing import SEGMENT_END, SEGMENT_NODE


class Addends(NamedTuple):
    """What a block's rows add to each sum but the count, by sum and row. One array is empty.

    So one kernel takes both widths, where two would take twice as long to compile.
    """

    narrow: NDArray[np.int32]
    wide: Ints


ADDENDS = record_type(Addends, "i4[:, ::1], i8[:, ::1]")
_NONE = Addends(np.empty((0, 0), np.int32), np.empty((0, 0), np.int64))


def as_addends(values: NDArray[Any]) -> Addends:
    return Addends(values, _NONE.wide) if values.itemsize == 4 else Addends(_NONE.narrow, values)


class Layout(NamedTuple):
    """Where each sum of each code is counted."""

    fields: Ints
    features: Ints
    """For each slot, the features to count."""
    offsets: Ints
    """From `cell_offsets`."""
    packed: Ints
    """Room for a pair of words for each row of a block."""


LAYOUT = record_type(Layout, "i8[:, ::1], i8[:, ::1], i8[::1], i8[::1]")


class Counter:
    """One thread's own cells. Call `start`, then `count_rows` into them, then `flush`."""

    def __init__(self) -> None:
        self._memory = np.zeros(0, np.int64)  # `flush` leaves it zero, so it can be used again
        self.packed = np.empty(2 * MAX_BLOCK_ROWS, np.int64)

    def start(self, packing: Packing, features: Ints, offsets: Ints) -> None:
        self.layout = Layout(packing.thread_fields, features, offsets, self.packed)
        shape = (len(features), count_pairs(packing.thread_fields), 2 * int(offsets[-1]))
        size = math.prod(shape)
        if size > len(self._memory):
            self._memory = np.zeros(size, np.int64)
        self.cells = self._memory[:size].reshape(shape)

    def flush(self, histograms: Ints, fields: Ints, lock: threading.Lock) -> None:
        """Move the sums to the histograms, to which other threads add too."""
        with lock:
            _move_sums(self.layout, self.cells, fields, histograms, fields is self.layout.fields)


def _count_rows(
    codes: Codes,
    addends: Addends,
    order: RowIndices,
    segments: Ints,
    slots: Ints,
    layout: Layout,
    cells: Ints,
) -> None:
    """Add a block's rows to the cells. `slots` is by node, and -1 for one that is not wanted.

    It takes four features at a time through all the nodes. Their codes then stay in the
    processor's second cache, and one node's cells in its first.
    """
    fields, features, offsets, packed = layout
    for pair in range(cells.shape[1]):
        for first in range(0, features.shape[1], 4):
            at = end = 0
            for segment in range(len(segments)):
                start, end = end, segments[segment, SEGMENT_END]
                slot = slots[segments[segment, SEGMENT_NODE]]
                if slot < 0:
                    continue
                rows, words = order[start:end], packed[2 * at :]
                if first == 0 and len(addends.narrow):
                    _pack(addends.narrow, rows, fields, pair, words)
                elif first == 0:
                    _pack(addends.wide, rows, fields, pair, words)
                some = features[slot, first : first + 4]
                _add_rows(codes, rows, words, some, offsets, cells[slot, pair])
                at += len(rows)


count_rows = part(_count_rows)
COUNT_ROWS = CodeKernel(
    _count_rows,
    (ADDENDS, *types_of("u2[::1], i8[:, ::1], i8[::1]"), LAYOUT, *types_of("i8[:, :, ::1]")),
)


@part
def _pack(addends: NDArray[Any], rows: RowIndices, fields: Ints, pair: int, words: Ints) -> None:
    """Put together what each row adds to this pair of words.

    One pass takes an addend for each word, which is usually all that there are.
    """
    one, two = uint64(1), uint64(2)
    counted = 1 if pair == 0 else 0  # the count is in the first word's lowest bits
    low, low_factor = _find_addend(fields, 2 * pair)
    high, high_factor = _find_addend(fields, 2 * pair + 1)
    if not len(addends):  # a table of one class has only its count
        for i in range(uint64(len(rows))):
            words[two * i], words[two * i + one] = counted, 0
        return
    for i in range(uint64(len(rows))):
        words[two * i] = counted + addends[low, rows[i]] * low_factor
        words[two * i + one] = addends[high, rows[i]] * high_factor
    for addend in range(len(addends)):
        word, shift = fields[addend + 1, WORD], fields[addend + 1, SHIFT]
        if word // 2 == pair and addend != (high if word % 2 else low):
            own = words[word % 2 :]
            for i in range(uint64(len(rows))):
                own[two * i] += np.int64(addends[addend, rows[i]]) << shift


@part
def _find_addend(fields: Ints, word: int) -> tuple[int, int]:
    """A word's first addend and the factor that moves it to its field, or a factor of zero."""
    for addend in range(len(fields) - 1):
        if fields[addend + 1, WORD] == word:
            return addend, 1 << fields[addend + 1, SHIFT]
    return 0, 0


@part
def _add_rows(
    codes: Codes, rows: RowIndices, words: Ints, features: Ints, offsets: Ints, cells: Ints
) -> None:
    """Add each row's pair of `words` to the cell of its code, for up to four features."""
    one, two = uint64(1), uint64(2)
    if len(features) < 4:
        for feature in features:
            column, own = codes[feature], cells[2 * offsets[feature] :]
            for i in range(uint64(len(rows))):
                add_pair(own, two * column[rows[i]], (words[two * i], words[two * i + one]))
        return
    a, b, c, d = features[0], features[1], features[2], features[3]
    codes_a, codes_b, codes_c, codes_d = codes[a], codes[b], codes[c], codes[d]
    cells_a, cells_b = cells[2 * offsets[a] :], cells[2 * offsets[b] :]
    cells_c, cells_d = cells[2 * offsets[c] :], cells[2 * offsets[d] :]
    for i in range(uint64(len(rows))):
        row, addend = rows[i], (words[two * i], words[two * i + one])
        code_a, code_b, code_c, code_d = codes_a[row], codes_b[row], codes_c[row], codes_d[row]
        add_pair(cells_a, two * code_a, addend)
        add_pair(cells_b, two * code_b, addend)
        add_pair(cells_c, two * code_c, addend)
        add_pair(cells_d, two * code_d, addend)


@kernel((LAYOUT, *types_of("i8[:, :, ::1], i8[:, ::1], i8[:, :, ::1], b1")), allocates=False)
def _move_sums(layout: Layout, cells: Ints, fields: Ints, histograms: Ints, is_alike: bool) -> None:
    """Add the cells to the histograms, whose `fields` may differ, and leave the cells zero."""
    for slot in range(len(cells)):
        for feature in layout.features[slot]:
            start, end = 2 * layout.offsets[feature], 2 * layout.offsets[feature + 1]
            for which in range(0 if is_alike else len(fields)):
                word, to_word = layout.fields[which, WORD], fields[which, WORD]
                shift, width = layout.fields[which, SHIFT], layout.fields[which, WIDTH]
                source, target = cells[slot, word // 2], histograms[slot, to_word // 2]
                for cell in range(start, end, 2):
                    amount = read_field(source[cell + word % 2], shift, width)
                    target[cell + to_word % 2] += amount << fields[which, SHIFT]
            for pair in range(cells.shape[1]):
                source, target = cells[slot, pair], histograms[slot, pair]
                if is_alike:
                    for at in range(uint64(start), uint64(end)):
                        target[at] += source[at]
                for at in range(uint64(start), uint64(end)):
                    source[at] = 0
