"""Tests bins through the public interface: a full tree on y = rank(x) has one leaf per bin."""

import numpy as np
import pyarrow as pa
import pytest

from sqltree.training.binning import bins
from tests.support.everywhere import score_everywhere
from tests.support.fitting import CRITERIA, assert_leaves_hold, fit, tree_of
from tests.support.plain_tree import PlainTree, assert_same_nodes
from tests.support.random_tables import VALUES, mixed_table

ROWS = 20_000


def mostly(rng, share, value, others):
    return np.where(rng.random(ROWS) < share, value, others)


SHAPES = {
    "uniform": lambda rng: rng.random(ROWS),
    "heavy tail": lambda rng: rng.lognormal(0, 8, ROWS),
    "two heavy tails": lambda rng: rng.standard_cauchy(ROWS) ** 3,
    "outliers": lambda rng: np.append(rng.random(ROWS), [-np.inf, -1e300, 1e300, np.inf]),
    "sentinel": lambda rng: mostly(rng, 0.3, -999, rng.random(ROWS) / 1000),
    "dominant value": lambda rng: mostly(rng, 0.8, 0, rng.normal(size=ROWS)),
    "large offset": lambda rng: 1e12 + rng.normal(size=ROWS),
    "offset and sentinel": lambda rng: mostly(rng, 0.1, -999, 1e9 + rng.random(ROWS)),
    "far clusters": lambda rng: rng.choice([-1e9, 0, 1e4, 1e9], ROWS) + rng.random(ROWS) / 100,
    "tiny": lambda rng: rng.random(ROWS) * 1e-300,
    "integers above 2^62": lambda rng: 2**62 + rng.integers(0, 5_000, ROWS),
    "integers and sentinel": lambda rng: mostly(rng, 0.1, -1, 2**62 + rng.integers(0, 5_000, ROWS)),
    "nanoseconds": lambda rng: (17 * 10**17 + rng.integers(0, 10**5, ROWS)).astype("M8[ns]"),
}


def assert_even_bins(backend, x, weights, max_bins):
    _, ranks = np.unique(x, return_inverse=True)
    table = pa.table({"x": x, "y": ranks, "w": weights})
    estimator = fit(backend, "squared_error", table, weight="w", max_bins=max_bins, max_depth=None)
    leaves = estimator.apply(table)
    assert_leaves_hold(estimator, leaves.tolist())
    assert len(tree_of(estimator).leaves) <= max_bins
    for leaf in tree_of(estimator).leaves:
        by_value = np.bincount(ranks[leaves == leaf], weights[leaves == leaf])
        # A single value cannot be divided, however heavy it is.
        assert by_value.sum() - by_value.max() <= 1.5 * weights.sum() / max_bins


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_bins_are_close_to_equal(backend, shape):
    x = SHAPES[shape](np.random.default_rng(0))
    assert_even_bins(backend, x, np.ones(len(x)), max_bins=64)


@pytest.mark.parametrize("max_bins", [2, 255, 600])
def test_bins_are_equal_in_weight_not_in_rows(backend, max_bins):
    x = np.random.default_rng(0).random(ROWS)
    assert_even_bins(backend, x, np.where(x < 0.1, 50.0, 1.0), max_bins)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(9))
def test_columns_of_few_values_are_searched_exactly(backend, seed):
    table, criterion = mixed_table(100 + seed, rows=100, levels=3), CRITERIA[seed % 3]
    estimator = fit(backend, criterion, table, weight="w", max_depth=4, max_bins=12)
    plain = PlainTree(table, "y", "w", criterion=criterion, max_depth=4)
    assert_same_nodes(tree_of(estimator).nodes, plain.nodes)


@pytest.mark.slow
def test_exactly_max_bins_values_are_searched_exactly_however_uneven(backend):
    values = np.concatenate([[-1e300], 1 + np.arange(253) * 2.0**-52, [1e300]])
    ranks = np.concatenate([np.arange(255), np.full(5_000, 100)])
    table = pa.table({"x": [*values[ranks], None, np.nan], "y": [*ranks, -50, -50]})
    estimator = fit(backend, "squared_error", table, max_bins=255, max_depth=None)
    assert estimator.predict(table).tolist() == table["y"].to_pylist()


@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted(VALUES.keys() - {"string"}))
def test_binned_thresholds_part_the_rows_as_training_did(backend, kind):
    table = pa.table({"x": VALUES[kind], "y": range(len(VALUES[kind]))})
    estimator = fit(backend, "squared_error", table, max_bins=3)
    assert len(tree_of(estimator).leaves) > 1
    assert_leaves_hold(estimator, score_everywhere(estimator, table).leaves)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "max_bins"), [(100_000, None), (100_001, 255)])
def test_auto_bins_above_100_000_rows(backend, rows, max_bins):
    table = {"x": np.arange(rows), "y": np.arange(rows) > 12_345}
    automatic = fit(backend, "gini", table, max_depth=1)
    assert tree_of(automatic) == tree_of(
        fit(backend, "gini", table, max_depth=1, max_bins=max_bins)
    )
    assert (tree_of(automatic).nodes[1].rows == 12_346) == (max_bins is None)


def test_weights_of_very_different_sizes_take_few_attempts_at_bins(monkeypatch):
    attempts, starts = [], bins._mark_bin_starts
    monkeypatch.setattr(
        bins, "_mark_bin_starts", lambda *given: attempts.append(1) or starts(*given)
    )
    rng = np.random.default_rng(0)
    weights = rng.choice([1e-12, 0.1, 1, 1e12], 300)
    table = pa.table({"x": rng.random(300), "y": np.arange(300), "w": weights})
    estimator = fit("duckdb", "squared_error", table, weight="w", max_bins=255, max_depth=None)
    assert 200 < estimator.get_n_leaves() <= 255
    assert len(attempts) < 100
