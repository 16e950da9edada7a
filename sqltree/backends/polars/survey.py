"""The queries that look at the key columns before anything is staged."""

import math
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from sqltree.backends.polars.algebra import POLARS
from sqltree.model.columns import Field
from sqltree.training.grid import Grid
from sqltree.training.keys import TARGET, WEIGHT, as_double
from sqltree.training.weighting import Weighting


def summary(keys: pl.LazyFrame, weight_field: Field | None) -> pl.LazyFrame:
    """One row, with the fields of a `Summary`."""
    if weight_field is None:
        return keys.select(rows=pl.len(), positive=pl.len(), kept=pl.col(TARGET).count())
    weight = pl.col(WEIGHT)
    kept = pl.when(weight > 0, pl.col(TARGET).is_not_null()).then(weight)
    return keys.with_columns(as_double(POLARS, WEIGHT, weight_field).alias(WEIGHT)).select(
        rows=pl.len(),
        positive=(weight > 0).sum(),
        kept=kept.count(),
        bad_weights=pl.len() - weight.is_between(0, math.inf, closed="left").sum(),
        fractional_weights=(kept > kept.floor()).sum(),
        lightest=kept.min(),
        heaviest=kept.max(),
    )


def value_counts(kept: pl.LazyFrame, name: str, most: int) -> pl.LazyFrame:
    """Rows of (key, rows)."""
    counts = kept.group_by(name).len().drop_nulls()
    return counts.sort("len", name, descending=[True, False]).head(most)


def cell_counts(
    kept: pl.LazyFrame, grids: Sequence[Grid], weighting: Weighting
) -> list[pl.LazyFrame]:
    """For each grid, rows of (low, high, weight limbs...). The missing keys have a null low."""
    limbs = [] if weighting.is_uniform else weighting.limbs.split(POLARS, weighting.units(POLARS))
    weights = {f"weight{i}": limb for i, limb in enumerate(limbs)}
    weighed = kept.with_columns(**weights)
    totals = {name: pl.col(name).sum() for name in weights} or {"weight0": pl.len()}
    counts = []
    for grid in grids:
        key = pl.col(grid.column)
        place = {f"place{i}": term for i, term in enumerate(grid.place(POLARS))}
        cells = weighed.group_by(**place).agg(low=key.min(), high=key.max(), **totals)
        counts.append(cells.drop(*place))
    return counts


def as_arrow(cells: pl.DataFrame) -> pa.Table:
    """One grid's `cell_counts`, as `read_cells` takes them."""
    table = cells.cast({pl.Int128: pl.Decimal(38, 0)}).with_columns(feature=0).to_arrow()
    return table
