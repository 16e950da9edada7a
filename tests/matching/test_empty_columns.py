import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import DecisionTreeClassifier, SqltreeWarning

pytestmark = pytest.mark.filterwarnings("error:.*(missing|absent):sqltree.SqltreeWarning")

TABLE = pa.table({"x": np.arange(100.0), "other": np.zeros(100), "y": np.arange(100) >= 80})


def with_x(values):
    return TABLE.set_column(0, "x", pa.array(values, pa.float64()))


@pytest.fixture(scope="module", params=["duckdb", "polars"])
def model(request):
    return DecisionTreeClassifier(backend=request.param).fit(TABLE, "y")


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "write"), [("pq", pq.write_table), ("csv", pa.csv.write_csv)])
@pytest.mark.parametrize(
    ("second", "problem"),
    [(TABLE.drop("x"), "absent from"), (with_x([None] * 100), "missing in every row of")],
)
def test_the_file_and_the_column_are_named(model, tmp_path, suffix, write, second, problem):
    (data := tmp_path / "data").mkdir()
    write(TABLE, data / f"a.{suffix}")
    write(second, data / f"b.{suffix}")
    for call in (model.predict, model.evaluate, lambda X: model.predict_to(X, tmp_path / "o.csv")):
        with pytest.warns(SqltreeWarning, match=rf"'x'.* {problem} '.*b\.{suffix}'") as caught:
            call(data)
        assert sum("'x'" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize("missing", [None, np.nan])
@pytest.mark.parametrize(
    "form",
    [pa.table, pa.Table.to_reader, pa.Table.to_pylist, lambda table: pl.from_arrow(table).lazy()],
)
def test_an_empty_column_in_any_source(model, form, missing):
    with pytest.warns(SqltreeWarning, match="column 'x' is missing in every row"):
        model.predict(form(with_x([missing] * 100)))
    model.predict(form(with_x([missing] * 99 + [1])))
    model.predict(form(with_x([missing] * 100)[:1]))


def test_a_column_that_the_model_does_not_test_may_be_absent(model, write, tmp_path):
    write("a", TABLE)
    write("b", TABLE.drop("other"))
    assert model.predict(tmp_path).sum() == 40


@pytest.mark.parametrize(
    "estimator", [DecisionTreeClassifier(), sqltree.GradientBoostingClassifier(n_estimators=2)]
)
def test_only_a_model_that_saw_missing_values_expects_them(estimator):
    empty = with_x([None] * 100)
    assert estimator.fit(with_x([*range(80), *[None] * 20]), "y").predict(empty).shape == (100,)
    with pytest.warns(SqltreeWarning, match="no sign of missing values"):
        estimator.fit(TABLE, "y").predict(empty)
