"""Default boosting on the benchmark's table, which half of the dialects once refused."""

import pyarrow.parquet as pq
import pytest

import sqltree
from examples.benchmarks.tables import write_table
from tests.support.engines import ENGINES
from tests.support.engines.queries import assert_scores_agree

# One worker, so that the model is fitted once.
pytestmark = pytest.mark.xdist_group("spark")
SELECT = {"form": "select", "table": "t"}
SLOW = ("spark", "trino")  # each plans it for a minute


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    write_table("standard", 100_000, 0, path := tmp_path_factory.mktemp("standard") / "t.parquet")
    model = sqltree.GradientBoostingClassifier(exclude=["r"]).fit(path, "y")
    assert sum(len(tree.leaves) for tree in model.model_.trees) > 5000
    return model, pq.read_table(path).slice(0, 20)


@pytest.mark.slow
def test_the_size_of_its_select(standard):
    assert len(standard[0].to_sql(**SELECT).encode()) <= 450_000


@pytest.mark.parametrize("dialect", ["snowflake", "sqlserver"])
def test_it_is_exported_where_no_engine_is_at_hand(standard, dialect):
    assert standard[0].to_sql(dialect=dialect, **SELECT).count("/* tree ") == 100


@pytest.mark.slow
@pytest.mark.parametrize(
    "dialect",
    [pytest.param(name, marks=[pytest.mark.long] * (name in SLOW)) for name in ENGINES],
)
def test_it_runs(standard, connect, dialect):
    engine, (model, table) = connect(dialect), standard
    form = "table" if engine.dialect == "clickhouse" else "select"
    assert_scores_agree(engine, model, engine.load_numbered("scored", table), form)
