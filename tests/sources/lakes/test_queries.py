"""A query that filters and joins Delta and Iceberg tables."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError, source
from sqltree.sources import open_source
from tests.support.stores import expected_bytes, loans, model_bytes

for library in ("deltalake", "pyiceberg"):
    pytest.importorskip(library, reason="it needs the extra `stores`")

from tests.sources.lakes import test_delta, test_iceberg  # noqa: E402


@pytest.fixture(scope="module")
def delta(tmp_path_factory):
    """Its latest version has the loans from 10 on, and version 2 has them all."""
    return test_delta.write_history(tmp_path_factory.mktemp("delta") / "loans.v1")


@pytest.fixture(scope="module")
def iceberg(tmp_path_factory):
    return test_iceberg.write_history(f"file://{tmp_path_factory.mktemp('iceberg')}")


def column(spec, name="id"):
    return sorted(open_source(spec).read_table([name])[name].to_pylist())


def test_a_table_as_the_location_is_the_querys_one_plain_name(delta, iceberg, backend):
    query = "WITH kept AS (FROM anything WHERE id >= 0) FROM kept"
    assert model_bytes(source(delta, query=query, version=2), backend) == expected_bytes()
    assert model_bytes(source(iceberg, query=query, version="whole"), backend) == expected_bytes()


def test_tables_are_joined_by_their_paths(delta, iceberg, tmp_path):
    pq.write_table(pa.table({"id": [5, 20, 30, 40]}), tmp_path / "few.parquet")
    root = test_iceberg.root_of(iceberg)
    for one, other in [
        (f"'{delta}'", f"'{root}'"),
        (f"delta_scan('{delta}')", f"iceberg_scan('{root}')"),
    ]:
        query = (
            f"SELECT a.id FROM {one} a JOIN {other} b USING (id) JOIN {one} c ON c.id = a.id + 1 "
            f"JOIN '{tmp_path / 'few.parquet'}' f ON f.id = a.id WHERE b.id < 40"
        )
        assert column(source(query=query)) == [20, 30]
    assert open_source(source(query=f"FROM '{delta}'")).origin["version"] == 3
    assert open_source(source(delta, query="FROM t")).origin["format"] == "delta"


@pytest.mark.parametrize(
    "items",
    [
        "count(*) AS n FROM t",
        "count(t.SHOP) + 0 AS n FROM t",
        "max(len(x::VARCHAR)) AS n FROM t AS x",
        "count(DISTINCT #4) AS n FROM t",
        "count(d) AS n FROM t AS x(a, b, c, d)",
        "count(*) AS n FROM t NATURAL JOIN (SELECT 'a' AS shop)",
        "count(COLUMNS('sho.')) AS n FROM t",
    ],
)
def test_leaving_out_the_unused_columns_changes_no_result(delta, items, tmp_path):
    rows = open_source(delta)
    pq.write_table(rows.read_table(rows.schema.names), tmp_path / "copy.parquet")
    copied = f"WITH t AS (FROM '{tmp_path / 'copy.parquet'}') SELECT {items}"
    assert column(source(delta, query=f"SELECT {items}"), "n") == column(source(query=copied), "n")


def test_a_filter_orders_nan_as_duckdb_does(tmp_path):
    test_delta.deltalake.write_deltalake(
        tmp_path / "t", pa.table({"id": [1, 2], "x": [float("nan"), 0]})
    )
    assert column(source(tmp_path / "t", query="FROM t WHERE x > 1")) == [1]


def test_a_cte_may_have_the_tables_name(delta):
    query = "WITH loans AS (FROM loans WHERE id < 12) FROM loans"
    assert column(source(delta, query=query)) == [10, 11]


def test_on_s3(s3):
    url = f"{s3.url}/loans"
    test_delta.deltalake.write_deltalake(url, loans(), storage_options={"allow_http": "true"})
    assert column(source(query=f"SELECT id FROM '{url}' WHERE id < 2")) == [0, 1]


def test_a_joined_file_is_not_written_over(delta, tmp_path):
    few = tmp_path / "few.parquet"
    pq.write_table(pa.table({"id": [20, 30]}), few)
    rows = source(delta, query=f"FROM loans JOIN '{few}' USING (id)")
    tree = sqltree.DecisionTreeRegressor(features=["shop"]).fit(loans(), "id")
    with pytest.raises(InputError, match="it is also an input"):
        tree.predict_to(rows, few, mode="replace")
    assert tree.predict_to(rows, tmp_path / "scored.parquet") == 2


def test_refusals(delta, tmp_path):
    for spec, message in [
        (source(delta, query="FROM a, b"), "by one plain name.*names are 'a', 'b'"),
        (source(delta, query="DELETE FROM loans"), "one SELECT"),
        (source(query=f"FROM delta_scan('{tmp_path}')"), "is no Delta or Iceberg table"),
        (source(query=f"FROM delta_scan('{delta}', version := 1)"), "takes only a path"),
        (source(query=f"FROM '{delta}/**/*.parquet'"), "deleted and outdated rows"),
    ]:
        with pytest.raises(InputError, match=message):
            open_source(spec)
