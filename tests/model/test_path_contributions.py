"""`contributions(method="path")` against a direct walk, and against XGBoost's own."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError
from tests.support.ensembles import KINDS, estimator_of, noisy_table, random_ensemble, random_rows
from tests.support.paths import walked_contributions

pytestmark = pytest.mark.filterwarnings("ignore:each contribution is about")


@pytest.mark.parametrize("kind", KINDS)
def test_built_ensembles_match_a_direct_walk(kind):
    model, table = random_ensemble(kind, trees=6), random_rows(20)
    found = estimator_of(model).contributions(table, method="path")
    np.testing.assert_allclose(found, walked_contributions(model, table), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [
        sqltree.DecisionTreeRegressor(max_depth=4, pair_features="sum"),
        sqltree.RandomForestClassifier(n_estimators=4, max_depth=4),
        sqltree.GradientBoostingClassifier(n_estimators=5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_weighted_fits_match_a_direct_walk(estimator):
    table = noisy_table(400, 2 if "Classifier" in type(estimator).__name__ else 0)
    estimator.fit(table, "y", "w")
    found = estimator.contributions(table[:15], method="path")
    expected = walked_contributions(estimator.model_, table[:15])
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


def test_a_boosted_classifiers_add_up_to_its_score_exactly():
    estimator, table = estimator_of(random_ensemble("boosting-binary")), random_rows()
    found = estimator.contributions(table, method="path")
    assert found.sum(axis=1).tolist() == estimator.decision_function(table).tolist()
    assert estimator.contributions(table, method="path", label="no").tolist() == (-found).tolist()


def test_a_large_constant_in_the_target_costs_no_digits():
    table = noisy_table(400, 0)
    shifted = table.set_column(table.column_names.index("y"), "y", [table["y"].to_numpy() + 1e9])
    tree = sqltree.DecisionTreeRegressor(max_depth=4, exclude="w").fit(shifted, "y")
    found, expected = (
        tree.contributions(table, method="path"),
        walked_contributions(tree.model_, table),
    )
    np.testing.assert_allclose(found[:, :-1], expected[:, :-1], rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("objective", "classes"),
    [("binary:logistic", 2), ("multi:softprob", 3), ("reg:squarederror", 0)],
)
def test_an_imported_model_matches_xgboosts_approx_contribs(objective, classes):
    xgboost = pytest.importorskip("xgboost")
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 5)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2]
    y = np.digitize(signal, np.linspace(0, 1, classes - 1)) if classes else signal
    X[random.random(X.shape) < 0.1] = np.nan
    rows = xgboost.DMatrix(X, y)
    parameters = {"objective": objective, "max_depth": 4, "num_class": 3 if classes == 3 else 0}
    booster = xgboost.train(parameters, rows, 12)
    expected = booster.predict(rows, pred_contribs=True, approx_contribs=True)
    found = sqltree.from_xgboost(booster).contributions(X, method="path")
    np.testing.assert_allclose(found, expected.swapaxes(1, -1), rtol=0, atol=5e-6)


def test_a_split_that_changes_nothing_is_no_reason(tmp_path):
    """In exclusive or, the first split leaves the mean where it was."""
    a, b = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], 3, axis=1)
    table = pa.table({"a": a, "b": b, "y": 0.1 + 0.7 * (a ^ b)})
    tree = sqltree.DecisionTreeRegressor(min_samples_leaf=1).fit(table, "y")
    tree.predict_to(table, tmp_path / "scored.parquet", reasons=2, method="path")
    scored = pq.read_table(tmp_path / "scored.parquet")
    assert scored["reason_1"].to_pylist() == ["b" if each else None for each in a ^ b]
    assert scored["reason_2"].null_count == len(table)


def test_the_method_is_checked(tmp_path):
    estimator, table = estimator_of(random_ensemble("forest-binary")), random_rows()
    with pytest.raises(InputError, match="method 'paths' is not known; did you mean 'path'"):
        estimator.contributions(table, method="paths")
    with pytest.raises(InputError, match="give reasons too"):
        estimator.predict_to(table, tmp_path / "scored.parquet", method="path")
