"""The compiled loops read and bin a table as DuckDB does, and leave it what they cannot hold."""

import logging
from datetime import date, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.engines.native import budgets
from sqltree.model.format import dumps
from sqltree.sources import open_source

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

ROWS = 700
RANDOM = np.random.default_rng(0)
LEVEL = RANDOM.integers(0, 300, ROWS)
TARGET = LEVEL % 50 + RANDOM.normal(size=ROWS)
SPECIAL = [-np.inf, -1e300, -0.0, 0.0, 5e-324, np.nan, 1e300, np.inf]


def column(convert, stored):
    return pa.array([convert(int(n)) if n % 11 else None for n in LEVEL], stored)


READ_HERE = {
    "doubles": column(lambda n: SPECIAL[n] if n < 8 else n / 7 - 20, pa.float64()),
    "floats": column(lambda n: 1e6 + n / 8, pa.float32()),
    "bytes": column(lambda n: n % 256, pa.uint8()),
    "longs": column(lambda n: (n - 150) * 2**55 + n, pa.int64()),
    "booleans": column(lambda n: n % 50 > 20, pa.bool_()),
    "decimals": column(lambda n: Decimal(n - 99) / 8, pa.decimal128(18, 3)),
    "dates": column(lambda n: date.fromordinal(730_000 + n), pa.date32()),
    "times": column(lambda n: time(n // 60, n % 60), pa.time64("us")),
    "instants": column(lambda n: 17 * 10**17 + n, pa.timestamp("ns", "Asia/Tokyo")),
    "text": column(lambda n: "é" * (n % 3) + str(n % 50), pa.large_string()),
    "dictionary": column(lambda n: str(n % 50), pa.string()).dictionary_encode("encode"),
    "no text": column(lambda n: None, pa.string()),
}
LEFT_TO_DUCKDB = {
    "wide": column(lambda n: 2**63 + n, pa.uint64()),
    "milliseconds": column(lambda n: n * 1_000, pa.timestamp("ms")),
}


def fit(data, backend, **parameters):
    parameters = {"max_depth": 3, "max_bins": 40, "min_samples_category": 3} | parameters
    return dumps(sqltree.DecisionTreeRegressor(backend=backend, **parameters).fit(data, "y").model_)


def fit_natively(data, caplog, **parameters):
    """The model, and whether DuckDB counted any rows for it."""
    with caplog.at_level(logging.DEBUG, logger="sqltree.sql"):
        return fit(data, "native", **parameters), "count(" in caplog.text


@pytest.mark.parametrize("name", [*READ_HERE, *LEFT_TO_DUCKDB])
def test_each_type_gives_duckdbs_model(name, caplog):
    table = pa.table({"x": (READ_HERE | LEFT_TO_DUCKDB)[name], "y": TARGET})
    model, asked_duckdb = fit_natively(pa.concat_tables([table[:9], table[9:]]), caplog)
    assert asked_duckdb == (name in LEFT_TO_DUCKDB)
    assert model == fit(table, "duckdb")


def test_files_with_their_own_dictionaries_and_rows_that_do_not_count(tmp_path, caplog):
    y = np.where(LEVEL % 13, TARGET, np.nan)
    table = pa.table({"text": READ_HERE["text"], "code": READ_HERE["bytes"], "y": y})
    pq.write_table(table[:400], tmp_path / "a.parquet", row_group_size=90)
    pq.write_table(table[400:], tmp_path / "b.parquet", use_dictionary=False)
    declared = {"categorical_features": ["code"]}
    assert fit_natively(tmp_path, caplog, **declared) == (fit(table, "duckdb", **declared), False)


def test_duckdb_counts_a_column_whose_values_would_not_fit(monkeypatch, caplog):
    table = pa.table({"x": READ_HERE["text"], "y": TARGET})
    monkeypatch.setattr(budgets, "_MAX_SCRATCH_BYTES", 1_000)
    assert fit_natively(table, caplog) == (fit(table, "duckdb"), True)


@pytest.mark.parametrize("files", [1, 2, 3, 7])
@pytest.mark.parametrize("parts", [1, 3, 9])
def test_the_parts_of_a_source_have_every_row_once(files, parts, tmp_path):
    for file in range(files):
        numbers = np.arange(50 * file, 50 * file + 50)
        table = pa.table({"number": numbers, "text": numbers.astype(str)})
        pq.write_table(table, tmp_path / f"{file}.parquet", row_group_size=20)
    sources = open_source(tmp_path).divide(parts)
    rows = [row for each in sources for row in each.read_table(["number", "text"]).to_pylist()]
    assert len(sources) == parts
    assert sorted(row["number"] for row in rows) == list(range(50 * files))
    assert all(row["text"] == str(row["number"]) for row in rows)
