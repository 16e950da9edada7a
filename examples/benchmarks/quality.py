"""Held-out quality of the ensembles on real tables, beside LightGBM's and scikit-learn's.

    python examples/benchmarks/quality.py DIRECTORY

The directory has the Parquet files named below. Each figure is the mean of five folds, which are
the same for both trainers. Both have 100 trees, of depth 6 for boosting and 8 for a forest.
"""

import argparse
import statistics
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import pandas as pd
from sklearn import ensemble, metrics
from sklearn.model_selection import KFold

import sqltree

FOLDS = 5


class Table(NamedTuple):
    target: str
    metric: str


TABLES = {
    "adult": Table("income", "AUC"),
    "hmeq": Table("BAD", "AUC"),
    "california_housing": Table("MedHouseVal", "RMSE"),
    "flights": Table("arr_delay", "RMSE"),
    "letter": Table("lettr", "accuracy"),
}
MODELS = ("boosting", "forest")


def ours(model: str, role: str, backend: str) -> Any:
    name = "GradientBoosting" if model == "boosting" else "RandomForest"
    return getattr(sqltree, name + role)(backend=backend)


def peer(model: str, role: str) -> Any:
    if model == "boosting":
        return getattr(lightgbm, f"LGBM{role}")(max_depth=6, num_leaves=2**6, verbosity=-1)
    criterion = "entropy" if role == "Classifier" else "squared_error"
    forest = getattr(ensemble, f"RandomForest{role}")
    return forest(criterion=criterion, max_depth=8, random_state=0, n_jobs=-1)


def encoded(features: pd.DataFrame, model: str) -> pd.DataFrame:
    """Times become numbers. LightGBM takes strings as categories, and scikit-learn as codes."""
    times = features.select_dtypes(["datetime", "datetimetz"]).astype("int64")
    strings = features.select_dtypes(["string", "object", "category"]).astype("category")
    if model == "forest":
        strings = strings.apply(lambda column: column.cat.codes)
    return features.assign(**times, **strings)


def held_out(estimator: Any, features: pd.DataFrame, target: pd.Series, metric: str) -> float:
    scores = []
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(features):
        estimator.fit(features.iloc[train], target.iloc[train])
        rows, truth = features.iloc[test], target.iloc[test]
        if metric == "AUC":
            scores.append(metrics.roc_auc_score(truth, estimator.predict_proba(rows)[:, 1]))
        elif metric == "RMSE":
            scores.append(metrics.root_mean_squared_error(truth, estimator.predict(rows)))
        else:
            scores.append(metrics.accuracy_score(truth, estimator.predict(rows)))
    return float(statistics.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--backend", default="duckdb", help="every one gives the same figures")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sqltree.SqltreeWarning)
    print("| Model | Table | Metric | sqltree | Peer |\n|---|---|---|--:|--:|")
    for model in options.models:
        for name in options.tables:
            column, metric = TABLES[name]
            features = pd.read_parquet(options.directory / f"{name}.parquet").dropna(subset=column)
            target = features.pop(column)
            role = "Regressor" if metric == "RMSE" else "Classifier"
            own = held_out(ours(model, role, options.backend), features, target, metric)
            other = held_out(peer(model, role), encoded(features, model), target, metric)
            print(f"| {model} | {name} | {metric} | {own:.4f} | {other:.4f} |", flush=True)


if __name__ == "__main__":
    main()
