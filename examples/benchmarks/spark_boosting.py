"""Boosting on a local Spark beside `xgboost.spark`, and what each phase of sqltree's fit costs.

    python examples/benchmarks/spark_boosting.py TABLE.parquet HELD_OUT.parquet

The files are standard tables that run.py writes. Each contender has a session in a process of its
own. The clock runs from the DataFrame to the model, after a warm-up on a file of a few rows.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, functions
from sklearn.metrics import log_loss

import sqltree
from measure import in_fresh_process
from spark_costs import Phases, costs, print_costs, start

DEPTH = 6
LEARNING_RATE = 0.1
WARM_UP_ROWS = 20_000
CORES = os.cpu_count() or 1

Scorer = Callable[[str], Any]
"""Gives the chance of the second class for each row of a file."""


def fit_sqltree(frame: DataFrame, rounds: int) -> Scorer:
    model = sqltree.GradientBoostingClassifier(
        n_estimators=rounds, max_depth=DEPTH, learning_rate=LEARNING_RATE, progress=False
    )
    model.fit(frame, "y")
    return lambda path: model.predict_proba(path)[:, 1]


def fit_xgboost(frame: DataFrame, rounds: int, workers: int) -> Scorer:
    """It gets plain columns, so that no vector is assembled, and computes no training loss."""
    from xgboost.spark import SparkXGBClassifier

    features = frame.drop("y").columns
    strings = [name for name, kind in frame.dtypes if kind == "string"]
    [values] = frame.select(*map(functions.collect_set, strings)).collect()
    codes = {}
    for name, seen in zip(strings, values, strict=True):
        keys, numbers = functions.lit(sorted(seen)), functions.lit(list(range(len(seen))))
        codes[name] = functions.map_from_arrays(keys, numbers)[functions.col(name)]
    estimator = SparkXGBClassifier(
        features_col=features,
        label_col="y",
        feature_types=["c" if name in strings else "q" for name in features],
        num_workers=workers,
        n_estimators=rounds,
        max_depth=DEPTH,
        learning_rate=LEARNING_RATE,
        tree_method="hist",
        disable_default_eval_metric=True,
        verbose=False,
    )
    booster = estimator.fit(frame.withColumns(codes)).get_booster()

    def score(path: str) -> Any:
        rows = frame.sparkSession.read.parquet(path).withColumns(codes).select(features)
        return booster.inplace_predict(rows.toArrow().to_pandas().to_numpy("float32"))

    return score


# Each has its fit, and the cores of a task.
CONTENDERS: dict[str, tuple[Callable[[DataFrame, int], Scorer], int]] = {
    "sqltree": (fit_sqltree, 1),
    "xgboost-workers": (partial(fit_xgboost, workers=CORES), 1),
    "xgboost-threads": (partial(fit_xgboost, workers=1), CORES),
}


def measure(name: str, arguments: argparse.Namespace) -> None:
    fit, cores_per_task = CONTENDERS[name]
    phases = Phases()
    with tempfile.TemporaryDirectory() as events:
        with start(events, arguments.memory, cores_per_task) as spark:
            frame = spark.read.parquet(arguments.table).drop("r")
            rows, few = frame.count(), str(Path(events, "few"))
            frame.limit(WARM_UP_ROWS).write.parquet(few)
            fit(spark.read.parquet(few), 2)
            phases.listen()
            started = time.time()
            score = fit(frame, arguments.rounds)
            seconds = time.time() - started
            loss = log_loss(pq.read_table(arguments.held_out)["y"], score(arguments.held_out))
        print(f"{name}: {seconds:.1f} s for {rows:,} rows, held-out log loss {loss:.4f}")
        [log] = Path(events).glob("local-*")
        if totals := costs(log, phases, started * 1000, rows):
            print_costs(totals, phases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("held_out")
    parser.add_argument("--memory", default="8g", help="for the one JVM")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--only", choices=CONTENDERS, nargs="+", help="run these contenders")
    arguments = parser.parse_args()
    for name in arguments.only or CONTENDERS:
        in_fresh_process(measure, name, arguments)


if __name__ == "__main__":
    main()
