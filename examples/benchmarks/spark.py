"""A fit on Spark beside MLlib's, in one session, and what each of its phases costs.

    python examples/benchmarks/spark.py standard-10000000.parquet

The file is the standard table that run.py writes. The trainers start from it in turn, after a
warm-up on a file of a few of its rows. The costs are those of the last fit.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from pyspark.ml import Pipeline
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import DataFrame

import sqltree
from spark_costs import Phases, costs, print_costs, start

DEPTH = 8
BINS = 255
WARM_UP_ROWS = 20_000
BELOW_EVERY_VALUE = -1.0  # MLlib has no missing values


def fit_sqltree(frame: DataFrame) -> None:
    sqltree.DecisionTreeClassifier(max_depth=DEPTH, max_bins=BINS).fit(frame, "y")


def fit_mllib(frame: DataFrame) -> None:
    strings = [name for name, kind in frame.dtypes if kind == "string"]
    numbers = [name for name in frame.columns if name not in (*strings, "y")]
    indices = [f"{name}_index" for name in strings]
    indexer = StringIndexer(inputCols=strings, outputCols=indices)
    assembler = VectorAssembler(inputCols=numbers + indices, outputCol="features")
    tree = DecisionTreeClassifier(labelCol="y", impurity="entropy", maxDepth=DEPTH, maxBins=BINS)
    filled = frame.fillna(BELOW_EVERY_VALUE)
    assembled = Pipeline(stages=[indexer, assembler]).fit(filled).transform(filled)
    # The tree reads its input several times, and this saves it about a fifth of its time.
    cached = assembled.select("features", "y").cache()
    tree.fit(cached)
    cached.unpersist()


FITS = {"sqltree": fit_sqltree, "MLlib": fit_mllib}


def seconds_to_fit(name: str, frame: DataFrame) -> float:
    started = time.perf_counter()
    FITS[name](frame)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--memory", default="8g", help="for the one JVM")
    parser.add_argument("--only", choices=FITS, help="run one trainer")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="skip the warm-up")
    arguments = parser.parse_args()
    names = [arguments.only] if arguments.only else list(FITS)
    phases = Phases()
    with tempfile.TemporaryDirectory() as events:
        with start(events, arguments.memory) as spark:
            frame = spark.read.parquet(arguments.table).drop("r")
            rows = frame.count()
            print(f"{rows:,} rows", flush=True)
            if not arguments.cold:
                few = str(Path(events, "few"))
                frame.limit(WARM_UP_ROWS).write.parquet(few)
                for name in names:
                    FITS[name](spark.read.parquet(few))
            phases.listen()
            runs: dict[str, list[float]] = {name: [] for name in names}
            for _ in range(arguments.repeats):
                since = time.time() * 1000
                for name in names:
                    runs[name].append(seconds_to_fit(name, frame))
            for name, seconds in runs.items():
                each = ", ".join(f"{run:.1f}" for run in seconds)
                print(f"{name}: {statistics.median(seconds):.1f} s, the median of {each}")
        [log] = Path(events).glob("local-*")
        totals = costs(log, phases, since, rows)
    if totals:
        print_costs(totals, phases)


if __name__ == "__main__":
    main()
