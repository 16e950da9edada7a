"""`evaluate` against scikit-learn's metrics of `predict`."""

import json
import logging
import math
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from sqltree import DecisionTreeClassifier, DecisionTreeRegressor, InputError, SqltreeWarning


def fitted(table, target, backend="duckdb"):
    kind = DecisionTreeRegressor if target == "amount" else DecisionTreeClassifier
    return kind(max_depth=5, features=["a", "b"], backend=backend).fit(table[:400], target)


def replaced(table, **columns):
    return pa.table({name: table[name] for name in table.column_names} | columns)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize(("target", "unseen"), [("two", False), ("four", False), ("four", True)])
def test_classification_equals_scikit_learn(table, backend, target, unseen, weight):
    tree, rows = fitted(table[:400], target, backend), table[400:]
    y = np.array(rows[target].to_pylist())
    if unseen:
        y[::9] = "a"
    given = {"sample_weight": weight and rows[weight].to_numpy()}
    predicted, shares = tree.predict(rows).tolist(), tree.predict_proba(rows)
    shares = np.pad(shares, [(0, 0), (int(unseen), 0)])
    averaged = given | {"average": "binary" if target == "two" else "macro", "zero_division": 0}

    found = tree.evaluate(replaced(rows, **{target: y}), sample_weight=weight)

    assert (found.rows, found.labels, found.mse) == (200, tuple(np.unique(y)), None)
    assert found.score == found.accuracy
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, predicted, **given))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, shares, **given))
    assert found.precision == pytest.approx(metrics.precision_score(y, predicted, **averaged))
    assert found.recall == pytest.approx(metrics.recall_score(y, predicted, **averaged))
    ranked = shares[:, 1] if target == "two" else shares
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, ranked, multi_class="ovr", **given))
    expected = metrics.confusion_matrix(y, predicted, **given)
    np.testing.assert_allclose(found.confusion_matrix, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "weight"), [(0, None), (0, "weight"), (1e9, "weight")])
def test_regression_equals_scikit_learn(table, backend, offset, weight):
    table = replaced(table, amount=table["amount"].to_numpy() + offset)
    tree, rows = fitted(table, "amount", backend), table[400:]
    pair = rows["amount"].to_numpy(), tree.predict(rows)
    given = {"sample_weight": weight and rows[weight].to_numpy()}

    found = tree.evaluate(rows, sample_weight=weight)

    assert found.mse == pytest.approx(metrics.mean_squared_error(*pair, **given), rel=1e-9)
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(*pair, **given), rel=1e-9)
    assert found.mae == pytest.approx(metrics.mean_absolute_error(*pair, **given), rel=1e-9)
    assert found.score == found.r2 == pytest.approx(metrics.r2_score(*pair, **given), rel=1e-9)


@pytest.mark.slow
def test_constant_targets_score_as_in_scikit_learn(backend):
    tree = DecisionTreeRegressor(backend=backend).fit([[1], [2], [3]], [0.1] * 3)
    assert tree.evaluate([[1], [2], [3]], [0.1] * 3).r2 == 1
    assert tree.evaluate([[1], [2], [3]], [0.7] * 3).r2 == 0
    assert tree.evaluate([[1], [2]], [1e9, 1e9 + 1]).r2 < -1e12
    assert math.isnan(tree.evaluate([[1]], [0.7]).r2)


def test_one_true_label_leaves_auc_undefined(table):
    found = fitted(table, "two").evaluate(table, np.ones(600))
    assert math.isnan(found.auc)
    assert (found.to_dict()["auc"], found.labels) == (None, (0, 1))
    assert "undefined" in str(found)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([0, 1], [0.0, 1.0]),
        ([0.1, 0.2], [Decimal("0.10"), Decimal("0.20")]),
        ([Decimal(10**30), Decimal(10**30 + 1)], None),
        ([False, True], None),
        ([date(2020, 1, 1), date(2021, 1, 1)], None),
    ],
)
def test_labels_match_by_value_and_keep_their_type(backend, trained, given):
    tree = DecisionTreeClassifier(backend=backend).fit(pa.table({"x": [1, 2], "y": trained}), "y")
    found = tree.evaluate(pa.table({"x": [1, 2], "y": given or trained}))
    assert (found.confusion_matrix, found.labels) == (((1, 0), (0, 1)), tuple(trained))
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.slow
def test_rows_without_a_target_or_weight_are_left_out(table, backend):
    tree, y = fitted(table, "amount", backend), table["amount"].to_numpy().copy()
    y[:50] = np.nan
    weights = np.arange(600) < 500
    with pytest.warns(SqltreeWarning, match="in 50 of 600 rows"):
        found = tree.evaluate(replaced(table, amount=y), sample_weight=weights)
    expected = tree.evaluate(table[50:500])
    assert (found.rows, found.weighted) == (450, True)
    assert (found.r2, found.baseline.mae) == pytest.approx((expected.r2, expected.baseline.mae))


@pytest.mark.slow
def test_a_stream_is_read_in_one_pass(table, backend):
    tree = fitted(table, "two", backend)
    assert tree.evaluate(table.to_reader(100)) == tree.evaluate(table)


@pytest.mark.parametrize("target", ["two", "amount"])
def test_one_statement_reads_and_scores_the_rows(table, caplog, target):
    tree = fitted(table, target)
    with caplog.at_level(logging.DEBUG, "sqltree.sql"):
        tree.evaluate(table, by="b")
    assert sum(" AS input" in message for message in caplog.messages) == 1


def test_an_array_of_targets_never_stands_in_for_a_feature():
    tree = DecisionTreeClassifier().fit(pa.table({"y": [0, 1], "t": [0, 1]}), "t")
    with pytest.raises(InputError, match="needs column 'y'"):
        tree.evaluate(pa.table({"other": [0, 1]}), [0, 1])


def test_the_text_shows_metrics_beside_the_constants_and_the_matrix_bands_and_groups():
    tree = DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"])
    found = tree.evaluate(
        [[1], [1], [1], [2]], ["no", "no", "yes", "yes"], by=["a", "a", None, "a"]
    )
    summary, matrix, bands, groups = (
        [line.split() for line in part.splitlines()] for part in str(found).split("\n\n")
    )
    assert (summary[0][-2:], summary[1]) == (
        ["model", "constant"],
        ["accuracy", "0.7500", "0.5000"],
    )
    assert matrix[1:] == [["no", "2", "0"], ["yes", "1", "1"]]
    assert bands[2] == ["1", "1", *["100.0%"] * 4, "2.00", "50.0%"]
    assert [line[:2] for line in groups[1:]] == [["a", "3"], ["(missing)", "1"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "y", "weight", "message"),
    [
        ("two", "tow", None, "did you mean 'two'"),
        ("two", "four", None, "predicts numbers"),
        ("four", "two", None, "predicts string labels"),
        ("amount", "four", None, "predicts numbers"),
        ("amount", np.full(600, np.inf), None, "finite"),
        ("amount", [None] + [1.0] * 599, None, "drop them"),
        ("amount", [None] * 600, None, "no values"),
        ("two", None, "wieght", "did you mean 'weight'"),
        ("two", None, "four", "must be numbers"),
        ("two", None, "a", "negative"),
        ("two", None, np.zeros(600), "zero in every row"),
    ],
)
def test_bad_input_is_refused(table, backend, target, y, weight, message):
    tree = fitted(table, target).set_params(backend=backend)
    with pytest.raises(InputError, match=message):
        tree.evaluate(table, y, weight)


@pytest.mark.slow
def test_no_rows_no_target_name_and_endless_labels_are_refused(table, backend):
    with pytest.raises(InputError, match="no rows"):
        fitted(table, "two", backend).evaluate(table[:0])
    tree = DecisionTreeClassifier(backend=backend).fit([[1], [2]], [0, 1])
    with pytest.raises(InputError, match="knows no column"):
        tree.evaluate([[1], [2]])
    with pytest.raises(InputError, match="distinct values"):
        tree.evaluate(np.ones((20_000, 1)), np.arange(20_000))
