"""Turning a batch's keys into the codes that the staged rows hold."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sqltree.engines.native.jit import Codes, Floats, Ints
from sqltree.engines.native.keys import Keys
from sqltree.engines.native.ranks import find_ranks, pad_for_search
from sqltree.model.columns import Field, Kind
from sqltree.training.binning.codings import MISSING, Bins, Listed


def make_coder(coding: Bins | Listed, field: Field) -> Callable[[Keys], Codes]:
    if not isinstance(coding, Bins):
        key_type = {Kind.STRING: pa.large_string(), Kind.FLOAT: pa.float64()}.get(field.usable_kind)
        return partial(
            _find_listed, pa.array(coding.keys, key_type or pa.int64()), coding.last_code
        )
    # A key is in a bin or beyond it if it is above the greatest key that is below the bin.
    if field.kind is Kind.FLOAT:
        below = [math.nextafter(low, -math.inf) for low in coding.lows[1:]]
        doubles = np.array(pad_for_search(below, math.inf), np.float64)
        return partial(_find_float_bins, doubles, _round_down_to_singles(doubles))
    below = [low - 1 for low in coding.lows[1:]]
    return partial(_find_integer_bins, np.array(pad_for_search(below, 2**63 - 1), np.int64))


def _round_down_to_singles(doubles: Floats) -> NDArray[np.float32]:
    """Bounds that a 32-bit float is above just if it is above these. They are quicker to search."""
    with np.errstate(over="ignore"):
        nearest = doubles.astype(np.float32)
    return np.where(nearest > doubles, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _find_float_bins(doubles: Floats, singles: NDArray[np.float32], keys: Keys) -> Codes:
    return find_ranks(keys.values, singles if keys.values.itemsize == 4 else doubles, MISSING + 1)


def _find_integer_bins(bounds: Ints, keys: Keys) -> Codes:
    codes = find_ranks(keys.widen(), bounds, MISSING + 1)
    return codes if keys.is_present is None else codes * keys.is_present


def _find_listed(listed: pa.Array, pool: int, keys: Keys) -> Codes:
    distinct = pa.array(keys.widen()) if keys.dictionary is None else keys.dictionary
    codes: Codes = (pc.index_in(distinct, listed).fill_null(pool - 1).to_numpy() + 1).view(
        np.uint32
    )
    if keys.dictionary is not None:
        codes = np.append(codes, np.uint32(MISSING)).take(keys.values)  # it may have been empty
    is_present = keys.find_present()
    return codes if is_present is None else codes * is_present
