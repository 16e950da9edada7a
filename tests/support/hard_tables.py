"""Seeded problems made to set engines apart: extreme values, odd names and ties everywhere."""

import math
import random
import sys
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

from tests.support.random_tables import VALUES, draw, skewed_names, with_target

_HUGE, _TINY = sys.float_info.max, sys.float_info.min
_TEXTS = ["", "\0", "a", "a\0", "a\0b", "'", '"', "''", "\\", "\n", "a\r\nb", "%", "^a.*$", "木"]
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

NAMES = [
    *("unit price", "select", 'a"b', "O'Brien", "line\nbreak", "^x.*$", "*", "a.b", "{0}", "%s"),
    *("node", "rows", "weight", "target", "leaf", "prediction", "literal", "len", "in0", "木", " "),
]
FEW_VALUES = VALUES | {
    "subnormals": pa.array([-_TINY, -1e-320, -5e-324, -0.0, 0.0, 5e-324, 1e-323, _TINY]),
    "zeros": pa.array([-0.0, 0.0]),
    "all extremes": pa.array([-math.inf, -_HUGE, -0.0, 5e-324, _HUGE, math.inf, -math.nan]),
    "only NaN": pa.array([math.nan]),
    "only NULL": pa.nulls(1),
    "only NULL strings": pa.nulls(1, pa.string()),
    "only NULL integers": pa.nulls(1, pa.int64()),
    "constant": pa.array([7]),
    "float16": pa.array([-65504.0, -0.0, 0.0, 0.1, 1.0, math.inf, math.nan], pa.float16()),
    "uint8": pa.array([0, 1, 127, 128, 254, 255], pa.uint8()),
    "uint32": pa.array([0, 2**31 - 1, 2**31, 2**32 - 1], pa.uint32()),
    "wide integer": pa.array([1 - 10**38, -(2**64), -1, 2**64, 10**38 - 1], pa.decimal128(38, 0)),
    "all fraction": pa.array(
        [Decimal(f"{n}e-38") for n in (1 - 10**38, -1, 0, 2, 10**38 - 1)], pa.decimal128(38, 38)
    ),
    "date64": pa.array([day * 86_400_000 for day in (-3, 0, 1, 20_000)], pa.date64()),
    "time[ms]": pa.array([0, 1, 4, 1_000, 86_399_999], pa.time32("ms")),
    "time[ns]": pa.array([0, 1, 4, 1_000, 10**9, 86_400 * 10**9 - 1], pa.time64("ns")),
    "odd strings": pa.array(_TEXTS),
    "dictionary": pa.array(_TEXTS[::-1]).dictionary_encode(),
    **{
        f"timestamp[{unit}, {zone}]": pa.array(
            [-second - 1, -1, 0, 3, second, 1_699_162_200 * second, 1_699_165_800 * second + 1],
            pa.timestamp(unit, zone),
        )
        for unit, second in _PER_SECOND.items()
        for zone in (None, "UTC", "America/New_York", "+05:30")
    },
}
# Columns of more distinct values than bins: a type, and how to draw one value.
MANY_VALUES = {
    "any double": (pa.float64(), lambda rng: rng.uniform(-1, 1) * 2.0 ** rng.randint(-1074, 1023)),
    "any subnormal": (pa.float64(), lambda rng: rng.randint(-99, 99) * 5e-324),
    "near the largest": (pa.float64(), lambda rng: rng.uniform(-1, 1) * _HUGE),
    "offset": (pa.float64(), lambda rng: 1e9 + rng.random() / 1000),
    "sentinels": (pa.float32(), lambda rng: rng.choice([rng.gauss(), 0.0, -999.0, math.inf])),
    "any int64": (pa.int64(), lambda rng: rng.randrange(-(2**63), 2**63)),
    "top of int64": (pa.int64(), lambda rng: 2**63 - rng.randint(1, 200)),
    "any uint64": (pa.uint64(), lambda rng: rng.randrange(2**64)),
    "any decimal": (
        pa.decimal128(38, 7),
        lambda rng: Decimal(f"{rng.randrange(1 - 10**38, 10**38)}e-7"),
    ),
    "any instant": (pa.timestamp("ns", "UTC"), lambda rng: rng.randrange(-(2**62), 2**62)),
    "any day": (pa.date32(), lambda rng: rng.randrange(-700_000, 2_900_000)),
}
WEIGHTS = [
    pa.array([0, 1, 1, 2, 7]),
    pa.array([0.1, 0.3, 1 / 3, 2.5]),
    pa.array([1e-12, 0.1, 1.0, 1e12]),
    pa.array([1e-100, 1.0, 1e100]),
    pa.array([1, 2**53 + 1, 2**63 - 1]),
    pa.array([Decimal("0.01"), Decimal("1.10"), Decimal("99999999999999999999.99")]),
]
REGRESSION_TARGETS = [
    pa.array([0, 1, 2, 3]),
    pa.array([-0.7, 0.1, 0.2, 0.3]),
    pa.array([1e9 + 0.001 * step for step in range(4)]),
    pa.array([0.25, 1.1, 2.3, 9_999_999_999.0]),
    pa.array([-1e150, -0.0, 1e-150, 1e150]),
    pa.array([5e-324, 1e-140, 3e-140, -7e-140]),
    pa.array([-(2**63), -1, 2**53 + 1, 2**63 - 1]),
    pa.array([0, 1, 2**63, 2**64 - 1], pa.uint64()),
    VALUES["wide decimal"],
]
LABELS = ["int64", "uint64", "boolean", "odd strings", "wide decimal", "date", "timestamp[ns]"]


class Problem(NamedTuple):
    table: pa.Table
    """Its target is y."""
    weight: str | None
    parameters: dict


def hard_problem(seed):
    rng = random.Random(seed)
    rows = rng.choice([8, 40, 150, 400])
    columns = [_column(rng, rows) for _ in range(rng.randint(1, 5))]
    columns.append(rng.choice(columns))  # every gain of this column is tied
    table = pa.table(dict(zip(rng.sample(NAMES, len(columns)), columns, strict=True)))
    parameters = _parameters(rng, table.schema)
    table = table.append_column("y", _target(rng, table, parameters["criterion"]))
    if rng.random() < 0.5:
        return Problem(table, None, parameters)
    return Problem(table.append_column("w", draw(rng, rng.choice(WEIGHTS), rows)), "w", parameters)


def _column(rng, rows):
    missing, roll = rng.choice([0, 0, 0.1, 0.5]), rng.random()
    if roll < 0.1:
        return skewed_names(rng, rng.choice([20, 600]), rows, missing)
    if roll < 0.4:
        kind, value = rng.choice(list(MANY_VALUES.values()))
        return draw(rng, pa.array([value(rng) for _ in range(rows)], kind), rows, missing)
    return draw(rng, rng.choice(list(FEW_VALUES.values())), rows, missing)


def _target(rng, table, criterion):
    if criterion == "squared_error":
        values = rng.choice(REGRESSION_TARGETS)
    else:
        values = FEW_VALUES[rng.choice(LABELS)]
        values = values.take(rng.sample(range(len(values)), min(len(values), rng.choice([2, 5]))))
    levels = with_target(rng, table, len(values))["y"].to_pylist()
    levels[-1] = rng.choice([levels[-1], None])
    return values.take(levels)


def _parameters(rng, schema):
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    numbers = [field.name for field in schema if any(test(field.type) for test in is_number)]
    parameters = {
        "criterion": rng.choice(["entropy", "gini", "squared_error"]),
        "max_depth": rng.choice([2, 3, 5]),
        "max_bins": rng.choice([None, None, 2, 3, 5, 16]),
        "min_samples_leaf": rng.choice([1, 1, 3]),
        "min_weight_fraction_leaf": rng.choice([0, 0, 0, 0.1]),
        "min_samples_category": rng.choice([1, 3, 10]),
        "categorical_features": [name for name in numbers if rng.random() < 0.25],
    }
    if parameters["criterion"] != "squared_error":
        parameters["class_weight"] = rng.choice([None, None, "balanced"])
    return parameters
