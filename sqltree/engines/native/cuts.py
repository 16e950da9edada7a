"""The loops of the split search: listing a histogram's cuts, scoring them, and keeping the best.

A feature's present codes are put in order, and there is a cut after each. Missing values go right
in those cuts. If the node has any, as many cuts follow in which they go left. The sums of the cuts
are written to columns, where the interpreter scores them by the criterion's own formula.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from sqltree.engines.native.interpreter import interpret
from sqltree.engines.native.intrinsics import by_address
from sqltree.engines.native.jit import Flags, Floats, Ints, kernel, part, record_type, types_of
from sqltree.engines.native.packing import SHIFT, WIDTH, WORD, read_field

START, END, ORDERINGS, MIN_ROWS = range(4)
"""The columns of a table of features: where its cells start and end, in how many orders it is cut,
and the rows that a category needs to stay out of the pool. The last is 0 for an ordered feature."""

COLUMNS = (
    "noise", "lower_bound", "upper_bound", "smoothing", "direction", "score", "tolerance",
    "penalty", "mean", "position", "categories", "ordering",
)  # fmt: skip
"""The columns that the programs read and write. The left and the right sums follow them."""
NOISE, LOWER, UPPER, SMOOTHING, DIRECTION, SCORE, ERROR, PENALTY, MEAN = range(9)
_POSITION, _CATEGORIES, _ORDERING, FIRST_SUM = range(9, 13)

NODE, FEATURE, ORDERING, POSITION, MISSING_LEFT, NEXT_POSITION, SAW_MISSING = range(7)
ORDER_START, ORDER_END, FOUND_SCORE, FOUND_ERROR, FOUND_PENALTY, LEFT_SUMS = range(7, 13)
"""The columns of a table of candidates. Three hold doubles, and the left sums take the rest."""


class Search(NamedTuple):
    """What one thread searches with. The programs are bound to its `columns`."""

    features: Ints
    smoothing: Floats
    directions: Floats
    """Each feature's. It is empty if no feature has a constraint."""
    has_zero_floor: bool
    plain_program: Ints
    smoothed_program: Ints
    mean_program: Ints
    registers: Ints
    columns: Ints
    codes: Ints
    """The codes of the feature that was listed last, in order."""
    pooled: Ints
    """Its cells, if it has categories, with the rare ones moved to the pool."""
    reaches: Floats
    """For each feature, the greatest score plus error of one node's cuts."""


SEARCH = record_type(
    Search,
    "i8[:, ::1], f8[::1], f8[::1], b1, i8[:, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1],"
    " i8[::1], i8[:, ::1], f8[::1]",
)


class Found(NamedTuple):
    """Room for candidates."""

    candidates: Ints
    orders: Ints
    """The categories of each candidate that has any, in order."""
    used: Ints
    """How many entries of those two arrays are filled."""


FOUND = record_type(Found, "i8[:, ::1], i8[::1], i8[::1]")


@part
def fill(column: Ints | Floats, count: int, value: float) -> None:
    for at in range(uint64(count)):
        column[at] = value


@part
def _pool(search: Search, cells: Ints, feature: int, row_mask: int) -> None:
    """Copy a feature's cells, with its rare categories added to the last, which is the pool."""
    start, end = search.features[feature, START], search.features[feature, END]
    counts, pool = cells[0, 2 * start :], 2 * (end - start - 1)
    for pair in range(len(cells)):
        source, target = cells[pair, 2 * start :], search.pooled[pair]
        fill(target, pool + 2, 0)
        for cell in range(0, pool + 2, 2):
            is_rare = cell > 0 and counts[cell] & row_mask < search.features[feature, MIN_ROWS]
            into = pool if is_rare else cell
            target[into] += source[cell]
            target[into + 1] += source[cell + 1]


@part
def _sort_categories(search: Search, fields: Ints, size: int, feature: int, ordering: int) -> None:
    """Sort the listed codes by their means. Those with equal means stay in order."""
    ints, floats, codes = search.columns, search.columns.view(np.float64), search.codes
    for which in range(len(fields)):
        word, shift, width = fields[which, WORD], fields[which, SHIFT], fields[which, WIDTH]
        cells, own = search.pooled[word // 2, word % 2 :], ints[FIRST_SUM + which]
        total = read_field(cells[0], shift, width)
        for at in range(size):
            own[at] = read_field(cells[2 * codes[at]], shift, width)
            total += own[at]
        fill(ints[FIRST_SUM + len(fields) + which], size, total)
    fill(floats[SMOOTHING], size, search.smoothing[feature])
    fill(ints[_ORDERING], size, ordering)
    interpret(search.mean_program, search.registers, size, search.registers)  # it sums nothing
    _merge_sort(floats[MEAN], codes, floats[SCORE], ints[_POSITION], size)


@part
def _merge_sort(
    keys: Floats, items: Ints, spare_keys: Floats, spare_items: Ints, size: int
) -> None:
    """A stable sort of the items by their keys. Numba's own takes seconds to compile."""
    width, one, count = uint64(1), uint64(1), uint64(size)
    while width < count:
        for at in range(count):
            spare_keys[at], spare_items[at] = keys[at], items[at]
        for start in range(uint64(0), count - width, width + width):
            middle, end = start + width, min(start + width + width, count)
            left, right, to = uint64(start), uint64(middle), uint64(start)
            while left < middle and right < end:
                takes_right = uint64(spare_keys[right] < spare_keys[left])
                source = left + (right - left) * takes_right  # a branch would be mispredicted
                keys[to], items[to] = spare_keys[source], spare_items[source]
                left, right, to = left + one - takes_right, right + takes_right, to + one
            for rest in range(middle - left):  # what remains on the right is in place already
                keys[to + rest] = spare_keys[left + rest]
                items[to + rest] = spare_items[left + rest]
        width += width


@part
def _list_codes(cells: Ints, row_mask: int, codes: Ints) -> int:
    """List the present codes that have rows, and count them."""
    size = uint64(0)
    # Each is written, and kept only if it has rows, since a branch would be mispredicted.
    for code in range(uint64(1), uint64(len(cells) // 2)):
        codes[size] = code
        size += uint64(cells[uint64(2) * code] & row_mask > 0)
    return np.int64(size)  # type: ignore[return-value]


@part
def _sum_sides(search: Search, cells: Ints, first: int, fields: Ints, size: int, cuts: int) -> None:
    """Fill in the left and right sums of each cut. The feature's words start at `first`."""
    codes, running, count = search.codes, search.columns[MEAN], uint64(size)
    summed_word, so_far = -1, 0
    for which in range(len(fields)):
        word, shift, width = fields[which, WORD], fields[which, SHIFT], fields[which, WIDTH]
        words = cells[word // 2, first + word % 2 :]
        if word != summed_word:  # fields that share a word share its running sum
            summed_word, so_far = word, 0
            for at in range(count):
                so_far += words[uint64(2 * codes[at])]
                running[at] = so_far
        left = search.columns[FIRST_SUM + which]
        right = search.columns[FIRST_SUM + len(fields) + which]
        present, missing = read_field(so_far, shift, width), read_field(words[0], shift, width)
        for at in range(count):
            on_left = read_field(running[at], shift, width)
            left[at], right[at] = on_left, present + missing - on_left
        for at in range(uint64(cuts - size)):
            left[count + at], right[count + at] = left[at] + missing, present - left[at]


@part
def _score_cuts(search: Search, node: Floats, feature: int, size: int, cuts: int) -> None:
    """Fill in each cut's score. `node` has its `NOISE`, `LOWER` and `UPPER`."""
    ints, floats = search.columns, search.columns.view(np.float64)
    if len(search.directions) and size:
        fill(floats[LOWER], cuts, node[LOWER])
        fill(floats[UPPER], cuts, node[UPPER])
        fill(floats[DIRECTION], cuts, search.directions[feature])
        # The cut after the last code only parts present from missing values.
        floats[DIRECTION, size - 1] = floats[DIRECTION, cuts - 1] = 0
    program = search.plain_program
    if search.smoothing[feature] > 0:
        program = search.smoothed_program
        fill(floats[NOISE], cuts, node[NOISE])
        fill(ints[_CATEGORIES], cuts, size)
        for cut in range(cuts):
            ints[_POSITION, cut] = 1 + (cut if cut < size else cut - size)
    interpret(program, search.registers, cuts, search.registers)


@part
def _score_feature(
    search: Search, histogram: Ints, fields: Ints, node: Floats, feature: int, ordering: int
) -> tuple[int, int]:
    """List and score a feature's cuts. Gives the numbers of its codes and of its cuts."""
    first, end = 2 * search.features[feature, START], 2 * search.features[feature, END]
    row_mask, has_categories = (1 << fields[0, WIDTH]) - 1, search.features[feature, MIN_ROWS] > 0
    cells = histogram
    if has_categories:
        _pool(search, histogram, feature, row_mask)
        cells, first, end = search.pooled, 0, end - first
    size = _list_codes(cells[0, first:end], row_mask, search.codes)
    if has_categories:
        _sort_categories(search, fields, size, feature, ordering)
    cuts = 2 * size if cells[0, first] & row_mask else size
    _sum_sides(search, cells, first, fields, size, cuts)
    _score_cuts(search, node, feature, size, cuts)
    return size, cuts


@part
def _is_repeat(search: Search, cut: int, candidates: Ints) -> bool:
    """Whether one of these candidates has the cut's sums, or scores zero as the cut does."""
    floats, doubles = search.columns.view(np.float64), candidates.view(np.float64)
    is_zero = search.has_zero_floor and floats[SCORE, cut] <= floats[ERROR, cut]
    for row in range(len(candidates)):
        is_alike = doubles[row, FOUND_SCORE] <= doubles[row, FOUND_ERROR]
        if not is_zero:
            is_alike = True
            for which in range(candidates.shape[1] - LEFT_SUMS):
                if candidates[row, LEFT_SUMS + which] != search.columns[FIRST_SUM + which, cut]:
                    is_alike = False
        if is_alike:
            return True
    return False


@part
def _keep_cut(search: Search, found: Found, feature: int, size: int, cut: int) -> bool:
    """Add a cut to the candidates, as far as it is known here. False if there is no room."""
    count, order_start = found.used[0], found.used[1]
    has_categories = search.features[feature, MIN_ROWS] > 0
    order_end = order_start + (size if has_categories else 0)
    if count == len(found.candidates) or order_end > len(found.orders):
        return False
    row, at = found.candidates[count], cut % size
    row[FEATURE], row[MISSING_LEFT] = feature, cut >= size
    row[POSITION] = at + 1 if has_categories else search.codes[at]
    row[NEXT_POSITION] = 0
    if at + 1 < size:
        row[NEXT_POSITION] = at + 2 if has_categories else search.codes[at + 1]
    row[ORDER_START], row[ORDER_END] = order_start, order_end
    for index in range(order_end - order_start):
        found.orders[order_start + index] = search.codes[index]
    row[FOUND_SCORE], row[FOUND_ERROR] = search.columns[SCORE, cut], search.columns[ERROR, cut]
    row[FOUND_PENALTY] = search.columns[PENALTY, cut]
    for which in range(len(row) - LEFT_SUMS):
        row[LEFT_SUMS + which] = search.columns[FIRST_SUM + which, cut]
    found.used[0], found.used[1] = count + 1, order_end
    return True


@kernel(
    (SEARCH, *types_of("i8[:, :, ::1], i8[:, ::1], i8[::1], f8[:, ::1], b1[:, ::1]"), FOUND),
    allocates=False,
)
def search_nodes(
    search: Search,
    histograms: Ints,
    fields: Ints,
    slots: Ints,
    nodes: Floats,
    allowed: Flags,
    found: Found,
) -> bool:
    """Add each node's candidates, in the order that settles ties. False if there is no room.

    `slots` says which histogram each of the `nodes` has, and `allowed` which features it may use.
    A node's *bar* is its greatest score less error, and a cut could be the best if its score plus
    error reaches that. One that is not allowed scores NaN, for which every comparison is false.
    """
    floats = search.columns.view(np.float64)
    scores, errors, reaches = floats[SCORE], floats[ERROR], search.reaches
    for node in range(len(slots)):
        histogram, numbers = histograms[slots[node]], nodes[node]
        bar, first = -np.inf, found.used[0]
        for feature in range(len(reaches)):
            reach = -np.inf
            for ordering in range(search.features[feature, ORDERINGS] * allowed[node, feature]):
                size, cuts = _score_feature(search, histogram, fields, numbers, feature, ordering)
                for cut in range(uint64(cuts)):
                    low, high = scores[cut] - errors[cut], scores[cut] + errors[cut]
                    bar = low if low > bar else bar
                    reach = high if high > reach else reach
            reaches[feature] = reach

        # Few features reach the bar, so scoring those again costs less than keeping every cut.
        for feature in range(len(reaches)):
            if reaches[feature] < bar or bar == -np.inf:
                continue
            for ordering in range(search.features[feature, ORDERINGS]):
                size, cuts = _score_feature(search, histogram, fields, numbers, feature, ordering)
                for at in range(size):
                    for side in range(2 if cuts > size else 1):
                        cut = at + side * size
                        if not scores[cut] + errors[cut] >= bar:
                            continue
                        if _is_repeat(search, cut, found.candidates[first : found.used[0]]):
                            continue
                        if not _keep_cut(search, found, feature, size, cut):
                            return False
                        kept = found.candidates[found.used[0] - 1]
                        kept[NODE], kept[ORDERING], kept[SAW_MISSING] = node, ordering, cuts > size
    return True


call_search_nodes = by_address(search_nodes)
