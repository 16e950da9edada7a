"""A negative exposure gives no prediction, wherever the model runs."""

import math

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree import GradientBoostingRegressor
from tests.support.engines.forms import in_every_form

ROWS = pa.table({"x": [1.0] * 6, "years": [2.0, 0.0, -1.0, -1e-9, math.nan, None]})
EXPECTED = [pytest.approx(6.0), 0.0, None, None, None, None]


pytestmark = pytest.mark.filterwarnings("ignore:no split was made")


@pytest.fixture
def model():
    """Three claims a year, whatever `x` is."""
    table = pa.table({"x": [0.0, 1.0] * 2, "years": [1, 1, 2, 2], "claims": [3, 3, 6, 6]})
    boosting = GradientBoostingRegressor(loss="poisson", exposure="years", n_estimators=1)
    return boosting.fit(table, "claims")


def with_none(predictions):
    return [None if np.isnan(value) else value for value in predictions]


def test_on_every_backend(model, backend, tmp_path):
    model.set_params(backend=backend)
    assert with_none(model.predict(ROWS)) == EXPECTED
    model.predict_to(ROWS, tmp_path / "scored.parquet")
    assert pq.read_table(tmp_path / "scored.parquet")["prediction"].to_pylist() == EXPECTED


def test_of_records_and_in_a_polars_expression(model):
    assert with_none(model.predict(ROWS.to_pylist())) == EXPECTED
    assert pl.from_arrow(ROWS).select(model.to_polars()).to_series().to_list() == EXPECTED


def test_in_sql(model, engine):
    engine.load_numbered("scored", ROWS)
    for form, found in in_every_form(engine, model).items():
        assert found == EXPECTED, form
