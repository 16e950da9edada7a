"""Data and model files on S3, which moto serves on loopback."""

import gzip
import io
import logging
import os
import subprocess
import sys
import traceback
from pathlib import PureWindowsPath

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import sqltree
from examples.benchmarks.loopback_s3 import KEY, REGION, SECRET
from sqltree import InputError, source
from sqltree.engines.duckdb import database
from sqltree.model.format import dumps
from sqltree.sources import open_source
from sqltree.storage import filesystem
from tests.support.stores import expected_bytes, loans, model_bytes, rows_of


def written(write, table):
    write(table, buffer := io.BytesIO())
    return buffer.getvalue()


def test_globs_and_partitions_give_the_model_of_the_same_rows(s3, backend):
    for label in (0, 1):
        rows = loans().filter(pa.compute.field("bad") == label).drop_columns("bad")
        s3.write(f"the loans/bad={label}/[a] é%41.parquet", rows)
    s3.put("the loans/_SUCCESS", b"")
    s3.put("the loans/bad=0", b"")  # as some writers mark a directory
    s3.put("the loans2/other.parquet", b"")
    assert model_bytes(f"{s3.url}/the loans", backend) == expected_bytes()
    for pattern in ("*/*.parquet", "**/*.parquet", "bad=?/"):
        assert rows_of(f"{s3.url}/the loans/{pattern}") == loans().to_pylist()


def test_csv_ipc_and_queries(s3):
    table = loans().select(["id", "shop", "bad"]).drop_null()
    text = written(pyarrow.csv.write_csv, table)
    url = s3.write("dir/loans.parquet", table)
    for data in (
        s3.put("loans.csv.gz", gzip.compress(text)),
        sqltree.csv(s3.put("loans.dat", text)),
        s3.put("loans.arrow", written(pyarrow.feather.write_feather, table)),
        source(query=f"FROM '{s3.url}/dir/*.parquet' SEMI JOIN '{url}' USING (id)"),
    ):
        assert rows_of(data) == table.to_pylist()
    assert model_bytes(data) == model_bytes(table)


def test_options_in_any_librarys_spelling_go_before_the_environment(s3, monkeypatch, caplog):
    url, endpoint = s3.write("loans.parquet", loans()), s3.server.endpoint
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    caplog.set_level(logging.DEBUG, "sqltree")
    fsspec = {"key": KEY, "secret": SECRET, "client_kwargs": {"endpoint_url": endpoint}}
    polars = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "aws_region": REGION}
    assert model_bytes(source(url, storage_options=fsspec)) == expected_bytes()
    assert model_bytes(source(query=f"FROM '{url}'", storage_options=polars)) == expected_bytes()
    assert url in caplog.text
    assert KEY not in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("uses_folds", [False, True])
def test_only_the_needed_columns_are_fetched(s3, backend, uses_folds, monkeypatch):
    monkeypatch.setattr(database, "_MAX_COPIED_VALUES", 0)
    values = np.random.default_rng(0).integers(0, 2**40, (20, 30_000))
    table = pa.table({f"x{at}": column for at, column in enumerate(values)} | {"y": values[0]})
    url = s3.write("wide.parquet", table)
    size = len(s3.contents()["wide.parquet"])
    tree = sqltree.DecisionTreeRegressor(
        features=["x0", "x9"], max_depth=1, max_bins=16, backend=backend
    )
    s3.server.traffic()
    sqltree.holdout(tree, url, "y") if uses_folds else tree.fit(url, "y")
    assert s3.server.traffic()[1] < size / 3


def test_model_files(s3):
    tree = sqltree.DecisionTreeClassifier().fit([[1], [2]], [0, 1])
    tree.save(url := f"{s3.url}/models/tree.json")
    assert s3.contents() == {"models/tree.json": dumps(tree.model_).encode()}
    assert sqltree.load(source(url, storage_options={"region": REGION})).model_ == tree.model_
    with pytest.raises(FileNotFoundError, match="there is no model file 's3://"):
        sqltree.load(f"{url}5")
    with pytest.raises(InputError, match="there is no bucket 's3://absent'"):
        tree.save("s3://absent/tree.json")


def test_a_wrong_key_is_named_and_not_repeated(s3):
    url, options = s3.write("loans.parquet", loans()), {"key": "hunter2", "secret": "hunter3"}
    tree = sqltree.DecisionTreeClassifier().fit([[1], [2]], [0, 1])
    for call, data in [
        (open_source, source(url, storage_options=options)),
        (open_source, source(f"{s3.url}/*.parquet", storage_options=options)),
        (open_source, source(query=f"FROM '{url}'", storage_options=options)),
        (sqltree.load, source(url, storage_options=options)),
        (tree.save, source(url, storage_options=options)),
    ]:
        with pytest.raises(InputError, match="refused the credentials") as caught:
            call(data)
        assert "hunter" not in "".join(traceback.format_exception(caught.type, caught.value, None))


def test_what_is_absent_is_named(s3):
    with pytest.raises(FileNotFoundError, match="there is no bucket 's3://absent'"):
        open_source("s3://absent/*.parquet")
    with pytest.raises(FileNotFoundError, match=f"matches no file .looked in '{s3.url}'"):
        open_source(f"{s3.url}/loans.parquet")


def test_an_object_that_is_replaced_meanwhile_is_noticed(s3):
    opened = open_source(s3.write("a.parquet", pa.table({"id": [1], "x": [1], "bad": [0]})))
    s3.write("a.parquet", pa.table({"id": [1], "x": [2], "bad": [0]}))  # of the same size
    with pytest.raises(InputError, match="the input changed"):
        model_bytes(opened)


def test_a_lost_connection_is_retried_and_then_named(s3, backend, tmp_path):
    opened = open_source(s3.write("loans.parquet", loans(), row_group_size=100))
    s3.server.fail_after(0, only=1)
    assert model_bytes(opened, backend) == expected_bytes()
    s3.server.fail_after(0)
    with pytest.raises(InputError, match=r"cannot read 's3://.*could not be reached"):
        model_bytes(opened, backend, temp_directory=tmp_path)
    assert not list(tmp_path.iterdir())


def put_rows(s3, key, *ids):
    """By boto3, which sends any key as it is."""
    import boto3

    content = written(pq.write_table, pa.table({"id": ids}))
    boto3.client("s3").put_object(Bucket=s3.name, Key=key, Body=content)


def ids_of(data):
    return [row["id"] for row in rows_of(data)]


def test_an_object_and_a_prefix_can_share_a_name(s3):
    put_rows(s3, "top/d", 1)
    put_rows(s3, "top/d/a.parquet", 2)
    put_rows(s3, "top/e/a.parquet", 3)
    s3.put("top/e", b"")  # as some writers mark a directory
    expected = {"d": [1], "d/": [2], "d/*.parquet": [2], "e": [3], "": [1, 2, 3]}
    assert {key: ids_of(f"{s3.url}/top/{key}") for key in expected} == expected


@pytest.mark.parametrize("key", ["d//a.parquet", "d/../a.parquet", "d/./a.parquet"])
def test_a_key_is_not_tidied_into_another_objects(s3, key):
    put_rows(s3, key, 1)
    put_rows(s3, "d/a.parquet", 2)
    for path in (key, "d/", "d/**/*.parquet"):
        with pytest.raises(InputError, match="part of the key"):
            open_source(f"{s3.url}/{path}")
    assert ids_of(f"{s3.url}/d/*.parquet") == [2]


def test_keys_keep_their_case_and_backslashes_on_windows(s3, monkeypatch):
    for number, key in enumerate(["d/A.parquet", "d/a.parquet", "d/b\\c.parquet"]):
        put_rows(s3, key, number)
    monkeypatch.setattr(filesystem, "Path", PureWindowsPath)
    assert ids_of(f"{s3.url}/d") == [0, 1, 2]


def test_an_input_is_known_by_any_scheme_of_its_store(s3):
    put_rows(s3, "d/a.parquet", 1)
    tree = sqltree.DecisionTreeRegressor().fit(pa.table({"id": [1], "y": [1.0]}), "y")
    assert filesystem.locate(f"s3a://{s3.name}/d") == filesystem.locate(f"{s3.url}/d")
    with pytest.raises(InputError, match="cannot write"):
        tree.predict_to(f"{s3.url}/d", f"s3a://{s3.name}/d/")


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_forked_workers_connect_anew(s3):
    """The server closes each connection after one reply, so sharing shows only in the client."""
    for number in range(4):
        put_rows(s3, f"{number}.parquet", number)
    script = f"""
import multiprocessing
from sqltree.storage.filesystem import locate
from tests.support.stores import rows_of

def work(number):
    rows = rows_of(f"{s3.url}/{{number}}.parquet")
    return rows[0]["id"], locate("{s3.url}").filesystem is parents

parents = locate("{s3.url}").filesystem
assert work(0) == (0, True)
with multiprocessing.get_context("fork").Pool(4) as pool:
    assert pool.map(work, range(4)) == [(number, False) for number in range(4)]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
