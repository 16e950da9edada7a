"""Converts an engine's counts of grid cells, quantiles or groups of rows from Arrow to arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.binning.sampling import Quantiles
from sqltree.training.protocol import GroupSummaries
from sqltree.training.weighting import Weighting


def read_cells(table: pa.Table, grids: Sequence[Grid], weighting: Weighting) -> Iterator[Cells]:
    """The cells of each grid. The cell of missing values has a NULL `low`.

    The columns are `feature` (an index into `grids`), `low`, `high`, and `weight0` and so on, which
    are the limbs of the summed weight.
    """
    present = table.filter(table["low"].is_valid())
    with_missing = set(table.filter(table["low"].is_null())["feature"].to_pylist())
    columns = {name: _as_numpy(present[name]) for name in present.column_names}
    limbs = [values for name, values in columns.items() if name.startswith("weight")]
    weights = join_weights(limbs, weighting)
    for index in range(len(grids)):
        rows = np.flatnonzero(columns["feature"] == index)
        rows = rows[np.argsort(columns["low"][rows])]
        lows, highs = columns["low"][rows], columns["high"][rows]
        yield Cells(lows, highs, weights[rows], has_missing=index in with_missing)


def join_weights(limbs: Sequence[NDArray[Any]], weighting: Weighting) -> NDArray[np.float64]:
    """The weights of some cells, from the sums of their limbs."""
    weights = np.zeros(len(limbs[0]))
    for limb in reversed(limbs):
        weights = weights * 2.0**weighting.limbs.width + limb
    return weights


def read_quantiles(table: pa.Table, features: int, rows: int) -> Iterator[Quantiles]:
    """The columns are a feature's index, its number of keys, a key and the rows up to that."""
    feature, distinct, keys, rows_up_to = map(np.asarray, table.columns)
    for index in range(features):
        own = np.flatnonzero(feature == index)
        own = own[np.argsort(rows_up_to[own])]
        yield Quantiles(rows, int(distinct[own].max(initial=0)), keys[own], rows_up_to[own])


def read_groups(table: pa.Table) -> GroupSummaries:
    """The columns are in the order of the fields. The group -1 is left out."""
    columns = list(map(np.asarray, table.columns))
    rows = np.argsort(columns[0])[np.count_nonzero(columns[0] < 0) :]
    groups, lowest, highest, *sums = (column[rows] for column in columns)
    return GroupSummaries(groups.astype(np.int64), lowest, highest, sums)


def _as_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    if pa.types.is_decimal(column.type):
        return np.array([int(value) for value in column.to_pylist()], dtype=object)
    return np.asarray(column)
