"""Exported ensembles give what `predict` gives, on real engines and with default settings."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pytest
import sqlglot

from sqltree import InputError
from sqltree.export.sql.forms import to_sql
from sqltree.model.calibration import MAX_POINTS, Isotonic, Sigmoid
from sqltree.model.columns import Kind
from sqltree.model.model import Target
from sqltree.model.tree import CategorySplit, ThresholdSplit
from sqltree.sql.dialects import DIALECTS
from tests.support.ensembles import (
    AWKWARD,
    BINARY,
    FEATURES,
    KINDS,
    THREE,
    boosted_of,
    estimator_of,
    forest_of,
    random_ensemble,
    random_rows,
)
from tests.support.random_models import REGRESSION, model_of

TABLE = random_rows()
HALVES = ThresholdSplit(0, 0.5, True)
LOWER_A = CategorySplit(2, ("a",), True, False)
HARD = {
    "ties": [
        forest_of([[HALVES, (1.0, 2.0), (0.0, 1.0)], [(2.0, 1.0)]], BINARY),
        forest_of([[LOWER_A, (0.0, 1.0, 2.0), (0.0, 0.0, 1.0)], [(0.0, 2.0, 1.0)]], THREE),
        boosted_of([[(0.0,)], [LOWER_A, (1.0,), (0.5,)], [(1.0,)]], THREE, [0.0] * 3),
    ],
    "extremes": [
        boosted_of([[HALVES, (-800.0,), (800.0,)]], BINARY, [0.0]),
        boosted_of([[HALVES, (-900.0,), (40.0,)], [(900.0,)], [(860.0,)]], THREE, [0.0] * 3),
        boosted_of([[HALVES, (0.1,), (1e16,)], [(-1e16,)], [(0.3,)]] * 6, REGRESSION, [0.7]),
    ],
}


def assert_rows_agree(estimator, rows, table=TABLE):
    """Each row is the prediction, and then any probabilities."""
    records = table.to_pylist()
    assert [row[0] for row in rows] == estimator.predict(records).tolist()
    if len(rows[0]) > 1:
        shares = [row[1:] for row in rows]
        np.testing.assert_allclose(shares, estimator.predict_proba(records), rtol=1e-12)


def assert_select_agrees(engine, estimator, table=TABLE):
    rows = engine.run(estimator.to_sql(dialect=engine.dialect, form="select", table="scored"))
    added = 1 + len(estimator.model_.target.classes)
    assert len(rows[0]) == added + table.num_columns + 1
    rows.sort(key=lambda row: row[-1])
    assert_rows_agree(estimator, [row[:added] for row in rows], table)


def assert_expressions_agree(engine, estimator, table=TABLE):
    labels = estimator.classes_.tolist() if estimator.model_.is_classifier else []
    outputs = [{}, *({"output": "probability", "label": label} for label in labels)]
    expressions = [estimator.to_sql(dialect=engine.dialect, **output) for output in outputs]
    columns = engine.evaluate(expressions, "scored")
    assert_rows_agree(estimator, list(zip(*columns, strict=True)), table)


@pytest.mark.parametrize("group", ["random", *HARD])
def test_a_select_and_the_expressions_agree_with_predict(engine, group):
    engine.load_numbered("scored", TABLE)
    for model in HARD.get(group) or [random_ensemble(kind, depth=2) for kind in KINDS]:
        assert_select_agrees(engine, estimator_of(model))
        assert_expressions_agree(engine, estimator_of(model))


def calibrated(kind, method):
    """An isotonic curve has as many points as any may."""
    scores = np.linspace(*((-3, 3) if "boosting" in kind else (0, 1)), MAX_POINTS).tolist()
    chances = np.sort(np.random.default_rng(0).random(MAX_POINTS // 2)).repeat(2).tolist()
    link = Sigmoid(1.7, -0.6) if method == "sigmoid" else Isotonic(tuple(scores), tuple(chances))
    return estimator_of(replace(random_ensemble(kind, trees=5, depth=2), link=link))


@pytest.mark.parametrize("kind", ["boosting-binary", "forest-binary"])
@pytest.mark.parametrize("method", ["isotonic", "sigmoid"])
def test_a_calibrated_model_agrees_with_predict(engine, method, kind):
    engine.load_numbered("scored", TABLE)
    assert_select_agrees(engine, calibrated(kind, method))
    assert_expressions_agree(engine, calibrated(kind, method))


@pytest.mark.parametrize(("dialect", "form"), [("postgres", "function"), ("duckdb", "macro")])
def test_a_calibrated_routine_agrees_with_predict(connect, dialect, form):
    engine, estimator = connect(dialect), calibrated("boosting-binary", "isotonic")
    engine.load_numbered("scored", TABLE)
    engine.run(estimator.to_sql(dialect=dialect, form=form, name="chance", output="probability"))
    (found,) = engine.evaluate([f"chance(x, score_0, {engine.quote(AWKWARD)})"], "scored")
    engine.run(f"DROP {form} chance")
    np.testing.assert_allclose(found, estimator.predict_proba(TABLE)[:, 1], rtol=1e-12)


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if not DIALECTS[name].executed_on])
def test_a_calibration_parses_and_nests_within_the_limit(dialect):
    for method in ("sigmoid", "isotonic"):
        estimator = calibrated("boosting-binary", method)
        expression = estimator.to_sql(dialect=dialect, output="probability")
        select = estimator.to_sql(dialect=dialect, form="select", table="t")
        for query in (f"SELECT {expression} FROM t", select):
            assert query.count("/* tree 4 */") == 1
            parsed = sqlglot.parse_one(query, {"sqlserver": "tsql"}.get(dialect, dialect))
            assert isinstance(parsed, sqlglot.exp.Select)
            steps = [1 if word == "CASE" else -1 for word in re.findall(r"\b(CASE|END)\b", query)]
            assert max(accumulate(steps)) <= (DIALECTS[dialect].limits.nesting or math.inf)


def test_a_forests_shares_keep_every_bit_so_that_its_ties_stay_ties(engine):
    """Where shares are JSON text, MySQL's parser would round some of them."""
    counts = np.random.default_rng(0).integers(1, 99, (40, 3)).astype(float).tolist()
    steps = [(ThresholdSplit(0, float(row), True), tuple(leaf)) for row, leaf in enumerate(counts)]
    nodes = [*(node for step in steps for node in step), (1.0, 1.0, 1.0)]
    estimator = estimator_of(forest_of([nodes], THREE))
    table = pa.table({FEATURES[0].name: np.arange(len(counts), dtype=float)})
    engine.load_numbered("scored", table)
    rows = engine.run(estimator.to_sql(dialect=engine.dialect, form="select", table="scored"))
    found = [list(row[1:4]) for row in sorted(rows, key=lambda row: row[-1])]
    assert found == [[count / sum(leaf) for count in leaf] for leaf in counts]


def test_labels_are_those_that_one_tree_gives(engine):
    engine.load_numbered("scored", TABLE)
    targets = [
        Target("y", Kind.STRING, ("A", "a", "é'\n{0}")),
        Target("y", Kind.DECIMAL, (Decimal("0.5"), Decimal("1.25"), Decimal(2))),
        Target("y", Kind.DATE, (0, 1, 2)),
    ]
    nodes = [HALVES, (1.0, 0.0, 0.0), LOWER_A, (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)]
    models = [m for t in targets for m in (model_of(FEATURES, nodes, t), forest_of([nodes], t))]
    found = engine.evaluate([to_sql(model, dialect=engine.dialect) for model in models], "scored")
    assert found[::2] == found[1::2]
    assert [len(set(labels)) for labels in found] == [3] * 6


def test_rows_that_a_collation_takes_for_equal_get_their_own_result(connect):
    engine, table = connect("mariadb"), pa.table({AWKWARD: ["a", "A", "a ", "a"]})
    engine.load_numbered("scored", table)
    assert_expressions_agree(engine, estimator_of(HARD["ties"][2]), table)


@pytest.mark.parametrize("kind", ["forest-three", "boosting-three"])
def test_a_view_adds_only_its_own_columns(engine, kind):
    estimator = estimator_of(random_ensemble(kind, trees=3))
    engine.load("viewed", TABLE)
    engine.run(
        estimator.to_sql(
            dialect=engine.dialect, form="view", name="votes", table=[engine.schema, "viewed"]
        )
    )
    rows = engine.run("SELECT * FROM votes WHERE id >= 10 ORDER BY id")
    engine.run("DROP VIEW votes")
    assert [row[4:] for row in rows] == [tuple(row.values()) for row in TABLE.to_pylist()[10:]]
    assert_rows_agree(estimator, [row[:4] for row in rows], TABLE.slice(10))


@pytest.mark.parametrize(("dialect", "form"), [("postgres", "function"), ("duckdb", "macro")])
def test_a_routine_agrees_with_predict(connect, dialect, form):
    engine = connect(dialect)
    engine.load_numbered("scored", TABLE)
    for kind in KINDS:
        estimator = estimator_of(random_ensemble(kind, depth=2))
        engine.run(estimator.to_sql(dialect=dialect, form=form, name="vote"))
        (found,) = engine.evaluate([f"vote(x, score_0, {engine.quote(AWKWARD)})"], "scored")
        engine.run(f"DROP {form} vote")
        assert found == estimator.predict(TABLE.to_pylist()).tolist()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_tree_is_written_once_and_the_sql_parses(dialect):
    for kind in KINDS:
        estimator = estimator_of(random_ensemble(kind, trees=3, depth=2))
        exports = [{}, {"form": "select", "table": "t"}]
        if estimator.model_.is_classifier:
            exports.append({"output": "probability", "label": estimator.classes_.tolist()[0]})
        for options in exports:
            sql = estimator.to_sql(dialect=dialect, **options)
            assert [sql.count(f"/* tree {tree} */") for tree in range(3)] == [1, 1, 1]
            if not DIALECTS[dialect].executed_on:
                query = sql if "form" in options else f"SELECT {sql} FROM t"
                parsed = sqlglot.parse_one(query, {"sqlserver": "tsql"}.get(dialect, dialect))
                assert isinstance(parsed, sqlglot.exp.Select)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_1200_stumps_run(connect, dialect):
    engine, table = connect(dialect), TABLE.slice(0, 8)
    engine.load_numbered("scored", table)
    estimator = estimator_of(random_ensemble("boosting-binary", trees=1200, depth=1))
    assert_select_agrees(engine, estimator, table)
    (labels,) = engine.evaluate([estimator.to_sql(dialect=dialect)], "scored")
    assert labels == estimator.predict(table.to_pylist()).tolist()


def test_deep_trees_leave_sqlites_parser_room_for_a_query_around_them(connect):
    engine = connect("sqlite")
    engine.load_numbered("scored", TABLE)
    for kind in ("forest-three", "boosting-three"):
        model = random_ensemble(kind, trees=3, depth=9)
        estimator = estimator_of(model)
        select = estimator.to_sql(dialect="sqlite", form="select", table="scored")
        bare = f"SELECT {estimator.to_sql(dialect='sqlite')} AS prediction, row_id FROM scored"
        for query in (select, bare):
            rows = engine.run(f"SELECT prediction FROM ({query}) ORDER BY row_id")
            assert_rows_agree(estimator, rows)


def test_postgres_can_cache_the_scores_of_a_table_whose_rows_repeat(connect):
    engine, table = connect("postgres"), pa.concat_tables([TABLE.slice(0, 2)] * 200)
    engine.load_numbered("scored", table)
    engine.run("ANALYZE scored")
    assert_select_agrees(engine, estimator_of(random_ensemble("forest-three", 24, 6)), table)


def test_what_an_engine_cannot_hold_is_refused():
    large = estimator_of(random_ensemble("boosting-binary", trees=60, depth=6))
    with pytest.raises(InputError, match=r"limit of clickhouse is 262,144; .* n_estimators"):
        large.to_sql(dialect="clickhouse")
    many = estimator_of(forest_of([[HALVES, (1.0, 0.0, 0.0), (0.0, 1.0, 1.0)]] * 1665, THREE))
    with pytest.raises(InputError, match=r"1,665 trees, and this SQL can hold 1,664 in postgres"):
        many.to_sql(dialect="postgres")
