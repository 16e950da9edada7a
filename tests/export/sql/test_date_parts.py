"""Every way of scoring reads the parts that Python's `datetime` does, in any session's zone."""

from contextlib import contextmanager
from datetime import datetime

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot

import sqltree
from sqltree.estimators.loading import estimator_of
from tests.support.date_tables import (
    KINDS,
    as_columns,
    calendar_model,
    expected_parts,
    hard_moments,
    read_parts,
    rows_with_rhythms,
)
from tests.support.engines.forms import in_every_form

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

HARD = as_columns(hard_moments())
MODELS = {column: calendar_model(column) for column in KINDS}
NEW_YORK = {
    "duckdb": "SET TimeZone = 'America/New_York'",
    "postgres": "SET TIME ZONE 'America/New_York'",
    "spark": "SET TIME ZONE 'America/New_York'",
}


@contextmanager
def in_another_zone(engine):
    """One with daylight saving time, where the engine has such zones."""
    try:
        engine.set_time_zone(-9)
        if engine.dialect in NEW_YORK:
            engine.run(NEW_YORK[engine.dialect])
        yield
    finally:
        engine.set_time_zone(0)


def by_every_python_route(estimator, table, backend):
    estimator = estimator_of(estimator.model_)
    yield estimator.set_params(backend=backend).predict(table)
    if backend == "polars":
        yield pl.from_arrow(table).select(estimator.to_polars()).to_series()
    if backend == "native":
        yield estimator.contributions(table).sum(axis=1).round()


@pytest.mark.parametrize("column", KINDS)
def test_frames(backend, column):
    table = as_columns(hard_moments(far=backend != "clickhouse"), "Asia/Kathmandu")
    expected = expected_parts(HARD if backend != "clickhouse" else table, column)
    for predictions in by_every_python_route(MODELS[column], table, backend):
        assert read_parts(predictions, column) == expected


@pytest.mark.parametrize("column", KINDS)
def test_records_and_iso_text(column):
    table = as_columns(hard_moments(far=False), "Asia/Kathmandu")
    values = [*HARD[column].to_pylist(), *table[column].to_pylist()]
    expected = expected_parts(HARD, column) + expected_parts(table, column)
    for given in (values, [value and value.isoformat() for value in values]):
        predictions = MODELS[column].predict([{column: value} for value in given])
        assert read_parts(predictions, column) == expected


def test_every_day_of_four_centuries():
    days = np.arange("1800-01-01", "2201-01-01", dtype="datetime64[D]")
    table = pa.table({"d": days})
    found = MODELS["d"].predict(table)
    expected = np.array(expected_parts(table, "d")) @ 512 ** np.arange(4)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("column", ["t", "z"])
def test_the_last_tick_of_a_day_in_every_unit(backend, column, unit):
    per_day = 86_400 * {"s": 1, "ms": 10**3, "ns": 10**9}[unit]
    stored = pa.timestamp(unit, "UTC" if column == "z" else None)
    table = pa.table({column: pa.array([-per_day - 1, -1, 0, per_day - 1], stored)})
    expected = [[2, 12, 30, 364, 23], [3, 12, 31, 365, 23], [4, 1, 1, 1, 0], [4, 1, 1, 1, 23]]
    for predictions in by_every_python_route(MODELS[column], table, backend):
        assert read_parts(predictions, column) == expected


@pytest.mark.parametrize("backend", ["duckdb", "native", "polars"])
@pytest.mark.parametrize("column", KINDS)
def test_infinite_dates_have_no_parts_and_far_ones_do(backend, column):
    """The year 12024 has the calendar of 2024, and 377 BC too."""
    table = duckdb.sql(
        "SELECT x::DATE AS d, x AS t FROM (VALUES ('infinity'::TIMESTAMP), ('-infinity'), "
        "('12024-02-29 07:00:00'), ('0377-02-29 (BC) 07:00:00')) AS moments(x)"
    ).to_arrow_table()
    table = table.append_column("z", table["t"].cast(pa.timestamp("us", "UTC")))
    [leap_day] = expected_parts(as_columns([datetime(2024, 2, 29, 7)]), column)
    none = [None] * len(leap_day)
    for predictions in by_every_python_route(MODELS[column], table, backend):
        assert read_parts(predictions, column) == [none, none, leap_day, leap_day]


def test_a_column_with_no_values(backend):
    table = pa.table({"t": pa.nulls(3), "other": [1, 2, 3]})
    for predictions in by_every_python_route(MODELS["t"], table, backend):
        assert read_parts(predictions, "t") == [[None] * 5] * 3


def test_predict_to(backend, tmp_path):
    table = as_columns(hard_moments(far=False))
    estimator = calendar_model("z").set_params(backend=backend)
    estimator.predict_to(table, tmp_path / "scored.parquet")
    scored = pq.read_table(tmp_path / "scored.parquet")
    assert read_parts(scored["prediction"].to_pylist(), "z") == expected_parts(scored, "z")


@pytest.mark.slow
@pytest.mark.parametrize("column", KINDS)
def test_every_form_on_every_engine(engine, column):
    table = as_columns(hard_moments(far=engine.dialect != "clickhouse")).select([column])
    with in_another_zone(engine):
        held = engine.load_numbered("scored", table)
        for form, predictions in in_every_form(engine, MODELS[column]).items():
            assert read_parts(predictions, column) == expected_parts(held, column), form


@pytest.mark.slow
@pytest.mark.parametrize("column", ["t", "z"])
def test_the_last_nanosecond_of_a_day(engine, column):
    stored = pa.timestamp("ns", "UTC" if column == "z" else None)
    table = pa.table({column: pa.array([-1, 86_400 * 10**9 - 1, 10**18], stored)})
    with in_another_zone(engine):
        held = engine.load_numbered("scored", table)
        [found] = engine.evaluate([MODELS[column].to_sql(dialect=engine.dialect)], "scored")
    assert found == MODELS[column].predict(held).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_infinite_dates_in_sql(connect, dialect):
    engine = connect(dialect)
    rows = "(VALUES ('infinity'), ('-infinity')) AS ends(x)"
    typed = f"SELECT x::date AS d, x::timestamp AS t, x::timestamptz AS z FROM {rows}"
    for column, estimator in MODELS.items():
        found = engine.run(f"SELECT {estimator.to_sql(dialect=dialect)} FROM ({typed}) AS typed")
        assert {part for row in read_parts([x for (x,) in found], column) for part in row} == {None}


@pytest.mark.parametrize("stored", ["TIMESTAMP_S", "TIMESTAMP_MS"])
def test_coarse_units_in_duckdb_beyond_the_range_of_nanoseconds(stored):
    rows = f"SELECT '9999-12-31 23:00:00'::{stored} AS t"
    [found] = duckdb.sql(f"SELECT {MODELS['t'].to_sql()} FROM ({rows})").fetchall()
    assert read_parts(found, "t") == [[5, 12, 31, 365, 23]]


@pytest.mark.slow
def test_clickhouse_columns_with_a_zone_of_their_own(connect):
    """A timestamp that had no zone is read on the column's clock, and a zoned one in UTC."""
    engine = connect("clickhouse")
    moment = "toDateTime('2024-03-01 02:00:00', 'Asia/Tokyo')"
    rows = f"(SELECT toDate({moment}) AS d, {moment} AS t, {moment} AS z)"
    expected = {"d": [5, 3, 1, 61], "t": [5, 3, 1, 61, 2], "z": [4, 2, 29, 60, 17]}
    for column, estimator in MODELS.items():
        [found] = engine.run(f"SELECT {estimator.to_sql(dialect='clickhouse')} FROM {rows}")
        assert read_parts(found, column) == [expected[column]]


@pytest.mark.slow
def test_sqlite_text_with_offsets(connect):
    engine = connect("sqlite")
    sql = MODELS["z"].to_sql(dialect="sqlite")
    for text in ("2024-03-01T05:44:59.9999999+05:45", "2024-02-29 23:59:59.9999Z"):
        [found] = engine.run(f"SELECT {sql} FROM (SELECT '{text}' AS z)")
        assert read_parts(found, "z") == [[4, 2, 29, 60, 23]]


@pytest.mark.slow
def test_a_tree_and_its_rules(engine):
    table = rows_with_rhythms(hard_moments(far=False))
    tree = sqltree.DecisionTreeRegressor(date_parts=True, max_depth=4).fit(table, "y")
    rules = tree.rules()
    with in_another_zone(engine):
        held = engine.load_numbered("scored", table)
        tests = [f"CASE WHEN {rule.where(dialect=engine.dialect)} THEN 1 END" for rule in rules]
        export = tree.to_sql(dialect=engine.dialect, output="leaf")
        leaves, *met = engine.evaluate([export, *tests], "scored")
    assert leaves == tree.apply(held).tolist()
    assert met == [[1 if leaf == rule.leaf else None for leaf in leaves] for rule in rules]


@pytest.mark.parametrize(("dialect", "read"), [("sqlserver", "tsql"), ("snowflake", "snowflake")])
def test_dialects_that_are_only_parsed(dialect, read):
    for options in ({}, {"form": "select", "table": "scored"}):
        sql = MODELS["z"].to_sql(dialect=dialect, **options)
        assert sqlglot.parse_one(sql, read=read)
        # These depend on the session's first day of the week.
        assert "DATEPART(weekday" not in sql
        assert "DAYOFWEEK(" not in sql
