"""Trained models on which exporters tend to go wrong. tests/rules/ says what each must predict."""

import functools
import math
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.engines.scoring import assert_exports_agree
from tests.support.fitting import fit
from tests.support.shared import shared_data

MISSING = [None, math.nan, -math.nan]
CASES = {}


def case(build):
    """Registers a function that returns an estimator and the table to score. It is called once."""
    CASES[build.__name__] = functools.cache(build)
    return build


def regression(x, y, **parameters):
    return fit("polars", "squared_error", {"x": x, "y": y}, **parameters)


def classification(x, y, **parameters):
    return fit("polars", "entropy", {"x": x, "y": y}, **parameters)


@case
def float32_values_and_their_neighbours():
    x = np.array([0.1, 0.2, 0.3], np.float32)
    near = np.array([*x, *(x[:-1] + x[1:]) / 2], np.float32)
    return regression(x, [0, 1, 2]), {"x": [*np.nextafter(near, 0), *near, *np.nextafter(near, 1)]}


@case
def large_neighbouring_integers():
    x = [first + step for first in (20180130, 2**53 + 1) for step in range(4)]
    return regression(x, [5, 1, 7, 3, 6, 2, 8, 4]), {"x": x}


@case
def missing_values_that_learned_their_side():
    estimator = regression([1.0, 2.0, 3.0, 4.0, None, None], [0, 0, 10, 10, 0, 0])
    return estimator, {"x": [1.0, 4.0, math.inf, -math.inf, *MISSING]}


@case
def missing_against_present():
    estimator = regression([1.0, 2.0, None, None], [0, 0, 10, 10])
    return estimator, {"x": [1.0, 1e308, math.inf, -math.inf, *MISSING]}


@case
def unforeseen_missing_values_to_the_left():
    return regression([1.0, 1.0, 2.0], [0, 0, 10]), {"x": [1.0, 2.0, *MISSING]}


@case
def unforeseen_missing_values_to_the_right():
    return regression([1.0, 2.0, 2.0], [0, 10, 10]), {"x": [1.0, 2.0, *MISSING]}


@case
def infinities_in_training():
    x = [-math.inf, -1.0, 1.0, math.inf]
    return regression(x, [0, 1, 2, 3]), {"x": [*x, -1e308, 1e308, *MISSING]}


@case
def a_missing_category():
    x = [None, 1, 2, 3, 4, 5]
    return classification(x, [1, 1, 1, 1, 0, 0], categorical_features=["x"]), {"x": [*x, 6]}


@case
def alternating_and_unseen_categories():
    return classification(list("abcd"), [1, 0, 1, 0], max_depth=1), {"x": [*"abcdeA", "a ", None]}


@case
def pooled_names_and_tickets():
    table = pq.read_table(shared_data("titanic.parquet"))
    return fit("polars", "entropy", table.slice(0, 300), "survived"), table


@case
def one_wild_house_price():
    table = pq.read_table(shared_data("california_housing.parquet"))
    y = table["MedHouseVal"].to_numpy().copy()
    y[1234] = 9_999_999_999
    features = table.drop_columns("MedHouseVal")
    return fit("polars", "squared_error", features, y, max_depth=6), features


@case
def awkward_names_and_values():
    table = {
        name: ["O'Brien" if row >> bit & 1 else "Smith" for row in range(16)]
        for bit, name in enumerate(["unit price", "select", 'a"b', "node"])
    }
    return fit("polars", "squared_error", {**table, "y": range(16)}), table


@case
def a_constant_target():
    return regression([1, 2], [3, 3]), {"x": [1, None]}


@case
def no_usable_split_and_a_tied_vote():
    return classification(["a", "a"], ["yes", "no"]), {"x": ["a", None]}


@case
def one_long_chain():
    x = list(range(40))
    return classification(x, [value % 2 for value in x], max_depth=None), {"x": [*x, None]}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_case(engine, name):
    estimator, table = CASES[name]()
    table = pa.table(table)
    assert_exports_agree(engine, [estimator], table[-(engine.max_rows or len(table)) :])


def test_a_nan_that_the_engine_computes_is_missing(engine):
    estimator, _ = CASES["missing_values_that_learned_their_side"]()
    # Where 0 / 0 is an error, another way to the same NaN.
    raises = engine.dialect in ("postgres", "spark", "bigquery")
    nan = f"CAST('Infinity' AS {engine.double}) * zero" if raises else "zero / zero"
    engine.load("zeros", pa.table({"zero": [0.0]}))
    sql = estimator.to_sql(dialect=engine.dialect)
    assert engine.run(f"SELECT {sql} FROM (SELECT {nan} AS x FROM zeros) AS computed") == [(0,)]


@pytest.mark.parametrize("y", [[3, 3], [1, 2], [0.5, 2.25]])
def test_a_regression_is_a_double(engine, y):
    engine.load("typed", pa.table({"x": [1, 2]}))
    assert (
        engine.type_of(regression([1, 2], y).to_sql(dialect=engine.dialect), "typed")
        == engine.double
    )


@pytest.mark.parametrize("y", [[7, 7], [7, 8]])
def test_a_probability_is_a_double_and_a_leaf_an_integer(engine, y):
    estimator = classification([1, 2], y)
    probability = estimator.to_sql(dialect=engine.dialect, output="probability", label=7)
    leaf = estimator.to_sql(dialect=engine.dialect, output="leaf")
    _, [leaves] = engine.select([leaf], pa.table({"x": [1, 2]}))
    assert {type(value) for value in leaves} == {int}
    assert engine.type_of(probability, "scored") == engine.double


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 200],
        [-(2**63), 2**63 - 1],
        [0.1, 2.0],
        [False, True],
        ["1", "2"],
        [Decimal("-0.25"), Decimal("10.50")],
        [date(1969, 12, 31), date(2024, 2, 29)],
    ],
    ids=str,
)
def test_labels_keep_their_kind(engine, labels):
    """They come back as a column that holds them does, from a CASE and from a bare literal."""
    estimators = classification([1, 2], labels), classification([1, 2], labels[1:] * 2)
    exports = [estimator.to_sql(dialect=engine.dialect) for estimator in estimators]
    _, (stored, *found) = engine.select(["y", *exports], pa.table({"x": [1, 2], "y": labels}))
    assert found == [stored, stored[1:] * 2]
    assert {type(value) for column in found for value in column} == set(map(type, stored))
