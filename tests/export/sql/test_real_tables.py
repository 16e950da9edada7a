"""Trees grown until pure on real tables: the deepest and longest SQL that people export."""

import functools
from dataclasses import replace

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from sqltree.errors import InputError
from sqltree.export.sql.case import case_expression
from sqltree.export.sql.conditions import ScoredColumn
from sqltree.model.outputs import resolve_output
from sqltree.sql.dialects.clickhouse import CLICKHOUSE
from tests.support.engines.scoring import assert_exports_agree, outputs_of
from tests.support.fitting import fit, tree_of
from tests.support.shared import shared_data

pytestmark = [
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
    pytest.mark.xdist_group("spark"),  # one worker, so that each tree is fitted once
]

# The target, the criterion, and how many rows are trained on and scored; None is all.
TABLES = {
    "adult.parquet": ("income", "gini", 2000, 3000),
    "california_housing.parquet": ("MedHouseVal", "squared_error", 1000, 3000),
    "cardio.parquet": ("cardio", "entropy", 1500, 3000),
    "flights.parquet": ("arr_delay", "squared_error", 800, 3000),
    "hmeq.csv": ("BAD", "gini", None, None),
    "letter.parquet": ("lettr", "entropy", 400, 2000),
    "soybean.parquet": ("Class", "entropy", None, None),
    "taxis.parquet": ("tip", "squared_error", 1000, 3000),
    "titanic.parquet": ("survived", "entropy", None, None),
}


@functools.cache
def shuffled(name):
    path = shared_data(name)
    if path.suffix == ".csv":
        values = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
        table = pyarrow.csv.read_csv(path, convert_options=values)
    else:
        table = pq.read_table(path)
    return table.take(np.random.default_rng(0).permutation(len(table)))


@functools.cache
def grown_until_pure(name, rows):
    target, criterion, *_ = TABLES[name]
    until_pure = {"max_depth": None, "max_bins": None, "min_samples_category": 1}
    return fit("polars", criterion, shuffled(name).slice(0, rows), target, **until_pure)


def refused_output(engine, estimator):
    for output in outputs_of(estimator)[:2]:
        try:
            estimator.to_sql(dialect=engine.dialect, **output)
        except InputError as error:
            return output["output"], str(error)
    return None


def assert_clickhouse_refuses_it_too(engine, model, output, message):
    assert engine.dialect == "clickhouse", message
    assert "limit of clickhouse" in message
    unlimited = replace(CLICKHOUSE, limits=replace(CLICKHOUSE.limits, text_bytes=None))
    columns = {n: ScoredColumn(engine.quote(model.features[n].name)) for n in model.used_features}
    sql = case_expression(model, resolve_output(model, output), unlimited, columns)
    with pytest.raises(Exception, match=r"Max query size exceeded|AST is too big"):
        engine.run(f"SELECT {' '.join(line.lstrip() for line in sql.splitlines())}")


@pytest.fixture
def engine(engine):
    """Spark interprets these trees, since generating code for them takes it far longer."""
    settings = (
        {"wholeStage": "false", "factoryMode": "NO_CODEGEN"} if engine.dialect == "spark" else {}
    )
    for name, value in settings.items():
        engine.run(f"SET spark.sql.codegen.{name} = {value}")
    yield engine
    for name in settings:
        engine.run(f"RESET spark.sql.codegen.{name}")


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_a_tree_grown_until_pure(engine, name):
    *_, trained, scored = TABLES[name]
    if engine.max_rows:
        trained, scored = 300, engine.max_rows
    estimator = grown_until_pure(name, trained)
    while refusal := refused_output(engine, estimator):
        assert_clickhouse_refuses_it_too(engine, estimator.model_, *refusal)
        estimator = grown_until_pure(name, tree_of(estimator).nodes[0].rows // 4)
    assert_exports_agree(engine, [estimator], shuffled(name).slice(0, scored))
