"""Tables that `deltalake` wrote. Its own scan is the oracle for what it cannot write."""

import json
import os
import struct
import subprocess
import sys
import zlib
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError, source
from sqltree.sources import ParquetFiles, open_source
from sqltree.sources.lakes import delta
from sqltree.storage.filesystem import File
from tests.support.stores import expected_bytes, loans, model_bytes, rows_of

deltalake = pytest.importorskip("deltalake", reason="it needs the extra `stores`")


def write_history(path, **options):
    """Version 2 holds the loans, after a delete and an append. Version 3 has lost some."""
    ghosts = loans().slice(0, 50).set_column(0, "id", [range(1000, 1050)])
    first = pa.concat_tables([loans().slice(0, 300), ghosts])
    deltalake.write_deltalake(path, first, partition_by=["shop", "select"], **options)
    deltalake.DeltaTable(path).delete("id >= 1000")
    deltalake.write_deltalake(path, loans().slice(300), mode="append")
    deltalake.DeltaTable(path).delete("id < 10")
    return path


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return write_history(tmp_path_factory.mktemp("delta") / "the loans")


def log_of(path, version=0):
    lines = (path / "_delta_log" / f"{version:020}.json").read_text().splitlines()
    return [json.loads(line) for line in lines]


def commit(path, version, *actions):
    text = "\n".join(map(json.dumps, actions))
    (path / "_delta_log" / f"{version:020}.json").write_text(text)


def action(path, kind):
    return next(each[kind] for each in log_of(path) if kind in each)


def their_rows(path):
    return sorted(pa.table(deltalake.DeltaTable(path).scan()).to_pylist(), key=lambda r: r["id"])


def test_a_version_gives_the_model_of_its_rows_and_is_scanned_in_place(history, backend):
    assert isinstance(open_source(history), ParquetFiles)
    assert model_bytes(source(history, version=2), backend) == expected_bytes()


def test_by_path_or_object_at_any_version(history):
    everything, table = loans().to_pylist(), deltalake.DeltaTable(history, version=2)
    assert rows_of(history) == rows_of([history]) == everything[10:]
    assert rows_of(table) == everything
    assert rows_of(source(table, version="1")) == everything[:300]
    assert table.version() == 2
    assert open_source(source(history, version=datetime.now(UTC))).origin["version"] == 3


def test_on_s3_by_path_or_object(history, s3, backend, monkeypatch):
    for file in filter(Path.is_file, history.rglob("*")):
        s3.put(f"the loans/{file.relative_to(history)}", file.read_bytes())
    url = f"{s3.url}/the loans"
    assert model_bytes(source(url, version=2), backend) == expected_bytes()

    options = s3.server.environment | {"allow_http": "true"}
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")  # so that only the object's own can work
    assert len(rows_of(deltalake.DeltaTable(url, storage_options=options))) == 390
    del options["AWS_EC2_METADATA_DISABLED"]
    with pytest.raises(InputError, match="is the root of a Delta table"):
        open_source(source(f"{s3.url}/*/*/*/*.parquet", storage_options=options))


def test_a_commit_during_the_fit_changes_nothing(tmp_path):
    deltalake.write_deltalake(tmp_path, loans())
    opened = open_source(tmp_path)
    deltalake.write_deltalake(tmp_path, loans().slice(0, 9), mode="overwrite")
    assert model_bytes(opened) == expected_bytes()
    deltalake.DeltaTable(tmp_path).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(InputError, match=r"part-.*\.parquet"):
        model_bytes(opened)


def test_an_added_column_is_missing_in_older_rows(tmp_path, backend):
    deltalake.write_deltalake(tmp_path, loans().slice(0, 200).drop_columns("paid"))
    deltalake.write_deltalake(tmp_path, loans().slice(200), mode="append", schema_mode="merge")
    theirs = pa.table(deltalake.DeltaTable(tmp_path).scan())
    assert model_bytes(tmp_path, backend) == model_bytes(theirs)


@pytest.mark.parametrize("mode", ["name", "id"])
@pytest.mark.parametrize("nested", [False, True])
def test_columns_are_renamed_and_dropped_by_their_mapping(tmp_path, mode, nested, backend):
    columns = {"id": [1, 2], "a": [10, 20], "b": [30, 40], "gone": ["x", "y"]}
    if nested:
        columns["s"] = [[{"p": 1, "q": {"r": "x"}}, None], None]
    table, out = tmp_path / "table", tmp_path / "out.parquet"
    deltalake.write_deltalake(
        table, pa.table(columns), configuration={"delta.columnMapping.mode": mode}
    )
    metadata = action(table, "metaData")
    schema = json.loads(metadata["schemaString"])
    _, a, b, gone, *_ = schema["fields"]
    a["name"], b["name"] = "b", "a"
    gone["metadata"] = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "new"}
    commit(table, 1, {"metaData": metadata | {"schemaString": json.dumps(schema)}})

    expected = pa.table(columns | {"a": [30, 40], "b": [10, 20], "gone": [None, None]}).to_pylist()
    assert rows_of(table) == expected == their_rows(table)
    tree = sqltree.DecisionTreeClassifier(backend=backend).fit([[1], [2]], [0, 0])
    tree.predict_to(table, out)
    assert pq.read_table(out).drop_columns("prediction").to_pylist() == expected


def test_deletion_vectors_are_honoured(tmp_path, backend):
    roaring = pytest.importorskip("pyroaring")
    ghosts = loans().slice(0, 3).set_column(0, "id", [[1000, 1001, 1002]])
    rows = pa.concat_tables([ghosts[:1], loans()[:200], ghosts[1:], loans()[200:]]).combine_chunks()
    table = tmp_path / "the loans"
    deltalake.write_deltalake(table, rows, configuration={"delta.enableDeletionVectors": "true"})
    # The protocol's layout: a magic number, and then one 32-bit bitmap under the key 0.
    bitmap = struct.pack("<iqi", 1681511377, 1, 0) + roaring.BitMap([0, 201, 202]).serialize()
    stored = b"\1" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (path := table / "vector.bin").write_bytes(stored)
    vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 3}
    add = action(table, "add")
    remove = {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(table, 1, {"remove": remove}, {"add": add | {"deletionVector": vector}})
    assert rows_of(table) == their_rows(table) == loans().to_pylist()
    assert model_bytes(table, backend) == expected_bytes()


def test_a_table_with_no_files_has_its_columns(tmp_path):
    deltalake.DeltaTable.create(tmp_path, loans().schema, partition_by=["shop"])
    assert (open_source(tmp_path).schema, rows_of(tmp_path)) == (loans().schema, [])


def test_a_feature_that_is_not_known_is_refused_by_name(tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table({"x": [1]}))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("futureFeature",))
    commit(tmp_path, 1, {"protocol": protocol | features})
    with pytest.raises(InputError, match="futureFeature"):
        open_source(tmp_path)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        (4, "has no version 4; its latest is 3"),
        ("2001-01-01", "no version from 2001"),
        ("main", "a number or a time"),
    ],
)
def test_a_version_that_there_is_not(history, version, message):
    with pytest.raises(InputError, match=message):
        open_source(source(history, version=version))


def test_nothing_is_written_into_a_table(history):
    tree = sqltree.DecisionTreeClassifier(features=["shop"]).fit(history, "bad")
    with pytest.raises(InputError, match="no path into it can be written"):
        tree.predict_to(history, history / "scored.parquet")


def test_the_missing_extra_is_named(history, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"pip install 'sqltree-ml\[delta\]'"):
        open_source(history)


def test_a_copy_is_dated_by_its_in_commit_timestamps(tmp_path):
    for version in range(3):
        deltalake.write_deltalake(tmp_path, pa.table({"id": [version]}), mode="append")
    for version in range(3):  # deltalake reads these timestamps, but does not write them
        actions = {kind: body for each in log_of(tmp_path, version) for kind, body in each.items()}
        moment = datetime(2025, 1 + version, 15, tzinfo=UTC)
        actions["commitInfo"]["inCommitTimestamp"] = int(moment.timestamp() * 1000)
        if version == 0:
            actions["protocol"] |= {"minWriterVersion": 7, "writerFeatures": ["inCommitTimestamp"]}
            actions["metaData"]["configuration"] = {"delta.enableInCommitTimestamps": "true"}
        commit(tmp_path, version, *({kind: body} for kind, body in actions.items()))
    theirs = deltalake.DeltaTable(tmp_path)
    for version, day in enumerate(["2025-02-01", "2025-02-15", "2025-12-31"]):
        theirs.load_as_version(datetime.fromisoformat(day))
        assert open_source(source(tmp_path, version=day)).origin["version"] == version
        assert theirs.version() == version
    with pytest.raises(InputError, match="its oldest is from 2025-01-15"):
        open_source(source(tmp_path, version="2025-01-14"))


def test_another_azure_cloud_is_given_to_deltalake_as_an_endpoint(monkeypatch):
    """Both clients are replaced, so that no host is looked up."""
    given = {}

    def record(url, storage_options):
        given.update(storage_options, url=url)
        raise OSError("recorded")

    monkeypatch.setattr(deltalake, "DeltaTable", record)
    root = File(PurePosixPath("/lake@bank.dfs.core.usgovcloudapi.net/loans"), None, "abfss")
    with pytest.raises(InputError, match="recorded"):
        delta.snapshot_at(root, None, {})
    assert given["url"] == "az://lake/loans"
    assert given["azure_storage_endpoint"] == "https://bank.blob.core.usgovcloudapi.net"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_forked_worker_fails_with_a_remedy_and_does_not_hang_its_pool(history):
    script = """
import multiprocessing, sys
from sqltree.sources import open_source

def count(path):
    return open_source(path).rows

count(sys.argv[1])
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(count, sys.argv[1:]).get(timeout=30)
"""
    result = subprocess.run([sys.executable, "-c", script, history], capture_output=True, text=True)
    assert "get_context('spawn')" in result.stderr.splitlines()[-1]
