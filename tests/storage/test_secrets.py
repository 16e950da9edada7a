"""A password reaches no message, log, record or saved file, wherever the user put it."""

import logging
import pickle
import traceback
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import sqltree
from sqltree import InputError, source
from sqltree.cli import app
from sqltree.errors import PathNotFoundError, warn
from sqltree.storage.library_errors import reading

URL = "mysql://me:hunter2@127.0.0.1/db"
QUERY = f"SELECT range AS x, range > 4 AS y FROM range(10) WHERE '{URL}' <> ''"


@pytest.fixture(scope="module")
def tree():
    return sqltree.DecisionTreeClassifier().fit(pa.table({"x": [1, 2], "y": [0, 1]}), "y")


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me@corp.example:hunter2@db/bank",
        "postgresql://me:open hunter2@db/bank",
        "postgresql://:hunter2@db/bank",
        "/home/me/postgresql:/me:hunter2@db/bank",
        "https://hunter2@git.example/a.csv",
        "md:bank?motherduck_token=hunter2",
        "postgres_scan('password=hunter2 host=db', 'public', 'loans')",
        "dblink('host=db password = ''open hunter2''', 'SELECT 1')",
        r"host=db password='it\'s hunter2'",
        "Server=db;Pwd={a; hunter2};",
        "AccountName=bank;AccountKey=hunter2==;",
        "s3://lake/a.csv?s3_access_key_id=hunter2&s3_secret_access_key=hunter2",
        "read_x('a', api_key := 'hunter2', token => 'hunter2')",
        "CREATE SECRET (KEY_ID 'hunter2', SECRET 'hunter2')",
        '{"storage_options": {"s3.secret-access-key": "hunter2"}}',
        "{'Authorization': 'Bearer hunter2hunter2'}",
        "--password=hunter2",
    ],
)
def test_each_form_of_a_secret_is_masked_in_errors_and_warnings(text):
    for message in (text, f"got {text!r}", f"got {[text, text]}"):
        for kind in (InputError, PathNotFoundError, sqltree.ResourceError, sqltree.EngineError):
            assert "hunter2" not in f"{kind(message)} {kind(message)!r}"
        with pytest.warns(sqltree.SqltreeWarning) as caught:
            warn(message)
        assert "hunter2" not in str(caught[0].message)
    assert b"hunter2" not in pickle.dumps(sqltree.EngineError("it failed", text))


@pytest.mark.parametrize(
    "text",
    [
        "cannot read 'abfss://lake@bank.dfs.core.windows.net/token=ETH/a.parquet'",
        "cannot reach 'http://127.0.0.1:9000/a' or 'http://[::1]:9000/b' as me@corp.example",
        "column 'password' is not in 'C:/data/12:30@home.csv'; did you mean 'token'?",
        "SELECT * FROM trades WHERE token = 'ETH' AND key='a'",
    ],
)
def test_what_is_no_secret_is_left(text):
    assert str(InputError(text)) == text


def test_the_rest_of_a_message_stays():
    message = f"cannot read '{URL}' or 'x://db?password=hunter2': it is down"
    assert str(InputError(message)) == message.replace("hunter2", "***")


@pytest.mark.parametrize("url", [URL, Path(URL), [URL, 1], {"password": "hunter2"}])
def test_a_url_in_the_wrong_place(tree, url):
    for call in (
        lambda: tree.report([[1]], url),
        lambda: tree.plot(url),
        lambda: tree.predict_to([[1]], url),
        lambda: tree.predict(url),
        lambda: tree.predict(sqltree.csv(url)),
        lambda: tree.to_sql(dialect=url),
        lambda: sqltree.DecisionTreeClassifier(max_depth=url).fit([[1]], [1]),
    ):
        with pytest.raises(sqltree.SqltreeError) as caught:
            call()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_cause_that_holds_a_secret_is_not_chained():
    with pytest.raises(InputError) as caught, reading("the rows"):
        raise RuntimeError("no connection") from OSError(URL)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "arguments",
    [
        [URL],
        [f"--{URL}"],
        ["export", "model.json", URL],
        ["train", "a.csv", "--target", "y", "--out", "m.json", "--max-depth", URL],
        ["train", "a.csv", "--target", "y", "--out", "m.json", "--model", URL],
    ],
)
def test_usage_errors(arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2
    assert "me:***@" in result.output
    assert "hunter2" not in result.output


def test_a_query_in_the_record_the_log_and_the_model(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "sqltree")
    out = tmp_path / "model.json"
    result = CliRunner().invoke(
        app, ["train", "--query", QUERY, "--target", "y", "--out", str(out), "--json"]
    )
    assert result.exit_code == 0
    sqltree.DecisionTreeClassifier().fit(source(query=QUERY), "y")
    for text in (result.stdout, caplog.text, repr(source(query=QUERY))):
        assert "me:***@" in text
        assert "hunter2" not in text
    assert "hunter2" not in out.read_text()


def test_a_query_in_the_plugins_tables():
    db = duckdb.connect()
    sqltree.install(db)
    fitted = db.execute("SELECT sqltree_fit('m', NULL, 'y', json_object('query', ?))", [QUERY])
    assert "hunter2" not in str(fitted.fetchall())
    assert "hunter2" not in str(
        db.execute("FROM sqltree_models SELECT COLUMNS(*)::TEXT").fetchall()
    )


def test_a_query_that_postgres_quotes_in_part(postgres):
    for padding in range(0, 60, 6):
        query = f"SELECT 'host=db password=hunter2hunter2hunter2', {' ' * padding} absent, {1:80}"
        with pytest.raises(InputError, match="absent") as caught:
            sqltree.DecisionTreeClassifier().fit(source(postgres.url, query=query), "y")
        assert "ter2" not in "".join(traceback.format_exception(caught.type, caught.value, None))
