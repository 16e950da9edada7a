"""Two columns whose sums are hard to get right, and those sums in plain Python."""

import itertools
import math
import random
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa

from tests.support.everywhere import ROUTES

_LARGEST = sys.float_info.max
_EXTREMES = [0.0, 5e-324, 1.0, 1e290, 2.0**970, _LARGEST / 2, 1e308, _LARGEST, math.inf]
_ROWS = 40


def _integers(low, high, arrow_type):
    return lambda rng: pa.array([rng.randrange(low, high) for _ in range(_ROWS)], arrow_type)


def _decimals(digits, scale):
    def draw(rng):
        units = (rng.randrange(1 - 10**digits, 10**digits) for _ in range(_ROWS))
        return pa.array([Decimal(f"{n}e-{scale}") for n in units], pa.decimal128(digits, scale))

    return draw


def _floats(dtype):
    return lambda rng: pa.array(np.array([rng.uniform(-1, 1) for _ in range(_ROWS)], dtype))


_SIDES = {
    "float32": (_floats(np.float32), _floats(np.float32)),
    "int16": (_integers(-(2**15), 2**15, pa.int16()),) * 2,
    "int64": (_integers(-(2**63), 2**63, pa.int64()),) * 2,
    "short decimals": (_decimals(9, 2), _decimals(15, 7)),
    "long decimals": (_decimals(18, 4), _decimals(38, 24)),
    "decimal and float": (_decimals(6, 5), _floats(np.float64)),
    "wide integers": (_integers(2**63, 2**64, pa.uint64()), _decimals(21, 0)),
}


def _drawn(left, right):
    rng = random.Random(0)
    columns = {"a": left(rng), "b": right(rng)}
    gaps = {"a": np.arange(_ROWS) % 9 == 0, "b": np.arange(_ROWS) % 13 == 0}
    return pa.table(
        {
            name: pa.array(column.to_pylist(), column.type, mask=gaps[name])
            for name, column in columns.items()
        }
    )


def _extremes():
    values = [None, math.nan, *_EXTREMES, *(-value for value in _EXTREMES)]
    a, b = zip(*itertools.product(values, repeat=2), strict=True)
    return pa.table({"a": a, "b": b})


TABLES = {name: _drawn(*sides) for name, sides in _SIDES.items()} | {"extremes": _extremes()}


def paired(table, left, operator, right):
    """The pair's value in each row; None where it is missing."""
    a, b = (
        [math.nan if v is None else float(v) for v in table[n].to_pylist()] for n in (left, right)
    )
    results = (x + y if operator == "+" else x - y for x, y in zip(a, b, strict=True))
    return [None if math.isnan(result) else result for result in results]


def predict_everywhere(estimator, table):
    """What `predict` gives on the table, once records and the exports have given the same."""
    predictions = estimator.predict(table).tolist()
    assert estimator.predict(table.to_pylist()).tolist() == predictions
    for name in ("DuckDB SQL", "Polars expression"):
        assert ROUTES[name](estimator, table).predictions == predictions, name
    return predictions
