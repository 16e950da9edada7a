"""Each limit that the docs state is tried just below it, on its engine.

So are the models that engines once rejected. GoogleSQL has none of BigQuery's limits on size.
"""

import functools
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.tree import CategorySplit, ThresholdSplit
from sqltree.sql.dialects import DIALECTS, dialect_named
from tests.support.engines.queries import assert_scores_agree
from tests.support.ensembles import (
    THREE,
    boosted_of,
    estimator_of,
    forest_of,
    random_ensemble,
    random_rows,
)
from tests.support.random_models import REGRESSION, model_of
from tests.support.shared import shared_data

SELECT = {"form": "select", "table": "scored"}
X = Feature("x", Kind.INTEGER)
TO_TABLE = "export form='table'"


def stump(feature, split):
    return estimator_of(model_of([feature], [split, (0.0,), (1.0,)]))


def largest(build, dialect, low, high):
    """Of the models `build(n)`, one that is exported and within 2% of one that is refused."""
    with pytest.raises(InputError, match=TO_TABLE):
        build(high).to_sql(dialect=dialect, **SELECT)
    while high - low > max(low // 50, 1):
        try:
            build(middle := (low + high) // 2).to_sql(dialect=dialect, **SELECT)
            low = middle
        except InputError:
            high = middle
    return build(low)


@pytest.mark.parametrize(
    "name", ["duckdb", "postgres", "sqlite", "mysql", "mariadb", "clickhouse", "spark"]
)
def test_nesting(connect, name):
    """No tree that fits in memory nests this deeply, so the CASE is written here."""
    engine, depth = connect(name), dialect_named(name).limits.nesting
    engine.load("nested", pa.table({"x": [0, 1]}))
    sql = "CASE WHEN x > 0 THEN " * depth + "x" + " ELSE 2 END" * depth
    assert engine.run(f"SELECT y FROM (SELECT {sql} AS y FROM nested) AS t ORDER BY y") == [
        (1,),
        (2,),
    ]


@pytest.mark.parametrize(
    "name",
    ["mysql", "mariadb", "clickhouse", "trino", pytest.param("sqlite", marks=pytest.mark.long)],
)
def test_bytes(connect, name):
    engine, limit = connect(name), dialect_named(name).limits.text_bytes
    held = engine.load_numbered("scored", pa.table({"x": ["a", "b"]}))

    def padded(length):
        split = CategorySplit(0, ("a", "z" * length), True, False)
        return stump(Feature("x", Kind.STRING, True), split)

    room = limit + 1 - len(padded(1).to_sql(dialect=name, **SELECT) + ";\n")
    assert_scores_agree(engine, padded(room), held)
    with pytest.raises(InputError, match=f"is {limit:,}; {TO_TABLE}"):
        padded(room + 1).to_sql(dialect=name, **SELECT)


def test_syntax_elements(connect):
    engine = connect("clickhouse")
    held = engine.load_numbered("scored", pa.table({"x": [0, 7, None]}))

    def stumps(count):
        steps = [[ThresholdSplit(0, at % 9, False), (0.0,), (1.0,)] for at in range(64)]
        chain = [node for at in range(64) for node in (steps[at][0], (at % 2 * 2.0**-32,))]
        return estimator_of(boosted_of([[*chain, (0.0,)]] * count, REGRESSION, [0.0], (X,)))

    with pytest.raises(InputError, match="syntax elements"):
        stumps(160).to_sql(dialect="clickhouse", **SELECT)
    assert_scores_agree(engine, largest(stumps, "clickhouse", 140, 160), held)


def test_digits(engine):
    digits = DIALECTS[engine.dialect].limits.decimal_digits
    nines = Decimal("9" * (digits - 1) + "8")
    sql = stump(Feature("x", Kind.DECIMAL), ThresholdSplit(0, nines, False)).to_sql(
        dialect=engine.dialect
    )
    typed = {"bigquery": "BIGNUMERIC '{}'", "clickhouse": "toDecimal128('{}', 0)"}
    typed = typed.get(engine.dialect, f"CAST('{{}}' AS DECIMAL({digits}, 0))")
    for last, expected in (("8", 0), ("9", 1)):
        value = typed.format("9" * (digits - 1) + last)
        assert engine.run(f"SELECT {sql} FROM (SELECT {value} AS x) AS t") == [(expected,)]


@pytest.mark.parametrize("name", ["postgres", "mysql", "mariadb", "spark", "bigquery"])
def test_the_length_of_a_name(connect, name):
    engine, long = connect(name), "n" * dialect_named(name).limits.name_length
    engine.load("scored", pa.table({"x": [0]}))
    estimator = stump(X, ThresholdSplit(0, 0, False))
    options = {"table": [engine.schema, "scored"], "output_names": {"prediction": long}}
    engine.run(estimator.to_sql(dialect=name, form="view", name="long_name", **options))
    assert engine.run(f"SELECT {long} FROM long_name") == [(0,)]
    engine.run("DROP VIEW long_name")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["postgres", "sqlite", "mysql", "mariadb", "trino"])
def test_the_trees_of_a_forest_of_several_classes(connect, name):
    engine, limit = connect(name), dialect_named(name).ensembles.max_bound
    held = engine.load_numbered("scored", pa.table({"x": [0, 1]}))
    tree = [ThresholdSplit(0, 0, False), (1.0, 0.0, 0.0), (0.0, 1.0, 2.0)]
    assert_scores_agree(engine, estimator_of(forest_of([tree] * limit, THREE, (X,))), held)
    with pytest.raises(InputError, match=f"can hold {limit:,} in .*; {TO_TABLE}"):
        estimator_of(forest_of([tree] * (limit + 1), THREE, (X,))).to_sql(dialect=name, **SELECT)


def test_the_classes_of_a_select_in_sqlite(connect):
    def classifier(count):
        target = replace(THREE, classes=tuple(range(count)))
        return estimator_of(random_ensemble("boosting-three", count, 1, target))

    engine = connect("sqlite")
    assert_scores_agree(engine, classifier(127), engine.load_numbered("scored", random_rows(3)))
    with pytest.raises(InputError, match=f"128 classes.*{TO_TABLE}"):
        classifier(128).to_sql(dialect="sqlite", **SELECT)


def wide(columns, trees=1):
    """Each tree tests every column."""
    features = tuple(Feature(f"x{at}", Kind.FLOAT) for at in range(columns))
    chain = [node for at in range(columns) for node in (ThresholdSplit(at, 0.5, True), (at / 7,))]
    table = pa.table({f"x{at}": [1.0, float(at < columns - 2)] for at in range(columns)})
    return estimator_of(boosted_of([[*chain, (0.3,)]] * trees, REGRESSION, [0.0], features)), table


def test_the_arguments_of_a_postgres_function(connect):
    engine, (estimator, table) = connect("postgres"), wide(100)
    engine.load_numbered("scored", table)
    engine.run(estimator.to_sql(dialect="postgres", form="function", name="wide"))
    [found] = engine.evaluate([f"wide({', '.join(table.column_names)})"], "scored")
    assert found == estimator.predict(table.to_pylist()).tolist()


def test_the_columns_that_trino_reads_in_one_statement(connect):
    engine, limit = connect("trino"), DIALECTS["trino"].limits.columns_per_method
    estimator, table = wide(limit, trees=17)
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", table))
    estimator, table = wide(limit + 1)
    with pytest.raises(InputError, match=f"reads {limit + 1} columns.*{TO_TABLE}"):
        estimator.to_sql(dialect="trino", **SELECT)
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", table), "table")


@functools.cache
def on_hmeq(estimator, **parameters):
    table = pq.read_table(shared_data("hmeq.parquet"))
    return estimator(**parameters).fit(table, "BAD"), table.slice(0, 100)


@pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")
@pytest.mark.parametrize(
    ("estimator", "parameters"),
    [
        (sqltree.GradientBoostingClassifier, {"n_estimators": 20}),
        pytest.param(
            sqltree.DecisionTreeClassifier,
            {"max_depth": None, "features": ("LOAN", "CLNO")},
            marks=pytest.mark.long,
        ),
    ],
    ids=["boosting", "tree"],
)
def test_more_leaves_than_one_method_of_trino_holds(connect, estimator, parameters):
    engine, (model, table) = connect("trino"), on_hmeq(estimator, **parameters)
    assert sum(len(tree.leaves) for tree in model.model_.trees) > 500
    held = engine.load_numbered("scored", table)
    [found] = engine.evaluate([model.to_sql(dialect="trino")], "scored")
    assert found == model.predict(held).tolist()
    assert_scores_agree(engine, model, held)


def test_75_rounds_as_a_bigquery_view(connect):
    engine, (model, table) = (
        connect("bigquery"),
        on_hmeq(sqltree.GradientBoostingClassifier, n_estimators=75),
    )
    held = engine.load_numbered("scored", table.slice(0, 10))
    engine.run(model.to_sql(dialect="bigquery", form="view", name="risk", table="dataset.scored"))
    rows = engine.run("SELECT prediction FROM risk ORDER BY row_id")
    engine.run("DROP VIEW risk")
    assert [label for (label,) in rows] == model.predict(held).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "limit"), [("snowflake", "95,000"), ("bigquery", "256,000")])
def test_a_view_that_is_too_long_may_still_be_a_select(dialect, limit):
    estimator = estimator_of(random_ensemble("boosting-binary", trees=100, depth=6))
    assert estimator.to_sql(dialect=dialect, **SELECT)
    with pytest.raises(InputError, match=f"view has .* is {limit}; {TO_TABLE}"):
        estimator.to_sql(dialect=dialect, form="view", name="v", table="d.t")
