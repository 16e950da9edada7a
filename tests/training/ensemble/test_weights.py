"""Weights that are counts: the model, and its contributions, are those of the repeated rows."""

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree import GradientBoostingClassifier, GradientBoostingRegressor, SqltreeWarning

A, B = np.repeat([0, 1], 40), np.tile([0, 1], 40)
WEIGHTS = np.where(A, 1, 19)
EXACT = {"n_estimators": 2, "min_samples_leaf": 1, "l2_regularization": 0}


def test_contributions_are_measured_from_the_weighted_mean():
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1, l2_regularization=0)
    model.fit(np.column_stack([A, B]), 10 * A + B, WEIGHTS)
    assert model.contributions([[0, 0]])[0] == pytest.approx([-0.5, -0.5, 1])


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(**EXACT),
        GradientBoostingRegressor(**EXACT, loss="poisson"),
        GradientBoostingRegressor(**EXACT, loss="absolute_error"),
        sqltree.RandomForestClassifier(n_estimators=1, bootstrap=False, max_features=None),
    ],
    ids=["classes", "poisson", "absolute_error", "forest"],
)
def test_contributions_of_a_saved_model_are_those_of_repeated_rows(model, tmp_path):
    X, y = np.column_stack([A, B]), A + B
    expected = model.fit(X.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS)).contributions(X)
    model.fit(X, y, WEIGHTS).save(tmp_path / "model.json")
    found = sqltree.load(tmp_path / "model.json").contributions(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_class_weights_count_in_contributions_too():
    X, y = np.column_stack([A, B]), A * B
    copies, model = np.where(y, 5, 1), GradientBoostingClassifier(**EXACT)
    expected = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).contributions(X)
    found = model.set_params(class_weight={1: 5}).fit(X, y).contributions(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_covers_are_the_weights_of_the_rows_that_a_tree_grew_on(backend):
    X, y, w = np.column_stack([A, B]), A + B, WEIGHTS / 7
    model = GradientBoostingClassifier(**EXACT, n_iter_no_change=2, backend=backend)
    model.fit(X, y, w, X_val=X[:9], y_val=y[:9])
    for tree, leaves in zip(model.model_.trees, model.apply(X).T, strict=True):
        expected = [w[leaves == leaf].sum() for leaf in tree.leaves]
        assert [tree.nodes[leaf].cover for leaf in tree.leaves] == pytest.approx(expected)


@pytest.mark.parametrize("cells", [np.arange(30), [f"shop {i}" for i in range(30)]], ids=type)
def test_the_means_of_thirty_cells_are_learnt(cells):
    random = np.random.default_rng(0)
    means, counts = random.uniform(0, 10, 30), random.integers(50, 500, 30)
    table = pa.table({"cell": cells, "mean": means, "count": counts})
    model = GradientBoostingRegressor().fit(table, "mean", "count")
    assert model.predict(table) == pytest.approx(means, abs=0.1)


@pytest.mark.slow
def test_counted_labels_give_the_model_of_the_rows_that_they_count(backend):
    rates = np.linspace(0.05, 0.15, 15)
    counts = np.round(np.concatenate([1 - rates, rates]) * 400).astype(int)
    X, y = np.tile(range(15), 2)[:, None], np.repeat([0, 1], 15)
    model = GradientBoostingClassifier(n_estimators=3, learning_rate=0.5, max_depth=3)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X)
    model.set_params(backend=backend).fit(X, y, counts)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_rating_cells_with_an_exposure_are_split():
    rates = np.repeat([0.1, 0.2, 0.4], 10)
    table = pa.table({"band": range(30), "years": [500.0] * 30, "claims": rates * 500})
    model = GradientBoostingRegressor(loss="poisson", exposure="years").fit(table, "claims")
    assert model.predict(table) / 500 == pytest.approx(rates, rel=0.01)


@pytest.mark.parametrize(("rows", "weight", "least"), [(399, 1, 20), (400, 99, 20), (399, 99, 19)])
def test_only_a_small_table_of_counts_has_smaller_leaves(rows, weight, least):
    x = np.arange(float(rows))
    model = GradientBoostingRegressor(n_estimators=1, max_depth=1)
    model.set_params(l2_regularization=0).fit(x[:, None], x == 0, np.full(rows, weight))
    assert model.model_.trees[0].nodes[1].rows == least
    assert model.model_.parameters["min_samples_leaf"] == least


@pytest.mark.parametrize(
    ("model", "x", "cause"),
    [
        (GradientBoostingRegressor(loss="quantile"), range(30), "30 rows, and a split needs 40"),
        (GradientBoostingRegressor(min_samples_leaf=1), [0, 1] * 15, "by l2_regularization"),
        (sqltree.DecisionTreeRegressor(), list(map(str, range(30))), "min_samples_category=1"),
        (sqltree.DecisionTreeRegressor(ccp_alpha=99), range(30), "required by ccp_alpha"),
    ],
)
def test_a_constant_model_is_explained(model, x, cause):
    with pytest.warns(SqltreeWarning, match=f"the model is a constant: .*{cause}"):
        model.fit(pa.table({"x": x, "y": range(30)}), "y")
