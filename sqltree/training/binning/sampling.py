"""Chooses the bins of a large table's floats from a sample, which spares a count of each column.

A row is in the sample if a hash of its own values is low, so the sample does not depend on the
order of the rows or on the engine. A column that the sample cannot speak for is counted in full.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, Layer, Layers, T, absolute, total
from sqltree.model.columns import Field, Kind
from sqltree.training.binning.bins import group_cells
from sqltree.training.binning.codings import Bins
from sqltree.training.binning.direct_lookup import propose_clamped_lookups
from sqltree.training.binning.grid import Cells, round_to_bits
from sqltree.training.draws import PRIME, TAKEN, draw_threshold, salt
from sqltree.training.keys import threshold_between
from sqltree.training.weighting import Weighting


class KeySample(NamedTuple):
    """Which rows to sample, and how finely to summarize their keys."""

    layers: Layers
    """They compute `TAKEN`. A missing key may be NULL or NaN for them."""
    limit: int
    """No more rows are taken."""
    points: int
    """About how many quantiles of each column are wanted."""


class Quantiles(NamedTuple):
    """One column of a sample, in a form that an engine can compute without giving up any row.

    With a *step* of `distinct // points`, or 1, it has every step-th of the distinct keys from the
    lowest on, the highest, and each that is in at least a step's worth of rows.
    """

    rows: int
    """Of the whole sample, missing keys included."""
    distinct: int
    keys: NDArray[np.float64]
    rows_up_to: NDArray[np.int64]
    """For each of the `keys`, the rows with that key or a lower one."""


SampleKeys: TypeAlias = Callable[[Sequence[str], KeySample, Weighting], Mapping[str, Quantiles]]

MAX_ROWS_COUNTED = 1_000_000
SAMPLE_ROWS = 200_000
_COLUMNS_PER_SAMPLE = 16
_MIN_VALUES_PER_BIN = 16
_POINTS_PER_BIN = 32
_DEVIATIONS = 5  # by which a fair sample's size may miss

# The hash that picks the sample. Changing any of these would change large tables' bins.
_HUGE = 1e290  # a larger key counts as zero, so that the sum stays finite
_TINY = 1e-290  # keeps a sum of zero from being a divisor
_HIGH_BITS = 26  # of the 53 in a double. The hash is made of the others
_LOW_BITS_SCALE = 2.0**56  # the rest is under 2 ** -26 of the whole, and so becomes 30 bits


def find_sampled_bins(
    sample_keys: SampleKeys, fields: Mapping[str, Field], max_bins: int, weighting: Weighting
) -> dict[str, Bins]:
    """Bins for the key columns that a sample can stand for. The others are left out."""
    min_values = _MIN_VALUES_PER_BIN * max_bins
    if weighting.rows <= MAX_ROWS_COUNTED or min_values > SAMPLE_ROWS / 2:
        return {}
    if not weighting.is_uniform:  # a sample could miss a few rows that hold most of the weight
        return {}
    floats = [name for name, field in fields.items() if field.kind is Kind.FLOAT]
    max_miss = math.ceil(_DEVIATIONS * math.sqrt(SAMPLE_ROWS))
    found = {}
    for start in range(0, len(floats), _COLUMNS_PER_SAMPLE):
        names = floats[start : start + _COLUMNS_PER_SAMPLE]
        layers = partial(_draw_rows, names, SAMPLE_ROWS / weighting.rows)
        sample = KeySample(layers, SAMPLE_ROWS + max_miss, _POINTS_PER_BIN * max_bins)
        for name, column in sample_keys(names, sample, weighting).items():
            # Equal rows are taken or left together. If there are many, the size gives them away.
            if abs(column.rows - SAMPLE_ROWS) >= max_miss:
                break
            if column.distinct >= min_values:
                weights = np.diff(column.rows_up_to, prepend=0).astype(np.float64)
                cells = Cells(column.keys, column.keys, weights, has_missing=True)
                found[name] = _build_bins(name, fields[name], cells, max_bins)
    return found


def find_quantiles_of(keys: NDArray[np.float64], points: int) -> Quantiles:
    """For an engine in this process, which can hand over a sample's keys. A missing one is NaN."""
    present = keys[~np.isnan(keys)] + 0.0  # adding zero turns -0.0 into 0.0
    values, counts = np.unique(present, return_counts=True)
    step = max(len(values) // points, 1)
    is_kept = counts >= step
    is_kept[::step] = is_kept[-1:] = True
    return Quantiles(len(keys), len(values), values[is_kept], counts.cumsum()[is_kept])


def _draw_rows(names: Sequence[str], share: float, a: Algebra[T]) -> Iterator[Layer[T]]:
    """Hash the low bits of a weighted sum of the keys, which costs little for each key."""
    terms = []
    for index, key in enumerate(map(a.column, names)):
        ordinary = a.where(absolute(key) < a.constant(_HUGE), key, a.constant(0.0))
        terms.append(ordinary * a.constant(1 + salt(index) / PRIME))
    yield {"mixed": absolute(total(terms)) + a.constant(_TINY)}
    mixed = a.column("mixed")
    high_bits = round_to_bits(a, mixed, _HIGH_BITS)
    low_bits = absolute(mixed - high_bits) / mixed * a.constant(_LOW_BITS_SCALE)
    draw = a.remainder(a.whole(a.floor(low_bits)) * a.constant(salt("sample")), PRIME)
    yield {TAKEN: draw < a.constant(draw_threshold(share))}


def _build_bins(column: str, field: Field, cells: Cells, max_bins: int) -> Bins:
    """The table has keys that the sample lacks, so each bin reaches to the next."""
    values = cells.lows
    lookups = propose_clamped_lookups(column, cells)
    first_cells, lookup, slots = group_cells(cells, lookups, max_bins)
    # The cells on either side of each gap between two bins.
    before, after = first_cells[1:] - 1, first_cells[1:]
    if lookup:
        last_slots = (slots[before] + slots[after]) // 2
        lookup = lookup.with_bins(last_slots)
        bin_ends = lookup.find_greatest_keys(last_slots, values[before], values[after])
    else:
        gaps = zip(values[before].tolist(), values[after].tolist(), strict=True)
        bin_ends = np.array([threshold_between(low, high, field) for low, high in gaps])
    lows = np.append(values[0], np.nextafter(bin_ends, math.inf) + 0.0)
    highs = np.append(bin_ends, values[-1])
    return Bins(tuple(lows.tolist()), tuple(highs.tolist()), has_missing=True, lookup=lookup)
