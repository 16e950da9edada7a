"""The examples, and the code in the README, run as a reader would run them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.shared import shared_data

CHECKOUT = Path(__file__).parent.parent
EXAMPLES = CHECKOUT / "examples"


def run(*command, cwd):
    result = subprocess.run(
        [sys.executable, *command], cwd=cwd, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_quick_start_learns_its_loans_and_leaves_no_file(tmp_path):
    output = run(EXAMPLES / "quickstart.py", cwd=tmp_path)
    for test in ("income <= ", "purpose in {", "opened <= 202", "CASE"):
        assert test in output
    cells = re.findall(r"│ (true|false) +│ (true|false) +│ +(\d+) │", output)
    assert sum(int(loans) for actual, predicted, loans in cells if actual == predicted) > 4_500
    assert not list(tmp_path.iterdir())


def test_the_python_in_the_readme_runs(tmp_path):
    make_loans = runpy.run_path(EXAMPLES / "quickstart.py")["make_loans"]
    (tmp_path / "loans").mkdir()
    pq.write_table(make_loans(500, seed=0), tmp_path / "loans" / "2024.parquet")
    [code] = re.findall(r"```python\n(.*?)```", (CHECKOUT / "README.md").read_text("utf-8"), re.S)
    assert "CASE" in run("-c", code, cwd=tmp_path)
    assert pq.read_metadata(tmp_path / "scored.parquet").num_rows == 500


def test_the_benchmark_reports_one_model_under_either_memory_limit(tmp_path):
    flags = "--rows 500 --repeats 1 --shapes regression --contenders sqltree sqltree-256MB"
    output = run(EXAMPLES / "benchmarks" / "run.py", "--tables", ".", *flags.split(), cwd=tmp_path)
    unlimited, limited = re.findall(r"\| ([0-9a-f]{12}) \|$", output, re.M)
    assert unlimited == limited
    assert output.count("| RMSE ") == 2


def figures(output, label):
    return [float(figure) for figure in re.findall(rf"{label} (\d\.\d+)", output)]


def test_heart_disease(tmp_path):
    output = run(EXAMPLES / "heart_disease.py", shared_data("cardio_train.csv"), cwd=tmp_path)
    assert figures(output, ": accuracy") == pytest.approx([0.73, 0.73], abs=0.012)
    assert "The same model on both: True" in output
    assert (tmp_path / "heart_disease.png").stat().st_size > 10_000


def test_california_housing(tmp_path):
    data = shared_data("california_housing.parquet")
    output = run(EXAMPLES / "california_housing.py", data, "--folds", "3", cwd=tmp_path)
    theirs, plain, with_sums = figures(output, "MSE")
    assert plain == pytest.approx(theirs, abs=0.002)
    assert with_sums < plain - 0.05
    assert (tmp_path / "california.png").stat().st_size > 10_000


def test_home_equity(tmp_path):
    output = run(EXAMPLES / "home_equity.py", shared_data("hmeq.csv"), "--folds", "2", cwd=tmp_path)
    pure, pruned, theirs = figures(output, "AUC")
    assert pruned > pure
    assert pruned == pytest.approx(theirs, abs=0.03)
    assert "on 1,192 of 1,192 rows" in output


def test_the_tutorial_s_commands_run(tmp_path):
    for name in ("loans.csv", "later-loans.csv"):
        lines = shared_data("hmeq.csv").read_text("utf-8").splitlines(keepends=True)
        (tmp_path / name).write_text("".join(lines[::15]), "utf-8")
    tutorial = (CHECKOUT / "docs" / "tutorial.md").read_text("utf-8")
    commands = re.findall(r"^sqltree .*", tutorial, re.M)
    outputs = [run("-m", *command.split(), cwd=tmp_path) for command in commands]
    assert "CREATE VIEW" in outputs[-1]
    assert (tmp_path / "tree.svg").exists()
