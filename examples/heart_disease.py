"""Predict heart disease with a tree of depth 4, on both backends, and draw it.

The data is cardio_train.csv, Svetlana Ulianova's "Cardiovascular Disease dataset" on Kaggle.
"""

import argparse
from pathlib import Path

import sqltree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the path of cardio_train.csv")
    parser.add_argument("--out", type=Path, default=Path("heart_disease.png"), help="the picture")
    options = parser.parse_args()

    trees = {
        backend: sqltree.DecisionTreeClassifier(
            criterion="entropy", max_depth=4, exclude=["id"], backend=backend
        )
        for backend in ("duckdb", "polars")
    }
    for backend, tree in trees.items():
        held_out = sqltree.holdout(tree, options.data, "cardio", fraction=0.2)
        print(f"{backend}: accuracy {held_out.score:.4f} on {held_out.rows:,} held-out rows")
    print("The same model on both:", trees["duckdb"].model_ == trees["polars"].model_)

    print(f"\n{held_out}\n\n{tree.rules()}")
    tree.plot(options.out)
    print(f"\nDrew {options.out}")


if __name__ == "__main__":
    main()
