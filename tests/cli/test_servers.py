"""The commands, and the DuckDB plugin, on a table that stays in its server."""

import duckdb
import pytest

import sqltree
from sqltree.model.format import dumps

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
]

COLUMNS = ("--target", "y", "--max-depth", "1")


@pytest.fixture
def name(host):
    rows = duckdb.sql("SELECT range AS id, range % 10 AS x, range % 10 // 7 AS y FROM range(200)")
    return host.load(rows.to_arrow_table()).table


def test_train_evaluate_and_predict(host, name, invoke):
    inside = (host.url, "--table", name, "--backend", "database")
    printed = invoke("train", *inside, *COLUMNS, "--holdout", "0.2", "--out", "inside.json")
    assert "Task: classification" in printed
    assert '"accuracy": 1.0' in invoke("evaluate", "inside.json", *inside, "--json")
    scored = host.source(host.fresh_name())
    assert "wrote 200 rows" in invoke("predict", "inside.json", *inside, "--into", scored.table)
    assert host.read(scored, "y") == host.read(scored, "prediction")


def test_check_fits_inside_too(host, name, invoke):
    report = invoke("check", host.url, "--table", name, *COLUMNS)
    assert "database" in report
    assert "200" in report


def test_the_plugin(host, name):
    options = f'{{"table": "{name}", "backend": "database", "max_depth": 1}}'
    with duckdb.connect() as connection:
        sqltree.install(connection)
        connection.execute("SELECT sqltree_fit('risk', ?, 'y', ?)", [host.url, options]).fetchall()
        stored = sqltree.load_from(connection, "risk")
    copied = sqltree.DecisionTreeClassifier(backend="duckdb", max_depth=1).fit(
        host.source(name), "y"
    )
    assert dumps(stored.model_) == dumps(copied.model_)
