"""Bins from a sample, with the sizes scaled down so that 30,000 rows count as a large table."""

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.training import preparation
from sqltree.training.binning import sampling
from tests.support.fitting import assert_leaves_hold

ROWS, BINS = 30_000, 16


@pytest.fixture(autouse=True)
def sampled(monkeypatch):
    """The bins that the last fit took from a sample, by key column."""
    found = {}

    def recording(*arguments):
        found.clear()
        found.update(sampling.find_sampled_bins(*arguments))
        return found

    monkeypatch.setattr(sampling, "MAX_ROWS_COUNTED", 10_000)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 3_000)
    monkeypatch.setattr(preparation, "find_sampled_bins", recording)
    return found


def awkward_floats():
    rng = np.random.default_rng(0)

    def with_some(values, value, share):
        return np.where(rng.random(ROWS) < share, value, values)

    normal = rng.normal(size=(5, ROWS))
    rare = normal[0]
    for value in (np.nan, np.inf, -np.inf, 1e308, -0.0):  # most are not in the sample
        rare = with_some(rare, value, 0.0001)
    return {
        "rare": rare,
        "mostly_zero": with_some(np.exp(2 * normal[1]), 0.0, 0.6),
        "sentinel": with_some(with_some(normal[2], -1e12, 0.05), np.inf, 0.05),
        "far": with_some(1.7e9 + normal[3], np.nan, 0.3),
        "narrow": normal[4].astype(np.float32),
        "few": with_some(rng.integers(0, 5, ROWS) / 4, 0.3, 0.0002),
    }


def fit(table, backend="duckdb", **parameters):
    settings = {"backend": backend, "max_bins": BINS, "max_depth": 6} | parameters
    return sqltree.DecisionTreeRegressor(**settings).fit(table, "y")


@pytest.mark.parametrize(
    "other", ["native", "polars", pytest.param("spark", marks=pytest.mark.long)]
)
def test_any_order_and_backend_give_one_model_that_holds_its_rows(other, sampled, request):
    if other == "spark":
        request.getfixturevalue("spark")
    columns = awkward_floats()
    y = sum(np.argsort(np.argsort(values)) for values in columns.values())
    table = pa.table(columns | {"y": y})
    model = fit(table)
    assert list(sampled) == ["x0", "x1", "x2", "x3", "x4"]
    assert {bins.lookup is None for bins in sampled.values()} == {True, False}
    assert_leaves_hold(model, model.apply(table).tolist())

    nulls = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    shuffled = pa.table(nulls | {"y": y}).take(np.random.default_rng(1).permutation(ROWS))
    assert fit(shuffled, other).model_ == model.model_


def test_the_bins_are_even_and_their_edges_are_those_of_the_lookup(sampled):
    columns = awkward_floats()
    fit(pa.table(columns | {"y": np.arange(ROWS)}), max_depth=1)
    bins = sampled["x4"]
    rows = np.bincount(np.searchsorted(bins.highs[:-1], columns["narrow"].astype(float)))
    assert rows == pytest.approx([ROWS / BINS] * BINS, rel=0.3)

    edges = np.array([*bins.highs[:-1], *bins.lows[1:]])
    slots = bins.lookup.find_slots(sampling.Cells(edges, edges, edges, has_missing=False))
    assert bins.lookup.codes[slots].tolist() == [*range(1, BINS), *range(2, BINS + 1)]


@pytest.mark.parametrize(("name", "value"), [("few", 0.3), ("mostly_zero", 0.0)])
def test_a_rare_value_among_few_and_a_heavy_one_among_many_stand_alone(name, value):
    columns = awkward_floats()
    table = pa.table(columns | {"y": np.sign(columns[name] - value)})
    assert (fit(table, max_depth=2).predict(table) == table["y"].to_numpy()).all()


def test_a_table_of_many_equal_rows_is_counted_in_full(sampled):
    x = np.append(np.zeros(ROWS // 2), np.random.default_rng(0).normal(size=ROWS // 2))
    table = pa.table({"x": x, "y": 1.0 * (x == 0)})
    assert fit(table, max_depth=2).score(table, "y") > 0.99
    assert not sampled
