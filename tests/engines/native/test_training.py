"""The compiled loops give DuckDB's bytes, however the work is divided."""

import gc
import random
import tracemalloc
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.engines.native import budgets, packing, search, tree_rows, whole_trees
from sqltree.model.format import dumps
from tests.support.ensembles import fit, noisy_table
from tests.support.hard_tables import hard_problem

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

CHOICES = {
    "max_leaf_nodes": [None, None, 4],
    "ccp_alpha": [0, 0, 0.01],
    "max_features": [None, 1, 0.7],
    "oob_score": [False, True],
    "subsample": [1.0, 0.7],
    "l2_regularization": [0, 0.3],
    "n_iter_no_change": [None, 2],
    "max_samples": [None, 0.6],
    "learning_rate": [0.1, 1.0],
    "n_estimators": [2],
}


def outcome(estimator, *arguments):
    try:
        return dumps(estimator.fit(*arguments).model_)
    except sqltree.InputError as error:
        return str(error)


def divide_at_random(rng, monkeypatch):
    """Budgets so small that tiny tables have many blocks, batches and scratch files."""
    monkeypatch.setattr(budgets, "MAX_BLOCK_ROWS", rng.choice([7, 50, 60_000]))
    monkeypatch.setattr(budgets.Budgets, "row_bytes", rng.choice([0, 2_000, 10**9]))
    monkeypatch.setattr(budgets, "_MAX_HISTOGRAM_BYTES", rng.choice([10**5, 10**6, 10**8]))
    return {"threads": rng.randint(1, 4), "memory_limit": rng.choice([None, "400MB"])}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 112))
def test_any_threads_memory_and_block_size(seed, monkeypatch):
    rng, (table, weight, parameters) = random.Random(seed), hard_problem(seed)
    parameters |= {name: rng.choice(values) for name, values in CHOICES.items()}
    role = "Regressor" if parameters["criterion"] == "squared_error" else "Classifier"
    method = ["DecisionTree", "RandomForest", "GradientBoosting"][seed % 3]
    estimator = getattr(sqltree, method + role)(backend="duckdb")
    estimator.set_params(**{n: v for n, v in parameters.items() if n in estimator.get_params()})
    expected = outcome(estimator, table, "y", weight)
    for _ in range(3):
        estimator.set_params(backend="native", **divide_at_random(rng, monkeypatch))
        assert outcome(estimator, table, "y", weight) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "weight"), [(2, None), (0, "w")])
def test_nearly_all_the_rows_of_several_blocks_in_one_cell(classes, weight):
    table = noisy_table(300_000, classes)
    table = table.append_column("rare", pa.array(np.arange(len(table)) < 30))
    small = {"n_estimators": 1, "threads": 1}
    native, in_sql = (
        dumps(fit("GradientBoosting", table, weight, backend=backend, **small).model_)
        for backend in ("native", "duckdb")
    )
    assert native == in_sql


@pytest.mark.parametrize("memory", [None, "100MB"])
def test_an_exact_search_over_more_values_than_16_bits_or_the_memory_hold(memory):
    x = np.random.default_rng(0).random(90_000)
    table = pa.table({"x": x, "z": x[::-1] // 0.1, "y": (x * 7 % 1 > 0.5) ^ (x[::-1] > 0.8)})
    tree = sqltree.DecisionTreeClassifier(max_depth=2, threads=1)
    expected = outcome(tree, table, "y")
    assert outcome(tree.set_params(backend="native", memory_limit=memory), table, "y") == expected


@pytest.mark.parametrize("method", ["RandomForest", "GradientBoosting"])
def test_an_ensemble_has_255_bins_at_any_size(method):
    table = pa.table({"x": np.arange(2_000.0), "w": np.ones(2_000), "y": np.arange(2_000.0) ** 2})
    deep = {"n_estimators": 1, "max_depth": None, "min_samples_leaf": 1}
    deep |= {"l2_regularization": 0} if method == "GradientBoosting" else {}
    found, expected = (fit(method, table, **deep, **bins) for bins in ({}, {"max_bins": 255}))
    assert found.model_.trees == expected.model_.trees
    assert 200 < len(found.model_.trees[0].leaves) <= 255


def boosted_alike(table, weight=None, **parameters):
    native, in_polars = (
        dumps(fit("GradientBoosting", table, weight, backend=backend, **parameters).model_)
        for backend in ("native", "polars")
    )
    return native == in_polars


@pytest.mark.parametrize("l2", ["auto", 0.0, 2.0])
def test_a_whole_tree_leaves_ties_and_splits_that_gain_nothing_to_python(l2):
    """A column and its negative tie at every node, and XOR gains nothing at the root."""
    a, b, c = np.indices((2, 2, 30)).reshape(3, -1)
    table = pa.table({"a": a, "not_a": -a, "b": b, "c": c, "w": a, "y": (a ^ b) + 0.5 * (c > 20)})
    assert boosted_alike(table, max_depth=4, min_samples_leaf=1, l2_regularization=l2)


def test_a_whole_tree_gets_more_room_and_goes_on(monkeypatch):
    monkeypatch.setattr(whole_trees, "_FIRST_ROOM", 1)
    monkeypatch.setattr(search, "_FIRST_ROOM", 1)
    deep = {"max_depth": None, "min_samples_leaf": 8, "l2_regularization": 0, "n_estimators": 1}
    assert boosted_alike(noisy_table(200, 0), categorical_features=["c"], max_features=0.7, **deep)


def test_a_small_boosted_tree_takes_one_compiled_call():
    with mock.patch.object(search.NativeSearch, "candidates", autospec=True) as by_level:
        by_level.return_value = {}  # the probe for leaks then finds no split
        model = fit("GradientBoosting", noisy_table(2_000, 2), n_estimators=5, max_depth=4).model_
    assert by_level.call_count == 1
    assert min(len(tree.leaves) for tree in model.trees) > 4


def test_threads_count_in_narrower_fields_than_a_large_tables_sums_need(monkeypatch):
    """Large whole weights stand in for many rows."""
    table = noisy_table(4_000, 2)
    table = table.set_column(4, "w", pa.array(np.full(len(table), 2**21 - 1)))
    monkeypatch.setattr(budgets, "MAX_BLOCK_ROWS", 100)
    with mock.patch.object(tree_rows, "choose_packing", wraps=tree_rows.choose_packing) as spy:
        assert boosted_alike(table, "w")
    chosen = tree_rows.choose_packing(*spy.call_args.args)
    assert packing.count_pairs(chosen.thread_fields) < packing.count_pairs(chosen.fields)


def test_a_fit_holds_on_to_none_of_its_arrays():
    """Most kernels count no references, so a mistake in one could leak every array it is given."""
    table = noisy_table(30_000, 2)
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(3):
            fit("GradientBoosting", table, threads=1, max_samples=0.5)
            fit("RandomForest", table)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 30_000
