"""Scoring says when a column is on another scale than in training, and only then."""

from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import sqltree
from sqltree import DecisionTreeClassifier, SqltreeWarning
from sqltree.matching.scales import check_scales
from sqltree.sources import open_source
from sqltree.sources.batches import BATCH_ROWS
from tests.support.shared import shared_data

pytestmark = pytest.mark.filterwarnings("error:.*another scale")

RNG = np.random.default_rng(0)
PERCENTS = np.where(RNG.random(500) < 0.2, np.nan, RNG.uniform(0, 100, 500).round(1))
LABELS = (PERCENTS > 40) ^ (RNG.random(500) < 0.1)


def table(factor):
    return pa.table({"rate": pa.array(PERCENTS * factor, from_pandas=True), "y": LABELS})


@pytest.fixture(scope="module")
def of_percents():
    return DecisionTreeClassifier(max_depth=3).fit(table(1), "y")


@pytest.mark.parametrize("form", ["table", "parquet", "csv", "lazy", "query"])
def test_fractions_for_a_model_of_percentages(of_percents, write, tmp_path, form):
    def source(rows):
        path = write("rows.parquet", rows)
        pyarrow.csv.write_csv(rows, tmp_path / "rows.csv")
        return {
            "table": rows,
            "parquet": path,
            "csv": tmp_path / "rows.csv",
            "lazy": pl.scan_parquet(path),
            "query": sqltree.source(query=f"FROM '{path}'"),
        }[form]

    of_percents.predict(source(table(1)))
    with pytest.warns(SqltreeWarning, match="'rate' .* another scale.* 100 times smaller"):
        of_percents.predict(source(table(0.01)))
    with pytest.warns(SqltreeWarning, match="another scale"):
        of_percents.evaluate(source(table(0.01)))


def test_a_large_file_is_read_on_only_for_the_columns_in_doubt(write, monkeypatch):
    rates, others = np.random.default_rng(1).uniform(0, 100, (2, 3 * BATCH_ROWS))
    rows = pa.table({"rate": rates, "other": others, "y": (rates > 40) & (others > 50)})
    model = DecisionTreeClassifier(max_depth=2).fit(rows.slice(0, 500), "y").model_
    source = open_source(write("rows.parquet", rows.set_column(0, "rate", [rates / 100])))
    read, values_read = type(source)._read, Counter()

    def counting(self, names):
        for batch in read(self, names):
            values_read.update(dict.fromkeys(names, batch.num_rows))
            yield batch

    monkeypatch.setattr(type(source), "_read", counting)
    with pytest.warns(SqltreeWarning, match="'rate' .* 100 times smaller"):
        check_scales(source, model)
    assert values_read["other"] == BATCH_ROWS


def test_a_spark_frame(of_percents, spark):
    of_percents.evaluate(spark.createDataFrame(table(1)))
    with pytest.warns(SqltreeWarning, match="100 times smaller"):
        of_percents.evaluate(spark.createDataFrame(table(0.01)))


def test_a_sheets_percentages_for_a_model_of_fractions(backend, tmp_path):
    model = DecisionTreeClassifier(max_depth=3, backend=backend).fit(table(0.01), "y")
    lines = [f"{rate}%\n" for rate in PERCENTS if not np.isnan(rate)]
    (path := tmp_path / "sheet.csv").write_text("".join(["rate\n", *lines]))
    with pytest.warns(SqltreeWarning, match="100 times larger.* divide it by 100"):
        model.predict(path)


def test_an_imported_model_and_other_units():
    amounts = np.nan_to_num(PERCENTS)[:, None]
    model = sqltree.from_sklearn(GradientBoostingClassifier(n_estimators=3).fit(amounts, LABELS))
    with pytest.warns(SqltreeWarning, match="1,000 times larger"):
        model.predict(amounts * 1000)


@pytest.mark.parametrize("rows", [PERCENTS > 60, PERCENTS < 10, np.arange(500) < 3])
def test_a_part_of_the_range_is_no_other_scale(of_percents, rows, recwarn):
    of_percents.predict(table(1).filter(rows))
    assert not recwarn.list


@pytest.mark.parametrize(("name", "target"), [("hmeq", "BAD"), ("titanic", "survived")])
def test_real_rows_are_on_their_own_scale(name, target, recwarn):
    rows = pl.read_parquet(shared_data(f"{name}.parquet"))
    model = DecisionTreeClassifier().fit(rows, target)
    for part in rows.iter_slices(len(rows) // 12):
        model.predict(part)
    assert not [each for each in recwarn if "another scale" in str(each.message)]
