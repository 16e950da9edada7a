"""The losses for counts, amounts and quantiles, against scikit-learn and numerical derivatives."""

from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn import ensemble, metrics

import sqltree
from sqltree import GradientBoostingRegressor, InputError
from sqltree.analysis.metrics.tables import metrics_of
from sqltree.engines.polars import staged_table
from sqltree.expr.elementary import exponentials, wide_logarithm
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import Query
from sqltree.training.ensemble import quantiles

LOSSES = {
    "poisson": ({}, metrics.mean_poisson_deviance),
    "gamma": ({}, metrics.mean_gamma_deviance),
    "tweedie": ({"tweedie_power": 1.3}, partial(metrics.mean_tweedie_deviance, power=1.3)),
    "quantile": ({"quantile": 0.8}, partial(metrics.mean_pinball_loss, alpha=0.8)),
    "absolute_error": ({}, metrics.mean_absolute_error),
}
DEVIANCES = ["poisson", "gamma", "tweedie"]


def claims(loss, rows=400):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 30, (2, rows)) / 4
    years = random.uniform(0.1, 2, rows)
    counts = random.poisson(years * np.exp(a / 4 + np.sin(b) - 1)) + (loss == "gamma")
    y = counts * (1.0 if loss == "poisson" else random.gamma(2, 500, rows))
    return pa.table({"a": a, "years": years, "b": b, "y": y, "w": random.uniform(0.5, 2, rows)})


def regressor(loss, **parameters):
    small = {"n_estimators": 2, "max_depth": 2, "features": ["a", "b"], "l2_regularization": 0}
    exposure = {"exposure": "years"} if loss in DEVIANCES else {}
    return GradientBoostingRegressor(loss=loss, **LOSSES[loss][0] | small | exposure | parameters)


def columns(table, *names):
    return (table[name].to_numpy() for name in names)


def mean_loss(loss, y, predicted, years, weights):
    """A deviance is that of the rates, weighted by the years, for each unit of weight."""
    years = years if loss in DEVIANCES else np.ones_like(y)
    mean = LOSSES[loss][1](y / years, predicted / years, sample_weight=weights * years)
    return mean * np.average(years, weights=weights)


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_every_backend_fits_one_model_and_reports_its_loss(backend, loss, monkeypatch):
    table = claims(loss)
    expected = regressor(loss, subsample=0.8, backend="native").fit(table, "y", "w").model_
    monkeypatch.setattr(staged_table, "_MAX_CHUNK_BYTES", 20_000)
    model = regressor(loss, subsample=0.8, backend=backend).fit(table[::-1], "y", "w")
    assert model.model_ == expected
    y, years, w = columns(table, "y", "years", "w")
    oracle = mean_loss(loss, y, model.predict(table), years, w)
    found = model.evaluate(table, sample_weight="w")
    assert (found.deviance or found.pinball_loss or found.mae) == pytest.approx(oracle, rel=1e-9)
    assert model.train_loss_[-1] == pytest.approx(oracle, rel=1e-7)


@pytest.mark.parametrize("loss", ["tweedie", "quantile"])
def test_spark(spark, loss):
    table = claims(loss, 100)
    model = regressor(loss, n_estimators=1, max_depth=1, max_bins=8)
    expected = model.fit(table, "y").model_, model.predict(table), model.evaluate(table)
    assert model.set_params(backend="spark").fit(table, "y").model_ == expected[0]
    assert (model.predict(table) == expected[1]).all()
    assert metrics_of(model.evaluate(table)) == pytest.approx(metrics_of(expected[2]))


@pytest.mark.parametrize("loss", DEVIANCES)
def test_gradients_and_hessians_agree_with_numerical_ones(loss):
    """A leaf's weight is its hessian, and its value the learning rate times the Newton step."""
    table = claims(loss)
    y, years, w = columns(table, "y", "years", "w")
    model = regressor(loss, learning_rate=0.25).fit(table, "y", "w")
    before, leaves = model.truncated(1).predict(table), model.apply(table)[:, 1]
    for leaf in set(leaves):
        rows, h = leaves == leaf, 1e-3
        below, at, above = (
            mean_loss(loss, y[rows], before[rows] * np.exp(step), years[rows], w[rows])
            * (w[rows].sum() / 2)
            for step in (-h, 0, h)
        )
        node = model.model_.trees[1].nodes[leaf]
        assert node.weight == pytest.approx((above - 2 * at + below) / h**2, rel=1e-4)
        assert node.weight * node.value[0] / 0.25 == pytest.approx((below - above) / (2 * h), 1e-4)


@pytest.mark.parametrize("loss", ["quantile", "absolute_error"])
def test_a_split_gains_by_the_numerical_gradients_of_the_pinball_loss(loss):
    table = claims("gamma", 100)
    model = regressor(loss, n_estimators=1, max_depth=1).fit(table, "y")
    [start], metric, leaves = model.model_.baselines, LOSSES[loss][1], model.apply(table)[:, 0]
    [y] = columns(table, "y")
    sides = [y[leaves == leaf] for leaf in (1, 2)]
    left, right = (
        (metric(s, np.full_like(s, start - 1e-3)) - metric(s, np.full_like(s, start + 1e-3))) / 2e-3
        for s in sides
    )
    gain = (left - right) ** 2 * len(sides[0]) * len(sides[1]) / len(y) ** 2
    assert model.model_.trees[0].nodes[0].gain == pytest.approx(gain, rel=1e-4)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_it_predicts_what_scikit_learn_does(loss):
    table = claims(loss)
    X, (y, w) = np.column_stack([table["a"], table["b"]]), columns(table, "y", "w")
    shared = {"loss": loss, "max_depth": 3, "learning_rate": 0.1, "l2_regularization": 2}
    ours = GradientBoostingRegressor(n_estimators=5, **shared).fit(X, y, w)
    theirs = ensemble.HistGradientBoostingRegressor(max_iter=5, **shared).fit(X, y, w)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-4)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_the_baseline_is_the_best_rate(loss):
    table = claims(loss)
    y, years = columns(table, "y", "years")
    best = np.log(y.sum() / years.sum())
    assert regressor(loss).fit(table, "y").model_.baselines == pytest.approx([best], abs=1e-6)


def test_cutting_claim_free_years_into_months_leaves_the_rate():
    years = np.concatenate([np.ones(100), np.full(1_200, 1 / 12)])
    table = pa.table({"a": [0] * 1_300, "years": years, "y": [1_000] * 20 + [0] * 1_280})
    model = GradientBoostingRegressor(loss="tweedie", exposure="years", n_estimators=5)
    model.fit(table, "y")
    assert model.predict([{"a": 0, "years": 1}]) == pytest.approx([100], rel=1e-5)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_an_exposure_gives_the_model_of_the_rate_weighted_by_it(loss):
    table = claims(loss)
    y, years = columns(table, "y", "years")
    model = regressor(loss).fit(table, "y")
    of_rates = regressor(loss, exposure=None).fit(table, y / years, years)
    np.testing.assert_allclose(model.predict(table) / years, of_rates.predict(table), rtol=1e-5)


@pytest.mark.parametrize("loss", DEVIANCES)
@pytest.mark.parametrize(("money", "time"), [(1e-30, 1e9), (1e40, 1e-12)])
def test_units_do_not_matter(loss, money, time):
    table = claims(loss)
    y, years = columns(table, "y", "years")
    scaled = table.set_column(1, "years", [years * time]).set_column(3, "y", [y * money])
    plain, other = (regressor(loss).fit(t, "y").predict(t) for t in (table, scaled))
    np.testing.assert_allclose(other / money, plain, rtol=1e-5)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_a_wild_target_does_not_make_the_loss_run_away(loss):
    table = claims(loss)
    y = table["y"].to_numpy() * np.where(np.arange(400) == 7, 0, 1) + (np.arange(400) == 7) * 1e9
    model = regressor(loss, n_estimators=12, learning_rate=1, min_samples_leaf=1)
    model.fit(table.set_column(3, "y", [y]), "y")
    assert (np.diff(model.train_loss_) < 0).all()
    assert model.train_loss_[-1] == pytest.approx(model.evaluate(table, y).deviance, rel=1e-4)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.75])
def test_leaves_step_to_the_exact_quantile_of_their_residuals(share, monkeypatch):
    """A whole weight counts as so many rows. Few slices make the search take many passes."""
    monkeypatch.setattr(quantiles, "_MAX_SLICES", 3)
    table = claims("tweedie")
    y, w = table["y"].to_numpy().copy(), np.arange(400) % 3 + 1
    y[:2] = -1e100, 1e100
    model = regressor("quantile", quantile=share, learning_rate=0.5, max_depth=3)
    model.fit(table.drop_columns("y"), y, w)

    def quantile(values, weights):
        return np.quantile(values.repeat(weights), share, method="averaged_inverted_cdf")

    assert model.model_.baselines == pytest.approx([quantile(y, w)], rel=1e-14)
    residuals, leaves = y - model.truncated(1).predict(table), model.apply(table)[:, 1]
    for leaf in set(leaves):
        expected = quantile(residuals[leaves == leaf], w[leaves == leaf]) / 2
        assert model.model_.trees[1].nodes[leaf].value[0] == pytest.approx(expected, rel=1e-14)


def test_a_median_is_found_where_most_targets_are_equal():
    x = np.arange(100.0)[:, None]
    model = GradientBoostingRegressor(loss="absolute_error", n_estimators=1, learning_rate=1)
    assert (model.fit(x, x[:, 0] >= 70).predict(x) == (x[:, 0] >= 70)).all()


@pytest.mark.parametrize(
    ("parameters", "prices", "rows"),
    [
        ({"loss": "absolute_error"}, [0, 10, 100], [550, 300, 150]),
        ({"loss": "absolute_error"}, [0, -1, -2, -30, -400, -5_000], [900, 400, 200, 100, 50, 25]),
        ({"loss": "quantile", "quantile": 0.1}, [0, 10, 100], [550, 300, 150]),
        ({"loss": "quantile", "quantile": 0.9}, [0, 10, 100], [150, 300, 550]),
    ],
)
def test_every_plan_reaches_its_price(parameters, prices, rows):
    plan = np.repeat(range(len(prices)), rows)[:, None]
    model = GradientBoostingRegressor(**parameters).fit(plan, np.repeat(prices, rows))
    assert model.predict(np.unique(plan)[:, None]) == pytest.approx(prices, rel=0.01, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["tweedie", "quantile"])
def test_early_stopping_watches_the_model_s_own_loss(loss):
    table = claims(loss)
    model = regressor(loss, n_iter_no_change=1).fit(table[:300], "y", X_val=table[300:])
    found = model.evaluate(table[300:])
    assert model.validation_loss_[-1] == pytest.approx(found.deviance or found.pinball_loss)
    assert model.model_.baselines == regressor(loss).fit(table[:300], "y").model_.baselines
    folds = sqltree.cross_validate(model, table, "y", folds=2)
    assert {"deviance", "pinball_loss"} & folds.mean.keys()


@pytest.mark.parametrize(
    ("loss", "change", "message"),
    [
        ("poisson", {"y": [1, -2, -3, 0]}, "'y' is negative in 2 of 4 rows, such as -3, but"),
        ("gamma", {"y": [1, 2, 3, 0]}, "zero or negative in 1 of 4 rows, such as 0, .*'tweedie'"),
        ("tweedie", {"years": [1, None, 0, np.inf]}, "exposure 'years' is missing, .* 3 of 4 rows"),
    ],
)
def test_values_outside_the_range_are_refused_with_their_count(backend, loss, change, message):
    table = {"a": [1, 2, 3, 4], "b": [0] * 4, "years": [1.0] * 4, "y": [1, 2, 3, 4]}
    model = regressor(loss, n_estimators=1, backend=backend)
    with pytest.raises(InputError, match=message):
        model.fit(pa.table(table | change), "y")
    model.fit(pa.table(table | change), "y", [1, 0, 0, 0])
    with pytest.raises(InputError, match=message):
        model.evaluate(pa.table(table | change))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": "quantile"}, "exposure needs one of the losses 'poisson', 'gamma'"),
        ({"exposure": "yaers"}, "exposure 'yaers' is not a column; did you mean 'years'"),
        ({"exposure": "y"}, "is also the target"),
        ({"exposure": "a"}, "so it cannot be a feature"),
        ({"exposure": "text"}, "it must hold numbers"),
        ({"tweedie_power": 2}, "above 1 and below 2"),
        ({"quantile": 1}, "above 0.0 and below 1.0"),
        ({}, "'y' is zero in every row"),
    ],
)
def test_what_cannot_be_fitted_is_refused(parameters, message):
    table = pa.table({"a": [1], "b": [1], "years": [1], "text": ["1"], "y": [0]})
    with pytest.raises(InputError, match=message):
        regressor("poisson").set_params(**parameters).fit(table, "y")


def test_the_wide_functions_are_as_accurate_as_they_say():
    a, exponents = SqlAlgebra(DUCKDB), np.linspace(-345, 345, 999)
    query, x = Query(a), a.column("x")
    layers = [*exponentials(a, {"x": x}), {"y": wide_logarithm(a, a.column("y"))}]
    last = query.add_layers("inputs", ["x", "y"], layers)
    with duckdb.connect() as connection:
        connection.register("inputs", pa.table({"x": exponents, "y": np.exp(exponents)}))
        found = connection.sql(query.finish(f"SELECT x, y FROM {last}")).fetchnumpy()
    np.testing.assert_allclose(found["x"], np.exp(exponents), rtol=1e-7)
    np.testing.assert_allclose(found["y"], exponents, rtol=0, atol=1e-9)
