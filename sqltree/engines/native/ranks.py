"""Finding where numbers lie among sorted bounds, which is how they get their codes."""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from sqltree.engines.native.jit import Codes, Floats, Ints, kernel

_VALUES_AT_ONCE = 1_024


def pad_for_search(bounds: list[Any], greatest: float) -> list[Any]:
    """Fill up to one fewer than a power of two, as `find_ranks` needs."""
    return bounds + [greatest] * (2 ** len(bounds).bit_length() - 1 - len(bounds))


def find_ranks(values: NDArray[Any], bounds: NDArray[Any], first: int) -> Codes:
    """For each value, `first` plus the number of bounds below it. NaN gets 0."""
    codes = np.empty(len(values), np.uint32)
    _rank(values, bounds, first, codes)
    return codes


# The `True` lets the values be read-only, as Arrow's are.
@kernel(
    *(
        f"void(Array({values}, 1, 'C', True), {bounds}[::1], u4, u4[::1])"
        for values, bounds in (("f8", "f8"), ("f4", "f4"), ("i8", "i8"))
    ),
    allocates=False,
)
def _rank(values: Floats | Ints, bounds: Floats | Ints, first: int, codes: Codes) -> None:
    """A binary search that takes each step for many values at once, and so needs no branch."""
    for start in range(0, len(values), _VALUES_AT_ONCE):
        some, ranks = values[start : start + _VALUES_AT_ONCE], codes[start:]
        for at in range(uint64(len(some))):
            ranks[at] = 0
        step = uint64(len(bounds) + 1) >> uint64(1)
        while step:
            for at in range(uint64(len(some))):
                ranks[at] += step * uint64(bounds[ranks[at] + step - uint64(1)] < some[at])
            step >>= uint64(1)
        for at in range(uint64(len(some))):
            is_nan = some[at] != some[at]
            ranks[at] = 0 if is_nan else ranks[at] + first
