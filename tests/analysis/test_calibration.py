"""Calibrated probabilities, against scikit-learn's, and by every route that scores."""

import json
import pickle

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss

import sqltree
from sqltree.analysis.calibration import counts, curves
from sqltree.model.format import dumps, loads
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

TRAINING, LATER = noisy_table(400, 2), noisy_table(1_000, 2, seed=1)
FEATURES = LATER.select(["a", "b", "c"])
METHODS = ["sigmoid", "isotonic"]
SIZES = {
    "DecisionTree": {},
    "RandomForest": {"n_estimators": 5},
    "GradientBoosting": {"n_estimators": 9, "learning_rate": 0.1},
}


@pytest.fixture(scope="module", params=SIZES)
def model(request):
    kind = getattr(sqltree, f"{request.param}Classifier")
    settings = {"max_depth": 3, "exclude": ["w"], "class_weight": {1: 5}, **SIZES[request.param]}
    return kind(**settings).fit(TRAINING, "y")


@pytest.fixture
def boosted():
    return sqltree.GradientBoostingClassifier(n_estimators=9, learning_rate=0.1, exclude=["w"]).fit(
        TRAINING, "y"
    )


@pytest.mark.filterwarnings("ignore:Since FrozenEstimator does not appear")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weight", [None, "w"])
def test_probabilities_are_scikit_learns(model, method, weight):
    X, y = FEATURES.to_pandas(), LATER["y"].to_numpy()
    theirs = CalibratedClassifierCV(FrozenEstimator(model), method=method)
    theirs.fit(X, y, sample_weight=weight and LATER[weight].to_numpy())
    ours = model.calibrated(LATER, method=method, sample_weight=weight)
    tolerance = 1e-9 if method == "isotonic" else 1e-5  # where scikit-learn's optimiser stops
    unseen = TRAINING.select(X.columns).to_pandas()
    np.testing.assert_allclose(
        ours.predict_proba(unseen), theirs.predict_proba(unseen), atol=tolerance
    )
    assert ours.evaluate(LATER).log_loss < model.evaluate(LATER).log_loss


@pytest.mark.parametrize("method", METHODS)
def test_it_scores_saves_and_explains_as_any_other(model, method, tmp_path):
    model.calibrated(LATER, method=method).save(tmp_path / "model.json")
    found = pickle.loads(pickle.dumps(sqltree.load(tmp_path / "model.json")))
    chances = found.predict_proba(LATER)[:, 1]
    for threshold in (None, 0.3, np.median(chances)):
        expected = chances > (threshold or 0.5)
        np.testing.assert_array_equal(found.predict(LATER, threshold=threshold), expected)
    np.testing.assert_allclose(found.predict_proba(LATER.to_pylist())[:, 1], chances)
    by_polars = pl.from_arrow(LATER).select(found.to_polars(output="probability")).to_series()
    np.testing.assert_allclose(by_polars, chances)
    with duckdb.connect() as connection:
        connection.register("later", LATER)
        found.register(connection, "risk")
        by_macro = connection.sql("SELECT risk(t), risk_probability(t) FROM later t").fetchall()
    np.testing.assert_allclose(by_macro, np.column_stack([found.predict(LATER), chances]))
    found.predict_to(LATER, tmp_path / "scored.parquet", probabilities=True)
    np.testing.assert_allclose(pq.read_table(tmp_path / "scored.parquet")[-1], chances)
    assert found.evaluate(LATER).log_loss == pytest.approx(log_loss(LATER["y"], chances))
    explained = found.explain(FEATURES[:1])
    assert explained.prediction == (chances[0] > 0.5)
    assert explained.probability == pytest.approx(max(chances[0], 1 - chances[0]))
    if len(found.model_.trees) > 1:
        np.testing.assert_array_equal(found.contributions(LATER), model.contributions(LATER))
        assert "uncalibrated" in repr(explained) and f"{method} calibration" in found.to_text()


def test_dependence_and_the_report_are_of_the_calibrated_probability(model, tmp_path):
    found = model.calibrated(LATER)
    point = found.partial_dependence(LATER, "a").to_pylist()[0]
    moved = LATER.set_column(0, "a", pa.repeat(point["value"], len(LATER)))
    assert point["prediction"] == pytest.approx(found.predict_proba(moved)[:, 1].mean())
    found.report(LATER, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "not the real rates" not in page and "is too high" not in page


def test_a_trees_root_has_the_mean_probability_of_its_training_rows():
    tree = sqltree.DecisionTreeClassifier(max_depth=3, class_weight={1: 5}, exclude=["w"])
    found = tree.fit(TRAINING, "y").calibrated(LATER)
    root = found.model_.trees[0].nodes[0]
    assert root.weight == pytest.approx(len(TRAINING))
    assert root.shares[1] == pytest.approx(found.predict_proba(TRAINING)[:, 1].mean())


def test_an_imported_model_is_calibrated_as_its_original_would_be():
    X, y = FEATURES.to_pandas(), LATER["y"].to_numpy()
    original = GradientBoostingClassifier(n_estimators=5).fit(X[:400], y[:400])
    theirs = CalibratedClassifierCV(FrozenEstimator(original)).fit(X[400:], y[400:])
    ours = sqltree.from_sklearn(original).calibrated(X[400:], y[400:])
    assert loads(dumps(ours.model_)) == ours.model_
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_light_rows_count_beside_a_very_heavy_one(boosted):
    weights = np.where(np.arange(len(LATER)) == 0, 1e8, 1.0)
    scores, y = boosted.decision_function(LATER), LATER["y"].to_numpy()
    expected = IsotonicRegression().fit_transform(scores, y, sample_weight=weights)
    found = boosted.calibrated(FEATURES, y, "isotonic", sample_weight=weights)
    np.testing.assert_allclose(found.predict_proba(LATER)[:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("bands", [64, counts.MAX_BANDS])
def test_every_backend_gives_the_same_bytes(backend, boosted, bands, monkeypatch):
    monkeypatch.setattr(counts, "MAX_BANDS", bands)
    expected = boosted.calibrated(LATER, method="isotonic", sample_weight="w")
    found = boosted.set_params(backend=backend).calibrated(
        LATER[::-1], method="isotonic", sample_weight="w"
    )
    assert dumps(found.model_) == dumps(expected.model_)


@pytest.mark.slow
def test_inside_a_server(host, boosted):
    expected = boosted.calibrated(LATER, method="isotonic")
    rows = host.load(LATER)
    found = boosted.set_params(backend="database").calibrated(rows, method="isotonic")
    assert dumps(found.model_) == dumps(expected.model_)
    assert found.evaluate(rows).log_loss == pytest.approx(expected.evaluate(LATER).log_loss)


@pytest.mark.long
def test_on_a_spark_frame(spark, boosted):
    found = boosted.calibrated(spark.createDataFrame(LATER), method="isotonic")
    assert dumps(found.model_) == dumps(boosted.calibrated(LATER, method="isotonic").model_)


@pytest.mark.parametrize("method", METHODS)
def test_bands_of_many_scores_change_little(boosted, method, monkeypatch):
    exact = boosted.calibrated(LATER, method=method).predict_proba(LATER)
    monkeypatch.setattr(counts, "MAX_BANDS", 100)
    banded = boosted.calibrated(LATER, method=method).predict_proba(LATER)
    assert 0 < abs(banded - exact).mean() < 0.01


def test_a_curve_of_too_many_steps_is_shortened():
    scores, weights = np.arange(5_000.0), np.full(5_000, 10**6)
    events = np.random.default_rng(0).binomial(weights, scores / 5_000)
    curve = curves.fit_isotonic(counts.Bands(scores, scores, events, weights))
    exact = IsotonicRegression().fit_transform(scores, events / weights)
    assert len(curve.scores) == 500
    assert abs(np.interp(scores, curve.scores, curve.probabilities) - exact).max() < 0.005


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bands", [8, counts.MAX_BANDS])
def test_a_constant_model_and_classes_that_never_overlap(method, bands, monkeypatch):
    monkeypatch.setattr(counts, "MAX_BANDS", bands)
    rows = pa.table({"x": range(100), "y": [0] * 80 + [1] * 20})
    stump = sqltree.GradientBoostingClassifier(n_estimators=1, learning_rate=0.1, subsample=1.0)
    assert stump.fit(rows, "y").calibrated(rows, method=method).score(rows, "y") == 1
    constant = stump.set_params(min_samples_leaf=60).fit(rows, "y")
    chances = constant.calibrated(rows[60:], method=method).predict_proba(rows)
    np.testing.assert_allclose(chances, 0.5)


def test_what_cannot_be_calibrated_is_refused(boosted):
    y = LATER["y"].to_numpy()
    for arguments, message in [
        ((LATER, None, "platt"), "method 'platt' is not known"),
        ((LATER[:0],), "no rows"),
        ((FEATURES, y * 0), "both of the model's classes"),
        ((FEATURES, y + (np.arange(len(y)) == 0) * 5), "and no other label"),
        ((FEATURES, 1 - y), "turn the model around"),
    ]:
        with pytest.raises(sqltree.InputError, match=message):
            boosted.calibrated(*arguments)
    with pytest.raises(sqltree.InputError, match="this one has 3"):
        sqltree.DecisionTreeClassifier().fit(noisy_table(50, 3), "y").calibrated(LATER)
    with pytest.raises(sqltree.InputError, match="truncate, and then calibrate"):
        boosted.calibrated(LATER).truncated(2)
    with pytest.raises(sqltree.InputError, match="init_model is calibrated"):
        boosted.fit(LATER, "y", init_model=boosted.calibrated(LATER))


@pytest.mark.parametrize(
    "calibration",
    [
        {"method": "beta"},
        {"method": "sigmoid", "slope": -1, "intercept": 0},
        {"method": "isotonic", "scores": [], "probabilities": []},
        {"method": "isotonic", "scores": [1, 1], "probabilities": [0, 1]},
        {"method": "isotonic", "scores": [1, 2], "probabilities": [0.5, 0.4]},
        {"method": "isotonic", "scores": [1, 2], "probabilities": [0.5, 1.1]},
    ],
    ids=str,
)
def test_a_damaged_calibration_is_refused(boosted, calibration):
    document = json.loads(dumps(boosted.calibrated(LATER).model_))
    assert document["version"] == 3
    with pytest.raises(sqltree.InputError, match=r"damaged model: calibration\."):
        loads(json.dumps(document | {"calibration": calibration}))


@pytest.mark.parametrize(
    ("rows", "message"), [(300, "as many rows as"), (30, "one class has only")]
)
def test_rows_that_would_spoil_it_are_warned_of(rows, message):
    table = noisy_table(300, 2)
    model = sqltree.GradientBoostingClassifier(n_estimators=3).fit(table, "y")
    with pytest.warns(sqltree.SqltreeWarning, match=message):
        model.calibrated(table[:rows], method="isotonic")
