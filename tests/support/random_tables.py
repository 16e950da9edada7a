"""Seeded tables with few distinct values, so that ties and missing values turn up in most nodes."""

import math
import random
import sys
from decimal import Decimal

import pyarrow as pa

_HUGE = sys.float_info.max
_SECONDS = [-86_400, -3, 0, 1, 4, 60, 1_700_000_000, 1_700_000_003]
_CLOCK = [0, 1, 4, 1_000, 4_000, 10**6, 4 * 10**6, 10**9, 4 * 10**9, 7 * 10**9 + 10**6]

# Neighbours are chosen to catch a midpoint that rounds the wrong way, overflows or loses bits.
VALUES = {
    "int8": pa.array([-128, -7, -4, -1, 0, 3, 126, 127], pa.int8()),
    "int64": pa.array([-(2**63), -(2**63) + 3, -5, 2**53, 2**53 + 1, 2**63 - 4, 2**63 - 1]),
    "uint64": pa.array([0, 3, 2**63 - 1, 2**63, 2**63 + 3, 2**64 - 2, 2**64 - 1], pa.uint64()),
    "float32": pa.array([-0.7, -0.0, 0.0, 0.1, 0.2, 0.3, 2.0**24, 3e38, math.nan], pa.float32()),
    "float64": pa.array([-2.5, -0.0, 0.0, 0.1, 0.7, 1e9, 1e9 + 0.001, math.nan]),
    "adjacent floats": pa.array([-5e-324, 0.0, 5e-324, *(1 + k * 2.0**-52 for k in range(4))]),
    "huge floats": pa.array([-_HUGE, -1.5e308, -1e-300, 1e308, 1.5e308, _HUGE]),
    "infinities": pa.array([-math.inf, -1.5, 2.0, math.inf, math.nan]),
    "only infinities": pa.array([-math.inf, math.inf]),
    "decimal": pa.array(
        map(Decimal, ["-999.99", "-0.04", "-0.01", "0.00", "0.03", "1.00", "2.00", "999.99"]),
        pa.decimal128(5, 2),
    ),
    "wide decimal": pa.array(
        [Decimal(f"{n}e-10") for n in (1 - 10**38, -3, 0, 10**30, 10**30 + 3, 10**38 - 1)],
        pa.decimal128(38, 10),
    ),
    "boolean": pa.array([False, True]),
    "date": pa.array([-700_000, -4, -1, 0, 3, 19_000, 19_001, 2_900_000], pa.date32()),
    "time[s]": pa.array([0, 1, 4, 3_600, 86_399], pa.time32("s")),
    "time[us]": pa.array([0, 3, 1_000, 4_000, 10**6, 4 * 10**6, 86_399_999_999], pa.time64("us")),
    "timestamp[s]": pa.array(_SECONDS, pa.timestamp("s")),
    "timestamp[ms]": pa.array([-3_000, -3, 0, 3, 1_000, 4_000, 10**14], pa.timestamp("ms")),
    "timestamp[ns]": pa.array(
        [-4, -1, *(1_700_000_000 * 10**9 + ticks for ticks in _CLOCK)], pa.timestamp("ns")
    ),
    "zoned timestamp": pa.array(
        [second * 10**6 for second in _SECONDS] + [3, 2_000], pa.timestamp("us", "Asia/Kolkata")
    ),
    "string": pa.array(["", "A", "B", "a", "a ", "á", "O'Brien", "NULL", "\uff5e", "\U0001f600"]),
}


def draw(rng, values, rows, missing=0.0):
    """`rows` of the given values, of which about the share `missing` is NULL."""
    picks = [None if rng.random() < missing else rng.randrange(len(values)) for _ in range(rows)]
    return values.take(pa.array(picks, pa.int64()))


def skewed_names(rng, count, rows, missing=0.0):
    """Strings of which a few are common and most are rare."""
    names = [f"n{number}" for number in rng.sample(range(count), count)]
    picks = rng.choices(names, [1 / rank for rank in range(1, count + 1)], k=rows)
    return pa.array([None if rng.random() < missing else name for name in picks], pa.string())


def with_target(rng, columns, levels, noise=0.3):
    """A table whose column y, in `range(levels)`, depends on its first columns and on chance."""
    table = pa.table(columns)
    totals = [0] * len(table)
    for column in table.columns[:3]:
        effects = {}
        for row, value in enumerate(map(str, column)):
            totals[row] += effects.setdefault(value, rng.randrange(levels))
    y = [rng.randrange(levels) if rng.random() < noise else total % levels for total in totals]
    return table.append_column("y", pa.array(y))


def mixed_table(seed, rows, levels):
    """Random kinds of column, a column of names, a target y and dyadic weights w, some zero."""
    rng = random.Random(seed)
    columns = [
        draw(rng, VALUES[kind], rows, rng.choice([0, 0.1, 0.4]))
        for kind in [*rng.sample(sorted(VALUES), 3), "string"]
    ]
    columns.append(skewed_names(rng, 30, rows, rng.choice([0, 0.1])))
    rng.shuffle(columns)
    table = with_target(rng, {f"x{index}": column for index, column in enumerate(columns)}, levels)
    return table.append_column("w", pa.array(rng.choices([0, 0.25, 1, 1, 1.5, 2, 7], k=rows)))
