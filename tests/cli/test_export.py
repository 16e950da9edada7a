import duckdb
import pytest
from typer.testing import CliRunner

from sqltree import DecisionTreeClassifier
from sqltree.cli import app


@pytest.fixture(autouse=True)
def model(table):
    model = DecisionTreeClassifier(features=["x", "code"]).fit(table, "bad")
    model.save("model.json")
    return model


def test_the_flags_make_a_view(invoke, model, table):
    connection = duckdb.connect()
    connection.sql("""CREATE TABLE "v1.2" AS SELECT x AS "a=b", code FROM 'data.parquet'""")
    flags = (
        '--form view --name scored --table main."v1.2" --alias l --replace '
        '--column-name x="a=b" --output-name prediction=risk --output-name probability_1=p'
    )
    script = invoke("export", "model.json", *flags.split())
    connection.execute(script + script)
    expected = zip(model.predict(table), model.predict_proba(table)[:, 1], strict=True)
    assert connection.sql("SELECT risk, p FROM scored").fetchall() == list(expected)


@pytest.mark.parametrize("pairs", [["x"], ["x="], ["x=a=b"], ['"x=a'], ["x=a", "x=b"]])
def test_a_malformed_renaming_is_a_usage_error(pairs):
    flags = [f"--column-name={pair}" for pair in pairs]
    result = CliRunner().invoke(app, ["export", "model.json", *flags])
    assert result.exit_code == 2
    assert "--column-name" in result.stderr
