"""An ensemble's metrics, computed in the engine, are scikit-learn's."""

import math

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from sqltree import InputError
from tests.support.ensembles import KINDS, estimator_of, random_ensemble, random_rows

TABLE = random_rows(300)
RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(4, size=len(TABLE)) * 0.3


def noisy_targets(estimator):
    rng = np.random.default_rng(1)
    predictions = estimator.predict(TABLE.to_pylist())
    if not estimator.model_.is_classifier:
        return predictions + rng.normal(size=len(TABLE)) / 10
    drawn = rng.choice(estimator.classes_, len(TABLE))
    return np.where(rng.random(len(TABLE)) < 0.5, predictions, drawn)


def assert_metrics_agree(estimator, y, weights):
    found, records = estimator.evaluate(TABLE, y, weights), TABLE.to_pylist()
    pair, weighted = (y, estimator.predict(records)), {"sample_weight": weights}
    assert found.rows == (len(y) if weights is None else np.count_nonzero(weights))
    if not estimator.model_.is_classifier:
        oracles = (metrics.r2_score, metrics.mean_squared_error, metrics.mean_absolute_error)
        expected = [oracle(*pair, **weighted) for oracle in oracles]
        assert [found.r2, found.mse, found.mae] == pytest.approx(expected, rel=1e-10)
        return
    labels = sorted({*y.tolist(), *estimator.classes_.tolist()})
    shares = np.zeros((len(y), len(labels)))
    shares[:, np.searchsorted(labels, estimator.classes_)] = estimator.predict_proba(records)
    areas = [
        metrics.roc_auc_score(y == k, p, **weighted) for k, p in zip(labels, shares.T, strict=True)
    ]
    average = {"labels": labels[1:] if len(labels) == 2 else labels, "average": "macro"}
    expected = {
        "accuracy": metrics.accuracy_score(*pair, **weighted),
        "log_loss": metrics.log_loss(y, shares, **weighted),
        "auc": areas[1] if len(labels) == 2 else np.mean(areas),
        "precision": metrics.precision_score(*pair, **average, **weighted, zero_division=0),
        "recall": metrics.recall_score(*pair, **average, **weighted),
    }
    assert {name: getattr(found, name) for name in expected} == pytest.approx(expected, rel=1e-10)
    np.testing.assert_allclose(found.confusion_matrix, metrics.confusion_matrix(*pair, **weighted))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_metrics_are_scikit_learns(kind, backend):
    estimator = estimator_of(random_ensemble(kind, trees=6, depth=2), backend=backend)
    for weights in (None, WEIGHTS):
        assert_metrics_agree(estimator, noisy_targets(estimator), weights)


def test_a_label_that_training_never_saw_has_probability_zero(backend):
    estimator = estimator_of(random_ensemble("boosting-three"), backend=backend)
    y = noisy_targets(estimator).astype(float)
    y[::7] = 4
    assert_metrics_agree(estimator, y, WEIGHTS)


def test_rows_that_do_not_count(backend):
    estimator = estimator_of(random_ensemble("forest-binary", trees=3), backend=backend)
    table = TABLE.slice(0, 4).append_column("y", pa.array(["yes", None, "yes", "yes"]))
    with pytest.warns(UserWarning, match="1 "):
        found = estimator.evaluate(table)
    assert found.rows == 3
    assert math.isnan(found.auc)
    with pytest.raises(InputError, match="sample_weight"):
        estimator.evaluate(table, sample_weight=[1, 1, math.inf, -1])


def test_spark_runs_the_same_statements(spark):
    for kind in ("forest-three", "boosting-regression"):
        estimator = estimator_of(random_ensemble(kind, trees=3, depth=2), backend="spark")
        assert_metrics_agree(estimator, noisy_targets(estimator), WEIGHTS)
        assert (estimator.predict(TABLE) == estimator.predict(TABLE.to_pylist())).all()
