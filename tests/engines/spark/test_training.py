"""Spark saves the bytes that DuckDB does. `-m long` runs the slow comparisons."""

import logging
import random
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.errors import InputError, SqltreeError
from sqltree.model.format import dumps
from sqltree.sources import open_source
from sqltree.sql.training import routing
from sqltree.training.keys import Problem, key_name
from sqltree.training.weighting import Weighting
from tests.engines.test_identity import FORMAT_SAMPLES, REAL_TABLES, with_made_up_columns
from tests.support.fitting import fit
from tests.support.hard_tables import FEW_VALUES, MANY_VALUES, WEIGHTS, hard_problem
from tests.support.pair_tables import TABLES as PAIR_TABLES
from tests.support.random_tables import draw, skewed_names, with_target
from tests.support.shared import shared_data
from tests.support.spark import lose_stored_blocks, state_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
    pytest.mark.xdist_group("spark"),
]

REAL_SETTINGS = [("entropy", None, False), ("squared_error", 16, True), ("gini", 255, True)]


def some(quick, slow):
    cases = (case if isinstance(case, tuple) else (case,) for case in slow)
    return [*quick, *(pytest.param(*case, marks=pytest.mark.long) for case in cases)]


@pytest.fixture(autouse=True)
def spark(connect):
    return connect("spark").connection


def fit_alike(*arguments, **parameters):
    expected, found = (fit(name, *arguments, **parameters) for name in ("duckdb", "spark"))
    assert dumps(found.model_) == dumps(expected.model_)
    return found


def is_readable(values):
    return getattr(values.type, "unit", None) != "ns"


@pytest.mark.parametrize(
    ("name", "criterion", "max_bins", "weighted"),
    some(
        [("titanic.parquet", "squared_error", 255, True)],
        [(name, *settings) for settings in REAL_SETTINGS for name in REAL_TABLES],
    ),
)
def test_real_tables(name, criterion, max_bins, weighted):
    labels, numbers, weights = REAL_TABLES[name]
    target = numbers if criterion == "squared_error" else labels
    weight = weights if weighted else None
    fit_alike(criterion, shared_data(name), target, weight, max_bins=max_bins, max_depth=3)


@pytest.mark.long
def test_a_real_table_without_numbers():
    fit_alike("gini", shared_data("soybean.parquet"), "Class", max_depth=3)


@pytest.mark.long
@pytest.mark.parametrize("name", FORMAT_SAMPLES)
def test_format_samples(name):
    table = pq.read_table(shared_data(f"parquet-testing/{name}.parquet"))
    refused = [column for column in table.column_names if not is_readable(table[column])]
    target = pa.array(3 * row // len(table) for row in range(len(table)))
    table = with_made_up_columns(table, target)
    fit_alike("gini", table, max_bins=16, max_depth=1, exclude=refused)


@pytest.mark.parametrize("seed", some([], range(40)))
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
    found, problem = [], Problem(fields, frozenset(), fields[0])
    for backend in ("duckdb", "spark"):
        with open_engine(backend, Resources()) as engine:
            preparer = engine.preparer(source, problem, lambda *_: None)
            counts = preparer.count_values(keys, len(rows), Weighting(len(rows), drops_rows=False))
        found.append({keys[key].name: repr(sorted(counts[key].items())) for key in keys})
    assert found[1] == found[0]


@pytest.mark.parametrize("max_bins", some([], [5, None, 255]))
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


def test_a_large_table_of_files_is_surveyed_a_column_at_a_time(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("sqltree.engines.spark.database._MIN_ROWS_PER_SCAN", 0)
    rng, rows = random.Random(0), 300
    columns = {f"x{shift}": [shift + rng.random() for _ in range(rows)] for shift in range(-2, 2)}
    pq.write_table(with_target(rng, columns, 2), tmp_path / "t.parquet")
    with caplog.at_level(logging.DEBUG, "sqltree.sql"):
        fit_alike("gini", tmp_path / "t.parquet", max_bins=8, max_depth=1)
    [survey] = (sql for sql in caplog.messages if "AS low" in sql and "hash(" in sql)
    assert "posexplode" not in survey


@pytest.mark.long
def test_a_ranking_of_more_categories_than_an_int_can_pack():
    names = [f"n{number}" for number in range(2_100)]
    table = pa.table({"x": names, "y": [number % 2 for number in range(len(names))]})
    fit_alike("gini", table, min_samples_category=1, max_depth=1)


@pytest.mark.parametrize(("by_bitmasks", "depth"), some([(False, 6)], [(True, 14), (False, 14)]))
def test_a_deep_tree_stages_once_and_leaves_nothing(spark, by_bitmasks, depth, monkeypatch, caplog):
    if by_bitmasks:
        monkeypatch.setattr(routing, "_MIN_ROWS_FOR_BITMASKS", 0)
    rng, rows = random.Random(0), 4_000
    table = pa.table(
        {
            "a": [rng.randrange(12) for _ in range(rows)],
            "b": [rng.choice([None, *range(12)]) for _ in range(rows)],
            "c": skewed_names(rng, 6, rows, 0.1),
        }
    )
    before = state_of(spark)
    with caplog.at_level(logging.DEBUG, "sqltree.sql"):
        fit_alike("gini", with_target(rng, table, 2), max_bins=16, max_depth=depth)
    assert sum(sql.startswith("CACHE TABLE") for sql in caplog.messages) == 1
    assert state_of(spark) == before


@pytest.mark.long
def test_ten_times_the_rows_return_no_more_to_python(spark, monkeypatch):
    from sqltree.engines.spark.session import BorrowedSession

    returned = []

    def counting(method):
        def run(session, sql):
            result = method(session, sql)
            returned[-1] += len(result)
            return result

        return run

    for name in ("rows", "fetch"):
        monkeypatch.setattr(BorrowedSession, name, counting(getattr(BorrowedSession, name)))
    columns = "id % 1000 / 7 AS x", "string(id % 20) AS name", "id % 1000 * 7 % 10 < 4 AS y"
    for rows in (10_000, 100_000):
        returned.append(0)
        fit("spark", "gini", spark.range(rows).selectExpr(*columns), max_bins=16, max_depth=2)
    assert 1_000 < returned[0] == returned[1] < 1_100


def test_a_failed_fit_releases_everything(spark):
    """A filter that is drawn anew in each pass never keeps the same rows."""
    random_number = "CAST(reflect('java.lang.Math', 'random') AS DOUBLE)"
    frame = spark.range(200_000).where(f"id < 4 OR {random_number} < 0.5")
    before = state_of(spark)
    with pytest.raises(SqltreeError, match="persist it"):
        for _ in range(3):  # two passes can keep equally many by chance
            fit("spark", "gini", frame.selectExpr("id % 4 AS x", "id % 2 AS y"), max_bins=4)
    assert state_of(spark) == before


def test_the_settings_of_the_session_change_nothing(spark):
    settings = {
        "spark.sql.ansi.enabled": "false",
        "spark.sql.session.timeZone": "Pacific/Chatham",
        "spark.sql.caseSensitive": "true",
        "spark.sql.shuffle.partitions": "5",
        "spark.sql.parser.escapedStringLiterals": "true",
        "spark.sql.ansi.doubleQuotedIdentifiers": "true",
        "spark.sql.legacy.timeParserPolicy": "LEGACY",
    }
    rng, rows = random.Random(0), 200
    times = [datetime(2024, 4, rng.randint(5, 8), rng.randrange(24)) for _ in range(rows)]
    names = [rng.choice(["O'Brien", "a\\b", "${x}", "A", "a"]) for _ in range(rows)]
    columns = {"at": times, "zoned": [at.replace(tzinfo=UTC) for at in times[::-1]], "name": names}
    labels = [at.day % 2 + 2 * (len(name) > 1) for at, name in zip(times, names, strict=True)]
    table = pa.table(columns | {"y": labels})
    expected = fit("duckdb", "gini", table, max_bins=8, max_depth=2)
    other = spark.newSession()
    frame = other.createDataFrame(table, "at TIMESTAMP_NTZ, zoned TIMESTAMP, name STRING, y LONG")
    for key, value in settings.items():
        other.conf.set(key, value)
    before = state_of(other)
    found = fit("auto", "gini", frame, max_bins=8, max_depth=2)
    assert dumps(found.model_) == dumps(expected.model_)
    assert found.predict(frame).tolist() == expected.predict(table).tolist()
    assert state_of(other) == before


def test_histograms_that_are_lost_are_counted_again(spark, caplog):
    """As when an executor ends, every stored block goes, just before a level's search."""
    rng, rows = random.Random(0), 2_000
    table = with_target(rng, {name: [rng.randrange(4) for _ in range(rows)] for name in "ab"}, 2)
    searches = []

    def lose_blocks(record):
        if "finalists" not in record.getMessage():
            return True
        searches.append(record)
        if len(searches) == 2:
            lose_stored_blocks(spark)
        return True

    expected = fit("duckdb", "gini", table, max_bins=4, max_depth=3)
    logger = logging.getLogger("sqltree.sql")
    logger.addFilter(lose_blocks)
    try:
        with caplog.at_level(logging.DEBUG, logger.name):
            found = fit("spark", "gini", table, max_bins=4, max_depth=3)
    finally:
        logger.removeFilter(lose_blocks)
    assert dumps(found.model_) == dumps(expected.model_)
    assert len(searches) == 4
