"""What reaches Python from a server, counted at its client."""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.sources.servers.server import Server

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
]


def customers(count):
    """No two share an amount, so an amount names its row."""
    random = np.random.default_rng(0)
    amount, age = 1 + random.random(count), random.integers(18, 60, count)
    shop = random.choice(["north", "south", "east"], count)
    is_bad = (amount > 1.5) & (age > 30) | (shop == "east")
    return pa.table({"amount": amount, "age": age, "shop": shop, "y": is_bad.astype(int)})


@contextmanager
def recording():
    """Every row that the client hands over, whichever way it is asked."""
    received, real = [], Server._wait_for

    def wait_for(*arguments):
        result = real(*arguments)
        if isinstance(result, pa.Table | pa.RecordBatch):
            received.extend(tuple(row.values()) for row in result.to_pylist())
        elif isinstance(result, list):
            received.extend(result)
        return result

    with mock.patch.object(Server, "_wait_for", wait_for):
        yield received


def do_the_job(host, rows):
    source = host.load(rows)
    # Few bins mean a coarse grid, which even the small table fills.
    model = sqltree.GradientBoostingClassifier(n_estimators=1, max_depth=2, max_bins=16)
    model.set_params(backend="database")
    with recording() as received:
        sqltree.holdout(model, source, "y")
        assert model.predict_to(source, host.source(host.fresh_name())) == len(rows)
    return received


def test_no_row_leaves_and_ten_times_the_rows_send_no_more(host):
    small, large = customers(10_000), customers(100_000)
    if host.name == "trino":  # which loads slowly. Ten copies of a row are ten rows too
        large = None
    received = do_the_job(host, small)
    by_amount = {row["amount"]: row for row in small.to_pylist()}
    for values in received:
        for row in (
            by_amount[value] for value in values if type(value) is float and value in by_amount
        ):
            # A cell's ends are amounts, beside its feature's number and its count.
            assert row["shop"] not in values and len(values) <= 4
    assert len(received) < len(small) / 4
    assert len(do_the_job(host, large or pa.concat_tables([small] * 10))) <= 1.05 * len(received)


@pytest.mark.parametrize("server", ["clickhouse", "trino"])
def test_by_default_only_a_sample_leaves_and_as_codes(hosts, server):
    host, rows = hosts(server), customers(4_000)
    source, options = host.load(rows), {"n_estimators": 2, "max_depth": 1, "max_samples": 400}
    with recording() as received:
        sqltree.GradientBoostingClassifier(**options).fit(source, "y")
    # Three codes, a class, a weight and a score.
    sampled = [row for row in received if len(row) == 6 and all(type(v) is int for v in row[:4])]
    assert 300 < len(sampled) < 500
    assert Counter(value for row in received for value in row if type(value) is str)["east"] <= 2


NEEDING_ROWS = {
    "predict": lambda model, source, _: model.predict(source),
    "contributions": lambda model, source, _: model.contributions(source),
    "a file": lambda model, source, folder: model.predict_to(source, folder / "scored.csv"),
    "drift": lambda model, source, _: model.drift(source, source),
    "dependence": lambda model, source, _: model.partial_dependence(source, "age"),
}


@pytest.mark.parametrize("call", NEEDING_ROWS)
def test_what_needs_rows_is_refused_or_says_so(host, call, tmp_path):
    rows = customers(200)
    source = host.load(rows)
    model = sqltree.DecisionTreeClassifier(max_depth=2).fit(rows, "y")
    with recording() as received, pytest.raises(sqltree.InputError, match="lets none leave"):
        NEEDING_ROWS[call](model.set_params(backend="database"), source, tmp_path)
    assert len(received) < 20
    expected = NEEDING_ROWS[call](model, rows, tmp_path)
    if host.name == "postgres":  # whose rows are copied by default
        found = NEEDING_ROWS[call](model.set_params(backend="auto"), source, tmp_path)
    else:
        with pytest.warns(sqltree.SqltreeWarning, match="so they are copied"):
            found = NEEDING_ROWS[call](model.set_params(backend="auto"), source, tmp_path)
    if isinstance(expected, pa.Table):
        assert found.to_pylist() == [pytest.approx(row) for row in expected.to_pylist()]
    else:
        np.testing.assert_array_equal(found, expected)


def test_a_copy_keeps_the_order_of_a_query(host):
    rows = customers(3_000)
    query = f"SELECT * FROM {host.load(rows).table} ORDER BY amount DESC"
    model = sqltree.DecisionTreeClassifier(backend="duckdb", max_depth=3).fit(rows, "y")
    expected = model.predict(rows.sort_by([("amount", "descending")]))
    np.testing.assert_array_equal(model.predict(host.source(query=query)), expected)


def test_the_backend_is_refused_for_rows_that_are_in_no_server():
    with pytest.raises(sqltree.InputError, match="fits inside PostgreSQL, ClickHouse or Trino"):
        sqltree.DecisionTreeClassifier(backend="database").fit(customers(10), "y")
