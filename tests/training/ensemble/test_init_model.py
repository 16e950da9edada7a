"""Adding rounds to a boosted model."""

import datetime
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import sqltree
from sqltree.estimators.loading import estimator_of
from sqltree.model.format import dumps, loads
from tests.support import imported
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

CLASSIFIER, REGRESSOR = sqltree.GradientBoostingClassifier, sqltree.GradientBoostingRegressor
SMALL = {"n_estimators": 2, "max_depth": 2, "learning_rate": 0.1}


def with_column(table, name, values):
    return table.drop_columns([name] if name in table.column_names else []).append_column(
        name, pa.array(values)
    )


def positive_table():
    table = noisy_table(600, 0)
    return with_column(table, "y", np.exp(table["y"].to_numpy() / 3))


@pytest.mark.parametrize(
    ("classes", "parameters"),
    [
        (2, {}),
        (3, {"subsample": 0.7}),
        (2, {"max_samples": 400}),
        (2, {"pair_features": "sum", "monotonic_cst": {"a": 1}, "pos_label": 0}),
        (2, {"class_weight": "balanced", "ordinal_features": {"c": (np.arange(40) / 4).tolist()}}),
        (0, {}),
        (0, {"loss": "poisson"}),
        (0, {"loss": "gamma"}),
        (0, {"loss": "absolute_error"}),
        (0, {"loss": "tweedie", "exposure": "w"}),
        (0, {"loss": "quantile", "quantile": 0.8}),
    ],
    ids=str,
)
@pytest.mark.parametrize("weight", [None, "v"])
def test_fifty_rounds_and_fifty_more_are_as_good_as_a_hundred(classes, parameters, weight):
    kind = partial(CLASSIFIER if classes else REGRESSOR, max_depth=3, learning_rate=0.1)
    rows = noisy_table(600, classes) if classes else positive_table()
    rows = with_column(rows, "v", np.random.default_rng(1).uniform(0.2, 3, len(rows)))
    whole = kind(n_estimators=100, **parameters).fit(rows, "y", weight)
    first = whole.truncated(50)
    joined = kind(n_estimators=50, **parameters).fit(rows, "y", weight, init_model=first)
    assert joined.n_estimators_ == 100 and len(joined.train_loss_) == 50
    assert joined.train_loss_[-1] == pytest.approx(whole.train_loss_[-1], rel=0.001)
    np.testing.assert_array_equal(joined.truncated(50).predict(rows), first.predict(rows))
    assert loads(dumps(joined.model_)) == joined.model_


def every_kind(rows, seed):
    table, days = noisy_table(rows, 2, seed), np.random.default_rng(seed).integers(0, 9, rows)
    start = datetime.datetime(2024, 1, 1)
    columns = {
        "shop": [f"s{int(value)}" for value in table["a"].to_numpy()],
        "at": pa.array([start + datetime.timedelta(int(d)) for d in days], pa.timestamp("s")),
        "price": [Decimal(str(value)) for value in table["b"].to_numpy()],
        "nothing": pa.nulls(rows),
        "score0": days > 4,
    }
    for name, values in columns.items():
        table = with_column(table, name, values)
    return table.drop_columns(["a", "b"])


def test_every_backend_continues_alike_and_reports_the_joined_models_loss(backend):
    first = CLASSIFIER(**SMALL).fit(every_kind(200, 0), "y", "w")
    rows, later = every_kind(200, 1), every_kind(100, 2)
    found, expected = (
        CLASSIFIER(backend=name, n_iter_no_change=2, **SMALL).fit(
            rows, "y", "w", X_val=later, init_model=first
        )
        for name in (backend, "auto")
    )
    assert dumps(found.model_) == dumps(expected.model_)
    assert found.validation_loss_[-1] == pytest.approx(expected.evaluate(later).log_loss, rel=1e-4)


@pytest.mark.parametrize(
    ("classes", "parameters"),
    [(3, {"max_samples": 120}), (0, {"loss": "quantile"}), (0, {"loss": "gamma", "exposure": "w"})],
    ids=str,
)
def test_every_backend_continues_other_losses_alike(backend, classes, parameters):
    kind = partial(CLASSIFIER if classes else REGRESSOR, **SMALL, **parameters)
    rows = noisy_table(400, classes) if classes else positive_table()[:400]
    first = kind().fit(rows[:200], "y")
    found = kind(backend=backend).fit(rows[:199:-1], "y", init_model=first)
    assert dumps(found.model_) == dumps(kind().fit(rows[200:], "y", init_model=first).model_)


def assert_continues_in(source, rows, backend):
    first = CLASSIFIER(exclude=["c"], **SMALL).fit(noisy_table(200, 2, 1), "y")
    later = partial(CLASSIFIER, n_iter_no_change=2, scoring="auc", max_samples=100, **SMALL)
    found = later(backend=backend).fit(source, "y", groups="c", init_model=first)
    assert dumps(found.model_) == dumps(later().fit(rows, "y", groups="c", init_model=first).model_)
    refit = partial(later, n_estimators="auto", learning_rate=1.0, n_iter_no_change=1, max_depth=1)
    arguments = {"time": "c", "init_model": first, "callback": lambda done, *_: done == 2}
    found = refit(backend=backend).fit(source, "y", **arguments)
    assert dumps(found.model_) == dumps(refit().fit(rows, "y", **arguments).model_)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["auto", pytest.param("database", marks=pytest.mark.long)])
def test_inside_a_server(host, where):
    rows = noisy_table(200, 2)
    assert_continues_in(host.load(rows), rows, where)


@pytest.mark.long
def test_on_a_spark_frame(spark):
    rows = noisy_table(200, 2)
    assert_continues_in(spark.createDataFrame(rows), rows, "auto")


def test_new_columns_other_number_types_and_targets_far_from_the_old():
    old = positive_table().drop_columns("c")
    old = with_column(old, "b", old["b"].to_numpy().astype(int))
    old = with_column(old, "y", old["y"].to_numpy() * 1e15)
    first = REGRESSOR(n_estimators=5, learning_rate=0.1, categorical_features=["b"]).fit(old, "y")
    rows = positive_table().select(["c", "y", "w", "b", "a"])
    joined = REGRESSOR(n_estimators=5, learning_rate=0.5).fit(rows, "y", init_model=first)
    assert joined.feature_names_in_.tolist() == ["c", "w", "b", "a"]
    assert joined.train_loss_[-1] == pytest.approx(joined.evaluate(rows).mse, rel=1e-6)
    assert joined.evaluate(rows).mse < first.evaluate(rows).mse / 100
    reloaded = loads(dumps(joined.model_))
    assert reloaded == joined.model_ and reloaded.features[2].categorical


def test_a_lightgbm_model_from_its_file(tmp_path):
    lightgbm = pytest.importorskip("lightgbm", reason="it needs the extra `bench`")
    frame = noisy_table(600, 2).to_pandas()
    frame = frame.assign(shop=frame["a"].astype(int).astype(str).astype("category"))
    frame = frame.assign(a=frame["b"] > 5, b=(frame["b"] * 4).astype(int)).rename(
        columns={"b": "two words"}
    )
    X = frame.drop(columns="y")
    theirs = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, frame["y"])
    sqltree.from_lightgbm(theirs).save(path := tmp_path / "imported.json")
    CLASSIFIER(n_estimators=20, learning_rate=0.1).fit(frame, "y", init_model=path).save(path)
    joined = sqltree.load(path)
    np.testing.assert_allclose(joined.truncated(5).predict_proba(X), theirs.predict_proba(X))
    assert joined.train_loss_[-1] == pytest.approx(joined.evaluate(frame).log_loss, rel=1e-4)
    assert joined.train_loss_[-1] < joined.train_loss_[0]
    np.testing.assert_allclose(joined.contributions(X).sum(axis=1), joined.decision_function(X))


def fit_elsewhere(library, X, y):
    """Four rounds by another library, and their import."""
    if library == "sklearn":
        theirs = HistGradientBoostingClassifier(max_iter=4)
    else:
        module = pytest.importorskip(library, reason="it needs the extra `bench`")
        if library == "lightgbm":
            theirs = module.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1)
        else:
            theirs = module.XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1)
    return theirs.fit(X, y), getattr(sqltree, f"from_{library}")(theirs)


def shop_frame(seed, labels):
    """Every column has a signal. The categories of each seed are partly its own."""
    random = np.random.default_rng(seed)
    job, branch = random.integers(seed, seed + 5, (2, 500))
    cents, count, is_new = (random.integers(0, end, 500) for end in (30, 9, 2))
    signal = job % 2 + branch % 2 + np.sin(cents) + count / 4 + is_new + random.normal(size=500) / 3
    columns = {
        "job": pd.Categorical([f"job {code}" for code in job]),
        "branch code": pd.Categorical(branch * 10),
        "price": (cents + 1990) / 100,
        "count": count + 1_000_000,
        "is_new": is_new > 0,
    }
    return pd.DataFrame(columns), imported.classes(signal, range(labels))


@pytest.mark.parametrize(
    ("library", "labels"), [("lightgbm", 3), ("xgboost", 2), ("xgboost", 3), ("sklearn", 2)]
)
def test_an_imported_model_is_continued_on_rows_as_a_database_has_them(library, labels):
    X, y = shop_frame(0, labels)
    theirs, first = fit_elsewhere(library, X, y)
    later, y = shop_frame(2, labels)
    rows = pa.table(
        {
            "is_new": later["is_new"],
            "extra": np.arange(500) % 7,
            "count": later["count"],
            "price": [Decimal(f"{price:.2f}") for price in later["price"]],
            "branch code": later["branch code"].astype(int),
            "job": later["job"].astype(str),
            "y": y,
            "w": np.where(y == 0, 3.0, 1.0),
        }
    )
    model = CLASSIFIER(n_estimators=8, learning_rate=0.3, subsample=1.0)
    joined = estimator_of(loads(dumps(model.fit(rows, "y", "w", init_model=first).model_)))
    np.testing.assert_allclose(
        joined.truncated(4).predict_proba(X), theirs.predict_proba(X), atol=1e-6
    )
    chances = joined.predict_proba(rows)
    loss = log_loss(y, chances, sample_weight=rows["w"])
    assert joined.train_loss_[-1] == pytest.approx(loss, rel=1e-4)
    assert loss < 0.8 * first.evaluate(rows, "y", sample_weight="w").log_loss
    imported.assert_predicts(joined, rows, chances, leaves=joined.apply(rows))


@pytest.mark.parametrize("library", ["lightgbm", "sklearn"])
def test_new_rounds_add_their_mean_to_an_imported_models_base_value(library):
    X, y = shop_frame(0, 2)
    _, first = fit_elsewhere(library, X, y)
    joined = CLASSIFIER(subsample=1.0, **SMALL).fit(X, y, init_model=first)
    before, after = (each.contributions(X[:1])[0, -1] for each in (first, joined))
    added = joined.decision_function(X) - first.decision_function(X)
    assert after - before == pytest.approx(added.mean())
    assert loads(dumps(joined.model_)) == joined.model_


def test_the_text_of_new_rounds_is_not_rounded_as_xgboosts_own_is():
    _, first = fit_elsewhere("xgboost", *shop_frame(0, 2))
    X, _ = shop_frame(1, 2)
    X["count"] += 10**9
    joined = CLASSIFIER(**SMALL).fit(X, (X["count"] % 10 > 4).astype(int), init_model=first)
    assert " < " in joined.to_text(tree=3) and " <= " not in joined.to_text(tree=3)
    assert "count <= 1001000004" in joined.to_text(tree=4).replace(",", "")


def test_a_model_of_an_array_is_continued_on_an_array_and_on_a_stream():
    table = noisy_table(300, 2)
    X, y = table.select(["a", "b", "c"]).to_pandas().to_numpy(), table["y"].to_numpy()
    _, first = fit_elsewhere("lightgbm", X, y)
    joined = CLASSIFIER(**SMALL).fit(X, y, init_model=first)
    assert joined.train_loss_[-1] == pytest.approx(log_loss(y, joined.predict_proba(X)), rel=1e-4)
    stream = table.select(["a", "b", "c", "y"]).rename_columns(["x0", "x1", "x2", "y"]).to_reader()
    streamed = CLASSIFIER(**SMALL).fit(stream, "y", init_model=first)
    assert streamed.model_.trees == joined.model_.trees


def test_an_arrays_columns_are_taken_for_the_models():
    rows = noisy_table(300, 2).drop_columns("w")
    first = CLASSIFIER(**SMALL).fit(rows, "y")
    X, y = rows.drop_columns("y").to_pandas().to_numpy(), rows["y"].to_numpy()
    found = CLASSIFIER(**SMALL).fit(X, y, init_model=first)
    assert found.feature_names_in_.tolist() == ["a", "b", "c"]
    assert found.model_.trees == CLASSIFIER(**SMALL).fit(rows, "y", init_model=first).model_.trees


def test_a_csvs_digits_are_text_where_the_model_knows_text(tmp_path):
    first = CLASSIFIER(**SMALL).fit(pa.table({"zip": ["12", "B7"] * 50, "y": [0, 1] * 50}), "y")
    rows = pa.table({"zip": ["12", "34"] * 50, "y": [0, 1] * 50})
    (path := tmp_path / "later.csv").write_text("zip,y\n" + "12,0\n34,1\n" * 50)
    found, expected = (CLASSIFIER(**SMALL).fit(X, "y", init_model=first) for X in (path, rows))
    assert found.model_ == expected.model_


def test_the_class_of_interest_stays():
    rows = noisy_table(200, 2)
    first = CLASSIFIER(pos_label=0, **SMALL).fit(rows, "y")
    assert CLASSIFIER(**SMALL).fit(rows, "y", init_model=first).evaluate(rows).label == 0


def test_what_cannot_be_continued_is_refused():
    rows, amounts = noisy_table(200, 2), positive_table()
    first, poisson = CLASSIFIER(**SMALL).fit(rows, "y"), REGRESSOR(loss="poisson", **SMALL)
    poisson.fit(amounts, "y")
    upper = REGRESSOR(loss="quantile", quantile=0.9, **SMALL).fit(amounts, "y")
    huber = sqltree.from_sklearn(
        GradientBoostingRegressor(loss="huber", n_estimators=1).fit(
            amounts.select(["a"]).to_pandas(), amounts["y"]
        )
    )
    for model, table, earlier, message in [
        (CLASSIFIER(), noisy_table(200, 3), first, "has the classes '0', '1', and these rows"),
        (CLASSIFIER(), rows.drop_columns("a"), first, "needs column 'a'"),
        (CLASSIFIER(exclude=["a"]), rows, first, "splits column 'a'"),
        (CLASSIFIER(categorical_features=["a"]), rows, first, "categorical in only one"),
        (CLASSIFIER(monotonic_cst={"a": -1}), rows, first, "could break it"),
        (CLASSIFIER(), rows, sqltree.DecisionTreeClassifier().fit(rows, "y"), "is a DecisionTree"),
        (CLASSIFIER(), rows, CLASSIFIER(), "not fitted"),
        (CLASSIFIER(), rows, object(), "from_lightgbm"),
        (CLASSIFIER(), rows[:0], first, "no rows"),
        (REGRESSOR(), amounts, poisson, "with loss='poisson', and this fit has 'squared_error'"),
        (REGRESSOR(loss="quantile"), amounts, upper, "with quantile=0.9, and this fit has 0.5"),
        (REGRESSOR(loss="gamma"), amounts, huber, "has the link 'identity'"),
        (REGRESSOR(loss="poisson", exposure="w"), amounts, poisson, "has exposure=None"),
    ]:
        with pytest.raises(sqltree.SqltreeError, match=message):
            model.fit(table, "y", init_model=earlier)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"loss": "quantile"}, "loss='squared_error', and this fit has 'quantile'"),
        ({"loss": "quantile"}, {"loss": "quantile", "quantile": 0.9}, "quantile=0.5"),
        ({"loss": "tweedie"}, {"loss": "tweedie", "tweedie_power": 1.2}, "tweedie_power=1.5"),
    ],
)
def test_a_default_that_the_file_leaves_out_must_be_kept_too(first, second, message):
    X, y = [[at] for at in range(40)], [at % 7 for at in range(40)]
    earlier = sqltree.GradientBoostingRegressor(n_estimators=2, **first).fit(X, y)
    with pytest.raises(sqltree.InputError, match=message):
        sqltree.GradientBoostingRegressor(n_estimators=2, **second).fit(X, y, init_model=earlier)
