"""Prepared columns and numbered categories send every row where `predict` does."""

import random
from dataclasses import replace

import pyarrow as pa
import pytest

from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.tree import CategorySplit, ThresholdSplit
from tests.export.sql.test_text import TEXTS
from tests.export.sql.test_thresholds import constants_for
from tests.support.engines.queries import assert_scores_agree
from tests.support.ensembles import boosted_of, estimator_of
from tests.support.pair_tables import TABLES
from tests.support.random_models import CONSTANTS, FEATURES, REGRESSION, probe_table, random_model


def sets_of(kind, categories, sizes):
    """A stump for each size of set. Each adds its own power of two, so none can hide another."""
    rng = random.Random(0)
    stumps = [
        [
            CategorySplit(0, tuple(sorted(rng.sample(categories, size))), bool(at & 1), at % 4 > 1),
            (0.0,),
            (2.0**at,),
        ]
        for at, size in enumerate(sizes)
    ]
    return estimator_of(boosted_of(stumps, REGRESSION, [0.0], (Feature("x", kind, True),)))


def test_columns_of_every_kind(engine):
    features = [f for f in FEATURES if constants_for(engine, f.kind) == CONSTANTS[f.kind]]
    models = [random_model(seed, features, leaves=30) for seed in range(4)]
    trees = tuple(model.trees[0] for model in models)
    forest = replace(models[0], estimator="RandomForestRegressor", parameters={}, trees=trees)
    held = engine.load_numbered("scored", probe_table(0, features, engine.max_rows or 400))
    assert_scores_agree(engine, estimator_of(forest), held)


def test_a_pair(engine):
    held = engine.load_numbered("scored", TABLES["float32"])
    features = (*(Feature(name, Kind.FLOAT) for name in "ab"),)
    features += (Feature("a + b", Kind.FLOAT, pair=Pair(0, "+", 1)),)
    stumps = [[ThresholdSplit(at, 0.3, at > 1), (0.0,), (2.0**at,)] for at in (0, 2)]
    assert_scores_agree(engine, estimator_of(boosted_of(stumps, REGRESSION, [0.0], features)), held)


@pytest.mark.parametrize("count", [50, 51, len(TEXTS)])
def test_awkward_strings_in_masks_and_in_bit_strings(engine, count):
    held = engine.load_numbered("scored", pa.table({"x": [*TEXTS, "unseen", None]}))
    sizes = [count, 1, count - 1, 1, *[count // 2] * 8]
    assert_scores_agree(engine, sets_of(Kind.STRING, TEXTS[-count:], sizes), held)


@pytest.mark.parametrize("kind", [Kind.STRING, Kind.FLOAT, Kind.INTEGER])
def test_many_categories(engine, kind):
    """1,700 is just enough for three levels of CASE."""
    check_categories(engine, kind, 1_700)


@pytest.mark.long
@pytest.mark.parametrize("kind", [Kind.STRING, Kind.FLOAT, Kind.INTEGER])
def test_the_most_categories(engine, kind):
    check_categories(engine, kind, 65_535)


def longest_statement(kind, categories, dialect):
    estimator = sets_of(kind, categories, [len(categories)])
    script = estimator.to_sql(dialect=dialect, form="table", table="t", name="result")
    return max(map(len, script.split(";\n\n")))


@pytest.mark.parametrize(("step", "fitting", "more"), [(1, 18_500, 19_500), (-1, 11_500, 12_500)])
def test_trino_takes_more_categories_than_a_class_holds_only_in_a_script(step, fitting, more):
    """Codes from 0 up share constants with Trino's own numbers, so more of them fit."""
    few, many = ([step * number for number in range(count)] for count in (fitting, more))
    assert longest_statement(Kind.INTEGER, few, "trino") > 400_000
    assert longest_statement(Kind.INTEGER, many, "trino") < 200_000
    with pytest.raises(InputError, match=rf"compares {more:,} categories.*form='table'"):
        sets_of(Kind.INTEGER, many, [more]).to_sql(dialect="trino", form="select", table="t")


@pytest.mark.slow
def test_spark_numbers_over_40000_categories_in_short_statements():
    categories = [f"c{number}" for number in range(40_001)]
    assert longest_statement(Kind.STRING, categories[1:], "spark") > 800_000
    assert longest_statement(Kind.STRING, categories, "spark") < 200_000


def check_categories(engine, kind, count):
    value = {Kind.STRING: "c{}".format, Kind.INTEGER: int, Kind.FLOAT: float}[kind]
    categories = [value(3 * number) for number in range(count)]
    probes = [*random.Random(0).sample(categories, 90), categories[-1], value(-1), value(4), None]
    held = engine.load_numbered("scored", pa.table({"x": probes}))
    estimator = sets_of(kind, categories, [count, 3, count - 3, 30, *[count // 2] * 4])
    assert_scores_agree(engine, estimator, held, "table" if count > 2000 else "select")


@pytest.mark.slow
def test_a_split_on_65535_categories_takes_a_quarter_of_a_byte_for_each():
    categories = [f"c{number}" for number in range(65_535)]
    few, more = (
        len(sets_of(Kind.STRING, categories, sizes).to_sql(form="select", table="t"))
        for sizes in ([65_535], [65_535, 30_000])
    )
    assert more - few < 65_535 / 4 + 300


def test_columns_may_have_the_names_that_prepared_ones_would_get(engine):
    features = (Feature("_x1", Kind.FLOAT), Feature("_x0", Kind.FLOAT), Feature("_x2", Kind.FLOAT))
    stumps = [[ThresholdSplit(at, 0.5, True), (0.0,), (2.0**at,)] for at in (0, 1)]
    table = pa.table({"_x0": [0.0, 1.0], "_x1": [1.0, 0.0], "_x2": [0.0, 0.0]})
    estimator = estimator_of(boosted_of(stumps, REGRESSION, [0.0], features))
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", table))
