"""Counting rows into histograms, which is where boosting spends most of its time.

A histogram has a row for each sum, and a column, or *cell*, for each code of each feature. While
a thread counts, it packs a cell's sums side by side into 64-bit words, so that one 128-bit addition
to a *pair* of words usually serves them all. Before a packed sum can overflow it is unpacked into
the shared histogram. The sums are integers, so neither the threads nor the blocks can change them.

Several nodes are counted in one pass. A node's *slot* is its position among them.
"""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.native.intrinsics import add_pair, prefetch
from sqltree.engines.native.jit import CODE_TYPES, Codes, Ints, RowIndices, kernel
from sqltree.engines.native.routing import SEGMENT_END, SEGMENT_NODE
from sqltree.training.binning.codings import Coding

UNPACKED, PACKED = range(2)
"""The rows of `cell_offsets`."""
_WORD, _SHIFT, _WIDTH = range(3)
"""The columns of `assign_fields`."""

_HEADROOM_BITS = 18
"""A packed cell holds the sums of fewer than `2 ** _HEADROOM_BITS` rows."""
_MOST_ROWS_IN_A_BLOCK = 2**16
_TILE_ROWS, _TILE_FEATURES = 2048, 32
_AHEAD = 8  # how many rows early a row's codes are fetched from memory
_STRIDE = 260
"""The packed cells of a one-byte feature. With 256, the cells of equal codes would compete for the
same places in the processor's cache."""
_NO_NARROW, _NO_WIDE = np.empty((0, 0), np.int32), np.empty((0, 0), np.int64)


class Layout(NamedTuple):
    """Where each sum of each code is kept while some nodes are counted."""

    fields: Ints
    """From `assign_fields`."""
    features: Ints
    """For each slot, the features to count, in ascending order."""
    offsets: Ints
    """From `cell_offsets`."""


def code_type(codings: Sequence[Coding]) -> np.dtype[Any]:
    """The narrowest unsigned type that holds the codes of every feature."""
    return np.min_scalar_type(max(coding.last_code for coding in codings))


def cell_offsets(codings: Sequence[Coding], features: range) -> Ints:
    """Where each feature's cells start, and where the last one's end.

    The row `UNPACKED` is for a histogram, and the row `PACKED` for a thread's own cells.
    """
    sizes = np.zeros((2, features.stop + 1), np.int64)
    sizes[:, features.start + 1 :] = [codings[feature].last_code + 1 for feature in features]
    if code_type(codings) == np.uint8:
        sizes[PACKED, features.start + 1 :] = _STRIDE
    return sizes.cumsum(axis=1)


def assign_fields(addend_bits: Sequence[int]) -> Ints:
    """Give each sum a field of bits in a packed cell, in the first word that has room for it.

    The result has a row for the count of rows and then one for each addend, which holds the
    field's word, its lowest bit in that word, and its width.
    """
    fields = [(0, 0, _HEADROOM_BITS)]
    bits_used = [_HEADROOM_BITS]  # of each word
    for bits in addend_bits:
        width = min(64, bits + 1 + _HEADROOM_BITS)  # the one more bit is the sign
        if all(used + width > 64 for used in bits_used):
            bits_used.append(0)
        word = next(word for word, used in enumerate(bits_used) if used + width <= 64)
        fields.append((word, bits_used[word], width))
        bits_used[word] += width
    return np.array(fields, np.int64)


class Counter:
    """One thread's packed cells. Call `start`, then `count` for each block, then `flush`."""

    def __init__(self) -> None:
        self._memory = np.zeros(0, np.int64)  # `flush` leaves it zero, so it can be used again

    def start(self, histograms: Ints, lock: threading.Lock, layout: Layout) -> None:
        """`histograms` has one for each slot. Other threads add to them too, under the `lock`."""
        self._histograms = histograms
        self._lock = lock
        self._layout = layout
        slots = len(layout.features)
        pairs = int(layout.fields[:, _WORD].max()) // 2 + 1
        shape = (slots, pairs, 2 * int(layout.offsets[PACKED, -1]))
        size = math.prod(shape)
        if size > len(self._memory):
            self._memory = np.zeros(size, np.int64)
        self._cells = self._memory[:size].reshape(shape)
        self._packed_rows = np.zeros(slots, np.int64)
        """For each slot, how many rows its packed cells hold."""

    def count(
        self, codes: Codes, addends: NDArray[Any], order: RowIndices, segments: Ints, slots: Ints
    ) -> None:
        """Count a block's rows. `slots` is by node number, and -1 for a node that is not wanted."""
        # One kernel takes addends of both widths, since two would take twice as long to compile.
        narrow, wide = (addends, _NO_WIDE) if addends.itemsize == 4 else (_NO_NARROW, addends)
        block = codes, narrow, wide, order, segments, slots
        fullest = _count(*block, *self._layout, self._cells, self._packed_rows)
        could_overflow_at = 2**_HEADROOM_BITS - _MOST_ROWS_IN_A_BLOCK
        if fullest >= could_overflow_at:
            self.flush(could_overflow_at)

    def flush(self, min_rows: int = 1) -> None:
        """Move to the histograms the sums of each slot that holds at least so many rows."""
        with self._lock:
            _unpack(self._histograms, min_rows, *self._layout, self._cells, self._packed_rows)


@numba.njit  # type: ignore[untyped-decorator]
def _pack(addends: NDArray[Any], rows: RowIndices, fields: Ints, pair: int, packed: Ints) -> None:
    """Add the rows' addends to `packed`, for those whose fields are in this pair of words."""
    for addend in range(len(addends)):
        word, shift = fields[addend + 1, _WORD], fields[addend + 1, _SHIFT]
        if word // 2 == pair:
            for i in range(uint64(len(rows))):
                packed[word % 2, i] += np.int64(addends[addend, rows[i]]) << shift


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _add_tile(
    codes: Codes, rows: RowIndices, packed: Ints, features: Ints, offsets: Ints, cells: Ints
) -> None:
    """Add each row's `packed` pair of words to the cell of its code, for each of the features."""
    count, row_size, two = uint64(len(rows)), uint64(codes.shape[1]), uint64(2)
    first, last = uint64(features[0]), uint64(features[-1])
    first_word = uint64(2 * offsets[PACKED, features[0]])
    # Adjacent one-byte features have evenly spaced cells, so they go four at a time.
    is_evenly_spaced = codes.itemsize == 1 and last - first == uint64(len(features) - 1)
    in_fours = uint64(len(features) // 4 * 4 if is_evenly_spaced else 0)
    for i in range(count):
        ahead = rows[min(i + uint64(_AHEAD), count - uint64(1))] * row_size
        prefetch(codes, ahead + first)
        prefetch(codes, ahead + last)
        row, addend, word = rows[i], (packed[0, i], packed[1, i]), first_word
        for feature in range(first, first + in_fours, uint64(4)):
            code0, code1 = codes[row, feature], codes[row, feature + uint64(1)]
            code2, code3 = codes[row, feature + uint64(2)], codes[row, feature + uint64(3)]
            add_pair(cells, word + two * code0, addend)
            add_pair(cells, word + two * code1 + uint64(2 * _STRIDE), addend)
            add_pair(cells, word + two * code2 + uint64(4 * _STRIDE), addend)
            add_pair(cells, word + two * code3 + uint64(6 * _STRIDE), addend)
            word += uint64(8 * _STRIDE)
        for rest in range(in_fours, uint64(len(features))):
            other = uint64(features[rest])
            add_pair(cells, two * (uint64(offsets[PACKED, other]) + codes[row, other]), addend)


# Parts of the signatures: from `narrow_addends` to `slots`, and from `fields` to the end.
_BLOCK_TYPES = "i4[:, ::1], i8[:, ::1], u2[::1], i8[:, ::1], i8[::1]"
_COUNTER_TYPES = "i8[:, ::1], i8[:, ::1], i8[:, ::1], i8[:, :, ::1], i8[::1]"


@kernel(*(f"i8({code}[:, ::1], {_BLOCK_TYPES}, {_COUNTER_TYPES})" for code in CODE_TYPES))
def _count(
    codes: Codes,
    narrow_addends: NDArray[np.int32],
    wide_addends: Ints,
    order: RowIndices,
    segments: Ints,
    slots: Ints,
    fields: Ints,
    features: Ints,
    offsets: Ints,
    cells: Ints,
    packed_rows: Ints,
) -> int:
    """Add a block's rows to the packed cells. Gives the most rows that any slot then holds.

    It takes a tile of rows and features at a time, so that their cells stay in the cache.
    """
    packed = np.empty((2, _TILE_ROWS), np.int64)
    for segment in range(len(segments)):
        slot = slots[segments[segment, SEGMENT_NODE]]
        if slot < 0:
            continue
        start = segments[segment - 1, SEGMENT_END] if segment else 0
        end = segments[segment, SEGMENT_END]
        packed_rows[slot] += end - start
        for tile in range(start, end, _TILE_ROWS):
            rows = order[tile : min(tile + _TILE_ROWS, end)]
            for pair in range(cells.shape[1]):
                counted = 1 if pair == 0 else 0  # the count is in the first word's lowest bits
                for i in range(uint64(len(rows))):
                    packed[0, i], packed[1, i] = counted, 0
                _pack(narrow_addends, rows, fields, pair, packed)
                _pack(wide_addends, rows, fields, pair, packed)
                target = cells[slot, pair]
                for first in range(0, features.shape[1], _TILE_FEATURES):
                    some = features[slot, first : first + _TILE_FEATURES]
                    _add_tile(codes, rows, packed, some, offsets, target)
    return int(packed_rows.max())


@kernel(f"void(i8[:, :, ::1], i8, {_COUNTER_TYPES})")
def _unpack(
    histograms: Ints,
    min_rows: int,
    fields: Ints,
    features: Ints,
    offsets: Ints,
    cells: Ints,
    packed_rows: Ints,
) -> None:
    """Move the sums of each slot that has `min_rows` from its packed cells to its histogram.

    A negative sum has borrowed from the field above it. So the lowest field of a word is taken
    first, and subtracting it gives back what it borrowed.
    """
    for slot in range(len(packed_rows)):
        if packed_rows[slot] < min_rows:
            continue
        packed_rows[slot] = 0
        for field in range(len(fields)):
            word, shift, width = fields[field, _WORD], fields[field, _SHIFT], fields[field, _WIDTH]
            packed, sums = cells[slot, word // 2], histograms[slot, field]
            # Shifting a field to the top of the word and back down extends its sign.
            up, down = 64 - width - shift, 64 - width
            mask = (1 << width) - 1 if field == 0 else -1  # but the count of rows has no sign
            for feature in features[slot]:
                start, end = offsets[UNPACKED, feature], offsets[UNPACKED, feature + 1]
                source, target = packed[2 * offsets[PACKED, feature] + word % 2 :], sums[start:]
                for code in range(uint64(end - start)):
                    value = (source[uint64(2) * code] << up >> down) & mask
                    target[code] += value
                    source[uint64(2) * code] -= value << shift
