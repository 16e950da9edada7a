"""Rows at and beside every threshold, for each kind and width of column."""

import math
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Target
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from tests.support.engines.scoring import assert_exports_agree, estimator_of
from tests.support.random_models import (
    CONSTANTS,
    FEATURES,
    model_of,
    probe_column,
    probe_table,
    random_model,
)

WIDTHS = {
    Kind.INTEGER: [pa.int8(), pa.int32(), pa.int64(), pa.uint64(), pa.decimal128(38, 0)],
    Kind.FLOAT: [pa.float32(), pa.float64()],
    Kind.DECIMAL: [pa.decimal128(38, 3), pa.decimal128(6, 3), pa.decimal128(4, 1)],
    Kind.BOOLEAN: [pa.bool_()],
    Kind.DATE: [pa.date32()],
    Kind.TIME: [pa.time32("ms"), pa.time64("us"), pa.time64("ns")],
    Kind.TIMESTAMP: [pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")],
    Kind.TIMESTAMPTZ: [pa.timestamp("us", "UTC"), pa.timestamp("ns", "America/New_York")],
}


def searching(thresholds, missing_left):
    """In preorder, a balanced tree with a leaf between each two neighbouring thresholds."""
    if not thresholds:
        return [(0.0,)]
    middle = len(thresholds) // 2
    return [
        ThresholdSplit(0, thresholds[middle], missing_left),
        *searching(thresholds[:middle], missing_left),
        *searching(thresholds[middle + 1 :], missing_left),
    ]


def stump(feature, split):
    return estimator_of(model_of([feature], [split, (0.0,), (1.0,)]))


def constants_for(engine, kind):
    """All but the decimals that SQLite would round, which are refused."""
    if (engine.dialect, kind) == ("sqlite", Kind.DECIMAL):
        return [value for value in CONSTANTS[kind] if len(value.as_tuple().digits) <= 15]
    return CONSTANTS[kind]


def assert_thresholds_hold(engine, kind, arrow_type):
    feature = Feature("x", kind)
    trees = [searching(constants_for(engine, kind), left) for left in (False, True)]
    estimators = [estimator_of(model_of([feature], tree)) for tree in trees]
    estimators.append(stump(feature, MissingSplit(0)))
    assert_exports_agree(engine, estimators, pa.table({"x": probe_column(kind, arrow_type)}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "arrow_type"), [(kind, each) for kind in WIDTHS for each in WIDTHS[kind]], ids=str
)
def test_every_threshold(engine, kind, arrow_type):
    assert_thresholds_hold(engine, kind, arrow_type)


@pytest.mark.slow
@pytest.mark.parametrize("hours", [-8, 13])
@pytest.mark.parametrize("kind", [Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ])
def test_the_sessions_time_zone_has_no_effect(engine, kind, hours):
    engine.set_time_zone(hours)
    try:
        assert_thresholds_hold(engine, kind, WIDTHS[kind][-1])
    finally:
        engine.set_time_zone(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "arrow_type"),
    [
        *((kind, each) for kind in Kind if kind.is_number for each in WIDTHS[kind]),
        (Kind.STRING, pa.string()),
    ],
    ids=str,
)
def test_short_and_long_sets_of_categories(engine, kind, arrow_type):
    constants = constants_for(engine, kind)
    estimators = [
        stump(Feature("x", kind, categorical=True), CategorySplit(0, tuple(listed), *sides))
        for listed, sides in [
            (constants[:1], (True, True)),
            (constants[1:4], (False, True)),
            (constants[::2], (True, False)),
            (constants[1::2], (False, False)),
            (constants, (True, False)),
        ]
    ]
    assert_exports_agree(engine, estimators, pa.table({"x": probe_column(kind, arrow_type)}))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_trees_over_every_kind(engine, seed):
    features = [
        each for each in FEATURES if constants_for(engine, each.kind) == CONSTANTS[each.kind]
    ]
    models = [
        random_model(seed, features, leaves=60),
        random_model(seed + 100, features, 60, Target("y", Kind.STRING, ("a", "b", "c"))),
    ]
    assert_exports_agree(
        engine,
        list(map(estimator_of, models)),
        probe_table(seed, features, engine.max_rows or 1500),
    )


def test_any_double_is_read_back_exactly_as_a_threshold_and_as_a_result(engine):
    rng = random.Random(0)
    doubles = [rng.uniform(-1, 1) * 2.0 ** rng.randint(-1074, 1000) for _ in range(200)]
    doubles += [round(rng.uniform(-1000, 1000), rng.randint(1, 12)) for _ in range(200)]
    at = np.unique(doubles)
    results = iter([*at.tolist(), 0.1])
    tree = [
        (next(results),) if isinstance(item, tuple) else item
        for item in searching(at.tolist(), missing_left=False)
    ]
    estimator = estimator_of(model_of([Feature("x", Kind.FLOAT)], tree))
    x = np.concatenate([np.nextafter(at, -math.inf), at, np.nextafter(at, math.inf)])
    assert_exports_agree(engine, [estimator], pa.table({"x": x}))


def test_sqlite_is_refused_a_decimal_that_it_would_round(connect):
    threshold, above = Decimal("12345678901234.5678"), Decimal("12345678901234.5679")
    assert connect("sqlite").run(f"SELECT {above} <= {threshold}") == [(1,)]
    estimator = stump(Feature("x", Kind.DECIMAL), ThresholdSplit(0, threshold, False))
    with pytest.raises(InputError, match=r"18 digits.*15"):
        estimator.to_sql(dialect="sqlite")
