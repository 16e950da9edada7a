"""`replace=True` loses nothing if it fails, and leaves no caller with the old model if it works."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

import duckdb
import pyarrow as pa
import pytest
import sqlglot

from sqltree import DecisionTreeClassifier, InputError
from sqltree.sql import limits
from tests.support.ensembles import estimator_of, random_ensemble, random_rows

LOANS = pa.table({"id": [1, 2, 3, 4], "x": [1.0, 2.0, 3.0, 4.0], "z": [0.0, 1.0, 0.0, 1.0]})
OLD = ["Charged Off", "Charged Off", "Paid", "Paid"]
NEW = ["Charged Off", "Paid", "Paid", "Paid"]
REGRADED = ["a much longer label", "b", "c", "c"]
SCRIPT = {"form": "table", "table": "loans", "name": "nightly", "replace": True}
WITH_INDEXES = ["duckdb", "sqlite", "postgres", "mysql", "mariadb"]


def on(*dialects):
    return pytest.mark.parametrize("engine", dialects, indirect=True)


def tree_of(labels, features=("x",)):
    return DecisionTreeClassifier(features=features).fit(LOANS, labels)


def script_for(engine, labels, **options):
    return tree_of(labels).to_sql(dialect=engine.dialect, **SCRIPT | options)


def predictions(engine):
    return [label for (label,) in engine.run("SELECT prediction FROM nightly ORDER BY id")]


def run_past_errors(engine, statements):
    """As psql and the sqlite3 shell do."""
    for statement in statements:
        with suppress(Exception):
            engine.run(statement)


@pytest.fixture
def deployed(engine):
    """The engine, after a first run."""
    engine.load("loans", LOANS)
    before = engine.tables()
    engine.run_script(script_for(engine, OLD))
    assert engine.tables() == before | {"nightly"}
    yield engine
    for name in engine.tables() - before:
        engine.run(f"DROP TABLE IF EXISTS {name}")


def test_a_renamed_source_column_leaves_the_old_table(deployed):
    script, before = script_for(deployed, NEW), deployed.tables()
    deployed.load("loans", LOANS.rename_columns(["id", "renamed", "z"]))
    run_past_errors(deployed, script.split(";\n\n"))
    assert predictions(deployed) == OLD

    deployed.load("loans", LOANS)
    deployed.run_script(script)
    assert predictions(deployed) == NEW
    assert deployed.tables() == before


@on(*WITH_INDEXES)
@pytest.mark.parametrize("goes_on", [False, True], ids=["stops", "goes on"])
def test_a_failure_of_any_statement_leaves_one_whole_result(deployed, goes_on):
    old, new = script_for(deployed, OLD), script_for(deployed, NEW).split(";\n\n")
    for failing in range(len(new)):
        deployed.run_script(old)
        run_past_errors(deployed, new[:failing] + (new[failing + 1 :] if goes_on else []))
        if deployed.dialect == "duckdb":  # as when the client disconnects
            run_past_errors(deployed, ["ROLLBACK"])
        assert predictions(deployed) in (OLD, NEW), new[failing]
        deployed.run_script(";\n\n".join(new))
        assert predictions(deployed) == NEW


@on(*WITH_INDEXES)
def test_an_index_stays_and_rows_that_break_it_change_nothing(deployed):
    deployed.run("CREATE UNIQUE INDEX by_id ON nightly (id)")
    deployed.run_script(script_for(deployed, NEW))
    assert predictions(deployed) == NEW

    deployed.load("loans", pa.concat_tables([LOANS, LOANS]))
    run_past_errors(deployed, script_for(deployed, OLD).split(";\n\n"))
    assert predictions(deployed) == NEW


@on("postgres", "mysql", "mariadb")
def test_an_index_outlives_a_change_of_columns(deployed):
    deployed.run("CREATE UNIQUE INDEX by_id ON nightly (id)")
    deployed.run_script(script_for(deployed, REGRADED, keep=["z", "id"]))
    assert predictions(deployed) == REGRADED
    assert len(deployed.run("SELECT * FROM nightly")[0]) == 6
    with pytest.raises(Exception, match="by_id"):
        deployed.run("UPDATE nightly SET id = 1")


@on("sqlite")
def test_sqlite_refuses_a_table_that_cannot_hold_the_result(deployed):
    with pytest.raises(sqlite3.Error, match="other columns than the result; drop it first"):
        deployed.run_script(script_for(deployed, NEW, keep=["id", "z", "x"]))
    deployed.load("loans", LOANS.set_column(0, "id", pa.array(["01", "02", "03", "04"])))
    with pytest.raises(sqlite3.Error, match="would alter the result; drop it first"):
        deployed.run_script(script_for(deployed, NEW))
    assert predictions(deployed) == OLD


@on("duckdb")
def test_duckdb_refills_a_table_of_the_users_by_name(deployed):
    deployed.run("DROP TABLE nightly")
    deployed.run(
        "CREATE TABLE nightly (run TEXT DEFAULT 'night', X FLOAT CHECK (x > 0), id INT PRIMARY KEY)"
    )
    deployed.run("CREATE INDEX by_x ON nightly (x)")
    for labels in (OLD, REGRADED):
        deployed.run_script(script_for(deployed, labels, keep=["id", "x"]))
        assert predictions(deployed) == labels
    columns = 'run, x, probability_b, "probability_Charged Off"'
    assert deployed.run(f"SELECT {columns} FROM nightly WHERE id = 2") == [("night", 2, 1, None)]
    assert ("by_x",) in deployed.run("SELECT index_name FROM duckdb_indexes()")
    for change in ("id = 1", "x = 0"):
        with pytest.raises(duckdb.ConstraintException):
            deployed.run(f"UPDATE nightly SET {change}")


@pytest.mark.parametrize(
    ("held", "value"),
    [
        ("other INT", "1"),
        ("other INT", "NULL::INT"),
        ("v FLOAT", "0.1::DOUBLE"),
        ("v DECIMAL(9, 1)", "0.25"),
        ("v TINYINT", "300"),
        ("v INT", "'01'"),
        ("v INT", "'one'"),
        ("v DATE", "TIMESTAMP '2020-01-01 12:00'"),
        ("v ENUM('a')", "'b'"),
        ("v INT[]", "[1.5]"),
        ("v STRUCT(a INT)", "{a: 1, b: 2}"),
    ],
)
def test_duckdb_refuses_a_table_that_cannot_hold_the_result(connect, held, value):
    script = script_for(connect("duckdb"), NEW)
    with duckdb.connect() as connection:
        connection.execute(f"CREATE TABLE loans AS SELECT 1.0 AS x, {value} AS v")
        connection.execute(f"CREATE TABLE nightly (x DOUBLE, {held})")
        connection.execute("INSERT INTO nightly (x) VALUES (7)")
        with pytest.raises(duckdb.Error, match="drop it first"):
            connection.execute(script)
        assert connection.sql("FROM nightly").fetchall() == [(7, None)]
        for statement in script.split(";\n\n"):
            with suppress(duckdb.Error):
                connection.execute(statement)
        assert connection.sql("FROM nightly").fetchall() == [(7, None)]


def test_duckdb_refills_columns_of_any_type(connect):
    values = (
        "'NaN'::DOUBLE, NULL, [1, NULL], {a: NULL::INT}, MAP {1: 'a'}, union_value(a := 1), "
        "'a'::ENUM('a'), '{}'::JSON, uuid(), INTERVAL 1 DAY, [1, 2]::INT[2], 1::VARIANT, now()"
    )
    script = script_for(connect("duckdb"), NEW)
    with duckdb.connect() as connection:
        connection.execute(
            f"CREATE TABLE loans AS SELECT 1.0 AS x, 2 AS held, 3 AS types, {values}"
        )
        for _ in range(2):
            connection.execute(script)
        assert connection.sql("SELECT prediction FROM nightly").fetchall() == [("Charged Off",)]


@on("duckdb")
def test_duckdb_keeps_the_rows_if_only_the_insert_fails(deployed):
    deployed.run("DROP TABLE nightly")
    deployed.run("CREATE TABLE nightly (prediction TEXT, id BIGINT AS (1))")
    deployed.run("INSERT INTO nightly VALUES ('old')")
    run_past_errors(deployed, script_for(deployed, NEW, keep="id").split(";\n\n"))
    assert predictions(deployed) == ["old"]


def test_sqlite_needs_no_commit(connect, tmp_path):
    with closing(sqlite3.connect(tmp_path / "bank.db")) as connection:
        connection.execute("CREATE TABLE loans AS SELECT 1 AS id, 1.0 AS x")
        for statement in script_for(connect("sqlite"), NEW).split(";\n\n"):
            connection.execute(statement)
        assert not connection.in_transaction


@on("postgres")
def test_grants_and_views_stay_in_postgres(deployed):
    deployed.run("GRANT SELECT ON nightly TO PUBLIC")
    deployed.run("CREATE VIEW report AS SELECT id, prediction FROM nightly")
    deployed.run_script(script_for(deployed, REGRADED))
    assert deployed.run("SELECT has_table_privilege('public', 'nightly', 'SELECT')") == [(True,)]
    assert deployed.run("SELECT prediction FROM report WHERE id = 2") == [("b",)]

    # Emptying a view would empty the table under it.
    with pytest.raises(Exception, match="already exists"):
        deployed.run_script(script_for(deployed, NEW, name="report"))
    deployed.run("DROP VIEW report")
    assert predictions(deployed) == REGRADED


@on("postgres")
def test_no_delete_cascades_in_postgres(deployed):
    deployed.run("ALTER TABLE nightly ADD PRIMARY KEY (id)")
    deployed.run("CREATE TABLE notes (id bigint REFERENCES nightly ON DELETE CASCADE)")
    with pytest.raises(Exception, match="a table that refers to it"):
        deployed.run_script(script_for(deployed, NEW))
    deployed.run("DROP TABLE notes")


@on(*WITH_INDEXES)
def test_stages_and_an_awkward_name(engine, monkeypatch):
    monkeypatch.setattr(limits, "SCRIPT_STATEMENT_BYTES", 3000)
    model = estimator_of(random_ensemble("boosting-regression", 20, 2))
    held, name = engine.load_numbered("scored", random_rows()), "it's `a\" $$ {b} 5% \\é"
    options = SCRIPT | {"table": "scored", "name": [engine.schema, name]}
    for _ in range(2):
        engine.run_script(model.to_sql(dialect=engine.dialect, **options))
    rows = engine.run(f"SELECT prediction FROM {engine.quote(name)} ORDER BY row_id")
    engine.run(f"DROP TABLE {engine.quote(name)}")
    assert [row[0] for row in rows] == model.predict(held.to_pylist()).tolist()


@pytest.mark.parametrize("client", ["psql", "sqlite3"])
def test_a_real_client_goes_on_after_the_error(connect, tmp_path, client):
    if not shutil.which(client):
        pytest.skip(f"{client} is not installed")
    engine = connect("postgres" if client == "psql" else "sqlite")
    command = ["psql", "-XqAt", engine.url] if client == "psql" else [client, tmp_path / "bank.db"]
    statements = [
        "DROP TABLE IF EXISTS loans",
        "CREATE TABLE loans AS SELECT 2 AS id, 2.0 AS x",
        script_for(engine, OLD),
        "ALTER TABLE loans RENAME COLUMN x TO renamed",
        script_for(engine, NEW),
        "SELECT prediction FROM nightly",
        "DROP TABLE nightly",
    ]
    script = "".join(f"{statement};\n" for statement in statements)
    result = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    assert result.stdout == "Charged Off\n"
    assert "input.x" in result.stderr


def test_delta_is_told_to_map_a_name_with_a_space():
    model = tree_of(OLD)
    (statement,) = sqlglot.parse(model.to_sql(dialect="databricks", **SCRIPT), "databricks")
    assert statement.args["replace"]
    assert "'delta.columnMapping.mode'='name'" in statement.sql("databricks")
    plain = model.to_sql(dialect="databricks", output="prediction", **SCRIPT)
    assert "TBLPROPERTIES" not in plain


@pytest.mark.parametrize("form", ["table", "view"])
def test_snowflake_is_told_to_keep_grants(form):
    sql = tree_of(OLD).to_sql(dialect="snowflake", **SCRIPT | {"form": form})
    assert sqlglot.parse_one(sql, "snowflake").find(sqlglot.exp.CopyGrantsProperty)


@pytest.mark.parametrize("name", ["loans", "bank.loans"])
def test_a_view_may_not_replace_what_it_reads(name):
    with pytest.raises(InputError, match="give the result another name"):
        tree_of(OLD).to_sql(dialect="clickhouse", **SCRIPT | {"form": "view", "name": name})


@pytest.mark.parametrize(("dialect", "form"), [("postgres", "function"), ("duckdb", "macro")])
def test_no_caller_keeps_a_routine_with_other_arguments(connect, dialect, form):
    engine, options = connect(dialect), {"form": form, "name": "retrained", "replace": True}
    for model in (tree_of(OLD), tree_of(["a", "b", "a", "c"], ["x", "z"])):
        engine.run(model.to_sql(dialect=dialect, **options))
    assert engine.run("SELECT retrained(4, 1)") == [("c",)]
    with pytest.raises(Exception, match="retrained"):
        engine.run("SELECT retrained(4)")


@on("postgres")
def test_a_function_keeps_its_grants_and_spares_a_wrapper(engine):
    options = {"dialect": "postgres", "form": "function", "name": "guarded", "replace": True}
    retrained = tree_of(["a", "b", "a", "c"], ["x", "z"]).to_sql(**options)
    engine.run(tree_of(OLD).to_sql(**options))
    engine.run("REVOKE ALL ON FUNCTION guarded FROM PUBLIC")
    engine.run("GRANT EXECUTE ON FUNCTION guarded TO pg_monitor")
    engine.run("CREATE FUNCTION guarded(code text) RETURNS text RETURN code")

    engine.run("CREATE VIEW caller AS SELECT guarded(1)")
    with pytest.raises(Exception, match="view caller depends"):
        engine.run(retrained)
    assert engine.run("SELECT count(*) FROM pg_proc WHERE proname = 'guarded'") == [(2,)]
    engine.run("DROP VIEW caller")

    engine.run(retrained)
    may_run = "has_function_privilege('{}', 'guarded(float8, float8)', 'EXECUTE')".format
    checks = f"SELECT {may_run('public')}, {may_run('pg_monitor')}, guarded('mine'::text)"
    assert engine.run(checks) == [(False, True, "mine")]
