import logging
import os
import signal
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import EngineError, InputError, ResourceError
from sqltree.engines.duckdb.session import Session
from sqltree.engines.resources import Resources

ENDLESS = "SELECT sum(hash(a.i + b.i)) FROM numbers a, numbers b"
SPILLING = "CREATE TABLE big AS SELECT hash(i) AS a, hash(i, 1) AS b FROM range(5000000) t(i)"


@pytest.fixture
def session(tmp_path):
    with Session(Resources(48_000_000, 2, tmp_path)) as session:
        yield session


def reader(*then):
    def batches():
        yield pa.record_batch({"a": [1, 2]})
        for error in then:
            raise error

    return pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches())


@pytest.mark.parametrize(
    ("given", "size"),
    [("512MB", 512 * 10**6), ("1GiB", 2**30), (" 1.5 gb ", 15 * 10**8), (10**8, 10**8)],
)
def test_sizes_are_read_as_bytes(given, size):
    assert Resources.parse(given).memory_limit == size


def test_resources_reach_duckdb(tmp_path):
    with Session(Resources.parse("64MiB", 1, tmp_path)) as session:
        assert (session.memory_bytes, session.threads) == (2**26, 1)
        assert session.rows("SELECT current_setting('memory_limit')") == [("64.0 MiB",)]
        assert session.directory.parent == tmp_path


def test_the_time_zone_is_utc(session):
    table = session.fetch("SELECT TIMESTAMPTZ '2020-01-01 03:00:00+03'::VARCHAR AS moment")
    assert table.to_pylist() == [{"moment": "2020-01-01 00:00:00+00"}]


@pytest.mark.parametrize("name", ["sql", "self"])
def test_python_variables_are_not_tables(session, name):
    with pytest.raises(EngineError, match="does not exist"):
        session.rows(f"SELECT * FROM {name}")


def test_statements_are_logged(session, caplog):
    with caplog.at_level(logging.DEBUG, "sqltree.sql"):
        session.execute("SELECT '100%s'")
    assert caplog.messages == ["SELECT '100%s'"]


def test_a_failure_carries_its_statement_but_does_not_print_it(session):
    sql = "SELECT nope, 'marker' FROM range(1)"
    with pytest.raises(EngineError, match="nope") as failure:
        session.fetch(sql)
    assert failure.value.sql == sql
    assert "marker" not in str(failure.value)


def test_spills_are_removed_after_an_error(tmp_path):
    with pytest.raises(EngineError), Session(Resources(32_000_000, 1, tmp_path)) as session:
        session.execute(SPILLING)
        assert any(path.is_file() for path in session.directory.rglob("*"))
        session.execute("SELECT nope")
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory(session):
    with pytest.raises(ResourceError, match="memory_limit"):
        session.rows("SELECT len(list(i)) FROM range(50000000) t(i)")


def test_running_out_of_spill_space(session):
    session.execute("SET max_temp_directory_size = '1MB'")
    with pytest.raises(ResourceError, match="disk is full"):
        session.execute(SPILLING)


@pytest.mark.parametrize("method", ["execute", "rows", "fetch"])
def test_ctrl_c_stops_every_thread(session, method):
    session.execute("CREATE TABLE numbers AS SELECT i FROM range(1000000) t(i)")
    started = time.monotonic()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(session, method)(ENDLESS)
    assert time.monotonic() - started < 2.2
    busy = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - busy < 0.1
    assert session.rows("SELECT 1") == [(1,)]


@pytest.mark.parametrize("error", [InputError("ours"), KeyboardInterrupt()])
def test_what_a_stream_raises_comes_out_as_itself(session, error):
    with pytest.raises(type(error)) as failure:
        session.rows(f"SELECT sum(a) FROM {session.register(reader(error))}")
    assert failure.value is error
    with pytest.raises(EngineError):
        session.rows("SELECT nope")


def test_each_registration_has_its_own_name(session):
    first, second = (session.register(pa.table({"a": [value]})) for value in (1, 2))
    assert session.rows(f"SELECT x.a, y.a FROM {first} x, {second} y") == [(1, 2)]


@pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")
@pytest.mark.parametrize("arrow_type", [pa.timestamp("ns", "UTC"), pa.time64("ns")], ids=str)
def test_every_release_keeps_nanoseconds(tmp_path, arrow_type):
    table = pa.table({"x": pa.array([1, 2, 3, 1001, 1999], arrow_type), "y": [0, 0, 1, 0, 1]})
    pq.write_table(table, path := tmp_path / "rows.parquet")
    for data in (table, path):
        tree = sqltree.DecisionTreeClassifier().fit(data, "y")
        assert tree.predict(data).tolist() == table["y"].to_pylist()


def test_ctrl_c_while_duckdb_reads_a_schema_is_not_an_engine_error(tmp_path):
    class Interrupted:
        def __arrow_c_stream__(self, requested_schema=None):
            if not sent:
                sent.append(True)
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.2)
            return pa.table({"x": [1]}).__arrow_c_stream__(requested_schema)

    sent = []
    with Session(Resources(32_000_000, 1, tmp_path)) as session, pytest.raises(KeyboardInterrupt):
        session.register(Interrupted())
