"""What a shell sees: the two streams, the exit status and the files left behind."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree import DecisionTreeClassifier

TRAIN = "train data.parquet --out model.json"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} --target BAD", "did you mean 'bad'?"),
        (f"{TRAIN} --target [/red]", "'[/red]' is not a column"),
        (f"{TRAIN} --target bad --max-depth 0", "max_depth must be"),
        ("train absent/*.parquet --target bad --out model.json", "matches no file"),
        ("show data.parquet", "data.parquet"),
    ],
)
def test_a_mistake_is_one_line_on_standard_error(start, tmp_path, command, message):
    process = start(*command.split())
    [line] = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert line.startswith("error: ")
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["data.parquet"]


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--max-bins", "[/many]"), ("--features", ""), ("--exclude", "a\nb"), ("--exclude", '"x')],
)
def test_a_malformed_flag_is_a_usage_error(start, flag, value):
    process = start(*TRAIN.split(), "--target", "bad", flag, value)
    last_line = process.communicate()[1].splitlines()[-1]
    assert flag in last_line
    assert last_line.endswith(f"got {value!r}")
    assert process.returncode == 2


def test_a_warning_is_one_line(start, table):
    pq.write_table(table.append_column("tags", [[[1]] * len(table)]), "data.parquet")
    process = start(*TRAIN.split(), "--target", "bad")
    [line] = process.communicate()[1].splitlines()
    assert process.returncode == 0
    assert line.startswith("warning: ")
    assert "'tags'" in line


def test_a_closed_pipe_is_quiet(start, table):
    DecisionTreeClassifier().fit(table, "bad").save("model.json")
    process = start("show", "model.json")
    process.stdout.close()
    assert process.stderr.read() == ""


def test_sql_is_utf8_in_any_locale(start):
    table = pa.table({"x": [1, 2], "y": ["東京", "Zürich"]})
    DecisionTreeClassifier().fit(table, "y").save("model.json")
    process = start("export", "model.json", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "'東京'" in process.communicate()[0]


def test_ctrl_c_stops_a_fit_and_leaves_nothing(start):
    noise = np.random.default_rng(0).random((6, 300_000))
    pq.write_table(pa.table(list(noise), names=list("abcdey")), "data.parquet")
    flags = "--target y --max-depth none --max-bins none --temp-directory ."
    process = start(*f"{TRAIN} {flags}".split())
    assert "regression" in process.stdout.readline()
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=10) == ("", "")
    assert process.returncode == 130
    assert list(Path().iterdir()) == [Path("data.parquet")]
