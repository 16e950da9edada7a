"""Random tables and parameters: every backend saves one model, and every scorer agrees with it.

The quick seeds take each kind of column once, both ordered and declared categorical, and each of
the six estimators once. The long ones go on with other combinations.

A second family of seeds draws sizes: wide tables, many classes, many rows, small memory limits and
many threads. `SQLTREE_DIFFERENTIAL_SEEDS=100:200` runs those seeds of both families, and
`SQLTREE_DIFFERENTIAL_MINUTES=30` has `test_for_a_while` go on from the first of them for that long.
"""

import functools
import itertools
import os
import random
import re
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.model.format import dumps
from tests.support.random_sizes import draw_problem, draw_resources
from tests.support.random_tables import VALUES, draw, with_target

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

METHODS = ("DecisionTree", "RandomForest", "GradientBoosting")
QUICK = 6
ROWS = 120
CHOSEN_SEEDS = os.environ.get("SQLTREE_DIFFERENTIAL_SEEDS")
SEEDS = range(*map(int, (CHOSEN_SEEDS or "0:120").split(":")))
MINUTES = float(os.environ.get("SQLTREE_DIFFERENTIAL_MINUTES", 0.5))
LOCAL_BACKENDS = ("duckdb", "native", "polars")
seeds = pytest.mark.parametrize(
    "seed",
    [n if CHOSEN_SEEDS or n < QUICK else pytest.param(n, marks=pytest.mark.long) for n in SEEDS],
)


@functools.lru_cache(maxsize=32)
def table_of(seed):
    sweep, part = divmod(seed, QUICK)
    kinds = random.Random(sweep).sample(sorted(VALUES), len(VALUES))[part::QUICK]
    rng = random.Random(seed)
    names = [f"{kind} {role}" for kind in kinds for role in ("ordered", "listed")]
    columns = {
        name: draw(rng, VALUES[name.rpartition(" ")[0]], ROWS, rng.choice([0, 0.2]))
        for name in rng.sample(names, len(names))
    }
    table = with_target(rng, columns, levels=rng.choice([2, 3]))
    return table.append_column("w", pa.array(rng.choices([0, 0.25, 1, 1, 2, 7], k=ROWS)))


def parameters_of(method, task, rng):
    choices = {
        "max_depth": [3, 4, 6] if method == "DecisionTree" else [2, 3],
        "max_bins": [None, 4, 255],
        "min_samples_leaf": [1, 1, 4],
        "min_samples_category": [1, 1, 10],
        "max_leaf_nodes": [None, None, 6],
    }
    if task == "Classifier":
        choices["class_weight"] = [None, "balanced"]
    if method != "DecisionTree":
        choices |= {"n_estimators": [2, 3], "max_features": [None, 0.5], "random_state": range(9)}
    if method == "RandomForest":
        choices["bootstrap"] = [True, False]
    if method == "GradientBoosting":
        choices |= {"subsample": [1.0, 0.7], "l2_regularization": [0.0, 1.0]}
        choices |= {"max_samples": [None, 0.5], "learning_rate": [0.1, 0.5, 1.0]}
    elif task == "Classifier":
        choices["criterion"] = ["gini", "entropy"]
    return {name: rng.choice(values) for name, values in choices.items()}


@functools.lru_cache(maxsize=32)
def fitted(seed, backend):
    rng, table = random.Random(seed), table_of(seed)
    method, task = METHODS[seed % 3], ("Classifier", "Regressor")[seed % 2]
    estimator = getattr(sqltree, method + task)(
        backend=backend,
        features=table.column_names[:-2],
        categorical_features=[name for name in table.column_names if name.endswith("listed")],
        **parameters_of(method, task, rng),
    )
    return estimator.fit(table, "y", sample_weight=rng.choice([None, "w"]))


def assert_scores_agree(estimator, data, predictions, probabilities):
    assert list(predictions) == estimator.predict(data).tolist()
    if estimator.model_.is_classifier:
        np.testing.assert_allclose(probabilities, estimator.predict_proba(data), rtol=1e-12)


@seeds
def test_each_backend_saves_the_same_bytes_and_scores_as_records_do(seed, backend):
    table, estimator = table_of(seed), fitted(seed, backend)
    assert any(node.split for tree in estimator.model_.trees for node in tree.nodes)
    assert dumps(estimator.model_) == dumps(fitted(seed, "duckdb").model_)
    records = table.to_pylist()
    probabilities = estimator.predict_proba(records) if estimator.model_.is_classifier else None
    assert_scores_agree(estimator, table, estimator.predict(records).tolist(), probabilities)


@seeds
def test_the_exported_sql_scores_as_predict_does(seed, engine):
    estimator = fitted(seed, "duckdb")
    try:
        sql = estimator.to_sql(dialect=engine.dialect, form="select", table="scored")
    except sqltree.InputError as refusal:
        assert "the limit of sqlite for an exact number" in str(refusal)
        return
    held = engine.load_numbered("scored", table_of(seed))
    classes = range(len(estimator.model_.target.classes))
    outputs = ", ".join(["prediction", *(f"probability_{label}" for label in classes)])
    rows = engine.run(f"SELECT {outputs} FROM ({sql}) AS results ORDER BY row_id")
    assert_scores_agree(estimator, held, [row[0] for row in rows], [row[1:] for row in rows])


def as_source(rng, table, folder):
    """The rows in another order, and as a table, a stream or files of several row groups."""
    table = table.take(rng.sample(range(len(table)), len(table)))
    form = rng.choice(["table", "stream", "files"])
    if form == "table":
        return table
    if form == "stream":
        return table.to_reader(1 + len(table) // 5)
    half = len(table) // 2
    for name, part in (("a", table[:half]), ("b", table[half:])):
        pq.write_table(part, folder / f"{name}.parquet", row_group_size=1 + half // 2)
    return folder


def check_sizes(seed, folder):
    """Each backend, with resources and a source of its own, saves one model and scores alike."""
    rng = random.Random(seed)
    kind, parameters, table, weight = draw_problem(seed)
    models, scores = {}, {}
    for backend in LOCAL_BACKENDS:
        resources = draw_resources(rng, table.num_columns)
        print(f"seed {seed}: {kind.__name__}, {table.shape}, {backend}, {resources}")
        estimator = kind(backend=backend, **parameters, **resources)
        try:
            estimator.fit(as_source(rng, table, folder), "y", weight)
        except sqltree.ResourceError as error:  # fair only if the limit that it asks for will do
            estimator.set_params(memory_limit=re.search(r"\d+MB", str(error))[0])
            estimator.fit(as_source(rng, table, folder), "y", weight)
        models[backend] = dumps(estimator.model_)
        score = estimator.predict_proba if estimator.model_.is_classifier else estimator.predict
        scores[backend] = score(table[:100])
    for backend in LOCAL_BACKENDS[1:]:
        is_same = models[backend] == models["duckdb"]  # a diff of the two would take minutes
        assert is_same, f"{backend} saves another model than DuckDB, given {parameters}"
        np.testing.assert_allclose(scores[backend], scores["duckdb"], rtol=1e-12)


@pytest.mark.slow
@seeds
def test_sizes_and_resources_do_not_change_the_model(seed, tmp_path):
    check_sizes(seed, tmp_path)


@pytest.mark.long
def test_for_a_while(connect):
    deadline, failed = time.monotonic() + 60 * MINUTES, []
    for seed in itertools.takewhile(
        lambda _: time.monotonic() < deadline, itertools.count(SEEDS[0])
    ):
        try:
            with tempfile.TemporaryDirectory() as folder:
                check_sizes(seed, Path(folder))
            for backend in LOCAL_BACKENDS:
                test_each_backend_saves_the_same_bytes_and_scores_as_records_do(seed, backend)
            for dialect in ("duckdb", "sqlite"):
                test_the_exported_sql_scores_as_predict_does(seed, connect(dialect))
        except Exception:
            traceback.print_exc()
            failed.append(seed)
    print(f"Ran the seeds from {SEEDS[0]} to {seed}.")
    assert not failed


@pytest.mark.slow
def test_the_limit_that_an_error_names_serves_a_forest_of_hundreds_of_classes(tmp_path):
    check_sizes(111, tmp_path)
