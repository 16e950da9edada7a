"""Time scoring dicts with boosted trees of depth 6, beside LightGBM on a NumPy array.

    python examples/benchmarks/records.py standard-10000.parquet

The file is a standard table of tables.py. LightGBM's rows are encoded outside the clock, and the
clock is the thread's. For one row the peer is the quicker of LightGBM on one thread and by default.
Each call takes other rows than the last, as in a service.
"""

import itertools
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import sqltree

JOBS = {  # trees, and rows in a call
    "predict-one-record": (100, 1),
    "predict-one-record-500": (500, 1),
    "predict-200-records": (100, 200),
}
DEPTH = 6
ROWS_IN_A_REPEAT = 1_000
REPEATS = 9


def main() -> None:
    frame = pd.read_parquet(sys.argv[1]).drop(columns="r")
    labels = frame.pop("y")
    strings = list(frame.select_dtypes(exclude="number"))
    frame = frame.astype(dict.fromkeys(strings, "category"))
    records = frame.to_dict("records")
    array = frame.assign(**{name: frame[name].cat.codes for name in strings}).to_numpy(np.float64)
    array = np.ascontiguousarray(array)
    categorical = [list(frame).index(name) for name in strings]

    print("| Job | Contender | Least µs | Ratio to LightGBM |\n|---|---|--:|--:|")
    for job, (trees, rows) in JOBS.items():
        ours = sqltree.GradientBoostingClassifier(n_estimators=trees, max_depth=DEPTH, threads=1)
        ours.fit(frame, labels)
        peer = fit_peer(lightgbm.Dataset(array, labels, categorical_feature=categorical), trees)
        parts = [slice(start, start + rows) for start in range(0, ROWS_IN_A_REPEAT, rows)]
        given = [records[part] if rows > 1 else records[part.start] for part in parts]
        arrays = [array[part] for part in parts]
        calls = {
            "lightgbm, one thread": cycle(partial(peer.predict, num_threads=1), arrays),
            "sqltree predict_proba": cycle(ours.predict_proba, given),
            "sqltree predict": cycle(ours.predict, given),
        }
        if rows > 1:
            calls["sqltree, a frame"] = cycle(ours.predict_proba, [frame[p] for p in parts])
        else:
            calls["lightgbm, by default"] = cycle(peer.predict, arrays)
        least = dict(zip(calls, race(list(calls.values()), len(parts)), strict=True))
        best_peer = min(seconds for name, seconds in least.items() if name.startswith("lightgbm"))
        for name, seconds in least.items():
            print(f"| {job} | {name} | {seconds * 1e6:,.0f} | {seconds / best_peer:.2f} |")


def fit_peer(dataset: Any, trees: int) -> Any:
    shape = {"max_depth": DEPTH, "num_leaves": 2**DEPTH}
    parameters = {"objective": "binary", "num_threads": 1, "verbosity": -1, **shape}
    return lightgbm.train(parameters, dataset, num_boost_round=trees)


def cycle(predict: Callable[[Any], object], inputs: Sequence[object]) -> Callable[[], object]:
    endless = itertools.cycle(inputs)
    return lambda: predict(next(endless))


def race(calls: Sequence[Callable[[], object]], number: int) -> list[float]:
    """The least seconds for one of each call. They take turns."""
    timers = [timeit.Timer(call, timer=time.thread_time) for call in calls]
    rounds = [[timer.timeit(number) / number for timer in timers] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    main()
