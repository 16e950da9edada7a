"""sqltree leaves a server as it found it, however a fit ends, and says why it ended."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

import sqltree
from sqltree.model.format import dumps
from sqltree.sources.servers.server import Server

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
]

ROWS = pa.table({"x": range(50), "y": [n // 30 for n in range(50)]})
ENDLESS = {
    "postgres": "SELECT 1 AS x, 1 AS y FROM pg_sleep(600)",
    "clickhouse": "SELECT sum(sipHash64(number)) AS x, 1 AS y FROM numbers(10000000000000)",
    "trino": "SELECT sum(sqrt(a + b + c)) AS x, 1 AS y FROM "
    + ", ".join(f"UNNEST(sequence(1, 10000)) AS all_{name} ({name})" for name in "abc"),
}
RUNNING = {
    "postgres": "SELECT 1 FROM pg_stat_activity "
    "WHERE query LIKE 'CREATE%pg_sleep%' AND state = 'active'",
    "clickhouse": "SELECT 1 FROM system.processes WHERE query LIKE 'CREATE%sipHash64%'",
    "trino": "SELECT 1 FROM system.runtime.queries "
    "WHERE query LIKE 'CREATE%sqrt(a%' AND state = 'RUNNING'",
}


def tree(**parameters):
    return sqltree.DecisionTreeClassifier(backend="database", max_depth=1, **parameters)


@contextmanager
def before_statement(number, action):
    """Call `action` before sqltree's statement with this number, counted from its first table."""
    real, seen = Server.call, []

    def call(server, work, sql=None):
        if seen or (sql or "").startswith("CREATE"):
            seen.append(sql)
        if len(seen) == number:
            action()
        return real(server, work, sql)

    with mock.patch.object(Server, "call", call):
        yield


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("schema", [False, True])
def test_a_failure_in_the_middle_leaves_no_table(host, schema, failure):
    source, seen = host.load(ROWS), []

    def fail():
        seen.extend(host.scratch_tables())
        raise failure

    model = tree(scratch_schema=host.engine.schema if schema else None)
    with before_statement(9, fail), pytest.raises(failure):
        sqltree.holdout(model, source, "y")
    assert seen


def test_ctrl_c_cancels_the_running_statement(host):
    def interrupt():
        wait_until(lambda: host.engine.run(RUNNING[host.name]))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        tree().fit(sqltree.source(host.url, query=ENDLESS[host.name]), "y")
    wait_until(lambda: not host.engine.run(RUNNING[host.name]))


@pytest.mark.parametrize("server", ["postgres", "trino"])
def test_sigterm_drops_the_tables(hosts, server):
    host = hosts(server)
    script = f"""
import sqltree
rows = sqltree.source({host.url!r}, table={host.load(ROWS).table!r})
model = sqltree.GradientBoostingClassifier(n_estimators=10_000, min_samples_leaf=1)
model.set_params(backend="database", scratch_schema={host.engine.schema!r}).fit(rows, "y")
"""
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", script]) as process:
        wait_until(
            lambda: any("staged" in name or "updated" in name for name in host.scratch_tables())
        )
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert host.scratch_tables() == set()


def test_two_fits_at_once_on_one_connection(host):
    tables = [ROWS, ROWS[10:]]
    sources = list(map(host.load, tables))
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda source: dumps(tree().fit(source, "y").model_), sources))
    assert found == [dumps(tree().set_params(backend="auto").fit(t, "y").model_) for t in tables]


def test_a_fit_sees_one_state_of_a_table_that_changes(host):
    source = host.load(ROWS)
    with before_statement(
        3, lambda: host.engine.run(f"INSERT INTO {source.table} VALUES (999, 7)")
    ):
        found = tree().fit(source, "y")
    assert dumps(found.model_) == dumps(tree().set_params(backend="auto").fit(ROWS, "y").model_)
    assert len(host.read(source, "x")) == len(ROWS) + 1


def test_mistakes_in_names(host):
    name = host.load(ROWS).table
    with pytest.raises(sqltree.InputError, match=f"did you mean '{name}'"):
        tree().fit(host.source(name + "s"), "y")
    with pytest.raises(sqltree.InputError, match=r"cannot read the query.*nothing"):
        tree().fit(host.source(query=f"SELECT nothing FROM {name}"), "y")
    with pytest.raises(sqltree.InputError, match=r"nowhere.*scratch_schema"):
        tree(scratch_schema="nowhere").fit(host.source(name), "y")
    with pytest.raises(sqltree.InputError, match="no rows"):
        tree().fit(host.source(query=f"SELECT * FROM {name} WHERE x < 0"), "y")


# PostgreSQL, where a test can make roles and end connections


@pytest.fixture
def postgres_host(hosts):
    return hosts("postgres")


def with_options(host, table, options):
    return sqltree.source(f"{host.url}?options={options.replace('=', '%3D')}", table=table)


def test_the_users_transaction_and_settings_are_left_alone(postgres_host):
    import psycopg

    with psycopg.connect(postgres_host.url, row_factory=psycopg.rows.dict_row) as connection:
        connection.execute(
            "CREATE TEMPORARY TABLE mine AS "
            "SELECT n AS x, n / 30 AS y FROM generate_series(0, 49) n"
        )
        connection.execute("SET work_mem = '5MB'")
        source = sqltree.source(connection, table="mine")
        with pytest.raises(sqltree.InputError):
            tree().fit(sqltree.source(connection, query="SELECT nothing"), "y")
        assert tree().fit(source, "y").score(source, "y") == 1
        assert connection.execute("SHOW work_mem").fetchone() == {"work_mem": "5MB"}
        connection.rollback()
        assert connection.execute("SELECT to_regclass('mine') AS t").fetchone() == {"t": None}


def test_a_missing_right_names_the_remedy_and_no_password(postgres_host):
    host, role, password = postgres_host, f"r{uuid.uuid4().hex}", uuid.uuid4().hex
    table = host.load(ROWS.append_column("private", ROWS["x"])).table
    host.engine.run(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    host.engine.run(f"GRANT SELECT (x, y) ON {table} TO {role}")
    address = urlsplit(host.url)
    url = address._replace(netloc=f"{role}:{password}@{address.hostname}:{address.port}").geturl()
    try:
        assert tree(exclude=["private"]).fit(sqltree.source(url, table=table), "y").get_depth() == 1
        with pytest.raises(sqltree.InputError, match=r"denied a right.*scratch_schema") as denied:
            tree(exclude=["private"], scratch_schema="public").fit(
                sqltree.source(url, table=table), "y"
            )
        with pytest.raises(sqltree.InputError, match="authentication failed") as refused:
            tree().fit(sqltree.source(url.replace(password, password + "0"), table=table), "y")
    finally:
        host.engine.run(f"DROP OWNED BY {role}; DROP ROLE {role}")
    assert password not in str(denied.getrepr(style="native")) + str(
        refused.getrepr(style="native")
    )


def test_a_timeout_and_a_full_disk(postgres_host):
    url = f"{postgres_host.url}?options=-cstatement_timeout%3D300"
    with pytest.raises(sqltree.EngineError, match=r"took too long.*statement timeout"):
        tree().fit(sqltree.source(url, query=ENDLESS["postgres"]), "y")
    url = f"{postgres_host.url}?options=-ctemp_file_limit%3D0%20-cwork_mem%3D64"
    query = "SELECT n AS x, n % 2 AS y FROM generate_series(1, 100000) n"
    with pytest.raises(sqltree.ResourceError, match="has no room"):
        tree().fit(sqltree.source(url, query=query), "y")


def test_a_row_that_does_not_fit_a_page(postgres_host):
    texts = ", ".join(f"md5(n::text) AS c{at}" for at in range(500))
    query = f"SELECT n % 2 AS y, {texts} FROM generate_series(1, 9) n"
    with pytest.raises(sqltree.ResourceError, match=r"row is too big.*backend 'duckdb'"):
        tree().fit(postgres_host.source(query=query), "y")


def test_a_lost_connection_is_one_error_and_leaves_no_table(postgres_host):
    host = postgres_host
    end = """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
             WHERE application_name = 'to_end' AND datname = current_database()"""
    source = sqltree.source(f"{host.url}?application_name=to_end", table=host.load(ROWS).table)
    with (
        before_statement(5, lambda: host.engine.run(end)),
        pytest.raises(sqltree.EngineError, match="the connection was lost"),
    ):
        tree(scratch_schema="public").fit(source, "y")
    assert host.scratch_tables() == set()


def test_clickhouse_names_a_missing_right_a_timeout_and_too_little_memory(hosts):
    host = hosts("clickhouse")
    endless, table = ENDLESS["clickhouse"], host.load(ROWS).table
    impatient = type(host.connection)(settings={"max_execution_time": 1})
    with pytest.raises(sqltree.EngineError, match="took too long"):
        tree().fit(sqltree.source(impatient, query=endless), "y")
    reader = type(host.connection)(settings={"readonly": 2})
    with pytest.raises(sqltree.InputError, match="denied a right"):
        tree(scratch_schema="default").fit(sqltree.source(reader, table=table), "y")
    large = "SELECT number AS x, count() AS y FROM numbers(100000000) GROUP BY number"
    with pytest.raises(sqltree.ResourceError, match="too little memory"):
        tree(memory_limit="16MB").fit(host.source(query=large), "y")


def test_trino_names_a_timeout_and_needs_a_schema(hosts):
    import trino

    host = hosts("trino")
    address = {"host": host.connection.host, "port": host.connection.port, "user": "sqltree"}
    limited = trino.dbapi.connect(**address, session_properties={"query_max_run_time": "2s"})
    source = sqltree.source(limited, query=ENDLESS["trino"])
    with pytest.raises(sqltree.InputError, match="give scratch_schema"):
        tree().fit(source, "y")
    with pytest.raises(sqltree.EngineError, match="took too long"):
        tree(scratch_schema=f"memory.{host.engine.schema}").fit(source, "y")
