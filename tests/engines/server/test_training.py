"""A fit inside a server gives DuckDB's bytes, and the rest of the job DuckDB's numbers."""

import re
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.model.format import dumps
from tests.support.shared import shared_data
from tests.support.stores import TARGET, loans

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
]

TREE, FOREST = sqltree.DecisionTreeClassifier, sqltree.RandomForestClassifier
BOOSTING = sqltree.GradientBoostingClassifier
FEW = {"n_estimators": 2, "max_depth": 2}


def holdable(host, table):
    """ClickHouse's timestamps are all instants, and Trino's names are all in lower case."""
    for at, field in enumerate(table.schema):
        if host.name == "clickhouse" and pa.types.is_timestamp(field.type):
            table = table.set_column(at, field.name, table[at].cast(pa.timestamp("us", "UTC")))
        if pa.types.is_dictionary(field.type):
            table = table.set_column(at, field.name, table[at].cast(field.type.value_type))
    names = table.column_names
    return table.rename_columns([name.lower() for name in names] if host.name == "trino" else names)


@pytest.fixture
def rows(host):
    return holdable(host, loans().drop_columns("id"))


def assert_same_bytes(kind, source, rows, target=TARGET, backend="database", **parameters):
    found = kind(backend=backend, **parameters).fit(source, target)
    assert dumps(found.model_) == dumps(kind(**parameters).fit(rows, target).model_)
    return found


def numbers_of(result):
    return {k: v for k, v in result.to_dict().items() if isinstance(v, int | float)}


@pytest.mark.parametrize("max_bins", [None, 8])
def test_every_kind_of_column_in_another_time_zone(host, rows, max_bins):
    source = host.load(rows)
    with host.in_another_time_zone():
        tree = assert_same_bytes(TREE, source, rows, max_depth=3, max_bins=max_bins)
        assert tree.score(source, TARGET) == tree.score(rows, TARGET)


@pytest.mark.parametrize(
    ("kind", "backend", "parameters"),
    [
        (FOREST, "database", {"oob_score": True}),
        (FOREST, "auto", {}),
        (BOOSTING, "database", {"max_samples": 200, "learning_rate": 1.0}),
        (BOOSTING, "auto", {"max_samples": 200, "learning_rate": 1.0, "n_iter_no_change": 2}),
    ],
)
def test_ensembles(host, rows, kind, backend, parameters):
    source = host.load(rows)
    model = assert_same_bytes(kind, source, rows, backend=backend, **FEW, **parameters)
    expected = numbers_of(model.evaluate(rows))
    assert numbers_of(model.evaluate(source)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("scheme", [{}, {"groups": "shop"}, {"time": "opened"}])
def test_holding_rows_out(host, rows, scheme):
    rows = rows.filter(rows["opened"].is_valid())
    inside, here = TREE(backend="database", max_depth=1), TREE(max_depth=1)
    found = sqltree.holdout(inside, host.load(rows), TARGET, **scheme)
    expected = sqltree.holdout(here, rows, TARGET, **scheme)
    assert dumps(inside.model_) == dumps(here.model_)
    assert numbers_of(found) == pytest.approx(numbers_of(expected), rel=1e-9)


def test_folds_of_a_query(host, rows):
    query = host.source(query=f"SELECT * FROM {host.load(rows).table} WHERE shop LIKE '%' -- all")
    kept = rows.filter(rows["shop"].is_valid())
    kind, options = sqltree.DecisionTreeRegressor, {"folds": 2, "random_state": 1}
    found = sqltree.cross_validate(kind(backend="database", max_depth=1), query, TARGET, **options)
    expected = sqltree.cross_validate(kind(max_depth=1), kept, TARGET, **options)
    assert found.mean == pytest.approx(expected.mean, rel=1e-9)


def test_a_validation_table_with_wider_numbers(host):
    rows = pa.table({"x": pa.array(np.arange(60) % 30, pa.int32()), "y": np.arange(60) % 30 // 20})
    later = pa.table({"x": np.arange(40) + 0.5, "y": np.arange(40) // 20})
    options = {"n_iter_no_change": 2, "min_samples_leaf": 1, **FEW}
    found = BOOSTING(backend="database", **options).fit(
        host.load(rows), "y", X_val=host.load(later)
    )
    assert dumps(found.model_) == dumps(BOOSTING(**options).fit(rows, "y", X_val=later).model_)


def test_the_plans_of_a_large_table(host):
    """Bins come from a sample's quantiles, bit masks route the rows, and staging takes turns."""
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 6_000))
    x[1, :2_000] = 0.0
    columns = {"a": x[0], "b": x[1], "c": np.exp(5 * x[2]), "shop": x[2].round().astype(str)}
    rows = pa.table({**columns, "y": x.sum(axis=0)})
    with (
        mock.patch.multiple(
            "sqltree.training.binning.sampling", MAX_ROWS_COUNTED=0, SAMPLE_ROWS=4_000
        ),
        mock.patch("sqltree.sql.training.routing._MIN_ROWS_FOR_BITMASKS", 0),
        host.staging_in_turns_of(3),
    ):
        kind = sqltree.DecisionTreeRegressor
        assert_same_bytes(kind, host.load(rows), rows, "y", max_bins=16, max_depth=5)


def test_sums_do_not_wrap_and_huge_numbers_do_not_overflow(host):
    huge = [-np.inf, -1.7e308, -1e300, 1e-320, 0.0, 1.0, 1e300, 1.7e308, np.inf, np.nan]
    rows = pa.table({"x": huge * 30, "y": [(2**63 - 1 - n) * (n % 10 > 3) for n in range(300)]})
    kind = sqltree.DecisionTreeRegressor
    assert_same_bytes(kind, host.load(rows), rows, "y", max_bins=16, max_depth=2)


def test_settings_of_the_users_own_hold_for_their_query_alone(hosts):
    host = hosts("clickhouse")
    rows = pa.table({"n": range(40), "y": [n // 25 for n in range(40)]})
    table = host.load(rows).table
    odd = {"limit": 7, "max_result_rows": 3, "result_overflow_mode": "break"}
    client = type(host.connection)(settings=odd | {"aggregate_functions_null_for_empty": 1})
    # Here an alias stands for its expression, and a join fills in zeros.
    query = f"""SELECT n + 1 AS n, n * 2 AS twice, other.z AS z, y FROM {table} AS own
                LEFT JOIN (SELECT toInt64(-1) AS k, 5 AS z) AS other ON own.n = other.k"""
    meant = host.connection.query_arrow(query)
    with pytest.raises(sqltree.SqltreeError, match="Limit for result exceeded"):
        TREE(max_bins=8).fit(sqltree.source(client, query=query), "y")
    client.set_client_setting("max_result_rows", 0)
    assert_same_bytes(TREE, sqltree.source(client, query=query), meant, "y", max_bins=8)


# Each server's own types, which Arrow's do not lead to. `n` counts from 0 to 39.
OWN_TYPES = {
    "clickhouse": (
        "(SELECT number AS n FROM numbers(40))",
        """toDateTime(n * 1000); toNullable(toDateTime(n * 1000, 'Asia/Tokyo')); toDate(n)
        toDateTime64(n / 8, 3); CAST(n AS Time); toDecimal32(n / 4, 2); toUInt8(n); n >= 20
        toLowCardinality(toString(n >= 20)); toFixedString(toString(n >= 20), 1)
        CAST(n >= 20 AS Enum('b' = 0, 'a' = 1)); toIPv4(toUInt32(n >= 20))""",
    ),
    "postgres": (
        "generate_series(0, 39) AS n",
        """n::money; n::oid; n / 4.0; (n >= 20)::text::char(9); md5((n / 20)::text)::uuid
        timetz '01:00+03' + n * interval '1 s'; to_jsonb(n >= 20)""",
    ),
    "trino": (
        "UNNEST(sequence(0, 39)) AS counted (n)",
        """CAST(CAST(n / 20 AS VARCHAR) AS CHAR(3)); from_unixtime(n * 1000, 'Asia/Tokyo')
        CAST(IF(n < 20, '::1', '10.0.0.1') AS IPADDRESS)""",
    ),
}


def test_a_servers_own_types(host):
    numbers, written = OWN_TYPES[host.name]
    terms = re.split(r"; |\n +", written)
    items = ", ".join(f"{term} AS c{at}" for at, term in enumerate(terms))
    source = host.source(query=f"SELECT {items}, n >= 20 AS y FROM {numbers}")
    inside = TREE(backend="database").fit(source, "y")
    assert dumps(inside.model_) == dumps(TREE(backend="duckdb").fit(source, "y").model_)
    for at in range(len(terms)):
        model = TREE(backend="duckdb", features=[f"c{at}"]).fit(source, "y")
        assert model.get_depth() == 1, terms[at]
        assert model.set_params(backend="database").score(source, "y") == 1, terms[at]


REAL_TABLES = {
    "adult": "income",
    "california_housing": "MedHouseVal",
    "cardio": "cardio",
    "flights": "arr_delay",
    "hmeq": "BAD",
    "letter": "lettr",
    "soybean": "Class",
    "taxis": "tip",
    "titanic": "survived",
}
MAX_REAL_ROWS = 20_000


@pytest.mark.long
@pytest.mark.parametrize("model", ["DecisionTree", "RandomForest", "GradientBoosting"])
@pytest.mark.parametrize("name", REAL_TABLES)
def test_real_tables(host, name, model):
    rows = pq.read_table(shared_data(f"{name}.parquet")).replace_schema_metadata()
    rows = holdable(host, rows[:MAX_REAL_ROWS])
    target = REAL_TABLES[name].lower() if host.name == "trino" else REAL_TABLES[name]
    is_amount = name in ("california_housing", "flights", "taxis")
    kind = getattr(sqltree, model + ("Regressor" if is_amount else "Classifier"))
    parameters = {"max_depth": 3} if model == "DecisionTree" else FEW
    source = host.load(rows)
    assert_same_bytes(kind, source, rows, target, **parameters)
    host.engine.run(f"DROP TABLE {source.table}")
