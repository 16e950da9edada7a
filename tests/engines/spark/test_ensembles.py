"""Under "auto", Spark stages, scores and samples, and compiled loops grow the trees."""

import logging

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.engines.spark import database
from sqltree.engines.spark.bit_packing import BitPacking
from sqltree.engines.spark.leaves import write_leaf
from sqltree.engines.spark.session import BorrowedSession
from sqltree.model.format import dumps
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import SPARK
from sqltree.sql.training.routing import FoldRouter
from sqltree.training import preparation
from sqltree.training.binning import sampling
from sqltree.training.binning.codings import Ranks
from sqltree.training.nodes import CutRule, Fork, GrowingNode, SetRule
from sqltree.training.plan import Plan
from tests.support.ensembles import noisy_table
from tests.support.spark import lose_stored_blocks, state_of

pytestmark = pytest.mark.xdist_group("spark")

FOREST, BOOSTING = sqltree.RandomForestClassifier, sqltree.GradientBoostingClassifier
SAMPLED = {"max_samples": 0.4, "learning_rate": 0.5}


@pytest.fixture
def fetched(monkeypatch):
    """The size of each result that had the codes of staged rows."""
    sizes, fetch = [], BorrowedSession.fetch

    def record(session, sql):
        table = fetch(session, sql)
        if "outcome" in table.column_names:
            sizes.append(len(table))
        return table

    monkeypatch.setattr(BorrowedSession, "fetch", record)
    return sizes


def with_copies(rows=400):
    """Copies of a row must be numbered, and a category's splits test sets."""
    table = noisy_table(rows, 2).drop_columns("w")
    kinds = (table["a"].to_numpy() * 4 % 7).astype(str)
    table = table.append_column("kind", pa.array(kinds))
    return pa.concat_tables([table, table[:50], *[table[:1]] * 150])


def fit_alike(spark, kind, table, **parameters):
    model = kind(**{"n_estimators": 3, "max_depth": 3, "max_bins": 16} | parameters)
    before = state_of(spark)
    found = dumps(model.fit(spark.createDataFrame(table), "y").model_)
    assert found == dumps(model.set_params(backend="duckdb").fit(table, "y").model_)
    assert state_of(spark) == before


def test_a_forest_on_a_small_table_fetches_it_once(spark, fetched):
    table = with_copies()
    fit_alike(spark, FOREST, table, oob_score=True, n_estimators=20)
    assert fetched == [len(table)]


def test_a_table_is_fetched_in_parts_however_many_copies_a_row_has(spark, fetched, monkeypatch):
    monkeypatch.setattr(database, "_MAX_FETCHED_BYTES", 8_000)  # about 130 rows
    fit_alike(spark, BOOSTING, with_copies())
    assert len(fetched) > 1 and max(fetched) < 130


def test_boosting_fetches_only_its_samples_and_the_held_out_rows(spark, fetched):
    table = with_copies()
    fit_alike(spark, BOOSTING, table, n_iter_no_change=2, **SAMPLED)
    assert len(fetched) == 2 and max(fetched) < 0.6 * len(table)


def test_rows_that_are_lost_between_two_parts_of_a_sample_are_rebuilt(spark, monkeypatch, caplog):
    monkeypatch.setattr(database, "_MAX_FETCHED_BYTES", 8_000)
    attempts = []

    def lose_blocks(record):
        if record.getMessage().endswith("WHERE part = 1"):
            attempts.append(record)
            if len(attempts) == 2:  # in the second sample
                lose_stored_blocks(spark)
        return True

    logger = logging.getLogger("sqltree.sql")
    monkeypatch.setattr(logger, "filters", [lose_blocks])
    with caplog.at_level(logging.DEBUG, logger.name):
        fit_alike(spark, BOOSTING, with_copies(), **SAMPLED)
    assert len(attempts) == 3


def test_backend_spark_fetches_no_row(spark, fetched):
    small = {"n_estimators": 1, "max_depth": 1, "max_bins": 8}
    fit_alike(spark, BOOSTING, with_copies(), backend="spark", **SAMPLED | small)
    assert not fetched


def test_quantiles_in_sql_give_the_bins_of_a_sample(spark, monkeypatch):
    found = []

    def record(*arguments):
        bins = sampling.find_sampled_bins(*arguments)
        found.append({name: (each.lows, each.highs) for name, each in bins.items()})
        return bins

    monkeypatch.setattr(sampling, "MAX_ROWS_COUNTED", 1_000)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2_000)
    monkeypatch.setattr(preparation, "find_sampled_bins", record)
    normal, chance = np.random.default_rng(0).normal(size=(2, 5_000))
    columns = {
        "plain": chance,
        "gaps": np.where(chance > 1, np.nan, normal),
        "zeros": np.where(chance > 0, np.copysign(0.0, normal), np.exp(normal)),
    }
    table = pa.table(columns | {"y": normal + chance > 0})
    fit_alike(spark, BOOSTING, table, max_bins=8)
    assert found[0] == found[1] and len(found[0]) == len(columns)


@pytest.mark.parametrize("depth", [50, 150])
def test_leaves_of_deep_trees_and_of_sets_of_many_categories(spark, depth):
    """Each split sends one code left, as a cut or as a set. The last takes the missing ones."""
    codings = [Ranks(200)]
    root = node = GrowingNode(0, ())
    first = 200 - depth
    for level, code in enumerate(range(first + 1, 201), start=1):
        rule = SetRule(0, False, frozenset([code]), True)
        if code % 2 == 0:
            rule = CutRule(0, level == depth, code, code + 1)
        node.fork = Fork(rule, GrowingNode(0, (), level), GrowingNode(0, (), level))
        node = node.fork.right
    router = FoldRouter(SqlAlgebra(SPARK), Plan(codings, None, None), None, 1, 1)
    packing = BitPacking.for_codes(router.plan)
    rows = f"SELECT id AS c0, {list(packing.pack())[1]} FROM (SELECT id, id AS c0 FROM range(201))"
    leaves = spark.sql(f"SELECT {write_leaf(router, packing, root)} FROM ({rows}) ORDER BY c0")
    expected = [depth - 1, *[1] * first, *range(depth)]  # the first cut takes all lower codes
    assert [leaf for (leaf,) in leaves.collect()] == expected
