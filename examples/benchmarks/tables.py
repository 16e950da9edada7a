"""The synthetic table that the benchmark trains on.

Twenty features: twelve float32 (f8 and f9 heavy-tailed, f10 and f11 a tenth NULL), four integers
and four skewed strings. `y` is a binary label and `r` a regression target, from one signal.
Each variant departs from this in one way.
"""

from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_ROWS = 500_000
SMALL_FILES = 1_000
WIDE_COLUMNS = 500
SORT_KEYS = {"sorted-by-feature": "f0", "sorted-by-target": "y"}
FLOAT_COLUMNS = 12
HEAVY_TAILED = ("f8", "f9")
NULLABLE = ("f10", "f11")
INTEGER_LEVELS = {"i0": 2, "i1": 7, "i2": 24, "i3": 100}
STRING_LEVELS = {"s0": 3, "s1": 10, "s2": 50, "s3": 200}
# What each value of s2 adds to the signal: in no order, so that only a set of values finds it.
S2_EFFECT = np.random.default_rng(0).integers(0, 7, STRING_LEVELS["s2"]) / 7
SHOPS = 20_000
SHOP_EFFECT = np.random.default_rng(1).normal(0, 0.35, SHOPS)
RARE_THRESHOLD = 5.8  # a quarter of a percent of the rows are then positive

Columns = dict[str, NDArray[Any]]


def write_table(variant: str, rows: int, seed: int, path: Path) -> None:
    """Write the table batch by batch. An interrupted run leaves nothing at `path`."""
    random = np.random.default_rng(seed)
    unfinished = path.with_suffix(".unfinished")
    if variant == "small-files":
        unfinished.mkdir(exist_ok=True)
        for index, part in enumerate(np.array_split(np.arange(rows), SMALL_FILES)):
            table = duckdb.from_arrow(_batch(random, len(part), variant))
            table.write_parquet(str(unfinished / f"{index:04}.parquet"))
    else:
        schema = _batch(random, 1, variant).schema
        sizes = (min(BATCH_ROWS, rows - start) for start in range(0, rows, BATCH_ROWS))
        batches = (_batch(random, size, variant) for size in sizes)
        table = duckdb.from_arrow(pa.RecordBatchReader.from_batches(schema, batches))
        if variant in SORT_KEYS:
            table = table.order(SORT_KEYS[variant])
        table.write_parquet(str(unfinished))
    unfinished.replace(path)


def _batch(random: np.random.Generator, rows: int, variant: str) -> pa.RecordBatch:
    if variant == "narrow":
        return _narrow_batch(random, rows)
    features = _features(random, rows)
    missing = {name: random.random(rows) < 0.1 for name in NULLABLE}
    signal = _signal(features) + missing["f10"]

    columns = {name: pa.array(values, mask=missing.get(name)) for name, values in features.items()}
    for name, levels in STRING_LEVELS.items():
        columns[name] = pa.array([f"c{code}" for code in range(levels)]).take(columns[name])
    if variant == "million-strings":
        columns["s3"] = pa.array(random.integers(0, 10**6, rows)).cast(pa.string())
    if variant == "shops":
        shops = (random.random(rows) ** 2 * SHOPS).astype(np.int32)
        columns["s3"] = pa.array(shops).cast(pa.string())
        signal = signal + SHOP_EFFECT[shops]
    if variant == "wide":
        noise = range(WIDE_COLUMNS - len(features))
        columns |= {f"n{index}": random.standard_normal(rows, np.float32) for index in noise}
    columns["r"] = signal + random.uniform(-1, 1, rows)
    threshold = RARE_THRESHOLD if variant == "rare-positives" else 0
    columns["y"] = (random.logistic(threshold, 0.5, rows) < signal).astype(np.int32)
    if variant == "ten-classes":
        columns["y"] = np.digitize(columns["r"], np.linspace(-2, 3, 9)).astype(np.int32)
    return pa.record_batch(columns)


def _narrow_batch(random: np.random.Generator, rows: int) -> pa.RecordBatch:
    """Two floats and an integer, so that a billion rows take 9 GB."""
    f0, f1, chance = random.random((3, rows), np.float32)
    i0 = random.integers(0, 24, rows, dtype=np.int32)
    y = chance < (f0 * f1 + (i0 > 15) * (1 - f0))
    return pa.record_batch({"f0": f0, "f1": f1, "i0": i0, "y": y.astype(np.int32)})


def _features(random: np.random.Generator, rows: int) -> Columns:
    """Every feature, with no NULLs yet and with codes in place of strings."""
    features: Columns = {}
    for index in range(FLOAT_COLUMNS):
        name, values = f"f{index}", random.triangular(0, index + 1, 2 * (index + 1), rows)
        features[name] = (np.exp(values) if name in HEAVY_TAILED else values).astype(np.float32)
    for name, levels in INTEGER_LEVELS.items():
        features[name] = random.integers(0, levels, rows, dtype=np.int32)
    for name, levels in STRING_LEVELS.items():
        features[name] = (random.random(rows) ** 2 * levels).astype(np.int32)
    return features


def _signal(x: Columns) -> NDArray[Any]:
    smooth = 2 * (x["f0"] - 1) + np.sin(2 * x["f1"]) + (np.log(x["f8"]) - 9) / 5
    interactions = (x["f2"] - 3) * (x["f3"] - 4) / 2 + (x["i1"] > 3) * (x["f4"] - 5) / 3
    steps = x["i3"] % 10 / 10 + S2_EFFECT[x["s2"]]
    return np.asarray(smooth + interactions + steps - 1)
