import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from sqltree.cli import app


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """The table in data.parquet, in a working directory of the test's own."""
    monkeypatch.chdir(tmp_path)
    rows = range(60)
    table = pa.table(
        {
            "x": [None if row % 11 == 0 else row for row in rows],
            "code": [row % 4 for row in rows],
            "city, state": ["abc"[row % 3] for row in rows],
            "w": [1.0 + row % 5 for row in rows],
            "amount": [row * 1.5 + row % 3 for row in rows],
            "bad": [int(row > 40 or row % 4 == 1) for row in rows],
        }
    )
    pq.write_table(table, "data.parquet")
    return table


@pytest.fixture
def invoke():
    """Runs a command in this process, which is quick, and returns what it printed."""

    def invoke(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


@pytest.fixture
def start():
    """Starts a command in a process of its own, as a shell would."""
    processes = []

    def start(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [sys.executable, "-m", "sqltree", *arguments]
        processes.append(subprocess.Popen(command, **pipes, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
