import traceback
import uuid
from datetime import time
from decimal import Decimal
from urllib.parse import urlsplit

import duckdb
import pyarrow as pa
import pytest

import sqltree
from sqltree import InputError, source
from sqltree.sources import open_source
from sqltree.sources.databases.selection import quote_name
from tests.support.roles import plain_role
from tests.support.stores import expected_bytes, loans, model_bytes, rows_of


def test_a_table_or_a_query_gives_the_model_of_the_same_rows(postgres, backend):
    postgres.load_loans()
    assert model_bytes(source(postgres.url, table="Loans"), backend) == expected_bytes()
    query = f"SELECT * FROM {postgres.name}.loans WHERE shop LIKE '%' OR true; "
    as_sqlalchemy_has_it = postgres.url.replace("postgresql", "postgresql+psycopg", 1)
    assert rows_of(source(as_sqlalchemy_has_it, query=query)) == loans().to_pylist()


def test_types_are_exact(postgres):
    postgres.run("CREATE TYPE grade AS ENUM ('a'); CREATE DOMAIN cents AS numeric(6, 2)")
    key = uuid.uuid4()
    cases = {
        "12345678901234567890.123::numeric": Decimal("12345678901234567890.123"),
        "-0.05::numeric(50, 2)": Decimal("-0.05"),
        "1200::numeric(2, -2)": Decimal(1200),
        "0.001::numeric(1, 3)": Decimal("0.001"),
        "1.5::cents": Decimal("1.50"),
        "'NaN'::numeric(3, 1)": None,
        "1e60::numeric": 1e60,
        "'-Infinity'::numeric": float("-inf"),
        "12.34::money": Decimal("12.34"),
        "'a'::char(3)": "a",
        "'a'::grade": "a",
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
        "'10:00+02'::timetz": time(8),
        "4000000000::oid": 4_000_000_000,
        "row(1, 2)": "(1,2)",
        "array[1.5]": ["1.5"],
        f"'{key}'::uuid": key,
        "0.1::real": pa.scalar(0.1, pa.float32()).as_py(),
    }
    query = "SELECT 1 AS id, " + ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(cases))
    [row] = rows_of(source(postgres.url, query=query))
    for found, (sql, expected) in zip(list(row.values())[1:], cases.items(), strict=True):
        assert (found, type(found)) == (expected, type(expected)), sql


def test_infinite_dates_are_as_in_duckdb(postgres):
    query = (
        "SELECT x::date AS d, x::timestamp AS t "
        "FROM (VALUES ('infinity'), ('-infinity'), ('2024-01-01'), (NULL)) AS v(x)"
    )
    ours = open_source(source(postgres.url, query=query)).batches(["d", "t"]).read_all()
    assert ours == duckdb.sql(query).to_arrow_table()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "is a database, so name a table .* 'loans'"),
        ({"table": "lons"}, "there is no table 'lons' .* did you mean 'loans'"),
        ({"query": "SELECT nextval('numbers') AS id"}, "read-only transaction"),
        ({"query": "DELETE FROM loans RETURNING id"}, "syntax error"),
        ({"query": "SELECT id, id FROM loans"}, "more than one column named 'id'"),
        ({"query": "SELECT 1 / (id - 399) AS id FROM loans"}, "division by zero"),
        ({"query": "SELECT '294276-12-31'::timestamp AS id"}, "later than the year 294246"),
    ],
)
def test_mistakes_are_named_without_the_password(postgres, options, message):
    postgres.load_loans()
    postgres.run("CREATE SEQUENCE numbers")
    with pytest.raises(InputError, match=message) as caught:
        rows_of(source(postgres.url, **options))
    assert urlsplit(postgres.url).password not in str(caught.value)
    assert postgres.run("SELECT count(*) FROM loans") == [(400,)]


def test_a_password_may_be_an_option_and_a_wrong_one_is_not_repeated(postgres):
    password = urlsplit(postgres.url).password
    bare = postgres.url.replace(f":{password}", "")
    given = source(bare, query="SELECT 1 AS id", storage_options={"password": password})
    assert rows_of(given) == [{"id": 1}]
    for wrong, message in [("hunter%202", "authentication failed"), ("hunter%zz", "percent")]:
        with pytest.raises(InputError, match=message) as caught:
            open_source(source(postgres.url.replace(password, wrong), table="t"))
        printed = traceback.format_exception(caught.type, caught.value, None)
        assert "hunter" not in "".join(printed)


def test_a_connection_that_is_killed_midway_is_an_error_and_leaves_nothing(
    postgres, backend, tmp_path
):
    query = (
        "SELECT n AS id, repeat('x', 100) AS x, CASE WHEN n = 700000 "
        "THEN pg_terminate_backend(pg_backend_pid()) ELSE n > 9 END AS bad "
        "FROM generate_series(1, 800000) AS n"
    )
    rows, tree = source(postgres.url, query=query), sqltree.DecisionTreeClassifier(backend=backend)
    tree.set_params(temp_directory=tmp_path).fit(pa.table({"id": [1, 2], "bad": [0, 1]}), "bad")
    for call in (lambda: tree.fit(rows, "bad"), lambda: tree.predict_to(rows, tmp_path / "o.csv")):
        with pytest.raises(InputError, match=r"cannot read the query on .*(terminating|closed)"):
            call()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def role(postgres):
    with plain_role(postgres) as role:
        yield role


@pytest.fixture
def constant():
    return sqltree.DecisionTreeRegressor().fit(pa.table({"id": [0], "y": [1.0]}), "y")


@pytest.mark.parametrize("setting", ["", "&client_encoding=LATIN1"])
def test_text_is_exact_in_a_latin1_database(postgres, constant, setting):
    import psycopg

    postgres.run(f"CREATE DATABASE {postgres.name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    url = f"{postgres.url.partition('?')[0]}?dbname={postgres.name}{setting}"
    try:
        with psycopg.connect(url, autocommit=True) as latin:
            latin.execute("CREATE TABLE städte AS SELECT 1 AS id, 'Zürich' AS v")
            latin.execute("INSERT INTO städte VALUES (2, 'Genève')")
            others = source(url, query="SELECT * FROM städte WHERE v <> 'Zürich'")
            assert rows_of(others) == [{"id": 2, "v": "Genève"}]
            constant.predict_to(source(url, table="städte"), source(url, table="scored"))
            assert latin.execute("SELECT v FROM scored").fetchall() == [("Zürich",), ("Genève",)]
            with pytest.raises(InputError, match="no equivalent in encoding"):
                constant.predict_to(pa.table({"id": [1], "v": ["€"]}), source(url, table="scored"))
    finally:
        postgres.run(f"DROP DATABASE {postgres.name} WITH (FORCE)")


def test_unusual_values_are_kept_in_a_result(postgres, constant, backend):
    moments = (
        "'infinity', '-infinity', '0044-03-15 01:02:03.456789 BC', '9999-12-31 23:59:59.999999'"
    )
    columns = {
        **{each: f"unnest(ARRAY[{moments}]::{each}[])" for each in ("date", "timestamp")},
        **{f"{each}[]": f"ARRAY[{moments}, NULL]::{each}[]" for each in ("date", "timestamptz")},
        "timestamptz": f"unnest(ARRAY[{moments}]::timestamptz[])",
        "timestamp[]": "unnest(ARRAY['{}', NULL])::timestamp[]",
        "money[]": "ARRAY[1.50, NULL, -2]::money[]",
        "oid[]": "ARRAY[4000000000]::oid[]",
        "inet[]": "ARRAY['10.0.0.1/8']::inet[]",
        "timetz[]": "ARRAY['10:00+02']::timetz[]",
        "jsonb[]": """ARRAY['{"a": 1}']::jsonb[]""",
        "uuid[]": "ARRAY[gen_random_uuid()]",
        "numeric[]": "ARRAY[1.50, 'NaN']::numeric[]",
        "numeric": "1e30 + 1 / 3.0",
    }
    selected = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(columns.values()))
    postgres.run(f"CREATE TABLE odd AS SELECT 1 AS id, {selected}")
    url = postgres.url.replace("options=", "options=-cTimeZone%3DAsia/Tokyo%20")
    constant.set_params(backend=backend)
    constant.predict_to(source(url, table="odd"), source(url, table="scored"))
    for at, type_name in enumerate(columns):
        texts = f"SELECT c{at}::{type_name}::text FROM {{}} ORDER BY 1"
        assert postgres.run(texts.format("scored")) == postgres.run(texts.format("odd")), type_name


@pytest.mark.filterwarnings("ignore:.*would run as formulas")
def test_infinite_dates_are_kept_in_a_csv_file(postgres, constant, backend, tmp_path):
    query = "SELECT 1 AS id, 'infinity'::date AS d, '-infinity'::timestamptz AS t"
    constant.set_params(backend=backend)
    constant.predict_to(source(postgres.url, query=query), path := tmp_path / "scored.csv")
    assert path.read_text().splitlines()[1] == "1,infinity,-infinity,1.0"


@pytest.mark.parametrize("array", ["'{{1,2},{3,4}}'::int[]", "'[0:1]={a,b}'::varchar[]"])
def test_an_array_that_is_no_plain_list_is_refused_if_it_is_kept(
    postgres, constant, array, tmp_path
):
    rows = source(postgres.url, query=f"SELECT 1 AS id, {array} AS grid")
    with pytest.raises(InputError, match="column 'grid' has an array with several dimensions"):
        constant.predict_to(rows, tmp_path / "scored.parquet")
    assert list(constant.predict(rows)) == [1.0]


def test_only_the_needed_columns_need_a_grant(postgres, role):
    postgres.load_loans()
    postgres.run("ALTER TABLE loans ADD salary numeric DEFAULT 1, ADD ssn text")
    granted = ", ".join(map(quote_name, loans().column_names[1:]))
    postgres.run(f"GRANT SELECT ({granted}) ON loans TO {role.name}")
    table = source(role.url, table="loans")
    tree = sqltree.DecisionTreeClassifier(exclude=["id", "salary", "ssn"]).fit(table, "bad")
    assert (
        tree.to_sql() == sqltree.DecisionTreeClassifier(exclude=["id"]).fit(loans(), "bad").to_sql()
    )
    assert list(tree.predict(table)) == list(tree.predict(loans()))
    with pytest.raises(InputError, match="permission denied for 'salary', 'ssn'"):
        model_bytes(table)


def test_a_column_of_a_view_may_fail_if_it_is_not_needed(postgres):
    postgres.run("CREATE TABLE t AS SELECT 0 AS id, 1.25 AS amount")
    postgres.run("CREATE VIEW v AS SELECT *, amount / id AS ratio FROM t")
    view = source(postgres.url, table="v")
    assert open_source(view).batches(["amount"]).read_all()[0].to_pylist() == [Decimal("1.25")]
    with pytest.raises(InputError, match="division by zero"):
        rows_of(view)
