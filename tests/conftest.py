"""Fixtures for the whole suite."""

import contextlib
import functools
import json
import os
import signal
from pathlib import Path

import pytest

from examples.benchmarks import loopback_s3
from sqltree import InputError
from tests.support.engines import ENGINES
from tests.support.hosts import SERVERS, Host
from tests.support.stand_in import standing_in
from tests.support.stores import Bucket, postgres_schema
from tests.support.turns import id_of, is_turn_of, out_of_turn

pytest_plugins = ["tests.support.reading"]

NAMED_BACKENDS = os.environ.get("SQLTREE_TEST_BACKENDS")
BACKENDS = (NAMED_BACKENDS or "duckdb,native,polars").split(",")
LONG_BACKENDS = [
    pytest.param(name, marks=pytest.mark.long)
    for name in (() if NAMED_BACKENDS else ("postgres", "clickhouse"))
]
SLOW_ENGINES = ["trino", "bigquery", "spark"]


def pytest_addoption(parser):
    parser.addoption("--save-passed", type=Path, help="list the tests that pass in this file")
    parser.addoption("--skip-passed", type=Path, help="leave out the tests that this file lists")
    parser.addoption("--commit", help="mark as `in_turn` the long tests that this hash chooses")


def pytest_configure():
    """A run that was started in the background ignores Ctrl-C, and so would its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--save-passed"):
        path.write_text(json.dumps(list(map(id_of, terminalreporter.stats.get("passed", ())))))


@pytest.fixture(params=[*BACKENDS, *LONG_BACKENDS], scope="session")
def backend(request):
    """The name of a training backend. A test that takes it runs on each; see `out_of_turn`."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    if request.param not in SERVERS:
        yield request.param
        return
    with standing_in(request.getfixturevalue("hosts")(request.param)):
        yield request.param


@pytest.fixture(scope="session")
def hosts(connect):
    """Gives one of the `SERVERS`, or skips where it is absent."""
    return functools.cache(lambda name: Host(connect(name)))


@pytest.fixture(params=SERVERS)
def host(request, hosts):
    """A server in which sqltree trains. A test that takes it runs on each, and leaves no table."""
    server = hosts(request.param)
    yield server
    assert server.scratch_tables() == set()


@pytest.fixture(scope="session")
def connect():
    """Gives the engine of a dialect, started on first use, or skips where it is absent."""
    started = {}

    def engine_for(dialect):
        if dialect not in started:
            started[dialect] = stack.enter_context(contextlib.closing(ENGINES[dialect]()))
        return started[dialect]

    with contextlib.ExitStack() as stack:
        yield engine_for


@pytest.fixture(params=ENGINES)
def engine(request, connect):
    """An engine that executes exported SQL. A test that takes it runs once on each."""
    return connect(request.param)


@pytest.fixture(scope="session")
def spark(connect):
    """The session of the one local Spark, which is also the active one."""
    return connect("spark").connection


@pytest.fixture(scope="session")
def s3_server():
    """moto on loopback, started on first use."""
    for module in ("moto", "flask", "flask_cors"):
        pytest.importorskip(module, reason="S3's tests need the extra `stores`")
    with loopback_s3.running() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new bucket. The environment names its server and dummy keys, so no other host is tried."""
    for name in filter(lambda name: name.startswith("AWS_"), list(os.environ)):
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    yield Bucket(s3_server)
    s3_server.fail_after(None)


@pytest.fixture
def postgres():
    """A new schema on the PostgreSQL server, as the URL that has it first on its search path."""
    pytest.importorskip("adbc_driver_postgresql", reason="it needs the extra `stores`")
    with postgres_schema() as schema:
        yield schema


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    turns = {"engine": SLOW_ENGINES} | ({} if NAMED_BACKENDS else {"backend": BACKENDS})
    for fixture, takers in turns.items():
        for item in out_of_turn(items, fixture, takers):
            item.add_marker(pytest.mark.long)
    if commit := config.getoption("--commit"):
        for item in items:
            if item.get_closest_marker("long") and is_turn_of(id_of(item), commit):
                item.add_marker(pytest.mark.in_turn)
    if path := config.getoption("--skip-passed"):
        passed = set(json.loads(path.read_text()))
        items[:] = [item for item in items if id_of(item) not in passed]
    # Tests with the parameter or fixture "spark" share a worker, so that Spark starts once.
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = [*item.fixturenames, *(value for value in parameters if isinstance(value, str))]
        if "spark" in names:
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Some of the tables that every backend is given hold nanoseconds, which Spark lacks."""
    try:
        return (yield)
    except InputError as error:
        if item.funcargs.get("backend") == "spark" and "Spark cannot read" in str(error):
            pytest.xfail(str(error))
        raise
