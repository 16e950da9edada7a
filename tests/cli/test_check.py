"""`sqltree check`, on sound backends and with a fault planted in DuckDB's SQL."""

import re

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import sqltree
from sqltree.cli import app
from sqltree.engines.duckdb.session import Session


def failing_check():
    result = CliRunner().invoke(app, ["check", "steps.parquet", "--target", "y"])
    assert result.exit_code == 3, result.output
    return result.stdout


@pytest.fixture
def steps():
    table = pa.table({"x": [1000, 2000, 3000, 4000, 5000], "y": ["a", "a", "a", "b", "b"]})
    pq.write_table(table, "steps.parquet")
    return table


@pytest.mark.slow
def test_it_prints_the_report(invoke, table):
    pyarrow.csv.write_csv(table, "data.csv")
    flags = "--target bad --max-depth 2 --sample-weight w --class-weight 1=3 --exclude amount"
    report = sqltree.check(
        table, "bad", sample_weight="w", max_depth=2, class_weight={1: 3}, exclude=["amount"]
    )
    assert report.ok
    assert invoke("check", "data.csv", *flags.split()).endswith(f"\n{report}\n")


def test_it_has_the_flags_of_train(invoke):
    train, check = (
        set(re.findall(r"--[a-z-]+", invoke(command, "--help"))) for command in ("train", "check")
    )
    assert check - train == {"--spark"}
    assert train - check == {
        *("--out", "--backend", "--json", "--require", "--validation", "--validation-table"),
        *("--holdout", "--cv", "--groups", "--stratify", "--time", "--init-model"),
        *("--model-name", "--model-version"),
    }


def test_it_fails_at_a_node(steps, monkeypatch):
    fit = sqltree.DecisionTreeClassifier.fit

    def losing_a_row(self, data, *columns):
        return fit(self, steps[1:] if self.backend == "duckdb" else data, *columns)

    monkeypatch.setattr(sqltree.DecisionTreeClassifier, "fit", losing_a_row)
    output = failing_check()
    assert 'Models differ at node 0:\n  duckdb: {"rows": 4' in output
    assert '\n  polars: {"rows": 5' in output
    assert "agree" not in output


def test_it_fails_at_a_row(steps, monkeypatch):
    execute = Session.execute
    monkeypatch.setattr(
        Session, "execute", lambda self, sql: execute(self, sql.replace(" 3500", " 4500"))
    )
    assert failing_check().splitlines()[-5:] == [
        "Models agree: duckdb, native and polars save the same bytes",
        "Scores differ at row 3:",
        "  duckdb: leaf 1, prediction a",
        "  native: leaf 1, prediction a",
        "  polars: leaf 2, prediction b",
    ]
