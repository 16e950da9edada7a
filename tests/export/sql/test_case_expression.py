"""The emitted CASE, run in DuckDB, against scoring in plain Python."""

import math
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.errors import InputError
from sqltree.export.sql.case import case_expression
from sqltree.export.sql.conditions import ScoredColumn
from sqltree.export.sql.forms import to_sql
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.model import Target
from sqltree.model.outputs import resolve_output
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from sqltree.sql.dialects import DUCKDB
from tests.support.random_models import (
    ARROW_TYPES,
    CONSTANTS,
    DAY,
    leaves_of,
    model_of,
    probe_column,
    probe_table,
    random_model,
)

X = Feature("x", Kind.FLOAT)
NUMBER_TYPES = {
    pa.int8(): Field("x", Kind.INTEGER, "int8"),
    pa.int64(): Field("x", Kind.INTEGER, "int64"),
    pa.uint64(): Field("x", Kind.INTEGER, "uint64", digits=20),
    pa.float32(): Field("x", Kind.FLOAT, "float"),
    pa.float64(): Field("x", Kind.FLOAT, "double"),
    pa.decimal128(38, 0): Field("x", Kind.INTEGER, "decimal", digits=38),
    pa.decimal128(4, 1): Field("x", Kind.DECIMAL, "decimal", scale=1, digits=4),
    pa.decimal128(38, 20): Field("x", Kind.DECIMAL, "decimal", scale=20, digits=38),
    pa.decimal128(38, 38): Field("x", Kind.DECIMAL, "decimal", scale=38, digits=38),
}


@pytest.fixture
def engine():
    """A session whose settings would expose SQL that depends on them."""
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'Asia/Kathmandu'; SET default_collation = 'nocase'")
        yield connection


def run(engine, expression, source="scored"):
    return [value for (value,) in engine.execute(f"SELECT {expression} FROM {source}").fetchall()]


def records_of(table):
    """Python's `time` has no nanoseconds, so a time column is cut to microseconds first."""
    fields = [f.with_type(pa.time64("us")) if pa.types.is_time(f.type) else f for f in table.schema]
    table = table.cast(pa.schema(fields), safe=False)
    return table, table.to_pylist()


def parquet(engine, table, tmp_path, **options):
    pq.write_table(table, tmp_path / "scored.parquet", **options)
    engine.execute(f"CREATE OR REPLACE VIEW scored AS FROM '{tmp_path / 'scored.parquet'}'")


def known_column_sql(model, field):
    columns = {0: ScoredColumn("x", field)}
    return case_expression(model, resolve_output(model, "leaf"), DUCKDB, columns)


def stumps(feature, constants=None):
    """Each split that the constants allow, in models that make the SQL test either side."""
    constants = constants or CONSTANTS[feature.kind]
    splits = [MissingSplit(0)]
    for missing_left in (False, True):
        if feature.categorical:
            for listed in (constants[:1], constants[1:4], constants[1:]):
                splits += [CategorySplit(0, tuple(listed), s, missing_left) for s in (False, True)]
        else:
            splits += [ThresholdSplit(0, constant, missing_left) for constant in constants]
    deeper = [MissingSplit(0), (1.0,), (2.0,)]
    for split in splits:
        yield model_of([feature], [split, (0.0,), *deeper])
        yield model_of([feature], [split, *deeper, (0.0,)])


def assert_agree(engine, models, records, sql_of):
    models = list(models)
    rows = engine.execute(f"SELECT {', '.join(map(sql_of, models))} FROM scored").fetchall()
    for model, leaves in zip(models, zip(*rows, strict=True), strict=True):
        assert list(leaves) == leaves_of(model, records), sql_of(model)


def leaf_sql(model):
    return to_sql(model, output="leaf")


def nesting(sql):
    depth = deepest = 0
    for line in sql.splitlines():
        depth += {"CASE": 1, "END": -1}.get(line.strip(), 0)
        deepest = max(deepest, depth)
    return deepest


@pytest.mark.parametrize("seed", range(4))
def test_random_models_agree_with_records(engine, tmp_path, seed):
    table, records = records_of(probe_table(seed))
    models = [random_model(10 * seed + offset) for offset in range(6)]
    engine.register("scored", table)
    assert_agree(engine, models, records, leaf_sql)
    engine.unregister("scored")
    parquet(engine, table, tmp_path, row_group_size=50)
    assert_agree(engine, models, records, leaf_sql)


@pytest.mark.parametrize(
    ("kind", "arrow_type"),
    [
        *ARROW_TYPES.items(),
        (Kind.INTEGER, pa.uint8()),
        (Kind.FLOAT, pa.float32()),
        (Kind.TIMESTAMP, pa.timestamp("s")),
        (Kind.TIMESTAMP, pa.timestamp("ms")),
        (Kind.TIMESTAMPTZ, pa.timestamp("us", "UTC")),
    ],
    ids=str,
)
def test_export_at_and_beside_every_threshold(engine, kind, arrow_type):
    table, records = records_of(pa.table({"x": probe_column(kind, arrow_type)}))
    engine.from_arrow(table).create("scored")
    assert_agree(engine, stumps(Feature("x", kind, kind is Kind.STRING)), records, leaf_sql)


@pytest.mark.parametrize("values", [[1.0], [1.0, None], [-math.inf, 1.0], [math.inf], [None], []])
@pytest.mark.parametrize("categorical", [False, True])
def test_nan_that_parquet_statistics_hide(engine, tmp_path, values, categorical):
    table = pa.table({"x": pa.array([*values, math.nan, -math.nan], pa.float64())})
    parquet(engine, table, tmp_path)
    models = stumps(Feature("x", Kind.FLOAT, categorical), [-math.inf, 0.0, 1.0, 2.0])
    for model in models:  # one at a time, so that no shared subexpression shields a comparison
        assert_agree(engine, [model], table.to_pylist(), leaf_sql)


@pytest.mark.parametrize("arrow_type", NUMBER_TYPES, ids=str)
@pytest.mark.parametrize("kind", [Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL])
def test_a_number_of_another_kind(engine, tmp_path, kind, arrow_type):
    table = pa.table({"x": probe_column(kind, arrow_type)})
    parquet(engine, table, tmp_path)
    models = [*stumps(Feature("x", kind)), *stumps(Feature("x", kind, categorical=True))]
    field = NUMBER_TYPES[arrow_type]
    assert_agree(engine, models, table.to_pylist(), lambda model: known_column_sql(model, field))


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_another_time_unit_and_years_that_nanoseconds_cannot_hold(engine, unit, zone):
    kind = Kind.TIMESTAMPTZ if zone else Kind.TIMESTAMP
    column = probe_column(kind, pa.timestamp(unit, zone))
    far = [-700_000 * DAY, 2_900_000 * DAY]
    if unit != "ns":
        column = pa.concat_arrays([column, pa.array([n // 10**9 for n in far], column.type)])
    records = [{"x": value} for value in column.to_pylist()]
    field = Field("x", kind, "timestamp", scale=9 if unit == "ns" else 6)
    models = list(stumps(Feature("x", kind), CONSTANTS[kind] + far))
    zone_dropped = [column.cast(pa.timestamp(unit))] if unit == "ns" else []
    for stored in (column, *zone_dropped):
        engine.register("scored", pa.table({"x": stored}))
        assert_agree(engine, models, records, lambda model: known_column_sql(model, field))


@pytest.mark.parametrize("field", [None, Field("x", Kind.TIME, "time64[ns]", scale=9)])
def test_times_to_the_nanosecond(engine, field):
    engine.register("scored", pa.table({"x": pa.array([1499, 1500, 1501], pa.time64("ns"))}))
    model = model_of([Feature("x", Kind.TIME)], [ThresholdSplit(0, 1500, False), (0.0,), (1.0,)])
    assert run(engine, known_column_sql(model, field)) == [1, 1, 2]


@pytest.mark.parametrize("kind", Kind)
def test_an_untyped_column_is_missing(engine, kind):
    engine.register("scored", pa.table({"x": pa.nulls(1)}))
    models = stumps(Feature("x", kind, kind is Kind.STRING))
    field = Field("x", None, "null")
    assert_agree(engine, models, [{"x": None}], lambda model: known_column_sql(model, field))


@pytest.mark.parametrize("sql_type", ["ENUM ('á', 'a', 'A')", "VARCHAR COLLATE NOCASE.NOACCENT"])
def test_enums_and_collations_compare_by_bytes(engine, sql_type):
    engine.execute("RESET default_collation")
    engine.execute(f"CREATE TABLE scored (x {sql_type})")
    engine.execute("INSERT INTO scored VALUES ('a'), ('A'), ('á'), (NULL)")
    records = [{"x": value} for value in ("a", "A", "á", None)]
    models = stumps(Feature("x", Kind.STRING, True), ["A", "a", "b", "c", "d", "e", "f", "g"])
    assert_agree(engine, models, records, leaf_sql)


@pytest.mark.parametrize(("length", "joins"), [(4, False), (5, False), (254, False), (1000, True)])
def test_only_very_long_category_lists_become_joins(engine, length, joins):
    split = CategorySplit(0, tuple(range(0, 2 * length, 2)), True, False)
    sql = to_sql(model_of([Feature("x", Kind.INTEGER, True)], [split, (1.0,), (0.0,)]))
    engine.execute("CREATE TABLE scored AS SELECT range AS x FROM range(3000)")
    assert sum(run(engine, sql)) == length
    plan = engine.execute(f"EXPLAIN SELECT {sql} FROM scored").fetchone()[1]
    assert ("JOIN" in plan.upper()) == joins


@pytest.mark.parametrize("kind", Kind)
def test_labels_keep_their_type(engine, kind):
    classes = (False, True) if kind is Kind.BOOLEAN else tuple(CONSTANTS[kind])
    model = random_model(1, target=Target("y", kind, classes))
    table, records = records_of(probe_table(1))
    engine.register("scored", table)
    result = engine.sql(f"SELECT {to_sql(model)} FROM scored").to_arrow_table().column(0)
    votes = [classes[model.trees[0].nodes[leaf].vote] for leaf in leaves_of(model, records)]
    assert result.cast(ARROW_TYPES[kind]).equals(pa.chunked_array([votes], ARROW_TYPES[kind]))
    assert pa.types.is_floating(result.type) == (kind is Kind.FLOAT)


def test_means_and_probabilities_are_exact_doubles(engine):
    table, records = records_of(probe_table(2))
    engine.register("scored", table)
    regression = random_model(2)
    means = [regression.trees[0].nodes[leaf].value[0] for leaf in leaves_of(regression, records)]
    assert run(engine, to_sql(regression)) == means
    model = random_model(2, target=Target("y", Kind.STRING, ("a", "b", "c")))
    counts = [model.trees[0].nodes[leaf].value for leaf in leaves_of(model, records)]
    shares = run(engine, to_sql(model, output="probability", label="c"))
    assert shares == [c / (a + b + c) for a, b, c in counts]


@pytest.mark.parametrize(
    ("target", "value", "sql_type"),
    [
        (Target("y", Kind.FLOAT), (3.0,), "DOUBLE"),
        (Target("y", Kind.STRING, ("1",)), (1.0,), "VARCHAR"),
        (Target("y", Kind.DATE, (0,)), (1.0,), "DATE"),
        (Target("y", Kind.DECIMAL, (Decimal("1.50"),)), (1.0,), "DECIMAL(3,2)"),
    ],
)
def test_a_root_alone_is_a_typed_literal(engine, target, value, sql_type):
    sql = to_sql(model_of([X], [value], target))
    assert run(engine, f"typeof({sql})", "range(1)") == [sql_type]


def test_layout_collapses_equal_leaves_and_guards_a_column_once():
    no, yes = (2.0, 1.0), (1.0, 2.0)
    preorder = [
        *(MissingSplit(0), ThresholdSplit(0, 5.03515, False), no),
        *(ThresholdSplit(0, 9.0, False), yes, yes),
        no,
    ]
    assert to_sql(model_of([X], preorder, Target("y", Kind.STRING, ("no", "yes")))) == (
        "CASE\n"
        """  WHEN "x" IS NULL OR NOT (isfinite("x") OR isinf("x")) THEN 'no'\n"""
        """  WHEN "x" <= 5.03515e0 THEN 'no'\n"""
        "  ELSE 'yes'\n"
        "END"
    )


@pytest.mark.parametrize("leaves", [2, 3, 64, 2000])
def test_nesting_is_logarithmic(leaves):
    assert 1 <= nesting(leaf_sql(random_model(leaves, leaves=leaves))) <= math.log2(leaves)


def test_a_chain_deeper_than_any_recursion_limit(engine):
    depth = 3000
    splits = [ThresholdSplit(0, bound, True) for bound in reversed(range(depth))]
    leaves = [(float(value),) for value in range(depth + 1)]
    sql = to_sql(model_of([Feature("x", Kind.INTEGER)], splits + leaves))
    assert nesting(sql) == 1
    assert run(engine, sql, f"range({depth + 1}) AS t(x)") == list(range(depth + 1))


def test_an_unknown_dialect_lists_the_choices():
    with pytest.raises(InputError, match=r"'oracle'.*'duckdb'"):
        to_sql(random_model(0), dialect="oracle")
