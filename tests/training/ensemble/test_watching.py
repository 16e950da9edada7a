"""What a boosted fit measures after each round: `scoring`, `callback` and the history."""

import errno

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import sqltree
from sqltree.model.format import dumps, loads
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

TRAINING, VALIDATION = noisy_table(300, 2), noisy_table(200, 2, seed=1)
METRICS = {"auc": roc_auc_score, "average_precision": average_precision_score}


def booster(**parameters):
    defaults = {"n_estimators": 4, "max_depth": 2, "learning_rate": 0.1, "n_iter_no_change": 2}
    return sqltree.GradientBoostingClassifier(exclude=["w"], **defaults | parameters)


@pytest.mark.parametrize("scoring", METRICS)
@pytest.mark.parametrize(
    "parameters", [{}, {"pos_label": 0, "class_weight": {0: 3}}, {"max_samples": 150}], ids=str
)
def test_the_watched_metric_is_scikit_learns(scoring, parameters):
    model = booster(scoring=scoring, n_estimators=30, learning_rate=0.5, **parameters)
    model.fit(TRAINING, "y", "w", X_val=VALIDATION, sample_weight_val="w")
    found, label = model.history_[f"validation_{scoring}"], parameters.get("pos_label", 1)
    assert model.n_estimators_ == found.argmax() + 1 == len(found) - 2
    is_event, weights = VALIDATION["y"].to_numpy() == label, VALIDATION["w"].to_numpy()
    for rounds in range(1, model.n_estimators_ + 1):
        scores = model.truncated(rounds).decision_function(VALIDATION) * (1 if label else -1)
        expected = METRICS[scoring](is_event, scores, sample_weight=weights)
        has_near_ties = np.diff(np.unique(scores)).min() < np.ptp(scores) / 16_000
        assert found[rounds - 1] == pytest.approx(expected, abs=3e-3 if has_near_ties else 1e-8)


@pytest.mark.parametrize("scoring", METRICS)
def test_the_bands_lose_little_among_many_scores(scoring):
    rows = noisy_table(20_000, 2, seed=2)
    model = booster(scoring=scoring, n_estimators=20, max_depth=5, n_iter_no_change=20)
    model.fit(noisy_table(2_000, 2), "y", X_val=rows)
    expected = METRICS[scoring](rows["y"], model.decision_function(rows))
    assert model.history_[f"validation_{scoring}"].max() == pytest.approx(expected, abs=5e-5)


def test_every_backend_watches_alike(backend):
    found, expected = (
        dumps(booster(scoring="auc", n_estimators=2, backend=name).fit(TRAINING, "y", "w").model_)
        for name in (backend, "auto")
    )
    assert found == expected
    assert '"version": 3' in found


def test_the_history_goes_on_after_the_best_round():
    model = booster(n_estimators=200, learning_rate=1.0, n_iter_no_change=5, tol=0)
    calls = []
    model.fit(TRAINING, "y", X_val=VALIDATION, callback=lambda *call: calls.append(call))
    kept, history = model.n_estimators_, model.history_
    assert len(calls) == kept + 5
    rounds = range(1, len(calls) + 1)
    assert calls == list(
        zip(rounds, history["train_loss"], history["validation_loss"], strict=True)
    )
    np.testing.assert_array_equal(model.validation_loss_, history["validation_loss"][:kept])
    assert loads(dumps(model.model_)) == model.model_
    assert kept > 1 and len(model.truncated(1).history_["train_loss"]) == 1


def test_a_callback_stops_the_fit_and_keeps_the_model():
    def stop_at_three(done, training_loss, held_out_loss):
        assert held_out_loss is None
        return done == 3

    stopped = booster(n_estimators=50, n_iter_no_change=None)
    stopped.fit(TRAINING, "y", callback=stop_at_three)
    planned = booster(n_estimators=3, n_iter_no_change=None).fit(TRAINING, "y")
    assert stopped.model_.trees == planned.model_.trees


def assert_exception_passes(model, rows, error):
    def fail(*_):
        raise error

    model.model_ = before = booster().fit(TRAINING, "y").model_
    with pytest.raises(type(error)) as raised:
        model.fit(rows, "y", callback=fail, init_model=model)
    assert raised.value is error
    assert model.model_ is before


def test_a_callbacks_exception_passes_through_and_leaves_nothing(backend, tmp_path):
    model = booster(backend=backend, temp_directory=tmp_path)
    # An engine's own errors of these kinds are reworded, and a callback's must not be.
    for error in OSError(errno.ENOSPC, "the log is full"), MemoryError(), duckdb.Error("no table"):
        assert_exception_passes(model, TRAINING, error)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_callbacks_exception_leaves_no_table_in_a_server(host):
    assert_exception_passes(booster(), host.load(TRAINING), ValueError("enough"))


def test_what_cannot_be_watched_is_refused():
    with pytest.raises(sqltree.InputError, match="needs two classes, and the target has 3"):
        booster(scoring="auc").fit(noisy_table(100, 3), "y")
    with pytest.raises(sqltree.InputError, match="scoring is for early stopping"):
        booster(scoring="auc", n_iter_no_change=None).fit(TRAINING, "y")
    with pytest.raises(sqltree.InputError, match="scoring"):
        sqltree.GradientBoostingRegressor(scoring="auc", n_iter_no_change=2).fit(TRAINING, "w")
    one_class = VALIDATION.filter(pa.array(VALIDATION["y"].to_numpy() == 1))
    with pytest.raises(sqltree.InputError, match="needs both classes"):
        booster(scoring="auc").fit(TRAINING, "y", X_val=one_class)
    with pytest.raises(sqltree.InputError, match="callback must be a function"):
        booster().fit(TRAINING, "y", callback=[print])
