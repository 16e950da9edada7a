"""The expression against plain Python on records, and against DuckDB where Python lacks a type."""

from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from sqltree import InputError
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.export.polars.outputs import model_expression
from sqltree.matching.rows import match_rows
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Target
from sqltree.model.outputs import resolve_output
from sqltree.model.tree import CategorySplit, ThresholdSplit
from sqltree.sources import open_source
from tests.support.random_models import (
    CONSTANTS,
    leaves_of,
    model_of,
    probe_column,
    probe_table,
    random_model,
)

NUMBERS = [
    *(pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()),
    *(pa.decimal128(5, 2), pa.decimal128(38, 0), pa.decimal128(38, 3), pa.decimal128(38, 30)),
]
STORED = {
    **{kind: NUMBERS for kind in Kind if kind.is_number},
    Kind.STRING: [pa.string(), pa.dictionary(pa.int8(), pa.string())],
    Kind.DATE: [pa.date32()],
    Kind.TIME: [pa.time32("ms"), pa.time64("us"), pa.time64("ns")],
    Kind.TIMESTAMP: [pa.timestamp(unit) for unit in ("ms", "us", "ns")],
    Kind.TIMESTAMPTZ: [pa.timestamp(unit, "Asia/Tokyo") for unit in ("ms", "us", "ns")],
}


def scored(model, frame, output="leaf"):
    expression = model_expression(model, resolve_output(model, output))
    return frame.lazy().select(expression).collect().to_series()


def leaves_on(backend, model, table):
    with open_engine(backend, Resources()) as engine:
        return engine.numbers(
            match_rows(open_source(table), model), [resolve_output(model, "leaf")]
        )[:, 0].tolist()


def stump(name="x", kind=Kind.FLOAT, threshold=0.5):
    return model_of([Feature(name, kind)], [ThresholdSplit(0, threshold, False), (0.0,), (1.0,)])


@pytest.mark.parametrize("seed", range(8))
def test_random_trees_of_every_kind(seed):
    model, table = random_model(seed, leaves=60), probe_table(seed)
    expected = leaves_on("duckdb", model, table)
    assert scored(model, pl.from_arrow(table)).to_list() == expected
    assert leaves_on("polars", model, table) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "stored"), [(kind, each) for kind in STORED for each in STORED[kind]], ids=str
)
def test_every_constant_beside_every_stored_type(kind, stored):
    """A chain that tries the constants in order, so that each decides some rows."""
    table = pa.table({"x": probe_column(kind, stored)})
    chains = [] if kind is Kind.STRING else [lambda value, left: ThresholdSplit(0, value, left)]
    if kind.is_number or kind is Kind.STRING:
        chains.append(lambda value, left: CategorySplit(0, (value,), True, left))
    for split in chains:
        for missing_left in (False, True):
            nodes = [n for value in CONSTANTS[kind] for n in (split(value, missing_left), (0.0,))]
            model = model_of([Feature("x", kind)], [*nodes, (0.0,)])
            if kind.has_clock:
                expected = leaves_on("duckdb", model, table)
            else:
                expected = leaves_of(model, table.to_pylist())
            assert scored(model, pl.from_arrow(table)).to_list() == expected
            assert leaves_on("polars", model, table) == expected


def test_types_that_only_polars_has():
    listed = CategorySplit(0, ("absent", "b"), True, False)
    model = model_of([Feature("x", Kind.STRING, True)], [listed, (0.0,), (1.0,)])
    enum = pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"]))
    assert scored(model, pl.DataFrame({"x": enum})).to_list() == [1, 2, 2]
    assert scored(model, pl.DataFrame({"x": [None, None]})).to_list() == [2, 2]
    wide = pl.DataFrame({"x": pl.Series([10**30, 10**30 + 1], dtype=pl.Int128)})
    assert scored(stump(kind=Kind.INTEGER, threshold=10**30), wide).to_list() == [1, 2]


@pytest.mark.parametrize("name", ["^a.*$", "*", "in0", "literal"])
def test_a_name_is_only_a_name(name):
    frame = pl.DataFrame({"a": [1.0, 0.0], name: [0.0, 1.0], "ab": [1.0, 1.0]})
    assert scored(stump(name), frame).to_list() == [1, 2]


def test_a_column_that_is_absent_or_of_another_kind_is_refused():
    with pytest.raises(pl.exceptions.ColumnNotFoundError):
        scored(stump("^a.*$"), pl.DataFrame({"a": [1.0]}))
    with pytest.raises(InputError, match=r"'x' is of type .*string"):
        scored(stump(), pl.DataFrame({"x": ["0.1"]}))


@pytest.mark.parametrize("rows", [0, 3])
def test_a_root_only_model_fills_every_row(rows):
    frame = pl.DataFrame({"other": [None, "a", "b"]}).head(rows)
    assert scored(model_of([], [(2.5,)]), frame, "prediction").to_list() == [2.5] * rows


@pytest.mark.parametrize(
    ("kind", "labels", "dtype", "physical"),
    [
        (Kind.BOOLEAN, (False, True), pl.Boolean, None),
        (Kind.STRING, ("", "x"), pl.String, None),
        (Kind.INTEGER, (-1, 2), pl.Int64, None),
        (Kind.INTEGER, (-1, 10**37), pl.Decimal(38, 0), None),
        (Kind.DECIMAL, (Decimal("0.5"), Decimal("1.25")), pl.Decimal(38, 2), [50, 125]),
        (Kind.DATE, (-1, 5), pl.Date, None),
        (Kind.TIME, (1, 2000), pl.Time, None),
        (Kind.TIMESTAMP, (-(10**19), 2000), pl.Datetime("us"), [-(10**16), 2]),
        (Kind.TIMESTAMPTZ, (1, 2000), pl.Datetime("ns", "UTC"), None),
    ],
)
def test_labels_keep_their_kind(kind, labels, dtype, physical):
    nodes = [ThresholdSplit(0, 0.5, False), (1.0, 0.0), (0.0, 1.0)]
    model = model_of([Feature("x", Kind.FLOAT)], nodes, Target("y", kind, labels))
    result = scored(model, pl.DataFrame({"x": [0.0, 1.0]}), "prediction")
    assert (result.dtype, result.to_physical().to_list()) == (dtype, physical or list(labels))


@pytest.mark.slow
def test_a_tree_of_the_greatest_depth():
    nodes = [node for at in range(10_000) for node in (ThresholdSplit(0, at, False), (0.0,))]
    model = model_of([Feature("x", Kind.INTEGER)], [*nodes, (0.0,)])
    frame = pl.DataFrame({"x": [0, 15, 16, 5000, 9999, 10_000, None]})
    assert scored(model, frame).to_list() == leaves_of(model, frame.to_dicts())


@pytest.mark.slow
def test_a_tree_of_many_leaves():
    def halves(low, high):
        if high - low == 1:
            return [(float(low),)]
        middle = (low + high) // 2
        return [ThresholdSplit(0, middle - 0.5, False), *halves(low, middle), *halves(middle, high)]

    model = model_of([Feature("x", Kind.FLOAT)], halves(0, 5000))
    values = np.arange(5000.0)
    assert scored(model, pl.DataFrame({"x": values}), "prediction").to_list() == values.tolist()
