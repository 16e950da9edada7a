"""Tables with more columns than one statement stages, which are staged in parts and joined."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.model.format import dumps
from sqltree.parameters.limits import MAX_FEATURES

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

SAMPLERS = {
    "forest": (sqltree.RandomForestClassifier, {}),
    "subsample": (sqltree.GradientBoostingClassifier, {"subsample": 0.5}),
    "early stopping": (sqltree.GradientBoostingClassifier, {"n_iter_no_change": 1}),
}


def floats(rows, columns):
    values = np.random.default_rng(0).normal(size=(columns, rows))
    features = {f"x{index}": column for index, column in enumerate(values)}
    return pa.table({**features, "y": values[0] + values[-1] > 0})


def assert_native_matches_polars(sampler, table, **parameters):
    kind, sampling = SAMPLERS[sampler]
    native, polars = (
        kind(n_estimators=2, max_depth=2, backend=backend, **sampling, **parameters).fit(table, "y")
        for backend in ("native", "polars")
    )
    assert dumps(native.model_) == dumps(polars.model_)


@pytest.mark.slow
def test_a_forest_of_floats():
    assert_native_matches_polars("forest", floats(300, 257))


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_floats_beside_a_column_that_needs_a_join(sampler):
    table = floats(300, 49).append_column("shop", pa.array(np.arange(300) % 7))
    assert_native_matches_polars(sampler, table, categorical_features=["shop"])


@pytest.mark.slow
def test_many_threads_in_little_memory():
    assert_native_matches_polars("forest", floats(20_000, 70), memory_limit="512MB", threads=8)


@pytest.mark.slow
def test_choosing_bins_holds_little_for_each_column():
    def peak_bytes(columns):
        booster = sqltree.GradientBoostingClassifier(n_estimators=1, max_depth=1, backend="duckdb")
        table = floats(5_000, columns)
        tracemalloc.start()
        booster.fit(table, "y")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peak_bytes(2)  # which imports what a fit needs
    assert (peak_bytes(48) - peak_bytes(16)) / 32 * MAX_FEATURES < 256 * 10**6
