"""Pair features in training. The oracle is a plain fit on sums that Python has added as columns."""

import itertools
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.tree import DecisionTreeRegressor

import sqltree
from sqltree.errors import InputError, SqltreeWarning
from sqltree.model.format import dumps, loads
from tests.support.fitting import assert_leaves_hold, fit, root_of, tree_of
from tests.support.pair_tables import TABLES, paired, predict_everywhere
from tests.support.shared import shared_data

SAVED = Path(__file__).parents[1] / "model" / "saved" / "version-1-pairs.json"
GRID = np.array(list(itertools.product(range(6), repeat=2)))
DIAGONAL = {"a": GRID[:, 0], "b": GRID[:, 1], "y": GRID.sum(axis=1) > 5}


def names_of(estimator):
    return [feature.name for feature in estimator.model_.features]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")
@pytest.mark.parametrize("max_bins", [None, 16])
@pytest.mark.parametrize("name", TABLES)
def test_a_pair_is_as_a_column_of_its_values(backend, name, max_bins):
    if (backend, name) == ("postgres", "extremes"):
        pytest.xfail("a sum that overflows is an error there, as the docs say")
    table = TABLES[name]
    sums, differences = (pa.array(paired(table, "a", sign, "b"), pa.float64()) for sign in "+-")
    target = np.sign(sums.fill_null(0)) + 3 * np.sign(differences.fill_null(1))
    table = table.append_column("y", pa.array(target + np.arange(len(table)) % 2))
    added = table.append_column("sum", sums).append_column("difference", differences)
    parameters = {"max_depth": 4, "max_bins": max_bins}
    estimator = fit(backend, "gini", table, pair_features="sum_and_difference", **parameters)
    assert tree_of(estimator) == tree_of(fit("polars", "gini", added, **parameters))
    assert max(estimator.model_.used_features) >= 2
    assert_leaves_hold(estimator, estimator.apply(table).tolist())


def test_files_and_backends_give_the_same_bytes(tmp_path):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 500))
    table = pa.table({"a": a, "b": b.astype(np.float32), "c": c, "y": a - b + np.sin(c + a)})
    pq.write_table(table.take(rng.permutation(500)), path := tmp_path / "shuffled.parquet")
    models = {
        dumps(fit(backend, "squared_error", data, pair_features="sum", max_depth=3).model_)
        for backend in ("duckdb", "polars")
        for data in (table, path)
    }
    assert len(models) == 1


def test_one_split_learns_a_diagonal(backend, tmp_path):
    data = DIAGONAL | {"unused": np.zeros(36)}
    estimator = fit(backend, "entropy", data, pair_features=[("b", "+", "a")])
    assert names_of(estimator) == ["a", "b", "unused", "b + a"]
    assert (len(tree_of(estimator).nodes), root_of(estimator).split.threshold) == (3, 5.5)
    assert estimator.feature_names_in_.tolist() == ["a", "b", "unused"]
    scored = pa.table({"b": [0.25, 0.5], "a": [Decimal("5.25")] * 2})
    assert predict_everywhere(estimator, scored) == [False, True]
    estimator.predict_to(scored, tmp_path / "scored.parquet")
    assert pq.read_table(tmp_path / "scored.parquet")["prediction"].to_pylist() == [False, True]
    with pytest.raises(InputError, match="needs column 'b'"):
        estimator.predict(scored.select(["a"]))


@pytest.mark.parametrize("stored", [pa.null(), pa.string(), pa.float64()], ids=str)
def test_a_side_with_no_values_makes_the_pair_missing(backend, stored):
    estimator = sqltree.load(SAVED).set_params(backend=backend)
    table = pa.table({"price": [100, 200], "tax": pa.nulls(2, stored)})
    assert estimator.apply(table).tolist() == [1, 1]


def test_pairs_lose_ties(backend):
    data = {"a": [0, 0, 0, 0], "b": [1, 2, 3, 4], "y": [0, 0, 1, 1]}
    assert fit(backend, "gini", data, pair_features="sum").model_.used_features == (1,)


def test_a_column_may_be_named_like_a_pair(backend):
    data = DIAGONAL | {"a + b": ["x", "y"] * 18}
    estimator = fit(backend, "gini", data, pair_features="sum")
    assert names_of(estimator) == ["a", "b", "a + b", "(a + b)"]
    assert predict_everywhere(estimator, pa.table(data)) == DIAGONAL["y"].tolist()


def test_only_numbers_that_are_not_categories_are_paired():
    data = DIAGONAL | {"flag": [True] * 36, "zone": [1] * 36, "c": [0.5] * 36}
    estimator = fit(
        "polars", "gini", data, pair_features="sum_and_difference", categorical_features=["zone"]
    )
    assert names_of(estimator)[5:] == ["a + b", "a + c", "b + c", "a - b", "a - c", "b - c"]
    with pytest.warns(SqltreeWarning, match="adds nothing"):
        fit("polars", "gini", data, pair_features="sum", features=["a", "flag"])


@pytest.mark.parametrize("pairs", ["sum", (("a", "+", "b"), ("a", "+", "b"))])
def test_a_loaded_model_fits_itself_again(tmp_path, pairs):
    estimator = fit("polars", "gini", DIAGONAL, pair_features=pairs)
    estimator.save(tmp_path / "model.json")
    loaded = sqltree.load(tmp_path / "model.json")
    assert loaded.model_ == estimator.model_
    assert loaded.fit(pa.table(DIAGONAL), "y").model_ == estimator.model_


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("product", "must be 'sum', 'sum_and_difference', a list"),
        (True, "got True"),
        (("a", "+", "b"), "a name, an operator and a name"),
        ([(0, "+", 1)], "'x0', 'x1'"),
        ([("a", "*", "b")], r"operator '\*'"),
        ([("a", "-", "a")], "with itself"),
        ([("a", "+", "bb")], "did you mean 'b'"),
        ([("a", "+", "y")], "not among the features"),
        ([("a", "+", "city")], "of type string"),
        ([("zone", "+", "a")], "in categorical_features"),
    ],
)
def test_refusals(pairs, message):
    data = DIAGONAL | {"city": ["x"] * 36, "zone": [1] * 36}
    with pytest.raises(InputError, match=message):
        fit("polars", "gini", data, pair_features=pairs, categorical_features=["zone"])


def test_too_many_pairs():
    with pytest.raises(InputError, match=r"4,950 pairs.* is 1,900; list the pairs"):
        fit("polars", "gini", np.eye(100), np.arange(100) % 2, pair_features="sum")


def test_a_saved_file_predicts_as_it_did():
    estimator = sqltree.load(SAVED)
    sides = [(Decimal("9.50"), 1), (100, None), (9, 2), (2, 9)]
    records = [{"price": price, "tax": tax} for price, tax in sides]
    assert estimator.predict(records).tolist() == [0, 0, 3, 6]
    assert dumps(estimator.model_) == SAVED.read_text()


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (3, {"pair": {"left": 0, "operator": "+", "right": 2}}, "left is 0; expected a number"),
        (4, {"pair": {"left": 1, "operator": "+", "right": 3}}, "right is 3.* from 0 to 2"),
        (3, {"pair": {"left": 1, "operator": "||", "right": 2}}, "operator is"),
        (3, {"pair": None}, "expected an object"),
        (3, {"kind": "integer"}, "one of 'float'"),
        (3, {"categorical": True}, "false, in a pair"),
        (0, {"pair": {"left": 1, "operator": "+", "right": 2}}, "pairs come last"),
    ],
)
def test_damage_is_named(index, change, message):
    document = json.loads(SAVED.read_text())
    document["features"][index] |= change
    with pytest.raises(InputError, match=message):
        loads(json.dumps(document))


@pytest.mark.slow
def test_california_is_as_scikit_learn_on_added_columns(backend):
    table = pq.read_table(shared_data("california_housing.parquet")).take(np.arange(0, 20_000, 7))
    names, y = ["MedInc", "Latitude", "Longitude"], table["MedHouseVal"].to_numpy()
    pairs = [(a, sign, b) for sign in "+-" for a, b in itertools.combinations(names, 2)]
    X = np.column_stack([*table.select(names), *(paired(table, *pair) for pair in pairs)])
    shape = {"max_depth": 4, "min_samples_leaf": 10}
    parameters = shape | {"features": names, "pair_features": "sum_and_difference"}
    estimator = fit(backend, "squared_error", table, "MedHouseVal", **parameters)
    theirs = DecisionTreeRegressor(random_state=0, **shape).fit(X, y).predict(X)
    ours = np.array(predict_everywhere(estimator, table))
    # scikit-learn's float32 merges sums that differ in the last bits of a double.
    assert np.mean((ours - y) ** 2) == pytest.approx(np.mean((theirs - y) ** 2), abs=0.002)
    assert "Latitude + Longitude" in [
        names_of(estimator)[i] for i in estimator.model_.used_features
    ]
