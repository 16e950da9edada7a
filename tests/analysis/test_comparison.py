"""`sqltree.compare` against each model's own `predict` and `evaluate`."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree import InputError
from sqltree.analysis import prediction_changes
from tests.support.ensembles import noisy_table


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(prediction_changes, "_VALUES_AT_ONCE", 200)
    monkeypatch.setattr(prediction_changes, "_MAX_KEPT", 25)


def in_batches(table):
    return pa.Table.from_batches(table.to_batches(150))


@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_of_other_columns(backend, classes):
    table, rows = noisy_table(400, classes), in_batches(noisy_table(300, classes, seed=1))
    old = sqltree.DecisionTreeClassifier(max_depth=2, features=["b", "c"]).fit(table, "y")
    new = sqltree.GradientBoostingClassifier(n_estimators=3, features=["a", "b"]).fit(table, "y")
    before, after = old.predict(rows), new.predict(rows)
    found = sqltree.compare(old, new.set_params(backend=backend), rows, sample_weight="w")

    at = np.flatnonzero(before != after)
    assert (found.rows, found.changed) == (300, len(at)) and len(at) > 25
    assert found.transitions == Counter(zip(before[at].tolist(), after[at].tolist(), strict=True))
    expected = {"row": at[:25], "old": before[at[:25]], "new": after[at[:25]]}
    assert found.changes.to_pydict() == {name: each.tolist() for name, each in expected.items()}
    assert found.old.auc == pytest.approx(old.evaluate(rows, sample_weight="w").auc)
    assert found.new.log_loss == pytest.approx(new.evaluate(rows, sample_weight="w").log_loss)
    assert found.importances["a"] == (0, new.feature_importances_[0])
    assert found.importances["c"] == (old.feature_importances_[1], 0)
    assert f"changes in {len(at)} of 300 rows" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["changed"] == len(at)


def test_regressors_on_a_stream_without_the_target():
    table = noisy_table(400, 0)
    old, new = (sqltree.DecisionTreeRegressor(max_depth=d).fit(table, "y") for d in (2, 5))
    found = sqltree.compare(old, new, table.drop_columns("y").to_reader(70))
    change = new.predict(table) - old.predict(table)
    assert found.old is None and found.transitions is None
    assert found.mean_change == pytest.approx(change.mean(), abs=1e-12)
    assert found.mean_absolute_change == pytest.approx(abs(change).mean())
    assert found.changes["row"].to_pylist() == np.argsort(-abs(change), kind="stable")[:25].tolist()
    assert "The greatest changes" in str(found)


def test_both_are_judged_on_one_class_at_one_threshold():
    X, y = [[at] for at in range(10)], ["no"] * 5 + ["yes", "no", "yes", "yes", "yes"]
    old = sqltree.DecisionTreeClassifier(max_depth=1, pos_label="no").fit(X, y)
    new = sqltree.DecisionTreeClassifier(max_depth=1, pos_label="yes").fit(X, y)
    found = sqltree.compare(old, new, X, y, threshold=0.9)
    assert found.changed == 0 and found.old == found.new and found.old.label == "yes"


def test_refusals():
    tree = sqltree.DecisionTreeClassifier().fit(pa.table({"x": [1, 2], "y": [0, 1]}), "y")
    line = sqltree.DecisionTreeRegressor().fit([[1], [2]], [0, 1])
    with pytest.raises(InputError, match="a regression cannot be compared with a classification"):
        sqltree.compare(line, tree, [[1]])
    with pytest.raises(InputError, match="old must be a fitted estimator"):
        sqltree.compare("old.json", tree, [[1]])
    with pytest.raises(InputError, match="has no rows"):
        sqltree.compare(tree, tree, pa.table({"x": pa.array([], pa.int64())}))


def test_a_model_beside_itself_or_one_of_another_target():
    table = pa.table({"x": [1, 2, 3], "y": [0, 1, 1], "z": [1, 0, 0]})
    old, new = (sqltree.DecisionTreeClassifier(features=["x"]).fit(table, name) for name in "yz")
    with pytest.warns(sqltree.SqltreeWarning, match="are the same"):
        sqltree.compare(old, old, table)
    with pytest.warns(sqltree.SqltreeWarning, match="fitted on 'y', and the new on 'z'"):
        sqltree.compare(old, new, table)
