"""Arrow's columns as NumPy's arrays, for a fit and for scoring."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.engines.native.jit import Codes
from sqltree.training.binning.codings import MISSING


def stored_integers(values: pa.Array) -> NDArray[np.int64]:
    """The stored integers, of which those of missing values are arbitrary."""
    if pa.types.is_decimal(values.type):
        return raw_memory(values, "i8", 2)[::2].copy()  # the low word of each
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    sign = "u" if pa.types.is_unsigned_integer(values.type) else "i"
    return np.asarray(raw_memory(values, f"{sign}{values.type.byte_width}"), np.int64)


def raw_memory(values: pa.Array, dtype: str, per_value: int = 1) -> NDArray[Any]:
    """The array's own memory. `to_numpy` would give floats or objects, which round or are slow."""
    start, end = values.offset * per_value, (values.offset + len(values)) * per_value
    return np.frombuffer(values.buffers()[1], dtype, end)[start:]


def expand_dictionary(codes: Codes, indices: pa.Array) -> Codes:
    """Each row's code, from the `codes` of a dictionary's values and each row's index in it."""
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(len(codes))
        codes = np.append(codes, np.uint32(MISSING))
    positions: NDArray[np.integer] = indices.to_numpy()
    return codes.take(positions)
