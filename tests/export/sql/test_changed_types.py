"""Exports give what `predict` gives where numbers arrive in another type than in training."""

import math
from datetime import time
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

from sqltree import DecisionTreeRegressor, GradientBoostingRegressor
from tests.support.engines.forms import in_every_form

COUNTS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, None] * 4
# A missing count is like the low ones, and NaN sorts above every number in most engines.
TARGET = [float(count or 0) for count in COUNTS]
FLOATS = pa.table({"x": [*map(float, range(12)), -0.0, 2.5, 99.0, math.inf, math.nan, None]})
MODELS = {
    "tree": DecisionTreeRegressor(max_depth=3),
    "boosting": GradientBoostingRegressor(n_estimators=3, min_samples_leaf=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_integers_that_arrive_as_floats_with_nan(engine, name):
    model = MODELS[name].fit(pa.table({"x": COUNTS}), TARGET)
    expected = model.predict(engine.load_numbered("scored", FLOATS).to_pylist()).tolist()
    for form, found in in_every_form(engine, model).items():
        assert found == expected, form


@pytest.mark.parametrize(
    ("values", "categorical"),
    [(COUNTS, ["x"]), ([None if n is None else Decimal(f"{n}.00") for n in COUNTS], None)],
    ids=["codes", "decimals"],
)
def test_codes_and_decimals_that_arrive_as_floats(engine, values, categorical):
    table = pa.table({"x": values})
    expressions, expected = [], []
    held = engine.load_numbered("scored", FLOATS)
    for missing in (0.0, 11.0):
        target = [missing if n is None else float(n > 5) * 11 + (n == 11) for n in COUNTS]
        model = DecisionTreeRegressor(categorical_features=categorical).fit(table, target)
        expressions.append(model.to_sql(dialect=engine.dialect))
        expected.append(model.predict(held.to_pylist()).tolist())
    assert engine.evaluate(expressions, "scored") == expected


def test_large_integers_that_arrive_as_32_bit_floats(engine):
    model = DecisionTreeRegressor().fit(pa.table({"x": [2**24 + 3, 2**24 + 4]}), [0.0, 1.0])
    floats = pa.table({"x": pa.array([2.0**24 + 2, 2.0**24 + 4], pa.float32())})
    assert engine.select([model.to_sql(dialect=engine.dialect)], floats)[1] == [[0.0, 1.0]]


@pytest.mark.parametrize("name", MODELS)
def test_registered_macros_and_polars_expressions(name):
    model = MODELS[name].fit(pa.table({"x": COUNTS}), TARGET)
    expected = model.predict(FLOATS.to_pylist()).tolist()
    connection = duckdb.connect()
    connection.register("scored", FLOATS)
    model.register(connection, "risk")
    assert [row[0] for row in connection.sql("SELECT risk(t) FROM scored t").fetchall()] == expected
    assert pl.from_arrow(FLOATS).select(model.to_polars()).to_series().to_list() == expected


def test_a_spark_column(spark):
    model = MODELS["tree"].fit(pa.table({"x": COUNTS}), TARGET)
    rows = spark.createDataFrame(FLOATS).select(model.to_spark()).collect()
    assert [row[0] for row in rows] == model.predict(FLOATS.to_pylist()).tolist()


@pytest.mark.parametrize("categorical", [None, ["x"]])
def test_sqlite_reads_a_time_with_an_offset_in_utc(connect, categorical):
    times = pa.table({"x": [time(8), time(8, 0, 1), time(10)]})
    model = DecisionTreeRegressor(categorical_features=categorical).fit(times, [1.0, 2.0, 3.0])
    stored = ["10:00:00+02:00", "10:00+02:00", "08:00", "07:00:01.000 -01:00", "10:00:00Z"]
    found = connect("sqlite").select([model.to_sql(dialect="sqlite")], pa.table({"x": stored}))
    assert found[1] == [[1.0, 1.0, 1.0, 2.0, 3.0]]


def test_a_tree_rules_nan_out_once_on_each_path():
    sql = DecisionTreeRegressor().fit(pa.table({"x": [1, 2, 3]}), [1.0, 2.0, 3.0]).to_sql()
    assert sql.count("isfinite") <= 2
    assert '"x" <= 1 ' in sql
    assert "CAST" not in sql
