"""What boosting chooses from the data: its rate, its shrinkage, its features and its rounds."""

import copy

import numpy as np
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeRegressor

import sqltree
from sqltree import GradientBoostingClassifier, GradientBoostingRegressor
from sqltree.model.format import dumps, loads
from sqltree.training.ensemble import boosting
from tests.support.ensembles import fit, noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

BOOSTING = "GradientBoosting"
QUICK = {"n_estimators": "auto", "n_iter_no_change": 2, "learning_rate": 0.7}


def linear(rows, noise, features=2):
    random = np.random.default_rng(0)
    X = random.integers(0, 50, (rows, features)).astype(float)
    return X, X[:, 0] / 10 + noise * random.normal(size=rows)


def stop_at_once(*_):
    return True


@pytest.mark.parametrize(
    ("rows", "noise", "rounds"),
    [(500, 3, 100), (500, 3, 700), (5_000, 0.5, 100), (200, 9, 1), (200, 99, 100)],
)
def test_the_rate_follows_from_what_a_first_tree_explains(rows, noise, rounds):
    X, y = linear(rows, noise)
    shared = {"max_depth": 1, "min_samples_leaf": 20}
    explained = DecisionTreeRegressor(**shared).fit(X, y).score(X, y)
    signal = rows * explained / (1 - explained) / 2
    expected = min(np.clip(0.024 * np.cbrt(signal), 0.05, 0.2) * (100 / rounds) ** 0.6, 0.5)
    model = GradientBoostingRegressor(n_estimators=rounds, l2_regularization=0, **shared)
    assert model.fit(X, y, callback=stop_at_once).learning_rate_ == float(f"{expected:.2g}")
    assert model.learning_rate == "auto"


def test_a_far_limit_on_early_stopping_does_not_slow_it():
    X, y = linear(500, 3)
    rates = {
        GradientBoostingRegressor(n_estimators=rounds, n_iter_no_change=5, subsample=1.0)
        .fit(X, y, callback=stop_at_once)
        .learning_rate_
        for rounds in (1_000, 100_000, "auto")
    }
    assert len(rates) == 1


@pytest.mark.parametrize("parameters", [{}, {"max_samples": 150, "subsample": 0.8}], ids=str)
@pytest.mark.parametrize("classes", [0, 3])
def test_the_chosen_rate_gives_the_same_model(classes, parameters):
    table = noisy_table(400, classes)
    chosen = fit(BOOSTING, table, "w", n_estimators=30, **parameters)
    rate = chosen.learning_rate_
    given = fit(BOOSTING, table, "w", n_estimators=30, learning_rate=rate, **parameters)
    assert given.model_.trees == chosen.model_.trees
    shorter = chosen.truncated(2)
    assert shorter.model_ == copy.copy(shorter).fit(table, "y", "w").model_


def test_a_loaded_estimator_chooses_anew(tmp_path):
    X, y = linear(3_000, 0.1, features=10)
    model = GradientBoostingRegressor(n_estimators=20).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = sqltree.load(tmp_path / "model.json")
    assert loaded.learning_rate_ == model.learning_rate_
    X, y = linear(300, 9, features=10)
    assert loaded.fit(X, y).model_ == model.fit(X, y).model_


def test_small_batches_do_not_undo_a_model():
    model, later = fit(BOOSTING, noisy_table(3_000, 2), n_estimators=100), noisy_table(5_000, 2, 9)
    before = model.evaluate(later).log_loss
    for seed in (1, 2, 3):
        more = GradientBoostingClassifier(exclude=["w"])
        model = more.fit(noisy_table(200, 2, seed), "y", init_model=model)
    assert model.evaluate(later).log_loss < 1.02 * before


def test_a_continued_model_keeps_its_constraints():
    first = fit(BOOSTING, noisy_table(300, 0), monotonic_cst={"b": 1})
    rows = noisy_table(300, 0, seed=1)
    model = GradientBoostingRegressor(n_estimators=20).fit(rows, "y", init_model=first)
    assert np.diff(model.partial_dependence(rows, "b")["prediction"][:-1]).min() >= -1e-12


def test_a_split_keeps_a_share_of_its_change_that_grows_with_its_rows():
    X, y = linear(300, 2)
    plain = DecisionTreeRegressor(max_depth=2, min_samples_leaf=5).fit(X, y)
    rows = 200 * round(1 - plain.score(X, y), 2)
    sizes, means = plain.tree_.n_node_samples, plain.tree_.value.ravel()
    expected = []
    for path in plain.decision_path(X).tolil().rows:
        kept = sizes[path[:-1]] / (sizes[path[:-1]] + rows)
        expected.append(means[0] + kept @ np.diff(means[path]))
    model = GradientBoostingRegressor(n_estimators=1, max_depth=2, learning_rate=1.0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)


@pytest.mark.parametrize(("noise", "max_features"), [(0.1, None), (5, "auto")])
def test_features_are_drawn_only_on_a_weak_signal(noise, max_features):
    X, y = linear(2_000, noise, features=10)
    parameters = {"n_estimators": 4, "learning_rate": 0.1}
    model = GradientBoostingRegressor(**parameters).fit(X, y)
    assert model.model_.parameters["max_features"] == max_features
    given = GradientBoostingRegressor(max_features=max_features and 5, **parameters).fit(X, y)
    assert model.model_.trees == given.model_.trees
    more = GradientBoostingRegressor(**parameters).fit(X, y, init_model=model)
    longer = model.set_params(n_estimators=8).fit(X, y)
    np.testing.assert_allclose(more.predict(X), longer.predict(X), atol=1e-4)


def product_codes(are_noise):
    random = np.random.default_rng(0)
    codes, x = random.integers(0, 1_500, 12_000), random.random(12_000)
    y = random.random(12_000) < x if are_noise else (random.random(1_500) < 1 / 3)[codes]
    table = pa.table({"code": [f"p{code}" for code in codes], "x": x, "y": y})
    return GradientBoostingClassifier().fit(table[:9_000], "y"), table[9_000:]


def test_rare_categories_that_fix_the_label_are_learnt():
    model, later = product_codes(are_noise=False)
    assert model.evaluate(later).log_loss < 0.1


def test_rare_categories_that_are_noise_win_few_splits():
    model, _ = product_codes(are_noise=True)
    splits = [node.split for tree in model.model_.trees for node in tree.nodes if node.split]
    assert np.mean([split.feature == 0 for split in splits]) < 0.1


@pytest.mark.slow
def test_a_date_alone_gives_nearly_what_its_parts_do():
    days = np.arange("2015-01-01", "2021-01-01", dtype="datetime64[D]")
    weekday, of_year = (days.astype(int) + 3) % 7, (days - days.astype("datetime64[Y]")).astype(int)
    mean = 200 + 60 * (weekday >= 5) + 40 * np.sin(of_year / 365 * 2 * np.pi)
    y = np.random.default_rng(0).poisson(mean).astype(float)
    errors = [
        GradientBoostingRegressor(**parameters).fit(table[:-365], "y").evaluate(table[-365:]).rmse
        for table, parameters in [
            (pa.table({"day": days, "y": y}), {"n_estimators": "auto"}),
            (pa.table({"weekday": weekday, "of_year": of_year, "y": y}), {"n_estimators": 500}),
        ]
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize(
    ("classes", "parameters"),
    [
        (2, {"scoring": "auc"}),
        (3, {"max_samples": 150}),
        (0, {"subsample": 1.0}),
        (0, {"loss": "quantile"}),
    ],
    ids=str,
)
def test_auto_rounds_are_those_of_early_stopping_fitted_on_all_rows(classes, parameters):
    table = noisy_table(400, classes)
    model = fit(BOOSTING, table, "w", **QUICK | parameters)
    plain = {"learning_rate": 0.7, "subsample": 0.7} | parameters
    stopped = fit(BOOSTING, table, "w", n_estimators=1_000, n_iter_no_change=2, **plain)
    plain.pop("scoring", None)
    refitted = fit(BOOSTING, table, "w", n_estimators=stopped.n_estimators_, **plain)
    assert model.model_.trees == refitted.model_.trees
    np.testing.assert_array_equal(model.train_loss_, refitted.train_loss_)
    np.testing.assert_equal(model.history_, stopped.history_)
    assert loads(text := dumps(model.model_)) == model.model_
    assert '"version": 3' in text


def test_every_backend_refits_alike_with_an_exposure_and_an_earlier_model(backend):
    table = noisy_table(200, 0)
    table = table.set_column(3, "y", pa.array(np.abs(table["y"])))
    shared = {"loss": "gamma", "exposure": "w", "max_depth": 1}
    first = GradientBoostingRegressor(n_estimators=1, **shared).fit(table, "y")
    found, expected = (
        GradientBoostingRegressor(n_estimators="auto", backend=name, **shared).fit(
            table, "y", init_model=first, callback=lambda done, *_: done == 2
        )
        for name in (backend, "auto")
    )
    assert dumps(found.model_) == dumps(expected.model_)
    assert found.model_.trees[0] == first.model_.trees[0]


@pytest.mark.parametrize("role", ["groups", "time"])
def test_auto_rounds_do_not_memorise_customers_and_read_a_stream_once(role):
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=200) for name in "abc"}
    columns |= {"customer": np.arange(200), "y": random.random(200) < 0.5}
    table = pa.table({name: values.repeat(8) for name, values in columns.items()})
    model = GradientBoostingClassifier(n_estimators="auto", features=[*"abc"], subsample=1.0)
    model.set_params(n_iter_no_change=10).fit(table.to_reader(), "y", **{role: "customer"})
    assert model.n_estimators_ < 30
    assert model.model_.trees[0].nodes[0].rows == len(table)
    assert model.fit(table, "y", callback=lambda done, *_: done == 60).n_estimators_ > 50


def test_a_validation_table_stays_out_of_the_model():
    model = GradientBoostingClassifier(exclude=["w"], subsample=1.0, **QUICK)
    model.fit(noisy_table(300, 2), "y", X_val=noisy_table(200, 2, seed=1))
    assert model.model_.trees[0].nodes[0].rows == 300


def test_auto_rounds_end_before_the_model_is_too_large(monkeypatch):
    monkeypatch.setattr(boosting, "_MAX_AUTO_NODES", 20)
    model = fit(BOOSTING, noisy_table(400, 0), n_estimators="auto")
    assert 3 <= len(model.history_["train_loss"]) <= 7


def test_a_forest_refuses_auto_rounds():
    with pytest.raises(sqltree.InputError, match="n_estimators='auto' is for boosting"):
        fit("RandomForest", noisy_table(50, 2), n_estimators="auto")
