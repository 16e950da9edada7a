"""Tables of DuckDB files, and queries over them or over files."""

import logging
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError, source
from sqltree.engines.duckdb import database
from sqltree.sources import open_source
from tests.support.hosts import SERVERS
from tests.support.stores import expected_bytes, loans, model_bytes, rows_of

JOIN = "FROM 'left.parquet' JOIN read_parquet(['right.parquet']) USING (id); -- both halves"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(loans().select(range(4)), "left.parquet")
    pq.write_table(loans().select([0, *range(4, 9)]).sort_by("seen"), "right.parquet")
    with duckdb.connect("the bank.db") as bank:
        bank.from_arrow(loans()).create("staged1")
        bank.execute('CREATE SCHEMA "v1.2"; CREATE VIEW "v1.2".Loans AS FROM staged1')


@pytest.fixture
def statements(caplog, monkeypatch):
    """The SQL of fits, which treat even this table as too large to copy."""
    monkeypatch.setattr(database, "_MAX_COPIED_VALUES", 0)
    caplog.set_level(logging.DEBUG, "sqltree.sql")
    return lambda: "\n".join(caplog.messages)


@pytest.mark.slow
def test_a_table_and_a_join_give_the_model_of_the_same_rows(backend, statements):
    before = Path("the bank.db").read_bytes()
    assert model_bytes(source("the bank.db", table="staged1"), backend) == expected_bytes()
    assert model_bytes(source(query=JOIN), backend) == expected_bytes()
    assert "_query_rows" not in statements()
    assert ("JOIN read_parquet" in statements()) == (backend not in ("polars", *SERVERS))
    assert Path("the bank.db").read_bytes() == before


@pytest.mark.parametrize(
    "data",
    [
        source("the bank.db", table='"v1.2".loans'),
        source("the bank.db", query="FROM staged1"),
        source(
            query="SELECT l.*, r.* EXCLUDE id FROM 'left.parquet' l, 'right.parquet' r "
            "WHERE l.id = r.id"
        ),
    ],
    ids=["view", "query", "join in a WHERE"],
)
def test_what_is_not_cheap_to_repeat_runs_once(data, statements):
    assert model_bytes(data) == expected_bytes()
    assert len(re.findall(r"CREATE TEMPORARY TABLE \w+_query_rows", statements())) == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT random() AS x FROM 'left.parquet'",
        "SELECT id, current_date FROM 'left.parquet'",
        "FROM 'left.parquet' USING SAMPLE 10%",
        "FROM 'left.parquet' LIMIT 10",
        "SELECT shop, any_value(id) FROM 'left.parquet' GROUP BY shop",
        "SELECT row_number() OVER () FROM 'left.parquet'",
        "FROM read_parquet('left' || '.parquet')",
    ],
)
def test_a_query_that_may_differ_is_not_repeatable(query):
    assert not open_source(source(query=query)).is_repeatable


def test_bins_and_rows_come_from_one_run_of_a_random_query(backend, statements):
    rows = source(query="SELECT x, x > 0.5 AS y FROM (SELECT random() AS x FROM 'left.parquet')")
    tree = sqltree.DecisionTreeClassifier(backend=backend).fit(rows, "y")
    assert tree.get_n_leaves() == 2
    assert tree.model_.training_rows == 400


def test_duckdbs_own_types_mean_the_same_in_place_and_as_a_stream(statements):
    with duckdb.connect("types.duckdb") as types:
        types.execute(
            "CREATE TABLE t (id INT, s TEXT COLLATE nocase, e ENUM ('z', 'y'), h HUGEINT, "
            "t TIMETZ, c TIMESTAMP_S, j JSON, f FLOAT, b BLOB, bad INT);"
            "INSERT INTO t SELECT i, ['a', 'A'][1 + i % 2], ['z', 'y'][1 + i // 2 % 2], "
            "(i // 4 % 2)::HUGEINT << 100, ['10:00:00+05', '09:00:00+00'][1 + i // 8 % 2], "
            "make_timestamp(i // 16 % 2 * 1000000), (i // 32 % 2)::TEXT, "
            "['nan', '1'][1 + i // 64 % 2], encode((i // 128)::TEXT), (bit_count(i) > 4)::INT "
            "FROM range(256) AS r(i)"
        )
    table = source("types.duckdb", table="t")
    for parameters in [{"features": list("sehtcjf")}, {"categorical_features": ["b"]}]:
        streamed = model_bytes(table, "polars", **parameters)
        assert model_bytes(table, **parameters) == streamed
        assert '"A"' in streamed


def test_a_file_that_the_caller_has_open_is_read_and_left_alone():
    with duckdb.connect("the bank.db") as bank:
        bank.execute("SET TimeZone = 'Asia/Tokyo'; CREATE SEQUENCE numbers")
        assert model_bytes(source("the bank.db", table="staged1")) == expected_bytes()
        with pytest.raises(InputError, match="read-only"):
            rows_of(source("the bank.db", query="SELECT nextval('numbers') AS id"))
        assert bank.sql("SELECT current_setting('TimeZone')").fetchall() == [("Asia/Tokyo",)]
    with duckdb.connect("the bank.db", read_only=True):
        assert rows_of(source("the bank.db", table="staged1")) == loans().to_pylist()


def test_a_file_that_another_process_writes_is_refused_at_once():
    code = "import duckdb; bank = duckdb.connect('the bank.db'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match=r"cannot read table 'staged1' .* lock"):
            open_source(source("the bank.db", table="staged1"))
        writer.communicate(b"\n")


def test_a_file_that_changes_under_a_query_is_noticed():
    opened = open_source(source(query=JOIN))
    pq.write_table(loans().select(range(4)).slice(1), "left.parquet")
    with pytest.raises(InputError, match=r"the input changed.*left\.parquet"):
        model_bytes(opened)


def test_a_query_keeps_to_the_estimators_limits():
    settings = "current_setting('threads') AS threads, current_setting('temp_directory') AS spill"
    tree = sqltree.DecisionTreeClassifier(threads=1, temp_directory=".").fit([[1], [2]], [0, 1])
    tree.predict_to(source(query=f"SELECT 1 AS x0, {settings}"), "out.parquet")
    [row] = pq.read_table("out.parquet").to_pylist()
    assert (row["threads"], Path(row["spill"]).parent) == (1, Path.cwd())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("the bank.db", r"is a database, so name a table .* 'staged1', 'v1.2.Loans'"),
        (source("the bank.db", table="staged"), "there is no table 'staged' .* mean 'staged1'"),
        (source("absent.db", table="t"), "there is no database file 'absent.db'"),
        (source("left.parquet", table="t"), "is no DuckDB or SQLite file"),
        (source("the bank.db", query="DELETE FROM staged1"), "one SELECT.* it has DELETE"),
        (source(query="SELECT 1; COPY (SELECT 1) TO 'x.csv'"), "it has SELECT and COPY"),
        (source(query="SELEKT 1"), "cannot read the query: .*syntax error"),
        (source(query="FROM 'absent.parquet'"), "cannot read the query: .*absent.parquet"),
        (source(query="SELECT 1 AS id, 2 AS id"), "more than one column named 'id'"),
        (source(query="FROM 'lake/*.parquet'"), "is the root of a Delta table"),
        (source(query="SELECT id, shop::INT, 1 AS bad FROM 'left.parquet'"), "Could not convert"),
    ],
)
def test_mistakes_are_named_and_make_no_file(data, message):
    Path("lake/_delta_log").mkdir(parents=True)
    pq.write_table(pa.table({"x": [1]}), "lake/deleted.parquet")
    before = set(Path().rglob("*"))
    with pytest.raises(InputError, match=message):
        model_bytes(data)
    assert set(Path().rglob("*")) == before
