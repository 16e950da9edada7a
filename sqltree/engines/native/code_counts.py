"""Counting the staged rows by each feature's codes, for a model's profile."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy import uint64

from sqltree.engines.native.blocks import Block
from sqltree.engines.native.jit import CodeKernel, Codes, Ints, types_of
from sqltree.engines.native.table import CODES, BlockTable
from sqltree.training.plan import Plan


def count_codes(
    table: BlockTable, plan: Plan, sizes: Sequence[int], unless: str | None
) -> list[dict[int, int]]:
    """As `StagedRows.count_codes`."""
    count, divisors = _COUNT.load(table.code_type), np.array(sizes, np.int64)
    lengths = [
        coding.last_code // size + 2 for coding, size in zip(plan.codings, sizes, strict=False)
    ]
    starts = np.cumsum([0, *lengths])

    def count_blocks(blocks: Iterator[Block]) -> Ints:
        counts = np.zeros(starts[-1], np.int64)
        for block in blocks:
            codes = block.read(CODES)
            if unless is not None:
                codes = codes.compress(block.read(unless) == 0, axis=1)
            count(codes, divisors, starts, counts)
        return counts

    totals = np.sum(table.workspace.workers.share(count_blocks, table.blocks), axis=0)
    return [
        {group: rows for group, rows in enumerate(own.tolist()) if rows}
        for own in np.split(totals, starts[1:-1])
    ]


def _count(codes: Codes, sizes: Ints, starts: Ints, counts: Ints) -> None:
    for feature in range(len(sizes)):
        own, size = counts[starts[feature] :], uint64(sizes[feature])
        if size == uint64(1):  # the usual case, which a division would slow severalfold
            for code in codes[feature]:
                own[code] += 1
        else:
            for code in codes[feature]:
                own[(uint64(code) + size - uint64(1)) // size] += 1


_COUNT = CodeKernel(_count, types_of("i8[::1], i8[::1], i8[::1]"))
