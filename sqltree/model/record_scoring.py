"""Scores records by the plain walk or by the walk over arrays, whichever costs less."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.model.array_walk import ArrayWalk
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.model.per_model import once_per_model
from sqltree.model.records import Row, exposure_of, read_rows, walk_row

# A path is the way of one row through one tree.
_MIN_PATHS = 12  # for fewer, NumPy's calls cost more than they save
_NODES_PER_PATH = 4  # laying out this many nodes takes about as long as one plain path
_BLOCK_CELLS = 2**15  # the arrays of a block of rows stay in the processor's cache


@dataclass
class _Usage:
    """Arrays are laid out once plain walks have cost as much, so a first record does not wait.

    There is no lock: a race can only move that moment, or lay the arrays out twice.
    """

    paths_left: int
    walk: ArrayWalk | None = None


@once_per_model
def _usage_of(model: Model) -> _Usage:
    return _Usage(sum(len(tree.nodes) for tree in model.trees) // _NODES_PER_PATH)


def score_records(
    model: Model, records: Sequence[Mapping[str, object]], outputs: Sequence[Output]
) -> NDArray[Any]:
    """A row for each record and a column for each output: leaves, or scores and any exposure."""
    rows = read_rows(model, records)
    walk = _choose_walk(model, len(rows) * len(model.trees))
    if walk is None or not walk.can_code(rows):
        return np.array([walk_row(model, row, outputs) for row in rows]).reshape(-1, len(outputs))
    size = max(_BLOCK_CELLS // len(model.trees), 1)
    if len(rows) <= size:
        return _score_block(model, walk, rows, outputs)
    blocks = (rows[start : start + size] for start in range(0, len(rows), size))
    return np.concatenate([_score_block(model, walk, block, outputs) for block in blocks])


def _choose_walk(model: Model, paths: int) -> ArrayWalk | None:
    """None stands for the plain walk."""
    if paths < _MIN_PATHS:
        return None
    usage = _usage_of(model)
    if usage.walk is None:
        usage.paths_left -= paths
        if usage.paths_left < 0:
            usage.walk = ArrayWalk(model)
    return usage.walk


def _score_block(
    model: Model, walk: ArrayWalk, rows: Sequence[Row], outputs: Sequence[Output]
) -> NDArray[Any]:
    leaves = walk.find_leaves(rows)
    scores = None
    columns: list[object] = []
    for output in outputs:
        if output.reading is OutputKind.SCORE:
            if scores is None:
                scores = walk.add_up(leaves)
            columns.append(scores[output.index])
        elif output.reading is OutputKind.LEAF:
            columns.append([output.values[leaf] for leaf in walk.node_ids(leaves, output.index)])
        else:
            columns.append([exposure_of(model, row) for row in rows])
    return np.ascontiguousarray(np.array(columns).T)
