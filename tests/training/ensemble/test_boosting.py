"""Boosting, against Newton steps that NumPy and scikit-learn take in floating point."""

import logging

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import ensemble, metrics, tree

import sqltree
from sqltree.expr.elementary import decays, logarithm
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import Query
from tests.support.ensembles import fit, noisy_table
from tests.support.random_tables import mixed_table

BOOSTING = "GradientBoosting"


def matrix(table):
    return np.column_stack([table[name] for name in "abc"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "weight", "penalty"), [(0, None, 0), (0, "w", 5), (2, None, 5), (2, "w", 0)]
)
def test_it_predicts_what_scikit_learn_does(backend, classes, weight, penalty):
    table = noisy_table(600, classes)
    shared = {"max_depth": 3, "learning_rate": 0.5, "l2_regularization": penalty}
    ours = fit(BOOSTING, table, weight, backend=backend, **shared)
    role = "Classifier" if classes else "Regressor"
    theirs = getattr(ensemble, f"HistGradientBoosting{role}")(max_iter=3, **shared)
    weights = weight and table[weight].to_numpy()
    theirs.fit(matrix(table), table["y"].to_numpy(), weights)
    method = "predict_proba" if classes else "predict"
    expected = getattr(theirs, method)(matrix(table))
    np.testing.assert_allclose(getattr(ours, method)(table), expected, atol=1e-4)
    loss = metrics.log_loss if classes else metrics.mean_squared_error
    last = loss(table["y"].to_numpy(), expected, sample_weight=weights)
    assert ours.train_loss_[-1] == pytest.approx(last, rel=1e-4)


def test_each_class_takes_a_damped_newton_step(backend):
    table = noisy_table(600, 3)
    X, one_hot = matrix(table), np.eye(3)[table["y"].to_numpy()]
    scores = np.tile(np.log(one_hot.mean(axis=0)), (len(X), 1))
    for _ in range(3):
        shares = softmax(scores, axis=1)
        for index, (residual, share) in enumerate(zip((one_hot - shares).T, shares.T, strict=True)):
            hessian = share * (1 - share) * 3 / 2
            step = tree.DecisionTreeRegressor(max_depth=2, min_samples_leaf=20)
            scores[:, index] += 0.1 * step.fit(X, residual / hessian, hessian).predict(X)
    plain = {"learning_rate": 0.1, "l2_regularization": 0, "max_features": None}
    ours = fit(BOOSTING, table, backend=backend, **plain)
    np.testing.assert_allclose(ours.decision_function(table), scores, atol=1e-4)
    assert (ours.n_estimators_, len(ours.model_.trees)) == (3, 9)


def test_rare_classes_do_not_make_the_training_loss_run_away():
    random = np.random.default_rng(0)
    X = random.normal(size=(2_000, 3))
    y = (X[:, 0] + random.normal(size=2_000) > 0).astype(int)
    y[:40] = np.repeat(range(2, 12), 4)
    model = sqltree.GradientBoostingClassifier(n_estimators=5, learning_rate=0.5)
    losses = model.set_params(l2_regularization=0).fit(X, y).train_loss_
    prior = stats.entropy(np.bincount(y))
    assert (np.diff([prior, *losses]) < 0).all()


@pytest.mark.parametrize(("heavy", "weight"), [(0, 1e5), (199, 1e8)])
def test_one_very_heavy_row_does_not_prevent_splits(heavy, weight):
    x, weights = np.arange(200.0), np.ones(200)
    weights[heavy] = weight
    model = sqltree.GradientBoostingClassifier(n_estimators=60).fit(x[:, None], x >= 100, weights)
    assert (model.predict(x[:, None]) == (x >= 100)).all()


@pytest.mark.parametrize(("method", "classes"), [(BOOSTING, 0), (BOOSTING, 3), ("RandomForest", 2)])
def test_a_truncated_ensemble_is_the_one_that_a_shorter_fit_gives(method, classes):
    table = noisy_table(200, classes)
    rate, scored = ({"learning_rate": 0.1}, {}) if method == BOOSTING else ({}, {"oob_score": True})
    whole = fit(method, table, n_estimators=30, **rate, **scored)
    short = fit(method, table, n_estimators=2, **rate)
    assert whole.truncated(2).model_ == short.model_
    assert whole.truncated(2).get_params() == short.get_params()
    assert whole.truncated(30).model_ == whole.model_
    for n in (0, 31, 1.0):
        with pytest.raises(sqltree.InputError, match="from 1 to the model's 30"):
            whole.truncated(n)


@pytest.mark.slow
@pytest.mark.parametrize("max_bins", [None, 64])
def test_rows_that_a_tree_never_saw_are_scored_as_the_model_scores_them(backend, max_bins):
    table = mixed_table(seed=1, rows=300, levels=9).drop_columns("y")
    x = np.random.default_rng(0).lognormal(size=300)
    table = table.append_column("x", pa.array(x)).append_column("y", pa.array(np.sin(5 * x)))
    small_leaves = {"min_samples_leaf": 1, "max_depth": 5, "learning_rate": 1}
    model = fit(BOOSTING, table, subsample=0.2, max_bins=max_bins, backend=backend, **small_leaves)
    assert model.train_loss_[-1] == pytest.approx(model.evaluate(table).mse)


def test_each_round_draws_its_own_subsample():
    model = fit(BOOSTING, noisy_table(2_000, 2), subsample=0.25)
    rows = {tree.nodes[0].rows for tree in model.model_.trees}
    assert len(rows) == 3
    assert all(430 < count < 570 for count in rows)
    with pytest.raises(AttributeError, match="needs n_iter_no_change"):
        _ = model.validation_loss_


def test_a_target_far_from_zero_loses_nothing():
    table = noisy_table(300, 0)
    moved = table.set_column(3, "y", pa.array(table["y"].to_numpy() + 1e9))
    near, far = (fit(BOOSTING, rows).predict(table) for rows in (table, moved))
    np.testing.assert_allclose(far - 1e9, near, atol=1e-5)


def test_classes_that_a_split_separates_stay_finite():
    table = pa.table({"x": range(8), "y": [0] * 4 + [1] * 4})
    model = sqltree.GradientBoostingClassifier(
        n_estimators=25, learning_rate=1, min_samples_leaf=1, l2_regularization=0, backend="polars"
    ).fit(table, "y")
    assert np.isfinite(model.decision_function(table)).all()
    assert model.predict_proba(table)[:, 1] == pytest.approx(table["y"].to_numpy(), abs=1e-3)


def test_progress_shows_the_loss(caplog):
    with caplog.at_level(logging.INFO, "sqltree.fit"):
        model = fit(BOOSTING, noisy_table(200, 2))
    assert f"Round 2 of 3, loss {model.train_loss_[0]:.5g}" in caplog.text


@pytest.mark.parametrize(
    ("formula", "inputs", "oracle", "error"),
    [
        (
            lambda a, x: decays(a, {"x": x}),
            np.geomspace(1e-9, 1e4, 999),
            lambda x: np.exp(-x),
            1e-8,
        ),
        (lambda a, x: logarithm(a, "x", x, 2), np.geomspace(1, 2, 999), np.log, 3e-6),
        (lambda a, x: logarithm(a, "x", x, 256), np.geomspace(1, 256, 999), np.log, 3e-5),
        (lambda a, x: logarithm(a, "x", x, 1_000), np.geomspace(1, 1_000, 999), np.log, 1e-5),
    ],
)
def test_the_portable_functions_are_as_accurate_as_they_say(formula, inputs, oracle, error):
    a = SqlAlgebra(DUCKDB)
    query = Query(a)
    last = query.add_layers("inputs", ["x"], formula(a, a.column("x")))
    with duckdb.connect() as connection:
        connection.register("inputs", pa.table({"x": inputs}))
        found = connection.sql(query.finish(f"SELECT x FROM {last}")).fetchnumpy()["x"]
    np.testing.assert_allclose(found, oracle(inputs), rtol=0, atol=error)


def test_the_default_loss_is_not_saved_and_an_unknown_one_is_refused():
    rows, targets = [[0], [1]] * 20, [1.0, 2.0] * 20
    model = sqltree.GradientBoostingRegressor(n_estimators=1, loss="squared_error")
    assert "loss" not in model.fit(rows, targets).model_.parameters
    with pytest.raises(sqltree.InputError, match="did you mean 'squared_error'"):
        model.set_params(loss="squared_eror").fit(rows, targets)
