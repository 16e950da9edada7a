"""`sqltree sql`, and a stored model in place of a model file."""

import json
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

import sqltree
from sqltree import EngineError, InputError
from sqltree.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

STORED = ["bank.duckdb", "--model-name", "risk"]
FEATURES = ["x", "code"]


@pytest.fixture
def bank(invoke):
    fits = [
        f"SELECT sqltree_fit('risk', 'loans', 'bad', {{max_depth: {depth}, features: {FEATURES}}})"
        for depth in (1, 3)
    ]
    script = "; ".join(["CREATE TABLE loans AS FROM 'data.parquet'", *fits])
    printed = invoke("sql", "bank.duckdb", "-c", script)
    assert "Count" not in printed
    with duckdb.connect("bank.duckdb") as connection:
        for version in (1, 2):
            sqltree.load_from(connection, "risk", version).save(f"{version}.json")
    return printed


def test_a_script_from_a_file_or_standard_input(invoke):
    script = "\ufeffSELECT 'é;\x1b[2J' AS a, 1.5 AS b UNION ALL SELECT NULL, 10;\r\n"
    script += "SELECT 1 AS c LIMIT 0"
    Path("job.sql").write_bytes(script.encode())
    printed = invoke("sql", "-f", "job.sql")
    assert printed == CliRunner().invoke(app, ["sql"], input=script.encode()).stdout
    assert "\x1b" not in printed
    assert printed.splitlines()[3].split() == ["NULL", "10.0"] and "\nc\n" in printed


def test_json_has_a_line_for_each_row(invoke):
    query = "SELECT range AS n, {'d': DATE '2024-01-02'} AS s, 'nan'::DOUBLE AS x FROM range(25000)"
    lines = invoke("sql", "--json", "-c", query).splitlines()
    assert len(lines) == 25_000
    assert json.loads(lines[-1]) == {"n": 24_999, "s": {"d": "2024-01-02"}, "x": None}


def test_it_stops_at_an_error_and_a_typo_changes_nothing(invoke):
    with pytest.raises(EngineError, match="syntax error"):
        invoke("sql", "new.duckdb", "-c", "CREATE TABLE a (x INT); SELEC 1")
    assert not Path("new.duckdb").exists()
    with pytest.raises(EngineError, match="sqltree_fit: there is no table or view 'absent'"):
        invoke(
            "sql",
            "new.duckdb",
            "-c",
            "SELECT sqltree_fit('m', 'absent', 'y'); CREATE TABLE a (x INT)",
        )
    assert '"a"' not in invoke("sql", "new.duckdb", "--read-only", "--json", "-c", "SHOW TABLES")


def test_a_secret_is_in_no_heading(invoke):
    for flags in ([], ["--json"]):
        assert "hunter2" not in invoke(
            "sql", *flags, "-c", "SELECT len('postgresql://me:hunter2@db/x')"
        )


def test_every_command_takes_a_stored_model(invoke, bank):
    assert "deployed       true" in bank
    for command, *rest in [
        ["show"],
        ["export", "--form", "select", "--table", "loans", "--reasons", "1"],
        ["evaluate", "data.parquet"],
        ["explain", "data.parquet"],
        ["dependence", "data.parquet", "--feature", "x"],
        ["drift", "data.parquet"],
        ["calibrate", "data.parquet", "--out", "calibrated.json"],
        ["predict", "data.parquet", "--out", "scored.csv"],
        ["report", "data.parquet", "--out", "report.html"],
    ]:
        assert invoke(command, *STORED, *rest) == invoke(command, "2.json", *rest), command
    assert invoke("show", *STORED, "--model-version", "1") == invoke("show", "1.json")
    expected = invoke("compare", "1.json", "2.json", "data.parquet")
    assert invoke("compare", "1.json", *STORED, "data.parquet") == expected
    assert (
        invoke("compare", "bank.duckdb", *STORED, "data.parquet", "--old-version", "1") == expected
    )
    invoke("predict", *STORED, "bank.duckdb", "--table", "loans", "--into", "scored")


def test_a_database_needs_a_name_and_a_file_takes_none(invoke, bank):
    with pytest.raises(InputError, match="name its model with --model-name; choose from 'risk'"):
        invoke("show", "bank.duckdb")
    with pytest.raises(InputError, match=r"bank.duckdb'; did you mean 'risk'"):
        invoke("show", "bank.duckdb", "--model-name", "risc")
    with pytest.raises(InputError, match="in a DuckDB file, and there is none at"):
        invoke("show", "1.json", "--model-name", "risk")


@pytest.mark.parametrize(
    ("database", "message"),
    [("data.parquet", "is no DuckDB file"), ("select 1", "give SQL with -c")],
)
def test_the_first_argument_must_be_a_database(invoke, database, message):
    with pytest.raises(InputError, match=message):
        invoke("sql", database, "-c", "SELECT 1")
    assert [path.name for path in Path().iterdir()] == ["data.parquet"]


@pytest.mark.parametrize("script", ["", "-- nothing\n"])
def test_no_statement_is_an_error(invoke, script):
    with pytest.raises(InputError, match="no SQL statement"):
        invoke("sql", "new.duckdb", "-c", script)
    assert not Path("new.duckdb").exists()


def test_a_table_is_replaced_without_a_word(invoke, bank):
    flags = ["--form", "table", "--name", "scored", "--table", "loans", "--replace"]
    script = invoke("export", *STORED, *flags)
    assert [invoke("sql", "bank.duckdb", "-c", script) for _ in range(2)] == ["", ""]
    query = "SELECT (SELECT count(*) FROM scored) = (SELECT count(*) FROM loans) AS same"
    assert json.loads(invoke("sql", "bank.duckdb", "--json", "-c", query)) == {"same": True}
