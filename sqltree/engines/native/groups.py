"""Summarizing the staged rows by group, which is how boosting finds quantiles."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy import uint64

from sqltree.engines.native.blocks import Block
from sqltree.engines.native.jit import Floats, Ints, kernel
from sqltree.engines.native.program import Program
from sqltree.engines.native.workers import Workers
from sqltree.training.protocol import GroupSummaries


def summarize_groups(
    program: Program, addends: int, groups: int, blocks: Sequence[Block], workers: Workers
) -> GroupSummaries:
    """`program` computes each row's group, its value, and then so many `addends`."""

    def summarize(some: Iterator[Block]) -> tuple[Floats, Floats, Ints]:
        lowest, highest = np.full(groups, np.inf), np.full(groups, -np.inf)
        sums = np.zeros((addends, groups), np.int64)
        for block in some:
            row_groups, values = np.empty(block.rows, np.int64), np.empty(block.rows)
            terms = np.empty((addends, block.rows), np.int64)
            program.run(block.rows, block.read, [row_groups, values, *terms])
            _add_rows(row_groups, values, terms, lowest, highest, sums)
        return lowest, highest, sums

    lows, highs, thread_sums = zip(*workers.share(summarize, blocks), strict=True)
    lowest, highest = np.min(lows, axis=0), np.max(highs, axis=0)
    with_rows = np.flatnonzero(lowest <= highest)
    sums = np.sum(thread_sums, axis=0)[:, with_rows]
    return GroupSummaries(with_rows, lowest[with_rows], highest[with_rows], list(sums))


@kernel("void(i8[::1], f8[::1], i8[:, ::1], f8[::1], f8[::1], i8[:, ::1])")
def _add_rows(
    groups: Ints, values: Floats, addends: Ints, lowest: Floats, highest: Floats, sums: Ints
) -> None:
    for row in range(uint64(len(groups))):
        if groups[row] >= 0:
            group = uint64(groups[row])
            lowest[group] = min(lowest[group], values[row])
            highest[group] = max(highest[group], values[row])
            for addend in range(uint64(len(addends))):
                sums[addend, group] += addends[addend, row]
