"""The work of scoring grows as a model's classes do, and not as their square."""

import logging
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.special import softmax

from sqltree.model.links import FEW_CLASSES
from sqltree.sql import limits
from tests.support.engines.queries import assert_scores_agree
from tests.support.ensembles import THREE, boosted_of, estimator_of, random_ensemble, random_rows

pytestmark = pytest.mark.filterwarnings("ignore:the model never predicts")

ROWS = random_rows(20)
MANY = FEW_CLASSES + 1


def ensemble(method, classes):
    target = replace(THREE, classes=tuple(range(10, 10 + classes)))
    trees = 2 if method == "forest" else classes
    return estimator_of(random_ensemble(f"{method}-three", trees, depth=1, target=target))


@pytest.mark.parametrize("classes", [FEW_CLASSES, MANY])
def test_probabilities_are_the_softmax_of_the_scores(backend, classes, tmp_path):
    model, path = ensemble("boosting", classes).set_params(backend=backend), tmp_path / "p.parquet"
    expected = softmax(model.decision_function(ROWS), axis=1)
    np.testing.assert_allclose(model.predict_proba(ROWS), expected, rtol=1e-14)
    model.predict_to(ROWS, path, probabilities=True, keep=[])
    predicted, *shares = pq.read_table(path).columns
    np.testing.assert_allclose(np.column_stack(shares), expected, rtol=1e-14)
    assert predicted.to_pylist() == model.predict(ROWS).tolist()


def test_a_select_and_stages_agree_with_predict(engine, monkeypatch):
    model, held = ensemble("boosting", MANY), engine.load_numbered("scored", ROWS)
    assert_scores_agree(engine, model, held)
    monkeypatch.setattr(limits, "SCRIPT_STATEMENT_BYTES", 3000)
    assert_scores_agree(engine, model, held, "table")


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"], indirect=True)
def test_huge_scores_do_not_overflow_and_the_first_of_a_tie_wins(engine):
    target = replace(THREE, classes=tuple(range(MANY)))
    baselines = [-2000.0] * (MANY - 2) + [2000.0] * 2
    model = estimator_of(boosted_of([[(0.0,)]] * MANY, target, baselines))
    engine.load("scored", ROWS.slice(0, 1))
    sql = model.to_sql(dialect=engine.dialect, form="select", table="scored", keep=[])
    assert engine.run(sql) == [pytest.approx((MANY - 2, *[0] * (MANY - 2), 0.5, 0.5))]


def test_registered_macros_agree_with_predict():
    model = ensemble("boosting", MANY)
    with duckdb.connect() as connection:
        connection.register("scored", ROWS)
        model.register(connection, "grade")
        found = connection.sql("SELECT grade(scored), grade_probability(scored, 12) FROM scored")
        predicted, shares = zip(*found.fetchall(), strict=True)
    assert list(predicted) == model.predict(ROWS).tolist()
    np.testing.assert_allclose(shares, model.predict_proba(ROWS)[:, 2], rtol=1e-14)


@pytest.mark.parametrize("method", ["forest", "boosting"])
@pytest.mark.parametrize("output", ["prediction", None])
def test_the_query_that_duckdb_parses_grows_as_the_classes_do(method, output):
    def parsed_size(classes):
        sql = ensemble(method, classes).to_sql(form="select", table="scored", output=output)
        with duckdb.connect() as connection:
            connection.register("scored", ROWS)
            return len(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchone()[0])

    assert parsed_size(4 * MANY) < 4.5 * parsed_size(MANY)


@pytest.mark.parametrize("backend", ["duckdb", "native"])
def test_predict_tos_statement_grows_as_the_classes_do(backend, caplog, tmp_path):
    def longest_statement(classes):
        model = ensemble("boosting", classes).set_params(backend=backend)
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "sqltree.sql"):
            model.predict_to(ROWS, tmp_path / f"{classes}.parquet", probabilities=True)
        return max(map(len, caplog.messages))

    assert longest_statement(4 * MANY) < 4.5 * longest_statement(MANY)
