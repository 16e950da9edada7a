"""Adding rounds to a boosted model."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.model.format import dumps, loads
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

CLASSIFIER, REGRESSOR = sqltree.GradientBoostingClassifier, sqltree.GradientBoostingRegressor
SMALL = {"n_estimators": 2, "max_depth": 2}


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
        (0, {}),
        (0, {"loss": "tweedie", "exposure": "w"}),
        (0, {"loss": "quantile", "quantile": 0.8}),
    ],
    ids=str,
)
def test_fifty_rounds_and_fifty_more_are_as_good_as_a_hundred(classes, parameters):
    rows, kind = (
        (noisy_table(600, classes), CLASSIFIER) if classes else (positive_table(), REGRESSOR)
    )
    whole = kind(n_estimators=100, max_depth=3, **parameters).fit(rows, "y")
    first = whole.truncated(50)
    joined = kind(n_estimators=50, max_depth=3, **parameters).fit(rows, "y", init_model=first)
    assert joined.n_estimators_ == 100 and len(joined.train_loss_) == 50
    # A quantile's first new round lacks the softness that the last old one would have given it.
    tolerance = 0.02 if "quantile" in parameters else 0.001
    assert joined.train_loss_[-1] == pytest.approx(whole.train_loss_[-1], rel=tolerance)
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


def assert_continues_in(source, rows, backend):
    first = CLASSIFIER(**SMALL).fit(noisy_table(200, 2, 1), "y")
    found = CLASSIFIER(backend=backend, **SMALL).fit(source, "y", init_model=first)
    assert dumps(found.model_) == dumps(CLASSIFIER(**SMALL).fit(rows, "y", init_model=first).model_)


@pytest.mark.slow
def test_inside_a_server(host):
    rows = noisy_table(200, 2)
    assert_continues_in(host.load(rows), rows, "database")


@pytest.mark.slow
def test_on_a_spark_frame(spark):
    rows = noisy_table(200, 2)
    assert_continues_in(spark.createDataFrame(rows), rows, "auto")


def test_new_columns_other_number_types_and_targets_far_from_the_old():
    old = positive_table().drop_columns("c")
    old = with_column(old, "b", old["b"].to_numpy().astype(int))
    old = with_column(old, "y", old["y"].to_numpy() * 1e15)
    first = REGRESSOR(n_estimators=5, categorical_features=["b"]).fit(old, "y")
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
    CLASSIFIER(n_estimators=20).fit(frame, "y", init_model=path).save(path)
    joined = sqltree.load(path)
    np.testing.assert_allclose(joined.truncated(5).predict_proba(X), theirs.predict_proba(X))
    assert joined.train_loss_[-1] == pytest.approx(joined.evaluate(frame).log_loss, rel=1e-4)
    assert joined.train_loss_[-1] < joined.train_loss_[0]
    np.testing.assert_allclose(joined.contributions(X).sum(axis=1), joined.decision_function(X))


def test_the_class_of_interest_stays():
    rows = noisy_table(200, 2)
    first = CLASSIFIER(pos_label=0, **SMALL).fit(rows, "y")
    assert CLASSIFIER(**SMALL).fit(rows, "y", init_model=first).evaluate(rows).label == 0


def test_what_cannot_be_continued_is_refused():
    rows, amounts = noisy_table(200, 2), positive_table()
    first, poisson = CLASSIFIER(**SMALL).fit(rows, "y"), REGRESSOR(loss="poisson", **SMALL)
    poisson.fit(amounts, "y")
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
        (REGRESSOR(), amounts, poisson, "the loss that fitted it"),
        (REGRESSOR(loss="poisson", exposure="w"), amounts, poisson, "has exposure=None"),
    ]:
        with pytest.raises(sqltree.SqltreeError, match=message):
            model.fit(table, "y", init_model=earlier)
