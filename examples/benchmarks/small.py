"""The fixed cost of a fit, on the 5,960 rows of HMEQ, beside scikit-learn.

    python examples/benchmarks/small.py hmeq.csv

The file is the home equity data of Baesens, Roesch and Scheule's "Credit Risk Analytics". Both
trainers start from a frame in memory, and scikit-learn's one-hot encoding is outside the clock.
"""

import statistics
import sys
import timeit

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import sqltree

DEPTH = 6
REPEATS = 11


def main() -> None:
    frame = pd.read_csv(sys.argv[1])
    encoded = pd.get_dummies(frame.drop(columns="BAD"))
    peer = DecisionTreeClassifier(criterion="entropy", max_depth=DEPTH)
    on_duckdb = sqltree.DecisionTreeClassifier(max_depth=DEPTH)
    on_polars = sqltree.DecisionTreeClassifier(max_depth=DEPTH, backend="polars")
    fits = {
        "scikit-learn": lambda: peer.fit(encoded, frame["BAD"]),
        "sqltree": lambda: on_duckdb.fit(frame, "BAD"),
        "sqltree-polars": lambda: on_polars.fit(frame, "BAD"),
    }
    rounds = [[timeit.timeit(fit, number=1) for fit in fits.values()] for _ in range(REPEATS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| Contender | Median ms | Ratio to scikit-learn |\n|---|--:|--:|")
    for name, median in zip(fits, medians, strict=True):
        print(f"| {name} | {median * 1000:.0f} | {median / medians[0]:.1f} |")


if __name__ == "__main__":
    main()
