"""The work of measuring a model grows as its classes do, and not as their square."""

import logging

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import sqltree

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

MODELS = {
    "tree": lambda: sqltree.DecisionTreeClassifier(max_depth=4),
    "forest": lambda: sqltree.RandomForestClassifier(n_estimators=2, max_depth=3),
    "boosting": lambda: sqltree.GradientBoostingClassifier(
        n_estimators=1, max_depth=1, min_samples_leaf=2
    ),
}


def fitted(name, classes):
    random = np.random.default_rng(0)
    y = np.concatenate([np.arange(classes), random.integers(0, classes, 4 * classes)])
    table = pa.table({"x": y + random.normal(size=len(y)), "y": y})
    return MODELS[name]().fit(table, "y"), table, y


def assert_agrees(model, table, y):
    shares, predicted = model.predict_proba(table), model.predict(table)
    found = model.set_params(memory_limit="256MB", threads=2).evaluate(table)
    assert found.log_loss == pytest.approx(metrics.log_loss(y, shares))
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovr"))
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y, shares))
    np.testing.assert_array_equal(found.confusion_matrix, metrics.confusion_matrix(y, predicted))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_twenty_classes_have_scikit_learns_metrics(name, backend):
    model, table, y = fitted(name, 20)
    assert_agrees(model.set_params(backend=backend), table, y)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_two_hundred_classes_are_evaluated_in_256_mb(name):
    assert_agrees(*fitted(name, 200))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["forest", "boosting"])
def test_the_dependence_of_every_class_is_the_mean_of_its_probability(name, backend):
    model, table, _ = fitted(name, 5)
    found = model.set_params(backend=backend).partial_dependence(table, "x")
    values = found.filter(found["label"].to_numpy() == 0)["value"]
    expected = model.predict_proba([{"x": value} for value in values.to_pylist()])
    np.testing.assert_allclose(found["prediction"], expected.T.ravel())


def test_no_statement_grows_faster_than_the_classes(caplog):
    def longest_statement(classes):
        model, table, _ = fitted("boosting", classes)
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "sqltree.sql"):
            model.evaluate(table)
            model.partial_dependence(table, "x")
            model.drift(table, table)
        return max(map(len, caplog.messages))

    assert longest_statement(40) < 4.5 * longest_statement(10)
