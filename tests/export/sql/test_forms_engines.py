"""Every form runs on real engines and gives what `predict` gives, whatever its names hold."""

import math
import os
import shutil
import sqlite3
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from sqltree import DecisionTreeClassifier, DecisionTreeRegressor, InputError

CATEGORIES = [
    *("O'Brien", 'a"b', "back\\", "\\echo x", "a\n\\echo x\n", "a\r\nb", "-- c", "/* c", "a;"),
    *("${x}", "$$", ":USER", ":'USER'", "%s", "{{ x }}", "a", "A", "a ", "é", "木🌳", ""),
]
NAME = "a'b\"c`d\\ -- ${x} {{ x }} $$ :USER;\n\\echo é"
LABELS = ["O'Brien\\", "${x} {{ y }}", "é\n;"]


@pytest.fixture(scope="module")
def hostile():
    """A model in which each category matters, and a table to score."""
    rows = [(category, x) for category in [*CATEGORIES, None] for x in (0.5, 1.5, None)]
    categories, numbers = zip(*rows, strict=True)
    table = pa.table({"id": range(len(rows)), NAME: categories, "input": numbers})
    labels = [LABELS[(row // 3 + (row % 3 == 2)) % 3] for row in range(len(rows))]
    model = DecisionTreeClassifier(max_depth=None, min_samples_category=1, exclude="id")
    assert model.fit(table, labels).predict(table).tolist() == labels
    return model, table


def expected_rows(model, table):
    scores = zip(model.predict(table).tolist(), model.predict_proba(table).tolist(), strict=True)
    return [(label, *shares, row) for row, (label, shares) in enumerate(scores)]


def test_a_select_and_a_view_add_every_probability(engine, hostile):
    model, table = hostile
    expected = expected_rows(model, engine.load("hostile", table))
    names = ["prediction", *(f"probability_{label}" for label in model.classes_), "id"]
    options = {"dialect": engine.dialect, "table": [engine.schema, "hostile"]}
    if engine.dialect == "bigquery":  # which allows few symbols in a result's name
        options["output_names"] = {name: f"p{at}" for at, name in enumerate(names[1:4])}
        names[1:4] = options["output_names"].values()
    rows = engine.run(model.to_sql(form="select", **options))
    assert sorted((row[:5] for row in rows), key=lambda row: row[4]) == expected

    engine.run(model.to_sql(form="view", name="hostile_view", alias=NAME, **options))
    columns = ", ".join(map(engine.quote, names))
    if engine.dialect == "spark":  # it would expand the ${x} in this query's own names
        assert engine.connection.table("hostile_view").columns[:5] == names
        columns = "*"
    rows = engine.run(f"SELECT {columns} FROM hostile_view ORDER BY id")
    assert [row[:5] for row in rows] == expected
    engine.run("DROP VIEW hostile_view")


def test_columns_are_renamed_in_a_qualified_table(engine):
    trained = pa.table({"a": [1, 1, 2, 2], "b": [1, 2, 1, 2]})
    model = DecisionTreeRegressor().fit(trained, [1.5, 2.5, 3.5, 4.5])
    engine.load("swapped", trained.rename_columns(["b", "a"]))
    schema = engine.schema
    options = {"dialect": engine.dialect, "column_names": {"a": "b", "b": "a"}}
    view = options | {"form": "view", "name": [schema, "renamed"], "table": f"{schema}.swapped"}
    if replace := engine.dialect != "sqlite":
        engine.run(model.to_sql(output_names={"prediction": "risk"}, alias="old", **view))
    engine.run(model.to_sql(output_names={"prediction": "risk"}, replace=replace, **view))
    expected = [(value,) for value in model.predict(trained)]
    assert engine.run("SELECT risk FROM renamed ORDER BY b, a") == expected

    expression = model.to_sql(alias="l", **options)
    joined = "swapped l JOIN swapped r ON l.a = r.a AND l.b = r.b"
    assert engine.run(f"SELECT {expression} FROM {joined} ORDER BY l.b, l.a") == expected
    engine.run("DROP VIEW renamed")


def test_a_stored_view_keeps_its_literals_exact(engine):
    """Some engines keep a view as text that they write themselves."""
    pairs = {
        "f": [0.1, math.nextafter(0.1, 1)],
        "i": [2**62, 2**62 + 1],
        "d": [Decimal("1.000000001"), Decimal("1.000000002")],
        "t": [datetime(2024, 1, 1, 0, 0, 0, tick, UTC) for tick in (1, 2)],
    }
    rows = range(16)
    columns = {n: [pair[r >> at & 1] for r in rows] for at, (n, pair) in enumerate(pairs.items())}
    held = engine.load("literals", pa.table(columns | {"id": rows}))
    model = DecisionTreeRegressor(exclude="id").fit(held, [row / 7 for row in rows])
    engine.run(
        model.to_sql(
            dialect=engine.dialect, form="view", name="exact", table=[engine.schema, "literals"]
        )
    )
    scored = engine.run("SELECT prediction FROM exact ORDER BY id")
    assert [value for (value,) in scored] == model.predict(held).tolist()
    engine.run("DROP VIEW exact")


def test_an_absent_column_is_an_error_in_sqlite(connect, hostile):
    model, table = hostile
    connect("sqlite").load("partial", table.drop_columns(NAME))
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        connect("sqlite").run(model.to_sql(dialect="sqlite", form="select", table="partial"))


def test_an_old_prediction_column_does_not_hide_the_new_one(connect):
    engine = connect("duckdb")
    table = engine.load("rescored", pa.table({"x": [1, 2], "prediction": [0.0, 0.0]}))
    model = DecisionTreeRegressor(features="x").fit(table, [1.0, 2.0])
    query = model.to_sql(form="select", table="rescored")
    assert engine.run(f"SELECT prediction FROM ({query}) ORDER BY x") == [(1.0,), (2.0,)]


@pytest.fixture(scope="module")
def bushy():
    """Eleven bits and their parity: every leaf is at depth 11, deeper than SQLite nests."""
    rows = np.arange(2**11)
    bits = {name: rows >> place & 1 for place, name in enumerate("abcdefghijk")}
    table = pa.table({"id": rows} | bits)
    return DecisionTreeClassifier(max_depth=None, exclude="id").fit(
        table, sum(bits.values()) % 2
    ), table


def test_a_view_of_a_bushy_tree_can_be_queried_in_sqlite(connect, bushy):
    model, table = bushy
    engine = connect("sqlite")
    engine.load("bushy", table)
    engine.run(model.to_sql(dialect="sqlite", form="view", name="bushy_view", table="bushy"))
    rows = engine.run("SELECT prediction FROM bushy_view ORDER BY id")
    engine.run("DROP VIEW bushy_view")  # each later ALTER TABLE would take minutes to check it
    assert [label for (label,) in rows] == model.predict(table).tolist()


def test_the_size_limit_covers_the_whole_statement(connect, bushy):
    model, table = bushy
    options = {"dialect": "clickhouse", "form": "select", "table": "bushy"}
    with pytest.raises(InputError, match=r"limit of clickhouse is 262,144; .* fewer outputs"):
        model.to_sql(**options)
    connect("clickhouse").load("bushy", table)
    rows = connect("clickhouse").run(model.to_sql(output="prediction", **options))
    assert {row[1]: row[0] for row in rows} == dict(enumerate(model.predict(table)))


@pytest.fixture(params=[("postgres", "function"), ("duckdb", "macro")], ids=lambda pair: pair[1])
def call(request, connect):
    """Defines a routine, and checks it against `predict` on a table, passing arguments by name."""
    dialect, form = request.param
    engine = connect(dialect)

    def check(model, table, *names):
        held = engine.load("arguments", table)
        engine.run(model.to_sql(dialect=dialect, form=form, name=[NAME]))
        arguments = ", ".join(f"{engine.quote(name)} => l.{engine.quote(name)}" for name in names)
        rows = engine.run(f"SELECT {engine.quote(NAME)}({arguments}) FROM arguments l ORDER BY id")
        assert [value for (value,) in rows] == model.predict(held).tolist()

    yield check
    engine.run(f"DROP {form} IF EXISTS {engine.quote(NAME)}")


def test_a_routine_keeps_names_and_categories_as_text(call, hostile):
    call(*hostile, "input", NAME)


def test_a_routine_of_a_constant_model_has_no_arguments(call):
    table = pa.table({"id": [0, 1]})
    call(DecisionTreeRegressor().fit(table, [0.1, 0.1]), table)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**64 - 2, 2**64 - 1, None], pa.uint64()),
        pa.array([1.0, math.nextafter(1.0, 2), math.nan]),
        pa.array([0.1, 0.2, None], pa.float32()),
        pa.array([Decimal(f"1.{0:029}{last}") for last in (1, 2)] + [None]),
        pa.array([False, True, None]),
        pa.array([date(2024, 1, 1), date(2024, 1, 2), None]),
        pa.array([time(1, 1, 1, 1), time(1, 1, 1, 2), None]),
        pa.array([datetime(2024, 1, 1, microsecond=tick) for tick in (1, 2)] + [None]),
        pa.array([datetime(2024, 1, 1, 0, 0, 0, tick, UTC) for tick in (1, 2)] + [None]),
    ],
    ids=lambda values: str(values.type),
)
def test_a_routine_tells_neighbouring_values_apart(call, values):
    table = pa.table({"id": [0, 1, 2], "x": values})
    call(DecisionTreeClassifier(exclude="id").fit(table, [1, 2, 3]), table, "x")


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "SJIS"])
def test_export_pipes_into_psql(connect, hostile, tmp_path, encoding):
    engine, (model, table) = connect("postgres"), hostile
    if not shutil.which("psql"):
        pytest.skip("psql is not installed")
    expected = expected_rows(model, engine.load("piped", table))
    model.save(path := tmp_path / "model.json")
    export = [sys.executable, "-m", "sqltree", "export", path, "--dialect", "postgres", "--replace"]
    psql = ["psql", "--no-psqlrc", "-v", "ON_ERROR_STOP=1", engine.url]
    script = b"".join(
        subprocess.check_output([*export, "--name", "piped_" + form, "--form", form, *flags])
        for form, *flags in (["view", "--table", "public.piped"], ["function"])
    )
    subprocess.run(psql, input=script, env=os.environ | {"PGCLIENTENCODING": encoding}, check=True)

    assert [row[:5] for row in engine.run("SELECT * FROM piped_view ORDER BY id")] == expected
    rows = engine.run(f"SELECT piped_function({engine.quote(NAME)}, input) FROM piped ORDER BY id")
    assert rows == [row[:1] for row in expected]
