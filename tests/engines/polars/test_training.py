"""Where Polars works differently from DuckDB, the tree is still the same."""

from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import sqltree
from sqltree.engines.polars import histograms, staged_table
from sqltree.export.polars.algebra import POLARS
from tests.support.fitting import CRITERIA, fit, tree_of


def mixed_table(length):
    random = np.random.default_rng(3)
    x = random.normal(size=length)
    kind = random.zipf(1.4, length) % 40
    signal = x + kind % 3 + random.normal(size=length)
    return pa.table(
        {
            "x": np.where(random.random(length) < 0.1, np.nan, x),
            "count": random.integers(0, 300, length),
            "kind": pa.array(kind.astype(str), mask=random.random(length) < 0.1),
            "y": np.floor(signal).astype(int) % 3,
            "weight": random.random(length).round(1),
        }
    )


def assert_same_model(criterion, data, **parameters):
    on_duckdb, on_polars = (fit(b, criterion, data, **parameters) for b in ("duckdb", "polars"))
    assert repr(on_polars.model_) == repr(on_duckdb.model_)  # which tells -0.0 from 0.0
    return tree_of(on_polars)


@pytest.mark.slow
@pytest.mark.parametrize("max_bins", [None, 16])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_rows_staged_on_disk_and_counted_in_chunks(criterion, max_bins, monkeypatch, tmp_path):
    monkeypatch.setattr(staged_table, "_MAX_CHUNK_BYTES", 10_000)
    monkeypatch.setattr(histograms, "_MIN_ROWS_COUNTED_APART", 200)
    options = {"weight": "weight", "max_depth": 5, "temp_directory": tmp_path}
    assert_same_model(criterion, mixed_table(3000), max_bins=max_bins, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_deep_tree():
    x = np.arange(80)
    tree = assert_same_model("gini", {"x": x, "y": x % 2}, max_depth=None)
    assert len(tree.leaves) == len(x)


@pytest.mark.slow
def test_a_wide_table():
    random = np.random.default_rng(4)
    data = {f"x{i}": random.integers(0, 9, 200) for i in range(300)}
    assert_same_model("entropy", data | {"y": (data["x7"] + data["x299"]) % 2}, max_depth=4)


@pytest.mark.slow
@pytest.mark.parametrize("max_bins", [None, 4])
@pytest.mark.parametrize(
    "x",
    [
        pa.array([-np.inf, -1e308, -0.0, 0.0, 5e-324, 1e308, np.inf, np.nan]),
        pa.array([-(2**63), -(2**63) + 1, -1, 0, 2**53, 2**53 + 1, 2**63 - 1, None]),
        pa.array([0, 1, 2, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1, None], pa.uint64()),
        pa.array([Decimal(f"{i}{'9' * 35}.25") for i in range(-4, 4)], pa.decimal128(38, 2)),
    ],
    ids=lambda x: str(x.type),
)
def test_extreme_keys(x, max_bins):
    data = {"x": x, "y": np.arange(8.0)}
    assert_same_model("squared_error", data, max_bins=max_bins)
    assert_same_model("gini", {"x": x, "y": np.arange(8) % 2}, max_bins=max_bins)


def test_negative_zero_is_zero():
    data = {"x": [-0.0, -0.0, 1.0, 1.0], "y": [-0.0, -0.0, 1.0, 1.0]}
    for criterion in CRITERIA:
        assert_same_model(criterion, data)
        assert_same_model(criterion, data, categorical_features=["x"])


@pytest.mark.parametrize("length", [1, 1000])
def test_dividing_by_a_constant_rounds_once(length):
    dividends = np.arange(35.0, 35 + length)
    assert dividends[0] / 100 != dividends[0] * (1 / 100)
    quotients = pl.LazyFrame({"x": dividends}).select(pl.col("x") / POLARS.constant(100.0))
    assert quotients.collect()["x"].to_list() == (dividends / 100).tolist()


def test_a_lazy_frame_gives_the_tree_of_its_rows():
    frame = pl.from_arrow(mixed_table(500)).lazy().filter(pl.col("count") > 20)
    lazy = sqltree.DecisionTreeClassifier(backend="polars", max_depth=3).fit(frame, "y")
    assert lazy.model_ == fit("duckdb", "entropy", frame.collect(), max_depth=3).model_


def test_a_lazy_frame_runs_once():
    seen = []

    def watch(column):
        seen.extend(column)
        return column

    x = pl.col("x").map_batches(watch, pl.Int64, is_elementwise=True)
    frame = pl.LazyFrame({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}).with_columns(x)
    fit("polars", "gini", frame)
    assert sorted(seen) == [1, 2, 3, 4]
