"""Each dialect's syntax, on the real engine and under settings that would expose them."""

import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from sqltree.errors import InputError
from sqltree.export.sql.forms import to_sql
from sqltree.model.columns import Feature, Kind
from sqltree.model.tree import CategorySplit, ThresholdSplit
from sqltree.sql.dialects import DIALECTS, dialect_named
from sqltree.sql.quoting import literal
from tests.support.random_models import CONSTANTS, DAY, leaves_of, model_of

TEXTS = ["", "a ", "O'Brien", "\\", "\\'", "\\n", "a\r\nb", "${x}", "$(x)", "{0}", "é", "木🌳"]
OTHER_ESCAPES = {
    "postgres": ("SET standard_conforming_strings = off", "RESET standard_conforming_strings"),
    "mysql": ("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'", "SET sql_mode = DEFAULT"),
    "mariadb": (
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,EMPTY_STRING_IS_NULL'",
        "SET sql_mode = DEFAULT",
    ),
    "spark": (
        "SET spark.sql.parser.escapedStringLiterals = true",
        "RESET spark.sql.parser.escapedStringLiterals",
    ),
}


def read_back(engine, values, kind):
    written = (literal(value, kind, DIALECTS[engine.dialect]) for value in values)
    selected = ", ".join(f"{sql} AS c{index}" for index, sql in enumerate(written))
    return list(engine.run(f"SELECT {selected}")[0])


def stump(kind, split, name="x"):
    feature = Feature(name, kind, isinstance(split, CategorySplit))
    return model_of([feature], [split, (0.0,), (1.0,)])


def leaves(engine, model, source):
    sql = to_sql(model, dialect=engine.dialect, output="leaf")
    return [leaf for (leaf,) in engine.run(f"SELECT {sql} FROM {source}")]


def assert_agree(engine, models, table):
    expressions = [to_sql(model, dialect=engine.dialect, output="leaf") for model in models]
    held, results = engine.select(expressions, table)
    for model, sql, result in zip(models, expressions, results, strict=True):
        assert result == leaves_of(model, held.to_pylist()), sql


def test_strings_read_back(engine):
    assert read_back(engine, TEXTS, Kind.STRING) == TEXTS


@pytest.mark.parametrize("dialect", OTHER_ESCAPES)
def test_strings_read_back_whatever_a_backslash_means(connect, dialect):
    engine, (change, restore) = connect(dialect), OTHER_ESCAPES[dialect]
    engine.run(change)
    try:
        assert read_back(engine, TEXTS, Kind.STRING) == TEXTS
    finally:
        engine.run(restore)


def test_doubles_read_back(engine):
    noise = np.random.default_rng(0).integers(2**64, size=400, dtype=np.uint64).view(np.float64)
    values = [*noise[np.isfinite(noise)].tolist(), 5e-324, 1e-310, 1.7976931348623157e308, 0.1, 3.0]
    if DIALECTS[engine.dialect].limits.has_infinity:
        values += [-math.inf, math.inf]
    read = read_back(engine, values, Kind.FLOAT)
    assert [value.hex() for value in read] == [value.hex() for value in values]


@pytest.mark.parametrize("arrow_type", [pa.float32(), pa.float64()], ids=str)
def test_float_categories(engine, arrow_type):
    listed = [(0.0,), (0.0, 0.1), (-0.0, 0.1), (0.0, 0.1, *map(float, range(1, 20)))]
    splits = [CategorySplit(0, each, left, False) for each in listed for left in (False, True)]
    table = pa.table({"x": pa.array([0.0, -0.0, 0.1, 1.0, 0.5, math.nan, None], arrow_type)})
    assert_agree(engine, [stump(Kind.FLOAT, split) for split in splits], table)


def test_integers_beyond_64_bits(engine):
    model = stump(Kind.INTEGER, ThresholdSplit(0, 2**70, False))
    if engine.dialect == "sqlite":
        with pytest.raises(InputError, match=r"22 digits.*15"):
            to_sql(model, dialect="sqlite")
    else:
        column = pa.array([Decimal(2**70 + step) for step in (-1, 0, 1)], pa.decimal128(38, 0))
        assert_agree(engine, [model], pa.table({"x": column}))


@pytest.mark.parametrize("name", ["${x}", "a`'\\${x}"])
@pytest.mark.parametrize("dialect", ["spark"])
def test_a_name_that_spark_would_substitute(connect, dialect, name):
    model = stump(Kind.INTEGER, ThresholdSplit(0, 1, False), name)
    assert_agree(connect(dialect), [model], pa.table({name: [1, 2]}))


@pytest.mark.parametrize(
    ("stored", "leaf"),
    [
        ("1970-01-02 00:00:00", 1),
        ("1970-01-02T00:00:00.5Z", 1),
        ("1970-01-02 05:45:00.500000000+05:45", 1),
        ("1970-01-01 18:59:59.9999-05:00", 1),
        ("1970-01-01 19:00:00.500000001-05:00", 2),
        ("1970-01-02 00:00:01", 2),
    ],
)
def test_sqlite_instants_in_any_iso_form(connect, stored, leaf):
    model = stump(Kind.TIMESTAMPTZ, ThresholdSplit(0, DAY + 500_000_000, False))
    assert leaves(connect("sqlite"), model, f"(SELECT '{stored}' AS x)") == [leaf]


def test_sqlite_decimals_however_they_were_parsed(connect):
    engine = connect("sqlite")
    for units in np.random.default_rng(0).integers(10**14, size=5000).tolist():
        value = Decimal(units).scaleb(-9)
        model = stump(Kind.DECIMAL, ThresholdSplit(0, value, False))
        sql = to_sql(model, dialect="sqlite", output="leaf")
        rows = f"SELECT ? AS x UNION ALL SELECT {value} UNION ALL SELECT {value} + 1e-9"
        found = engine.connection.execute(f"SELECT {sql} FROM ({rows})", [float(value)])
        assert found.fetchall() == [(1,), (1,), (2,)]


def test_nan_in_a_postgres_decimal_is_missing(connect):
    model = stump(Kind.DECIMAL, ThresholdSplit(0, Decimal("1.5"), True))
    source = "(VALUES ('NaN'::numeric), (1.5), (1.6), (NULL)) AS t(x)"
    assert leaves(connect("postgres"), model, source) == [1, 1, 2, 1]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_line_break_is_left_in_a_string(dialect):
    for value in [*TEXTS, *CONSTANTS[Kind.STRING]]:
        if "\0" not in value:
            assert not {"\n", "\r"} & set(literal(value, Kind.STRING, DIALECTS[dialect]))


@pytest.mark.parametrize(("alias", "name"), [("mariadb", "mysql"), ("databricks", "spark")])
def test_aliases(alias, name):
    assert dialect_named(alias).name == name
