"""Pairs by every route. Each value and the double below it is a threshold, so no bit may differ."""

import bisect
import math

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot

from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.model import Model, Target
from sqltree.model.tree import MissingSplit, Node, ThresholdSplit, Tree
from tests.support.engines.scoring import estimator_of
from tests.support.everywhere import ROUTES
from tests.support.pair_tables import TABLES, paired, predict_everywhere

PAIR = 2
MISSING = -1


def kind_of(column):
    if pa.types.is_floating(column.type):
        return Kind.FLOAT
    return Kind.DECIMAL if getattr(column.type, "scale", 0) else Kind.INTEGER


def thresholds_for(values):
    present = {value for value in values if value is not None}
    return sorted({*present, *(math.nextafter(value, -math.inf) for value in present)} - {math.inf})


def ranks(values, thresholds, missing):
    return [missing if v is None else bisect.bisect_left(thresholds, v) for v in values]


def ranker(table, operator, thresholds, missing):
    """Predicts how many thresholds lie below the pair, and `missing` where it has no value."""
    nodes = []

    def add(split, left, right):
        index = len(nodes)
        nodes.append(None)
        children = left(), right()
        rows = sum(nodes[child].rows for child in children)
        nodes[index] = Node(rows, rows, (0.0,), 0.0, 0.0, split, *children)
        return index

    def between(low, high):
        if low == high:
            nodes.append(Node(1, 1.0, (low,), 0.0))
            return len(nodes) - 1
        middle = (low + high) // 2
        split = ThresholdSplit(PAIR, thresholds[middle], missing_left=missing <= middle)
        return add(split, lambda: between(low, middle), lambda: between(middle + 1, high))

    if missing == MISSING:
        add(MissingSplit(PAIR), lambda: between(0, len(thresholds)), lambda: between(-1, -1))
    else:
        between(0, len(thresholds))
    columns = (Feature(name, kind_of(table[name])) for name in "ab")
    features = (*columns, Feature("pair", Kind.FLOAT, pair=Pair(0, operator, 1)))
    target = Target("y", Kind.FLOAT)
    return estimator_of(Model("DecisionTreeRegressor", {}, target, features, (Tree(tuple(nodes)),)))


def cases(table):
    """Estimators, and what each must predict.

    Missing sums have a leaf of their own. Missing differences turn both ways, to an inner one.
    """
    for operator in "+-":
        values = paired(table, "a", operator, "b")
        thresholds = thresholds_for(values)
        missing = MISSING if operator == "+" else len(thresholds) // 3
        yield ranker(table, operator, thresholds, missing), ranks(values, thresholds, missing)


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_in_python(backend, name):
    for estimator, expected in cases(TABLES[name]):
        estimator.set_params(backend=backend)
        if name == "wide integers":  # exported SQL takes an integer to have at most 64 bits
            assert estimator.predict(TABLES[name]).tolist() == expected
        else:
            assert predict_everywhere(estimator, TABLES[name]) == expected


@pytest.mark.parametrize("name", [name for name in TABLES if name != "wide integers"])
def test_on_engines(engine, name):
    held = engine.load_numbered("scored", TABLES[name])
    for estimator, expected in cases(held):
        assert engine.evaluate([estimator.to_sql(dialect=engine.dialect)], "scored") == [expected]


def test_nan_in_a_parquet_file(tmp_path):
    table = pa.table({"a": [1.0, math.nan, 2.0], "b": [1.0, 1.0, math.nan]})
    pq.write_table(table, path := tmp_path / "nan.parquet")
    for estimator, expected in cases(table):
        assert estimator.predict(path).tolist() == expected
        assert ROUTES["DuckDB SQL"](estimator, path).predictions == expected


def test_forms_take_the_columns_and_not_the_pair(connect):
    table = pa.table({"a": [1.0, 5.0], "b": [2.0, 5.0]})
    estimator = ranker(table, "+", [4.0], missing=0)
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("t")
        estimator.register(connection, "by_row")
        connection.execute(estimator.to_sql(form="macro", name="by_columns"))
        renamed = estimator.to_sql(column_names={"b": "c"})
        query = f"SELECT by_row(t), by_columns(a, b), {renamed} FROM (SELECT *, 0 AS c FROM t) t"
        assert connection.sql(query).fetchall() == [(0, 0, 0), (1, 1, 1)]
    with pytest.raises(InputError, match="unknown name 'pair'"):
        estimator.to_sql(column_names={"pair": "total"})
    postgres = connect("postgres")
    postgres.run(estimator.to_sql(dialect="postgres", form="function", name="paired"))
    calls = "SELECT paired(1, 2), paired(1e308, 1e308), paired(9, NULL)"
    assert postgres.run(calls) == [(0, 1, 0)]


@pytest.mark.parametrize("dialect", ["snowflake", "sqlserver"])
@pytest.mark.parametrize("name", ["float32", "long decimals"])
def test_other_dialects_parse(dialect, name):
    sql = ranker(TABLES[name], "-", [-1.0, 1.0], missing=1).to_sql(dialect=dialect)
    parsed = sqlglot.parse_one(f"SELECT {sql}", read="tsql" if dialect == "sqlserver" else dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {"a", "b"}
