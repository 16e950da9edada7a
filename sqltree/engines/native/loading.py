"""Turning the batches of staged rows that DuckDB streams into blocks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from sqltree.engines.native.blocks import Block, MemoryBudget
from sqltree.engines.native.counting import code_type
from sqltree.engines.native.interpreter import narrow_into
from sqltree.engines.native.jit import Codes
from sqltree.errors import InputError
from sqltree.training.plan import Plan

CODES = "codes"
"""The name of a block's array of codes, which is indexed by row and then by feature."""

_TRANSPOSED_CODES = 2**17  # at a time, so that both layouts stay in the cache
_CHANGED = "the input changed while it was being read; try again once nothing writes to it"


def load_blocks(
    batches: Iterable[pa.RecordBatch], plan: Plan, budget: MemoryBudget, directory: Path
) -> tuple[list[Block], dict[str, bool]]:
    """The blocks, and whether each column beside the codes holds doubles."""
    blocks: list[Block] = []
    holds_floats = {}
    for batch in batches:
        block = Block(batch.num_rows, budget, directory / f"block{len(blocks)}")
        block.write(CODES, _codes_by_row(batch, plan))
        for name in set(batch.column_names).difference(plan.code_names):
            holds_floats[name] = pa.types.is_floating(batch[name].type)
            write_column(block, name, _values(batch[name]).astype(column_type(holds_floats[name])))
        blocks.append(block)
    if sum(block.rows for block in blocks) != plan.statistics.weighting.rows:
        raise InputError(_CHANGED)
    return blocks, holds_floats


def column_type(holds_floats: bool) -> DTypeLike:
    """The type in which a column beside the codes is computed."""
    return np.float64 if holds_floats else np.int64


def write_column(block: Block, name: str, values: NDArray[Any]) -> None:
    """Keep a column beside the codes, as 32-bit integers if that loses nothing."""
    narrow = block.buffer(name, values.shape, np.int32)
    block.write(name, narrow if narrow_into(values, narrow) else values)


def _codes_by_row(batch: pa.RecordBatch, plan: Plan) -> Codes:
    """The codes with each row's side by side, since a histogram reads them together."""
    columns = [_values(batch[name]) for name in plan.code_names]
    # The compiled loops check no bounds, so no code may be beyond what the survey found.
    for column, coding in zip(columns, plan.codings, strict=True):
        if column.max() > coding.last_code:
            raise InputError(_CHANGED)
    by_feature = np.stack(columns, dtype=code_type(plan.codings), casting="unsafe")
    codes = np.empty(by_feature.shape[::-1], by_feature.dtype)
    step = 1 + _TRANSPOSED_CODES // len(columns)
    for start in range(0, len(codes), step):
        codes[start : start + step] = by_feature[:, start : start + step].T
    return codes


def _values(column: pa.Array) -> Codes:
    if column.null_count:
        raise InputError(_CHANGED)
    return np.asarray(column)
