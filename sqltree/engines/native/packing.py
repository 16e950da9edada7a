"""How a histogram packs its sums, so that one 128-bit addition usually adds a row to a cell.

A histogram has a *cell* for each code of each feature. A cell's sums lie side by side in 64-bit
words, each in a *field* of bits, and the words go in *pairs*. A histogram is indexed by pair, and
then by twice the cell plus the word. Packed cells can be added and subtracted as they are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sqltree.engines.native.jit import Ints, part
from sqltree.training.binning.codings import Coding

WORD, SHIFT, WIDTH = range(3)
"""The columns of a table of fields, which has a row for each sum. The first sum counts rows."""


class Packing(NamedTuple):
    """The fields of one tree's histograms."""

    fields: Ints
    thread_fields: Ints
    """Those in which a thread counts. In a large table they are narrower, to need fewer pairs."""
    blocks_at_once: int
    """How many blocks a thread can count before its fields could overflow."""


def choose_packing(block_bounds: Sequence[int], blocks: int) -> Packing:
    """`block_bounds` has, for each sum, the most that one block's absolute values add up to."""
    fields = thread_fields = _assign_fields(block_bounds, blocks)
    if count_pairs(fields) > 1:
        fewest_pairs = count_pairs(_assign_fields(block_bounds, 1))
        while count_pairs(thread_fields) > fewest_pairs:
            blocks //= 2
            thread_fields = _assign_fields(block_bounds, blocks)
    return Packing(fields, thread_fields, blocks)


def count_pairs(fields: Ints) -> int:
    return int(fields[:, WORD].max()) // 2 + 1


def cell_offsets(codings: Sequence[Coding], features: range) -> Ints:
    """By feature, where its cells start. The entry after the last of these is where they end."""
    sizes = np.zeros(features.stop + 1, np.int64)
    sizes[features.start + 1 :] = [codings[feature].last_code + 1 for feature in features]
    return sizes.cumsum()


def _assign_fields(block_bounds: Sequence[int], blocks: int) -> Ints:
    """Give each sum a field, in the first word that has room for it."""
    fields, bits_used = [], [0]
    for bound in block_bounds:
        width = min(64, (bound * blocks).bit_length() + 1)  # the one more bit is the sign
        if all(used + width > 64 for used in bits_used):
            bits_used.append(0)
        word = next(word for word, used in enumerate(bits_used) if used + width <= 64)
        fields.append((word, bits_used[word], width))
        bits_used[word] += width
    return np.array(fields, np.int64)


@part
def read_field(word: int, shift: int, width: int) -> int:
    """The sum in one field of a word.

    A negative sum below it has borrowed from it, which rounding gives back. Shifting the field to
    the top of the word and down again extends its sign.
    """
    half = 1 << (shift - 1) if shift else 0
    return (word + half) << (64 - width - shift) >> (64 - width)
