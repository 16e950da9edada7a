"""Compare scikit-learn's tree, sqltree's, and sqltree's with sums of columns, over many folds.

The data is Pace and Barry's California housing. To write it as Parquet:
sklearn.datasets.fetch_california_housing(as_frame=True).frame.to_parquet("california.parquet")
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeRegressor

import sqltree

SIZE: dict[str, Any] = {"max_depth": 4, "min_samples_leaf": 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the path of the Parquet file")
    parser.add_argument("--folds", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path("california.png"), help="the box plot")
    options = parser.parse_args()

    houses = pd.read_parquet(options.data)
    values = houses.pop("MedHouseVal")
    # The coast runs diagonally, so Latitude + Longitude is close to the distance from it.
    trees = {
        "scikit-learn": DecisionTreeRegressor(random_state=0, **SIZE),
        "sqltree": sqltree.DecisionTreeRegressor(**SIZE),
        "sqltree with sums": sqltree.DecisionTreeRegressor(pair_features="sum", **SIZE),
    }
    folds = KFold(options.folds, shuffle=True, random_state=0)
    errors = {}
    for name, tree in trees.items():
        scores = cross_val_score(tree, houses, values, cv=folds, scoring="neg_mean_squared_error")
        errors[name] = -scores
        print(f"{name}: MSE {errors[name].mean():.4f}")

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.boxplot(list(errors.values()), tick_labels=list(errors))
    axes.set(title=f"California housing, {options.folds} folds", ylabel="Held-out MSE")
    figure.savefig(options.out)
    print(f"Drew {options.out}")


if __name__ == "__main__":
    main()
