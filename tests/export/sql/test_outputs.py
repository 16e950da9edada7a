"""Scores, thresholds, lists of outputs, kept columns, and the comment that names the model."""

import hashlib
from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit, softmax

from sqltree import DecisionTreeClassifier, InputError
from tests.support.engines.queries import scored_rows
from tests.support.ensembles import estimator_of, random_ensemble, random_rows

TABLE = random_rows()
RECORDS = TABLE.to_pylist()
BOOSTED = random_ensemble("boosting-binary", trees=4)
FOREST = random_ensemble("forest-binary", trees=4)
TREE = replace(FOREST, estimator="DecisionTreeClassifier", trees=FOREST.trees[:1])
ABOUT_YES = [
    replace(model, parameters={**model.parameters, "pos_label": "yes"})
    for model in (TREE, FOREST, BOOSTED)
]
BINARY = pytest.mark.parametrize("model", ABOUT_YES, ids=lambda m: m.estimator)
SELECT = {"form": "select", "table": "t"}


def cut(estimator):
    """A threshold that some row's probability equals, and the labels that it gives."""
    probabilities = estimator.predict_proba(RECORDS)[:, 1]
    threshold = float(np.unique(probabilities)[1])
    labels = np.where(probabilities > threshold, "yes", "no").tolist()
    assert labels != estimator.predict(RECORDS).tolist()
    return threshold, labels


@BINARY
def test_a_threshold_on_every_backend(model, backend, tmp_path):
    estimator = estimator_of(model, backend=backend)
    threshold, labels = cut(estimator)
    estimator.predict_to(TABLE, path := tmp_path / "out.parquet", threshold=threshold)
    assert pq.read_table(path)["prediction"].to_pylist() == labels
    for rows in (TABLE, RECORDS):
        assert estimator.predict(rows, threshold=threshold).tolist() == labels


@BINARY
def test_a_threshold_in_polars_and_in_the_macros(model):
    estimator = estimator_of(model)
    threshold, labels = cut(estimator)
    by_polars = pl.from_arrow(TABLE).select(estimator.to_polars(threshold=threshold))
    assert by_polars["prediction"].to_list() == labels
    with duckdb.connect() as connection:
        connection.register("loans", TABLE)
        estimator.register(connection, "risk")
        found = connection.execute("SELECT risk(l, ?) FROM loans l", [threshold + 1e-12]).fetchall()
        assert [label for (label,) in found] == labels
        for wrong in ("8", "NULL"):
            with pytest.raises(duckdb.Error, match="threshold must be a probability"):
                connection.execute(f"SELECT risk(l, {wrong}) FROM loans l").fetchall()


def test_several_outputs_with_a_threshold_and_kept_columns(engine):
    estimator = estimator_of(ABOUT_YES[-1])
    threshold, labels = cut(estimator)
    engine.load_numbered("scored", TABLE)
    outputs = ["score", "prediction", "probability"]
    rows = scored_rows(
        engine, estimator, output=outputs, threshold=threshold, keep=["id", "row_id"]
    )
    scores, predictions, probabilities, ids = map(list, zip(*rows, strict=True))
    assert (predictions, ids) == (labels, TABLE["id"].to_pylist())
    for found in (probabilities, expit(scores)):
        np.testing.assert_allclose(found, estimator.predict_proba(RECORDS)[:, 1], rtol=1e-12)


def test_each_of_several_classes_has_a_score(connect):
    engine, estimator = connect("duckdb"), estimator_of(random_ensemble("boosting-three", 6))
    engine.load_numbered("scored", TABLE)
    scores = np.array(scored_rows(engine, estimator, output="score", keep="row_id"))
    np.testing.assert_allclose(softmax(scores, axis=1), estimator.predict_proba(RECORDS), 1e-12)
    assert '"score_8"' in estimator.to_sql(output="score", **SELECT)
    by_polars = pl.from_arrow(TABLE).select(estimator.to_polars(output="score", label=5))
    assert by_polars["score"].to_list() == scores[:, 1].tolist()


@pytest.mark.parametrize("model", [TREE, FOREST, random_ensemble("boosting-regression", 3)])
def test_without_a_link_the_score_is_what_is_predicted(model):
    estimator = estimator_of(model)
    same = "probability" if model.is_classifier else "prediction"
    assert estimator.to_sql(output="score") == estimator.to_sql(output=same)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        *((TREE, {"threshold": t}, "between 0 and 1") for t in (0, 1, 8, True, "0.1", np.nan)),
        (random_ensemble("forest-three", 1), {"threshold": 0.1}, "two classes.* has 3"),
        (random_ensemble("forest-regression", 1), {"threshold": 0.1}, "is a regression"),
        (TREE, {"threshold": 0.1, "output": "leaf"}, "goes with output 'prediction'"),
        (random_ensemble("boosting-three", 3), {"output": "score"}, "'score' needs a label"),
        (TREE, {"output": ["leaf", "probability"]}, "has one result.*'select'"),
        (TREE, SELECT | {"output": []}, "empty list"),
        (TREE, SELECT | {"output": ["leaf", "leaf"]}, "'leaf' twice"),
        (TREE, SELECT | {"keep": [1]}, "keep must be a name or a list"),
        (TREE, SELECT | {"keep": ["id", "ID"]}, "the same name in duckdb"),
        (TREE, SELECT | {"keep": "prediction"}, "apart with output_names"),
        (TREE, {"keep": "id"}, "keep does not apply"),
    ],
)
def test_a_mistake_is_named(model, options, message):
    with pytest.raises(InputError, match=message):
        estimator_of(model).to_sql(**options)


@pytest.mark.parametrize(
    "options",
    [
        SELECT,
        {"form": "macro", "name": "m"},
        {"form": "function", "name": "f", "dialect": "postgres"},
    ]
    + [{"form": form, "table": "t", "name": "n"} for form in ("view", "table")],
)
def test_a_statement_opens_with_what_traces_it_to_the_models_file(options, tmp_path):
    estimator = estimator_of(BOOSTED)
    estimator.save(path := tmp_path / "model.json")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert estimator.to_sql(**options).splitlines()[0] == (
        f"/* sqltree GradientBoostingClassifier: 4 trees, 25 leaves; model file SHA-256 {digest} */"
    )


def test_the_comment_names_the_class_of_interest_as_plain_text():
    table = pa.table({"x": [1, 2], "y": ["*/ bad", "good"]})
    options = SELECT | {"output": "probability", "label": "*/ bad"}
    comment = DecisionTreeClassifier().fit(table, "y").to_sql(**options).splitlines()[0]
    assert "; class of interest <U+002A><U+002F> bad; " in comment
