"""Every backend saves the same bytes: on real tables, and on tables made to be hard."""

import itertools
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.engines.duckdb import database
from sqltree.model.format import dumps
from tests.support.fitting import CRITERIA, assert_leaves_hold, fit
from tests.support.hard_tables import FEW_VALUES, hard_problem
from tests.support.shared import shared_data

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

SEEDS = int(os.environ.get("SQLTREE_SEEDS", "20"))
BACKENDS = ("duckdb", "native", "polars")
# For each table: a column of labels, one of numbers to regress, and one that can be weights.
REAL_TABLES = {
    "adult.parquet": ("income", "age", "fnlwgt"),
    "california_housing.parquet": ("HouseAge", "MedHouseVal", "AveOccup"),
    "cardio.parquet": ("cardio", "ap_hi", "bmi"),
    "cardio_train.csv": ("cardio", "ap_hi", "height"),
    "flights.parquet": ("origin", "arr_delay", "distance"),
    "hmeq.csv": ("BAD", "DEBTINC", "LOAN"),
    "hmeq.parquet": ("BAD", "DEBTINC", "LOAN"),
    "letter.parquet": ("lettr", "width", "high"),
    "taxis.parquet": ("payment", "tip", "distance"),
    "titanic.parquet": ("survived", "age", "fare"),
}
# The files of Apache's parquet-testing that have a column which a tree can use.
FORMAT_SAMPLES = [
    *("alltypes_plain", "alltypes_tiny_pages", "byte_array_decimal", "datapage_v2.snappy"),
    *("byte_stream_split_extended.gzip", "delta_encoding_optional_column", "int64_decimal"),
    *("float16_nonzeros_and_nans", "int32_with_null_pages", "int96_from_spark", "nan_in_stats"),
    *("nullable.impala", "rle_boolean_encoding"),
]
SETTINGS = list(itertools.product(CRITERIA, [None, 16], [False, True]))


def fit_everywhere(*arguments, **parameters):
    """An estimator for each backend, once all are known to save the same bytes."""
    first, *others = (fit(name, *arguments, **parameters) for name in BACKENDS)
    for other in others:
        assert dumps(other.model_) == dumps(first.model_), other.backend
    return [first, *others]


def with_made_up_columns(table, target):
    weights = pa.array(0.1 + row % 7 for row in range(len(table)))
    return table.append_column("y", target).append_column("w", weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "criterion", "max_bins", "weighted"),
    [
        pytest.param(name, *settings, marks=[] if 5 * i % 12 == j else [pytest.mark.long])
        for i, name in enumerate(REAL_TABLES)
        for j, settings in enumerate(SETTINGS)
    ],
)
def test_real_tables(name, criterion, max_bins, weighted):
    labels, numbers, weights = REAL_TABLES[name]
    target = numbers if criterion == "squared_error" else labels
    weight = weights if weighted else None
    fit_everywhere(criterion, shared_data(name), target, weight, max_bins=max_bins, max_depth=2)


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "max_bins", "weighted"), SETTINGS[::5])
def test_a_real_table_without_numbers(criterion, max_bins, weighted):
    table = pq.read_table(shared_data("soybean.parquet"))
    table = with_made_up_columns(table, table["Class"].combine_chunks().dictionary_encode().indices)
    weight = "w" if weighted else None
    fit_everywhere(criterion, table, "y", weight, max_bins=max_bins, max_depth=2, exclude=["Class"])


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMAT_SAMPLES)
def test_format_samples(name):
    criterion, max_bins, weighted = SETTINGS[5 * FORMAT_SAMPLES.index(name) % len(SETTINGS)]
    table = pq.read_table(shared_data(f"parquet-testing/{name}.parquet"))
    table = with_made_up_columns(
        table, pa.array(3 * row // len(table) for row in range(len(table)))
    )
    weight = "w" if weighted else None
    fit_everywhere(criterion, table, "y", weight, max_bins=max_bins, max_depth=2, exclude=["w"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_hard_tables(seed, monkeypatch):
    if seed % 2:  # the plans of a large table
        monkeypatch.setattr(database, "_MAX_ROWS_UNNESTED", 0)
    table, weight, parameters = hard_problem(seed)
    used = table.filter(table["y"].is_valid())
    if weight:
        used = used.filter([value > 0 for value in used[weight].to_pylist()])
    for estimator in fit_everywhere(data=table, weight=weight, **parameters):
        assert_leaves_hold(estimator, estimator.apply(used).tolist())


@pytest.mark.slow
@pytest.mark.parametrize("kind", FEW_VALUES)
def test_every_kind_of_column(kind):
    values = pa.concat_arrays([FEW_VALUES[kind], pa.nulls(1, FEW_VALUES[kind].type)])
    table = pa.table({"x": values, "y": range(len(values))})
    for estimator in fit_everywhere("squared_error", table, max_depth=4):
        assert_leaves_hold(estimator, estimator.apply(table).tolist())
