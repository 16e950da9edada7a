"""Fixtures for the whole suite."""

import contextlib

import pytest

from tests.support.engines import ENGINES

BACKENDS = ["duckdb", "polars"]


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    """The name of a training backend. A test that takes it runs once on each."""
    return request.param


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests with the parameter "spark" share a worker, so that Spark starts once in a run."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(isinstance(value, str) and value == "spark" for value in parameters):
            item.add_marker(pytest.mark.xdist_group("spark"))
