"""Models are fitted into an engine's limits or refused. sqlglot reads what no engine here runs."""

import math
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp

from sqltree.errors import InputError
from sqltree.export.sql.case import case_expression
from sqltree.export.sql.conditions import ScoredColumn
from sqltree.export.sql.forms import to_sql
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import Target
from sqltree.model.outputs import resolve_output
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from sqltree.sql.dialects import DIALECTS
from sqltree.sql.limits import check_size
from sqltree.sql.quoting import identifier
from tests.support.ensembles import BINARY, forest_of
from tests.support.random_models import (
    ARROW_TYPES,
    CONSTANTS,
    FEATURES,
    leaves_of,
    model_of,
    probe_table,
    random_model,
)

SQLGLOT_NAMES = {"snowflake": "snowflake", "sqlserver": "tsql"}


def parse(model, dialect, **options):
    return sqlglot.parse_one(to_sql(model, dialect=dialect, **options), SQLGLOT_NAMES[dialect])


def nesting(sql):
    depth = deepest = 0
    for line in sql.splitlines():
        depth += {"CASE": 1, "END": -1}.get(line.strip(), 0)
        deepest = max(deepest, depth)
    return deepest


def balanced(depth):
    """A tree that gives each integer below 2**depth a leaf, and needs the most nesting."""

    def preorder(low, size):
        if size == 1:
            return [(float(low),)]
        half = size // 2
        split = ThresholdSplit(0, low + half - 1, True)
        return [split, *preorder(low, half), *preorder(low + half, half)]

    return model_of([Feature("x", Kind.INTEGER)], preorder(0, 2**depth))


def stump(kind, threshold, name="x"):
    return model_of([Feature(name, kind)], [ThresholdSplit(0, threshold, False), (0.0,), (1.0,)])


def always(kind, label):
    return model_of([], [(1.0,)], Target("y", kind, (label,)))


def listing(count, kind=Kind.INTEGER, left=True, missing_left=False):
    """A classifier whose root lists `count` categories: after IN if they go `left`, or NOT IN."""
    categories = sorted(map({Kind.FLOAT: float, Kind.STRING: str}.get(kind, int), range(count)))
    split = CategorySplit(0, tuple(categories), left, missing_left)
    preorder = [split, (1.0, 0.0), MissingSplit(0), (0.0, 1.0), (1.0, 2.0)]
    return model_of([Feature("x", kind, True)], preorder, BINARY)


def test_every_dialect_is_executed_or_parsed():
    assert {name for name, each in DIALECTS.items() if not each.executed_on} == set(SQLGLOT_NAMES)


@pytest.mark.parametrize("dialect", SQLGLOT_NAMES)
def test_splits_of_every_kind_parse(dialect):
    model = random_model(0, leaves=300)
    columns = {column.name for column in parse(model, dialect).find_all(exp.Column)}
    assert columns == {feature.name for feature in FEATURES}


@pytest.mark.parametrize("dialect", SQLGLOT_NAMES)
@pytest.mark.parametrize("kind", Kind)
def test_labels_of_every_kind_parse(dialect, kind):
    labels = [value // 1000 * 1000 if kind.has_clock else value for value in CONSTANTS[kind]]
    for label in labels:
        if label not in (-math.inf, 5e-324) or dialect != "sqlserver":
            assert not parse(always(kind, label), dialect).find(exp.Column)


@pytest.mark.parametrize("dialect", SQLGLOT_NAMES)
@pytest.mark.parametrize("value", ["O'Brien", "\\", "\\'", 'a]`"b', "--", "${x}", "a ", "木"])
def test_names_and_strings_stay_text(dialect, value):
    assert parse(always(Kind.STRING, value), dialect).name == value
    assert parse(stump(Kind.INTEGER, 0, value), dialect).find(exp.Column).name == value


@pytest.mark.parametrize("room", [1, 2, 3])
def test_splicing_keeps_every_row_in_its_leaf(connect, room):
    duckdb = DIALECTS["duckdb"]
    shallow = replace(duckdb, limits=replace(duckdb.limits, nesting=room))
    features = [feature for feature in FEATURES if not feature.kind.has_clock]
    model = random_model(room, features, leaves=200)
    columns = {i: ScoredColumn(identifier(f.name, shallow)) for i, f in enumerate(features)}
    sql = case_expression(model, resolve_output(model, "leaf"), shallow, columns)
    assert nesting(sql) == room < nesting(to_sql(model))
    held, (found,) = connect("duckdb").select([sql], probe_table(room, features))
    assert found == leaves_of(model, held.to_pylist())


def test_sql_server_never_nests_past_ten():
    assert nesting(to_sql(balanced(12), dialect="sqlserver")) == 10


def test_the_deepest_nesting_runs_in_a_sqlite_subquery(connect):
    engine = connect("sqlite")
    engine.load("scored", pa.table({"x": range(2**13)}))
    inner = f"SELECT x, {to_sql(balanced(13), dialect='sqlite')} AS y FROM scored"
    assert engine.run(f"SELECT count(*) FROM ({inner}) WHERE x = y") == [(2**13,)]


def test_indentation_gives_way_before_a_model_is_refused(connect):
    sql = to_sql(balanced(12), dialect="clickhouse")
    assert "\n " not in sql
    _, (found,) = connect("clickhouse").select([sql], pa.table({"x": [0, 77, 4095]}))
    assert found == [0, 77, 4095]


def test_too_many_syntax_elements():
    model = random_model(0, [Feature(name, Kind.FLOAT) for name in "abcdefghijklmnop"], 5200)
    with pytest.raises(InputError, match=r"syntax elements.* is 50,000.*max_leaf_nodes"):
        to_sql(model, dialect="clickhouse", output="leaf")


def test_a_name_that_postgres_would_cut_short():
    model = model_of([Feature("é" * 32, Kind.INTEGER, False)], [MissingSplit(0), (0.0,), (1.0,)])
    with pytest.raises(InputError, match=r"64 bytes.* allows 63"):
        to_sql(model, dialect="postgres")


@pytest.mark.parametrize("dialect", ["clickhouse", "bigquery", "trino"])
def test_too_much_text(dialect):
    split = CategorySplit(0, ("a" * 2**20,), True, False)
    model = model_of([Feature("x", Kind.STRING, True)], [split, (0.0,), (1.0,)])
    with pytest.raises(InputError, match=r"limit of \w+ is (262,144|1,000,000).*max_leaf_nodes"):
        to_sql(model, dialect=dialect)
    assert len(to_sql(model, dialect="snowflake", form="select", table="t")) > 2**20


@pytest.mark.parametrize(
    ("dialect", "model", "message"),
    [
        ("sqlite", stump(Kind.DECIMAL, Decimal("1234567890.123456")), "16 digits.* is 15"),
        ("trino", stump(Kind.INTEGER, 10**38), "39 digits.* is 38"),
        ("snowflake", stump(Kind.DECIMAL, Decimal("1e-38")), "38 digits after the point.* is 37"),
        ("snowflake", always(Kind.DECIMAL, Decimal("-1e-38")), "38 digits after the point"),
        ("postgres", always(Kind.STRING, "a\0"), "cannot hold the text"),
        ("postgres", always(Kind.TIMESTAMP, 1), "6 digits after the seconds"),
        ("mysql", always(Kind.TIMESTAMPTZ, 0), "no literal of kind timestamptz"),
        ("mysql", always(Kind.FLOAT, math.inf), "outside the range"),
        ("sqlserver", always(Kind.FLOAT, 5e-324), "outside the range"),
        ("clickhouse", always(Kind.DATE, -30_000), "years 1900 to 2261"),
    ],
)
def test_what_an_engine_cannot_hold_is_refused(dialect, model, message):
    with pytest.raises(InputError, match=message):
        to_sql(model, dialect=dialect)


@pytest.mark.parametrize(
    ("kind", "threshold", "condition"),
    [
        (Kind.FLOAT, 5e-324, "[x] <= 0e0"),
        (Kind.FLOAT, -5e-324, "[x] <= (-2.2250738585072014e-308)"),
        (Kind.FLOAT, -math.inf, "1 = 0"),
        (Kind.TIMESTAMP, -1, "[x] <= CAST('1969-12-31 23:59:59.9999999' AS DATETIME2(7))"),
    ],
)
def test_a_threshold_moves_down_to_a_value_that_sql_server_has(kind, threshold, condition):
    assert f"WHEN {condition} THEN" in to_sql(stump(kind, threshold), dialect="sqlserver")


@pytest.mark.parametrize("written", ["0." + "1" * 37, "1." + "1" * 37, "1" * 38])
def test_the_longest_decimals_of_snowflake(written):
    assert to_sql(always(Kind.DECIMAL, Decimal(written)), dialect="snowflake") == written


def test_snowflake_strings_hold_nothing_that_its_client_rewrites():
    sql = to_sql(always(Kind.STRING, "R&D && <% a %> \\&"), dialect="snowflake")
    assert sql == r"'R\x26D \x26\x26 <\x25 a \x25> \\\x26'"


@pytest.mark.parametrize(("count", "sizes"), [(50, [50]), (51, [50, 1]), (150, [50, 50, 50])])
def test_snowflake_lists_have_at_most_50_values(count, sizes):
    lists = parse(listing(count), "snowflake").find_all(exp.In, bfs=False)
    assert [len(each.expressions) for each in lists] == sizes


@pytest.mark.parametrize("kind", [Kind.INTEGER, Kind.FLOAT, Kind.STRING])
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("missing_left", [False, True])
def test_grouped_lists_keep_every_row_in_its_leaf(connect, kind, left, missing_left):
    duckdb = DIALECTS["duckdb"]
    limits = replace(duckdb.limits, list_values=DIALECTS["snowflake"].limits.list_values)
    grouping = replace(duckdb, limits=limits, slow_in_lengths=range(0))
    model = listing(101, kind, left, missing_left)
    sql = case_expression(model, resolve_output(model, "leaf"), grouping, {0: ScoredColumn("x")})
    assert (sql.count(" IN ("), sql.count(" NOT IN (")) == (3, 0 if left else 3)
    values = [*range(-2, 104), None, *([math.nan] if kind is Kind.FLOAT else [])]
    table = pa.table({"x": pa.array(values).cast(ARROW_TYPES[kind])})
    held, (found,) = connect("duckdb").select([sql], table)
    assert found == leaves_of(model, held.to_pylist())


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("CASE WHEN [t].[a]] 1 'b] <= (-1.5e-3) OR [c] IS NULL THEN 1 END", 4),
        (r"[a] COLLATE Latin1_General_100_BIN2 IN (N'\', N'it''s [1], /* 2', N'*/')", 4),
        ("/* tree 7 */ CAST(JSON_VALUE(sqltree_tree.tree_0, '$[1]') AS FLOAT)", 2),
    ],
)
def test_what_counts_as_an_identifier_or_a_constant(sql, count):
    def allowing(limit):
        dialect = DIALECTS["sqlserver"]
        return replace(dialect, limits=replace(dialect.limits, names_and_constants=limit))

    check_size(sql, allowing(count))
    with pytest.raises(InputError, match=f"about {count} identifiers"):
        check_size(sql, allowing(count - 1))


def test_too_many_identifiers_and_constants():
    with pytest.raises(InputError, match=r"constants.* sqlserver is 65,535.*max_leaf_nodes"):
        to_sql(listing(65_535), dialect="sqlserver")
    tree = [CategorySplit(0, tuple(range(22_000)), True, False), (1.0, 0.0), (0.0, 1.0)]
    forest = forest_of([tree] * 3, BINARY, [Feature("x", Kind.INTEGER, True)])
    with pytest.raises(InputError, match=r"sqlserver is 65,535.*n_estimators"):
        to_sql(forest, dialect="sqlserver")


def test_a_select_list_counts_as_one_expression():
    model, select = listing(22_000), {"dialect": "sqlserver", "form": "select", "table": "t"}
    assert to_sql(model, output="prediction", **select)
    with pytest.raises(InputError, match=r"is 65,535; .* ask for fewer outputs"):
        to_sql(model, **select)
