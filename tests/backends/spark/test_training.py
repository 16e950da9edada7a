"""Spark saves the bytes that DuckDB does. SQLTREE_SPARK=all adds the slow comparisons."""

import logging
import os
import random

import pyarrow as pa
import pytest

from sqltree.backends.engine import open_engine
from sqltree.backends.resources import Resources
from sqltree.backends.sources import open_source
from sqltree.errors import InputError, SqltreeError
from sqltree.model.format import dumps
from sqltree.sqlgen.fit import routing
from sqltree.training.keys import key_name
from sqltree.training.settings import Problem
from sqltree.training.weighting import Weighting
from tests.backends.test_identity import REAL_TABLES
from tests.rules.fitting import fit
from tests.support.hard_tables import FEW_VALUES, MANY_VALUES, WEIGHTS, hard_problem
from tests.support.pair_tables import TABLES as PAIR_TABLES
from tests.support.random_tables import draw, skewed_names, with_target
from tests.support.shared import shared_data

pytestmark = [
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
    pytest.mark.xdist_group("spark"),
]

EVERYTHING = os.environ.get("SQLTREE_SPARK") == "all"
REAL_SETTINGS = [("entropy", None, False), ("squared_error", 16, True), ("gini", 255, True)]


def some(quick, slow):
    return [*quick, *slow] if EVERYTHING else quick


@pytest.fixture(autouse=True)
def spark(connect):
    return connect("spark").connection


def fit_alike(*arguments, **parameters):
    expected, found = (fit(name, *arguments, **parameters) for name in ("duckdb", "spark"))
    assert dumps(found.model_) == dumps(expected.model_)
    return found


def is_readable(values):
    return getattr(values.type, "unit", None) != "ns"


def cached_tables(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


@pytest.mark.parametrize(
    ("name", "criterion", "max_bins", "weighted"),
    some(
        [("hmeq.parquet", "entropy", 255, False)],
        [(name, *settings) for settings in REAL_SETTINGS for name in REAL_TABLES],
    ),
)
def test_real_tables(name, criterion, max_bins, weighted):
    labels, numbers, weights = REAL_TABLES[name]
    target = numbers if criterion == "squared_error" else labels
    weight = weights if weighted else None
    fit_alike(criterion, shared_data(name), target, weight, max_bins=max_bins, max_depth=3)


def test_a_real_table_without_numbers():
    fit_alike("gini", shared_data("soybean.parquet"), "Class", max_depth=4 if EVERYTHING else 1)


@pytest.mark.parametrize("seed", some([0], range(1, 40)))
def test_hard_tables(seed):
    table, weight, parameters = hard_problem(seed)
    if all(map(is_readable, table.columns)):
        fit_alike(data=table, weight=weight, **parameters)
    else:
        with pytest.raises(InputError, match="Spark cannot read"):
            fit("spark", data=table, weight=weight, **parameters)


def test_every_kind_of_column_has_the_same_keys():
    kinds = {kind: values for kind, values in FEW_VALUES.items() if is_readable(values)}
    rows = range(max(map(len, kinds.values())) + 1)
    columns = {
        kind: values.take(pa.array([row if row < len(values) else None for row in rows]))
        for kind, values in kinds.items()
    }
    source = open_source(pa.table(columns))
    fields = tuple(field for field in source.fields if field.kind)
    keys = {key_name(index): field for index, field in enumerate(fields)}
    found = []
    for backend in ("duckdb", "spark"):
        with open_engine(backend, Resources()) as engine:
            trainer = engine.trainer(source, Problem(fields, frozenset(), fields[0]))
            counts = trainer.count_values(keys, len(rows), Weighting(len(rows), drops_rows=False))
        found.append({keys[key].name: repr(sorted(counts[key].items())) for key in keys})
    assert found[1] == found[0]


@pytest.mark.parametrize("max_bins", some([5], [None, 255]))
def test_extreme_values_and_weights(max_bins):
    rng, rows = random.Random(0), 300
    kinds = ["any double", "offset", "any int64", "any decimal"]
    columns = {
        kind: pa.array([MANY_VALUES[kind][1](rng) for _ in range(rows)], MANY_VALUES[kind][0])
        for kind in kinds
    }
    few = {kind: draw(rng, FEW_VALUES[kind], rows, 0.1) for kind in ("odd strings", "all extremes")}
    table = with_target(rng, few | columns, 3).append_column("w", draw(rng, WEIGHTS[2], rows))
    fit_alike("gini", table, weight="w", max_bins=max_bins, max_depth=2, class_weight="balanced")


@pytest.mark.parametrize("name", some(["long decimals"], ["extremes", "float32", "wide integers"]))
def test_pairs_searched_exactly(name):
    table = PAIR_TABLES[name]
    table = table.append_column("y", pa.array(row % 3 for row in range(len(table))))
    pairs = [["a", "+", "b"], ["a", "-", "b"]]
    fit_alike("entropy", table, pair_features=pairs, max_depth=2, ccp_alpha=0.01)


def test_a_ranking_of_more_categories_than_an_int_can_pack():
    names = [f"n{number}" for number in range(2_100)]
    table = pa.table({"x": names, "y": [number % 2 for number in range(len(names))]})
    fit_alike("gini", table, min_samples_category=1, max_depth=1)


@pytest.mark.parametrize("sifts", some([True], [False]))
def test_a_deep_tree_stages_once_and_releases_everything(spark, sifts, monkeypatch, caplog):
    if sifts:
        monkeypatch.setattr(routing, "_ROWS_WORTH_A_SIEVE", 0)
    rng, rows = random.Random(0), 4_000
    table = pa.table(
        {
            "a": [rng.randrange(12) for _ in range(rows)],
            "b": [rng.choice([None, *range(12)]) for _ in range(rows)],
            "c": skewed_names(rng, 6, rows, 0.1),
        }
    )
    before = cached_tables(spark)
    with caplog.at_level(logging.DEBUG, "sqltree.sql"):
        depth = 14 if EVERYTHING else 7
        fit_alike("gini", with_target(rng, table, 2), max_bins=16, max_depth=depth)
    assert sum("located AS" in sql and "from_json" in sql for sql in caplog.messages) == 1
    assert cached_tables(spark) == before


def test_a_failed_fit_releases_everything(spark):
    """A filter that is drawn anew in each pass never keeps the same rows."""
    random_number = "CAST(reflect('java.lang.Math', 'random') AS DOUBLE)"
    frame = spark.range(200_000).where(f"id < 4 OR {random_number} < 0.5")
    before = cached_tables(spark)
    with pytest.raises(SqltreeError, match="persist it"):
        for _ in range(3):  # two passes can keep equally many by chance
            fit("spark", "gini", frame.selectExpr("id % 4 AS x", "id % 2 AS y"), max_bins=4)
    assert cached_tables(spark) == before
