"""A failure at each step of each way of writing, after which the old result is whole."""

import errno
import io
import shutil
import tempfile
from collections import Counter
from itertools import count

import duckdb
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.engines.duckdb.session import Session
from sqltree.results.parts import is_part
from sqltree.storage import object_stores
from tests.support.faults import WatchedStore, failing, watch_files, watch_methods

OLD = pa.table({"id": [1, 2, 3, 4], "day": [1, 1, 2, 2], "x": [0, 9, 0, 9]})
NEW = pa.table({"id": [2, 5, 6], "day": [1, 2, 3], "x": [0, 0, 9]})
DISK_ERROR = OSError(errno.EIO, "injected")
BY_DAY = {"partition_by": ["day"]}
TABLE_MODES = [{}, {"mode": "replace"}, {"mode": "append"}, {"mode": "update", "key": ["id"]}]


@pytest.fixture(scope="module")
def tree():
    return sqltree.DecisionTreeClassifier(features=["x"], threads=1).fit(
        OLD.append_column("bad", [[0, 1, 0, 1]]), "bad"
    )


@pytest.fixture
def local_steps(monkeypatch, tmp_path_factory):
    """Count file operations and DuckDB's statements. A failure may leave scratch files."""
    watch_files(monkeypatch)
    watch_methods(monkeypatch, Session, "_run")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))


def fail_each_step(reset, write, read, error, is_excused=lambda found, new: False):
    """A write that raises leaves the old result, and one that returns leaves the new.

    Only Ctrl-C, which may come after the last step that counts, can raise and leave the new one.
    """
    reset()
    old = read()
    write()
    new = read()
    assert new != old
    reset()
    undone = 0
    for step in count():
        with failing(step, error) as fault:
            try:
                write()
                raised = False
            except (OSError, sqltree.SqltreeError, KeyboardInterrupt):
                raised = True
        found = read()
        if not raised:
            assert found == new, fault.step
        elif found == old:
            undone += 1
            assert fault.step
            continue
        else:
            is_late = found == new and isinstance(error, KeyboardInterrupt)
            assert is_late or is_excused(found, new), fault.step
        if fault.step is None:
            break
        reset()
    assert undone


def contents_of(files):
    """What is in each directory, whatever a run has called its files."""
    return Counter(
        (name.rpartition("/")[0], str(pq.read_table(io.BytesIO(content)).to_pylist()))
        if name.endswith(".parquet")
        else (name.rpartition("/")[0], content)
        for name, content in files.items()
    )


def on_disk(path):
    files = [path] if path.is_file() else filter(lambda each: each.is_file(), path.rglob("*"))
    return contents_of({file.as_posix(): file.read_bytes() for file in files})


@pytest.mark.parametrize("error", [DISK_ERROR, KeyboardInterrupt()], ids=repr)
def test_a_model_file(tree, local_steps, tmp_path, error):
    path = tmp_path / "model.json"
    fail_each_step(lambda: path.write_text("old"), lambda: tree.save(path), path.read_text, error)


@pytest.mark.slow
def test_a_report(local_steps, tmp_path):
    pytest.importorskip("matplotlib")
    path, rows = tmp_path / "report.html", OLD.append_column("bad", [[0, 1, 0, 1]])
    stump = sqltree.DecisionTreeClassifier(features=["x"], min_samples_split=9).fit(rows, "bad")
    fail_each_step(
        lambda: path.write_text("old"), lambda: stump.report(rows, path), path.read_text, DISK_ERROR
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout", "options", "error"),
    [
        ("scored.parquet", {}, {}, DISK_ERROR),
        ("scored.csv", {}, {"for_spreadsheet": True}, DISK_ERROR),
        ("scored/", {}, {}, DISK_ERROR),
        ("scored/", BY_DAY, {"mode": "replace"}, DISK_ERROR),
        ("scored/", BY_DAY, {"mode": "append"}, DISK_ERROR),
        ("scored/", BY_DAY, {"mode": "update"}, DISK_ERROR),
        ("scored/", BY_DAY, {"mode": "update"}, KeyboardInterrupt()),
    ],
    ids=repr,
)
def test_files_and_directories(tree, local_steps, tmp_path, name, layout, options, error):
    tree.predict_to(OLD, f"{tmp_path}/{name}", **layout)
    (out := tmp_path / "out").mkdir()

    def reset():
        shutil.rmtree(out)
        out.mkdir()
        (shutil.copytree if name.endswith("/") else shutil.copy)(tmp_path / name, out / name)

    def write():
        tree.predict_to(NEW, f"{out}/{name}", **layout, **options)

    fail_each_step(reset, write, lambda: on_disk(out / name), error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout", "options"),
    [
        ("scored.parquet", {}, {}),
        ("scored/", BY_DAY, {}),
        ("scored/", BY_DAY, {"mode": "append"}),
        ("scored/", BY_DAY, {"mode": "update"}),
    ],
    ids=repr,
)
def test_s3(tree, s3, monkeypatch, name, layout, options):
    """A store cannot undo a deletion, so a failure there leaves every new row, and no marker."""
    connect = object_stores.connect
    monkeypatch.setattr(object_stores, "connect", lambda *where: WatchedStore(connect(*where)))
    watch_methods(monkeypatch, pyarrow.fs, "copy_files")
    tree.predict_to(OLD, f"{s3.url}/{name}", **layout)
    old, marker = s3.contents(), ("scored", b"")

    def reset():
        s3.filesystem.delete_dir_contents(s3.name)
        for key, content in old.items():
            s3.put(key, content)

    def write():
        tree.predict_to(NEW, f"{s3.url}/{name}", **layout, **options)

    def is_unfinished(found, new):
        return options.get("mode") != "append" and list(new - found) == [marker]

    fail_each_step(reset, write, lambda: contents_of(s3.contents()), DISK_ERROR, is_unfinished)


@pytest.mark.slow
@pytest.mark.parametrize("options", TABLE_MODES, ids=str)
def test_a_duckdb_table(tree, local_steps, tmp_path, options):
    first, path = tmp_path / "first.duckdb", tmp_path / "bank.duckdb"
    tree.predict_to(OLD, sqltree.source(first, table="scored"))

    def write():
        tree.predict_to(NEW, sqltree.source(path, table="scored"), leaf=True, **options)

    def read():
        with duckdb.connect(path, read_only=True) as connection:
            return connection.sql("FROM scored ORDER BY ALL").fetchall()

    fail_each_step(lambda: shutil.copy(first, path), write, read, DISK_ERROR)


@pytest.mark.slow
@pytest.mark.parametrize("options", TABLE_MODES, ids=str)
def test_a_postgres_table(tree, local_steps, postgres, monkeypatch, options):
    from adbc_driver_manager import dbapi

    watch_methods(monkeypatch, dbapi.Cursor, "execute", "executemany", "adbc_ingest")
    watch_methods(monkeypatch, dbapi.Connection, "commit")
    postgres.connection.prepare_threshold = None  # since the table's columns change
    table = sqltree.source(postgres.url, table="scored")

    def reset():
        postgres.run("DROP TABLE IF EXISTS scored")
        tree.predict_to(OLD, table)

    def write():
        tree.predict_to(NEW, table, leaf=True, **options)

    fail_each_step(reset, write, lambda: postgres.run("TABLE scored ORDER BY id, x"), DISK_ERROR)


def test_the_old_files_stay_on_disk_if_they_cannot_be_put_back(tree, tmp_path, monkeypatch):
    out = tmp_path / "scored"
    tree.predict_to(OLD, out, **BY_DAY)
    before = {part.name for part in out.rglob("*") if is_part(part)}
    rename = type(out).rename

    def only_away(source, target):
        if target == out:
            raise DISK_ERROR
        return rename(source, target)

    monkeypatch.setattr(type(out), "rename", only_away)
    with pytest.raises(sqltree.InputError, match=r"old files are in '.*\.sqltree-old-"):
        tree.predict_to(NEW, out, **BY_DAY)
    assert {part.name for part in tmp_path.rglob("*") if is_part(part)} == before
