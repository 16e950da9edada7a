"""Runs the real dbt, whose environment has dbt-duckdb and sqltree."""

import os
import subprocess

import pytest


def run_dbt(command, project):
    if "SQLTREE_TEST_DBT" not in os.environ:
        pytest.skip("SQLTREE_TEST_DBT names no dbt executable; see docs/testing.md")
    result = subprocess.run(
        [os.environ["SQLTREE_TEST_DBT"], command, "--profiles-dir", "."],
        cwd=project,
        env=os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stdout + result.stderr
