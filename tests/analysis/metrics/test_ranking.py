"""KS, Gini, Brier, baselines, bands and groups, against scikit-learn, SciPy and plain NumPy."""

import json
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import sqltree
from sqltree import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

RNG = np.random.default_rng(0)
A, B = RNG.integers(0, 12, 400), RNG.integers(0, 3, 400)  # so few values that predictions tie
SIGNAL = A / 4 + B / 2 + RNG.normal(size=400)
YEARS = RNG.uniform(0.2, 2, 400)
TABLE = pa.table(
    {
        "a": A,
        "b": B,
        "w": RNG.integers(1, 5, 400) * 0.3,
        "day": pa.array([date(2024, 1, 1), date(2023, 1, 1), None]).take(RNG.integers(0, 3, 400)),
        "years": YEARS,
        "two": np.where(SIGNAL > 2.5, "bad", "good"),
        "three": np.digitize(SIGNAL, [1.5, 2.5]),
        "amount": SIGNAL,
        "claims": RNG.poisson(YEARS * (0.2 + A / 8)),
    }
)
W = TABLE["w"].to_numpy()
SMALL = {"features": ["a", "b"], "max_depth": 3}
BOOSTED = {"n_estimators": 3, "learning_rate": 0.5, **SMALL}
MODELS = {
    "tree": (sqltree.DecisionTreeClassifier(**SMALL), "two", None),
    "tree-three": (sqltree.DecisionTreeClassifier(**SMALL), "three", None),
    "boosted": (sqltree.GradientBoostingClassifier(**BOOSTED), "two", "bad"),
    "boosted-three": (sqltree.GradientBoostingClassifier(**BOOSTED), "three", None),
    "forest-three": (sqltree.RandomForestClassifier(n_estimators=3, **SMALL), "three", 1),
    "tree-amount": (sqltree.DecisionTreeRegressor(**SMALL), "amount", None),
    "quantile": (
        sqltree.GradientBoostingRegressor(loss="quantile", quantile=0.8, **BOOSTED),
        "amount",
        None,
    ),
    "exposure": (
        sqltree.GradientBoostingRegressor(loss="poisson", exposure="years", **BOOSTED),
        "claims",
        None,
    ),
}


def fitted(name):
    estimator, target, label = MODELS[name]
    if not hasattr(estimator, "model_"):
        estimator.fit(TABLE, target)
    return estimator.set_params(backend="auto"), TABLE[target].to_numpy(), label


def bands_of(value, events, size, count):
    """Each row goes to the band in which the middle of its tie lies."""
    middle = np.array([size[value > v].sum() + size[value == v].sum() / 2 for v in value])
    band = np.floor(middle / size.sum() * count + 1e-9)
    parts = [band == each for each in np.unique(band)]
    actual = np.array([events[part].sum() / size[part].sum() for part in parts])
    return {
        "rows": [part.sum() for part in parts],
        "weight": [size[part].sum() for part in parts],
        "lowest": [value[part].min() for part in parts],
        "highest": [value[part].max() for part in parts],
        "actual": actual,
        "expected": [np.average(value[part], weights=size[part]) for part in parts],
        "lift": actual / (events.sum() / size.sum()),
        "captured": np.cumsum([events[part].sum() for part in parts]) / events.sum(),
    }


def class_metrics(y, shares, classes, label, w):
    def ks(k):
        false, true, _ = metrics.roc_curve(y == classes[k], shares[:, k], sample_weight=w)
        return np.abs(true - false).max()

    asked = [1] if len(classes) == 2 else range(len(classes))
    asked = asked if label is None else [classes.index(label)]
    predicted = np.array(classes)[shares.argmax(axis=1)]
    auc = np.mean(
        [metrics.roc_auc_score(y == classes[k], shares[:, k], sample_weight=w) for k in asked]
    )
    averaged = {"labels": [classes[k] for k in asked], "average": "macro", "zero_division": 0}
    briers = (
        metrics.brier_score_loss(y == classes[k], shares[:, k], sample_weight=w) for k in asked
    )
    return {
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=w),
        "log_loss": metrics.log_loss(y, shares, sample_weight=w),
        "brier": sum(briers),
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": np.mean(list(map(ks, asked))),
        "precision": metrics.precision_score(y, predicted, sample_weight=w, **averaged),
        "recall": metrics.recall_score(y, predicted, sample_weight=w, **averaged),
    }


def expected_of_classifier(estimator, rows, y, label, w):
    classes, shares = estimator.classes_.tolist(), estimator.predict_proba(rows)
    constant = DummyClassifier().fit(shares, y, w).predict_proba(shares)
    if label is None and len(classes) > 2:
        value, is_event = shares.max(axis=1), estimator.predict(rows) == y
    else:
        index = 1 if label is None else classes.index(label)
        value, is_event = shares[:, index], y == classes[index]
    own, baseline = (class_metrics(y, each, classes, label, w) for each in (shares, constant))
    return own, baseline, bands_of(value, w * is_event, w, 4)


def expected_of_regressor(estimator, rows, y, _, w):
    loss, predicted = getattr(estimator, "loss", None), estimator.predict(rows)
    years = np.array([row["years"] if loss == "poisson" else 1 for row in rows])
    rate = estimator.predict([row | {"years": 1} for row in rows])
    constant = w @ y / (w @ years)
    if loss == "quantile":
        losses = [metrics.mean_pinball_loss(y, y * 0 + c, sample_weight=w, alpha=0.8) for c in y]
        constant = y[np.isclose(losses, min(losses), rtol=1e-12, atol=0)].min()

    def of(p, ranked):
        found = {
            "mse": metrics.mean_squared_error(y, p, sample_weight=w),
            "mae": metrics.mean_absolute_error(y, p, sample_weight=w),
            "r2": metrics.r2_score(y, p, sample_weight=w),
        }
        if loss == "quantile":
            found["pinball_loss"] = metrics.mean_pinball_loss(y, p, sample_weight=w, alpha=0.8)
        if loss == "poisson":
            found["deviance"] = metrics.mean_poisson_deviance(y, p, sample_weight=w)
            tops = [ranked >= value for value in (np.inf, *np.unique(ranked)[::-1])]
            x, gains = ([w[top] @ each[top] / (w @ each) for top in tops] for each in (years, y))
            found["gini"] = 2 * metrics.auc(x, gains) - 1
        return found

    return of(predicted, rate), of(constant * years, 0 * rate), bands_of(rate, w * y, w * years, 4)


def assert_agrees(name, backend):
    estimator, y, label = fitted(name)
    found = estimator.set_params(backend=backend).evaluate(
        TABLE, sample_weight="w", label=label, by="day", bands=4
    )
    assert list(found.groups) == [date(2023, 1, 1), date(2024, 1, 1), None]
    oracle = expected_of_regressor if found.labels is None else expected_of_classifier
    is_missing = TABLE["day"].is_null().to_numpy()
    for evaluation, mask in (found, np.full(400, True)), (found.groups[None], is_missing):
        rows = TABLE.filter(mask).to_pylist()
        own, baseline, bands = oracle(estimator, rows, y[mask], label, W[mask])
        assert evaluation.rows == mask.sum()
        for each, expected in (evaluation, own), (evaluation.baseline, baseline):
            assert {n: getattr(each, n) for n in expected} == pytest.approx(expected, 1e-9, 1e-9)
        for column, expected in bands.items():
            np.testing.assert_allclose(evaluation.bands[column], expected, 1e-9, 1e-12, column)
    assert len(json.loads(json.dumps(found.to_dict(), allow_nan=False))["groups"]) == 3


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "polars"])
@pytest.mark.parametrize("name", MODELS)
def test_metrics_baselines_bands_and_groups_with_ties_and_weights(name, backend):
    assert_agrees(name, backend)


@pytest.mark.parametrize("name", ["tree", "boosted-three", "quantile", "exposure"])
def test_spark_gives_the_same(name, spark):
    assert_agrees(name, "spark")


def test_unweighted_ks_is_scipys():
    estimator, y, _ = fitted("boosted")
    shares = estimator.predict_proba(TABLE)[:, 1]
    expected = stats.ks_2samp(shares[y == "bad"], shares[y == "good"]).statistic
    assert estimator.evaluate(TABLE.to_reader(100)).ks == pytest.approx(expected)


def test_distinct_predictions_fill_equal_bands():
    x = np.arange(200.0)
    tree = sqltree.DecisionTreeRegressor(max_depth=None).fit(x[:, None], x)
    assert tree.evaluate(x[:, None], x).bands["rows"].to_pylist() == [20] * 10


def test_a_label_without_rows_has_no_lift():
    estimator, y, _ = fitted("boosted")
    found = estimator.evaluate(TABLE.filter(y == "good"), label="bad")
    assert np.isnan([found.auc, found.ks]).all()
    assert found.bands["lift"].null_count == len(found.bands)
    assert "nan" not in str(found)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("tree", {"label": "ugly"}, "choose from 'bad', 'good'"),
        ("tree-amount", {"label": 1}, "is for a classifier"),
        ("tree", {"bands": 0}, "bands must be a whole number from 1"),
        ("tree", {"by": "dya"}, "did you mean 'day'"),
        ("tree", {"by": np.arange(1_200)}, "more than 1,000 distinct values"),
        ("tree", {"by": [None] * 1_200}, "by has no values"),
    ],
)
def test_bad_input_is_refused(name, arguments, message):
    with pytest.raises(InputError, match=message):
        fitted(name)[0].evaluate(pa.concat_tables([TABLE] * 3), **arguments)


@pytest.mark.slow
def test_more_distinct_predictions_than_fit_in_memory_are_ranked(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.random((2_000_000, 12), np.float32)
    labels = rng.random(len(features)) < features.mean(axis=1)
    table = pa.table([*features.T, labels], names=[*"abcdefghijkl", "y"])
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=50_000)
    model = sqltree.GradientBoostingClassifier(n_estimators=30).fit(table[:20_000], "y")
    expected = metrics.roc_auc_score(labels, model.predict_proba(table)[:, 1])
    model.set_params(memory_limit="128MB", threads=2)
    assert model.evaluate(tmp_path / "rows.parquet").auc == pytest.approx(expected)
