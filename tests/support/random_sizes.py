"""Seeded problems that are large in one way, and resources that divide their work."""

import random

import numpy as np
import pyarrow as pa

import sqltree

# The choices of rows, columns and classes. Most lie beside a number at which a fit changes method.
SHAPES = {
    "wide": ([60, 300, 1_000], [33, 49, 70, 130, 257, 300], [0, 2, 3]),
    "many classes": ([1_200, 3_000], [2, 5, 9], [17, 26, 100, 255, 256, 300]),
    "long": ([10_000, 10_001, 25_000, 63_000], [2, 4, 9], [0, 0, 2, 5]),
    "long and wide": ([5_000, 10_001], [33, 50, 70], [0, 2]),
    "deep": ([500, 2_500], [2, 6], [0, 2, 4]),
}
METHODS = ("RandomForest", "DecisionTree", "GradientBoosting")
MAX_BOOSTED_CLASSES = 26  # each has a tree in every round

COLUMNS = {
    "float": lambda random, rows: random.normal(size=rows),
    "amount": lambda random, rows: random.lognormal(0, 3, rows) * (random.random(rows) < 0.6),
    "count": lambda random, rows: random.poisson(4, rows),
    "flag": lambda random, rows: random.random(rows) < 0.3,
    "date": lambda random, rows: random.integers(18_000, 19_000, rows).astype("datetime64[D]"),
    "word": lambda random, rows: random.integers(0, 6, rows).astype(str),
    "name": lambda random, rows: (random.zipf(1.2, rows) % 700).astype(str),
    "listed": lambda random, rows: random.integers(0, 20, rows),
}


def draw_problem(seed):
    """An estimator's class and parameters, a table with the target y, and the weights' name."""
    rng = random.Random(seed)
    shape, method = list(SHAPES)[seed % len(SHAPES)], METHODS[seed % len(METHODS)]
    rows, columns, classes = map(rng.choice, SHAPES[shape])
    if method == "GradientBoosting":
        classes = min(classes, MAX_BOOSTED_CLASSES)
    table = _draw_table(rng, rows, columns, classes)
    parameters = _draw_parameters(rng, method, classes) | {
        "max_depth": rng.choice([9, 12] if shape == "deep" else [2, 3, 4]),
        "exclude": ["w"],
        "categorical_features": [name for name in table.column_names if name.startswith("listed")],
    }
    kind = getattr(sqltree, method + ("Classifier" if classes else "Regressor"))
    return kind, parameters, table, rng.choice([None, None, "w"])


def draw_resources(rng, columns):
    threads = rng.choice([1, 2, 3, 8, 16])
    needed = threads * (64 * 10**6 + columns * 250_000)  # about what DuckDB cannot spill
    return {
        "threads": threads,
        "memory_limit": rng.choice([None, needed, needed // 2, needed // 4]),
    }


def _draw_table(rng, rows, width, classes):
    random = np.random.default_rng(rng.getrandbits(32))
    kinds = ["float", "float", *rng.sample(sorted(COLUMNS), rng.choice([0, 1, 4]))]
    columns, signal = {}, random.normal(size=rows)
    for index in range(width):
        kind = rng.choice(kinds)
        values = COLUMNS[kind](random, rows)
        if index in (0, width // 2, width - 1):
            _, ranks = np.unique(values, return_inverse=True)
            signal += 3 * ranks / max(ranks.max(), 1)
        is_missing = random.random(rows) < rng.choice([0, 0, 0.1])
        columns[f"{kind} {index}"] = pa.array(values, mask=is_missing)
    y = signal.argsort().argsort() * classes // rows if classes else np.exp(signal / 3)
    weights = rng.choice([random.integers(1, 5, rows), random.lognormal(size=rows)])
    return pa.table(columns | {"y": y, "w": weights})


def _draw_parameters(rng, method, classes):
    """Each keeps its default half of the time."""
    choices = {
        "max_bins": [None, 16, 1_000],
        "min_samples_leaf": [1, 5],
        "max_leaf_nodes": [9, 300],
    }
    if classes:
        choices["class_weight"] = ["balanced"]
    if method == "RandomForest":
        choices |= {"max_features": [None, 0.2], "oob_score": [True]}
    if method == "GradientBoosting":
        choices |= {"max_features": [None, 0.2], "subsample": [0.6], "n_iter_no_change": [1]}
        choices |= {"max_samples": [0.2, 0.7], "learning_rate": [0.1, 1.0]}
        if not classes:
            choices["loss"] = ["absolute_error", "poisson", "gamma"]
    drawn = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.5}
    return drawn if method == "DecisionTree" else drawn | {"n_estimators": 2}
