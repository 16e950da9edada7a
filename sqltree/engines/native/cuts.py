"""The loops of the split search: listing the cuts of a histogram, and keeping the best few.

A *run* is the cuts of one node and feature, for one order of its codes and one side for missing
values. It has a cut after each code that has rows. The cuts of many runs lie end to end in the
same arrays, where the criterion's own formula scores them.
"""

import numpy as np
from numpy import uint64

from sqltree.engines.native.jit import Floats, Ints, kernel

START, END, POOLED_START, MIN_ROWS = range(4)
"""The columns of a table of features: where its cells start and end in a histogram, where they
start among the pooled cells, and the rows that a category needs to stay out of the pool. For an
ordered feature the last two are -1."""
NODE, FEATURE, ORDERING, MISSING_LEFT, SAW_MISSING, FIRST_CUT, END_CUT = range(7)
"""The columns of a table of runs. A table of `wanted` searches has only the first three."""
_ROWS = 0  # the first sum


@kernel("void(i8[:, :, ::1], i8[:, ::1], i8[:, :, ::1])")
def pool_categories(histograms: Ints, features: Ints, pooled: Ints) -> None:
    """Copy the categories' cells, with each node's rare ones added to the last, which is the pool.

    `pooled` is zero at first, and is indexed by sum, node and cell.
    """
    for node in range(len(histograms)):
        for feature in range(len(features)):
            start, pooled_start = features[feature, START], features[feature, POOLED_START]
            if pooled_start < 0:
                continue
            last = features[feature, END] - start - 1
            for code in range(1, last + 1):
                rows = histograms[node, _ROWS, start + code]
                if rows:
                    cell = last if rows < features[feature, MIN_ROWS] else code
                    source, target = start + code, pooled_start + cell
                    for which in range(len(pooled)):
                        pooled[which, node, target] += histograms[node, which, source]


@kernel(
    "(i8[:, :, ::1], i8[:, ::1], i8[:, :, ::1], f8[:, :, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1],"
    " i8[::1])"
)
def list_cuts(
    histograms: Ints,
    features: Ints,
    pooled: Ints,
    means: Floats,
    wanted: Ints,
    left: Ints,
    right: Ints,
    codes: Ints,
) -> tuple[int, Ints]:
    """List the cuts of as many `wanted` searches as fit. Gives how many it took, and their runs.

    For each cut it fills in the `left` and `right` sums, and in `codes` the last code to its left.
    """
    runs = np.empty((2 * min(len(wanted), len(codes)), END_CUT + 1), np.int64)
    taken = found = first = 0
    while taken < len(wanted):
        node, feature = wanted[taken, NODE], wanted[taken, FEATURE]
        ordering = wanted[taken, ORDERING]
        start, end = features[feature, START], features[feature, END]
        if first + 2 * (end - start) > len(codes):
            break
        pooled_start = features[feature, POOLED_START]
        is_pooled = pooled_start >= 0

        # List the present codes that have rows. Each is written, and kept only if it has some,
        # since a branch would be mispredicted.
        rows = pooled[_ROWS, node, pooled_start:] if is_pooled else histograms[node, _ROWS, start:]
        last = uint64(first)
        for code in range(uint64(1), uint64(end - start)):
            codes[last] = code
            last += uint64(rows[code] > 0)
        order = codes[first:last]
        if is_pooled:  # a stable sort, so that equal means stay in the order of their codes
            keys = means[ordering, node, pooled_start:][order]
            order[:] = order[np.argsort(keys, kind="mergesort")]

        # The first run has missing values on the right. If there are any, a second has them left.
        size, saw_missing = len(order), histograms[node, _ROWS, start] > 0
        for which in range(len(left)):
            histogram = histograms[node, which, start:]
            cells = pooled[which, node, pooled_start:] if is_pooled else histogram
            lefts, rights = left[which, first:], right[which, first:]
            present, missing, n = 0, histogram[0], uint64(size)
            for i in range(n):
                present += cells[uint64(order[i])]
                lefts[i] = present
            for i in range(n):
                rights[i] = present + missing - lefts[i]
            if saw_missing:
                for i in range(n):
                    lefts[n + i], rights[n + i] = lefts[i] + missing, present - lefts[i]

        taken += 1
        if not size:
            continue
        for missing_left in range(2 if saw_missing else 1):
            if missing_left:
                for i in range(size):
                    codes[first + i] = order[i]
            runs[found, NODE], runs[found, FEATURE] = node, feature
            runs[found, ORDERING], runs[found, MISSING_LEFT] = ordering, missing_left
            runs[found, SAW_MISSING] = saw_missing
            runs[found, FIRST_CUT], runs[found, END_CUT] = first, first + size
            found += 1
            first += size
    return taken, runs[:found]


@kernel("i8[:, ::1](i8[:, ::1], f8[::1], f8[::1], b1, f8[::1])")
def find_near_best(
    runs: Ints, scores: Floats, errors: Floats, has_zero_floor: bool, bars: Floats
) -> Ints:
    """The run and position of each cut that could be its node's best, given the rounding errors.

    A node's *bar* is its greatest score less error so far, which this raises. A cut could be the
    best if its score plus error reaches the bar. One that is not allowed has a score of NaN, for
    which every comparison is false.
    """
    reaches = np.empty(len(runs))  # each run's greatest score plus error
    for run in range(len(runs)):
        bar, reach = bars[runs[run, NODE]], -np.inf
        for cut in range(uint64(runs[run, FIRST_CUT]), uint64(runs[run, END_CUT])):
            low, high = scores[cut] - errors[cut], scores[cut] + errors[cut]
            bar = low if low > bar else bar
            reach = high if high > reach else reach
        bars[runs[run, NODE]], reaches[run] = bar, reach
    found, count = np.empty((len(scores), 2), np.int64), 0
    for run in range(len(runs)):
        bar, reach_of_zeros = bars[runs[run, NODE]], -np.inf
        if reaches[run] < bar:
            continue
        for cut in range(runs[run, FIRST_CUT], runs[run, END_CUT]):
            reach = scores[cut] + errors[cut]
            if not reach >= bar:
                continue
            # Of the cuts that score zero only the first to reach the bar can be chosen, and a pure
            # node has thousands. A later one is kept only if it would reach a higher bar.
            if has_zero_floor and scores[cut] <= errors[cut]:
                if reach <= reach_of_zeros:
                    continue
                reach_of_zeros = reach
            found[count, 0], found[count, 1] = run, cut
            count += 1
    return found[:count]
