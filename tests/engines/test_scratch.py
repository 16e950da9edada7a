"""A fit owns what it stores. It does not wait for its engine to close to release that."""

import logging
from contextlib import nullcontext
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.engines import selection
from sqltree.engines.resources import Resources
from sqltree.errors import EngineError
from sqltree.model.format import dumps
from sqltree.training.tree import grower
from tests.support.hosts import SERVERS
from tests.support.spark import stored_rdds

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")


def fit(backend, seed=0, kind=sqltree.DecisionTreeRegressor, **parameters):
    random = np.random.default_rng(seed)
    x, shop = random.normal(size=200), random.choice(list("abcd"), 200)
    rows = pa.table({"x": x, "shop": shop, "y": x + (shop == "a") + random.normal(size=200)})
    return dumps(kind(backend=backend, max_depth=2, **parameters).fit(rows, "y").model_)


def open_one_session(backend, monkeypatch):
    """Run all fits in one open engine. Gives a function that lists what they hold there."""
    monkeypatch.setattr("sqltree.engines.polars.staged_table._MAX_CHUNK_BYTES", 2_000)  # in files
    with selection.open_engine(backend, Resources()) as engine:
        monkeypatch.setattr(selection, "_open_backend", lambda *_: nullcontext(engine))
        session = engine.session
        if backend == "polars":
            yield lambda: list(session.directory.glob("staged*"))
        elif backend == "spark":
            before = stored_rdds(session.spark)
            yield lambda: range(before, stored_rdds(session.spark))
        else:
            yield lambda: session.rows("SELECT table_name FROM duckdb_tables()")


@pytest.fixture
def stored(backend, request, monkeypatch):
    if backend in SERVERS:
        yield request.getfixturevalue("hosts")(backend).scratch_tables
    else:
        yield from open_one_session(backend, monkeypatch)


@pytest.fixture
def stored_in_duckdb(monkeypatch):
    yield from open_one_session("duckdb", monkeypatch)


@pytest.fixture
def while_growing(monkeypatch):
    """Run an action once, when the rows are staged and a tree is about to grow."""
    actions, make_batcher = [], grower.NodeBatcher

    def act_and_make_batcher(*arguments):
        if actions:
            actions.pop()()
        return make_batcher(*arguments)

    monkeypatch.setattr(grower, "NodeBatcher", act_and_make_batcher)
    return actions.append


def test_boosting_leaves_nothing(backend, stored):
    fit(backend, kind=sqltree.GradientBoostingRegressor, n_estimators=2, subsample=0.8)
    assert not stored()


@pytest.mark.parametrize("error", [EngineError("it broke", None), KeyboardInterrupt()], ids=repr)
def test_a_fit_that_is_stopped_leaves_nothing(backend, error, stored, while_growing):
    def stop():
        assert stored()
        raise error

    while_growing(stop)
    with pytest.raises(type(error)):
        fit(backend)
    assert not stored()


def test_two_fits_at_once_in_one_session(backend, stored, while_growing):
    expected = [fit(backend, seed) for seed in (1, 0)]
    found = []
    while_growing(lambda: found.append(fit(backend, seed=1)))
    found.append(fit(backend, seed=0))
    assert found == expected
    assert not stored()


@pytest.fixture
def before_each_statement(caplog):
    logger = logging.getLogger("sqltree.sql")
    actions = []

    def act(record):
        for action in actions:
            action(record.getMessage())
        return False

    caplog.set_level(logging.DEBUG, logger.name)
    logger.addFilter(act)
    yield actions.append
    logger.removeFilter(act)


def test_ctrl_c_at_any_query_leaves_nothing(stored_in_duckdb, before_each_statement):
    def interrupt(sql):
        if "WITH" in sql and next(queries) == stop_at:
            raise KeyboardInterrupt

    before_each_statement(interrupt)
    stop_at = 0
    while True:
        queries = count()
        try:
            fit("duckdb")
        except KeyboardInterrupt:
            assert not stored_in_duckdb()
            stop_at += 1
        else:
            break
    assert stop_at > 5


def test_a_failure_to_drop_does_not_hide_the_first(while_growing, before_each_statement):
    def fail_again(sql):
        raise EngineError("the connection is closed", sql)

    def fail():
        before_each_statement(fail_again)
        raise EngineError("the engine crashed", None)

    while_growing(fail)
    with pytest.raises(EngineError, match="crashed"):
        fit("duckdb")
