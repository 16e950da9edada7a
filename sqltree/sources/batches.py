"""The size of a batch of rows, and what is counted in one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from sqltree.sources.arrow_types import plain_type

BATCH_ROWS = 65_536

Cuts: TypeAlias = Mapping[str, Sequence[float]]
"""For each of some columns of numbers, the bounds up to which its values are counted."""


class CutCounts(NamedTuple):
    rows: int
    counts: Mapping[str, Sequence[int]]
    """For each column, how many of its values are at most each of its cuts."""


def count_batch(batch: pa.RecordBatch, cuts: Cuts) -> CutCounts:
    counts = {}
    for name, bounds in cuts.items():
        column = batch[name]
        doubles = column.cast(plain_type(column.type)).cast(pa.float64(), safe=False)
        values = doubles.to_numpy(zero_copy_only=False)
        counts[name] = [int((values <= bound).sum()) for bound in bounds]
    return CutCounts(batch.num_rows, counts)


def has_values(column: pa.Array) -> bool:
    """Whether it holds anything but NULL and NaN."""
    return bool(column.is_null(nan_is_null=True).false_count)
