"""The examples, and the code in the README and the task pages, run as a reader would run them."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import sqltree
from tests.support.dbt import run_dbt
from tests.support.shared import shared_data

CHECKOUT = Path(__file__).parent.parent
EXAMPLES = CHECKOUT / "examples"


def run(*command, cwd):
    result = subprocess.run(
        [sys.executable, *command], cwd=cwd, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_shell(arguments, cwd):
    """With this environment's `sqltree` first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", *arguments],
        cwd=cwd,
        env=os.environ | {"PATH": path},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    return result


def test_the_quick_start_learns_its_loans_and_leaves_no_file(tmp_path):
    output = run(EXAMPLES / "quickstart.py", cwd=tmp_path)
    for test in ("income <= ", "purpose in {", "opened <= 202", "CASE"):
        assert test in output
    cells = re.findall(r"│ (true|false) +│ (true|false) +│ +(\d+) │", output)
    assert sum(int(loans) for actual, predicted, loans in cells if actual == predicted) > 4_500
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_benchmark_reports_one_model_under_either_memory_limit(tmp_path):
    flags = "tree-regression-1M --rows 500 --repeats 1 --contenders sqltree sqltree-256MB"
    output = run(EXAMPLES / "benchmarks" / "run.py", *flags.split(), "--tables", ".", cwd=tmp_path)
    unlimited, limited = re.findall(r"\| ([0-9a-f]{12}) \|$", output, re.M)
    assert unlimited == limited
    assert output.count("| RMSE ") == 2


def figures(output, label):
    return [float(figure) for figure in re.findall(rf"{label} (\d\.\d+)", output)]


@pytest.mark.slow
def test_heart_disease(tmp_path):
    output = run(EXAMPLES / "heart_disease.py", shared_data("cardio_train.csv"), cwd=tmp_path)
    assert figures(output, ": accuracy") == pytest.approx([0.73, 0.73], abs=0.012)
    assert "The same model on both: True" in output
    assert (tmp_path / "heart_disease.png").stat().st_size > 10_000


@pytest.mark.long
def test_california_housing(tmp_path):
    data = shared_data("california_housing.parquet")
    output = run(EXAMPLES / "california_housing.py", data, "--folds", "3", cwd=tmp_path)
    theirs, plain, with_sums = figures(output, "MSE")
    assert plain == pytest.approx(theirs, abs=0.002)
    assert with_sums < plain - 0.05
    assert (tmp_path / "california.png").stat().st_size > 10_000


@pytest.mark.slow
def test_home_equity(tmp_path):
    output = run(EXAMPLES / "home_equity.py", shared_data("hmeq.csv"), "--folds", "2", cwd=tmp_path)
    pure, pruned, theirs = figures(output, "AUC")
    assert pruned > pure
    assert pruned == pytest.approx(theirs, abs=0.03)
    assert "on 1,192 of 1,192 rows" in output


@pytest.mark.slow
def test_insurance_claims(tmp_path):
    output = run(EXAMPLES / "insurance_claims.py", "--rows", "50000", cwd=tmp_path)
    regions = re.findall(r"premium +(\d+), cost +(\d+)", output)
    assert [int(premium) / int(cost) for premium, cost in regions] == pytest.approx(
        [1] * 4, abs=0.1
    )
    assert int(output.split()[-1]) > 0


def test_from_a_delta_table_on_s3_to_partitions(tmp_path, s3):
    pytest.importorskip("deltalake", reason="it needs the extra `stores`")
    output = run(EXAMPLES / "delta_on_s3.py", f"{s3.url}/demo", cwd=tmp_path)
    [auc] = figures(output, "AUC")
    assert auc > 0.8
    scored = ds.dataset(f"{s3.name}/demo/scored", filesystem=s3.filesystem, partitioning="hive")
    assert scored.partitioning.schema.names == ["year"]
    assert sorted(scored.to_table()["id"].to_pylist()) == list(range(1_000, 10_000))
    assert "demo/model.json" in s3.contents()
    assert not list(tmp_path.iterdir())


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text("utf-8"), re.S)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    printed = {}
    for block in blocks("console", "docs/tutorial.md"):
        command, shown = block.removeprefix("$ ").split("\n", 1)
        program, *arguments = shlex.split(command)
        start = {"python": [], "sqltree": ["-m", "sqltree"]}[program]
        printed[arguments[0]] = run(*start, *arguments, cwd=tmp_path)
        assert printed[arguments[0]] == shown, command
    assert (tmp_path / "tree.png").exists()
    [code] = blocks("python", "docs/tutorial.md")
    assert run("-c", code, cwd=tmp_path) == printed["evaluate"] + printed["export"]


def write_loans(tmp_path):
    loans = runpy.run_path(EXAMPLES / "quickstart.py")["make_loans"](300, seed=0)
    for directory in ("loans", "scratch"):
        (tmp_path / directory).mkdir()
    pq.write_table(loans, tmp_path / "loans" / "2024.parquet")
    for name in ("loans.csv", "new_loans.csv"):
        pyarrow.csv.write_csv(loans, tmp_path / name)


@pytest.mark.slow
def test_the_python_in_the_readme_and_the_task_pages_runs(tmp_path):
    write_loans(tmp_path)
    pages = ["README.md", "docs/large-data.md", "docs/ensembles.md", "docs/evaluating.md"]
    pages += ["docs/explaining.md", "docs/importing.md", "docs/losses.md"]
    code = "".join(block for page in pages for block in blocks("python", page))
    assert "CASE" in run("-c", code, cwd=tmp_path)
    assert pq.read_metadata(tmp_path / "scored.parquet").num_rows == 300


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_page_on_other_tools_prunes_logs_and_plots(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tmp_path.as_uri() + "/runs")
    pytest.importorskip("matplotlib").use("agg")
    for module in ("mlflow", "optuna", "shap"):
        pytest.importorskip(module, reason="it needs the extra `tools`")
    write_loans(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(blocks("python", "docs/tools.md")), names)
    assert {trial.state.name for trial in names["study"].trials} == {"COMPLETE", "PRUNED"}
    model, mlflow = names["model"], names["mlflow"]
    rows = pyarrow.csv.read_csv("new_loans.csv").to_pandas()
    for load in (mlflow.sklearn.load_model, mlflow.pyfunc.load_model):
        assert (
            load(names["logged"].model_uri).predict(rows).tolist() == model.predict(rows).tolist()
        )
    first = names["explanation"][0]
    assert first.feature_names == model.feature_names_in_.tolist()
    assert first.base_values + first.values.sum() == pytest.approx(model.decision_function(rows)[0])
    sys.modules["matplotlib.pyplot"].close("all")


# Spark's example needs a session with a table, and the other two pages have no Python.
REFERENCE_PAGES = sorted(
    path.name
    for path in (CHECKOUT / "docs" / "reference").glob("*.md")
    if path.stem not in ("spark", "api", "limits")
)


@pytest.mark.slow
@pytest.mark.parametrize("page", REFERENCE_PAGES)
def test_a_reference_page_leads_with_an_example_that_runs(page, tmp_path, monkeypatch):
    write_loans(tmp_path)
    monkeypatch.chdir(tmp_path)
    text = (CHECKOUT / "docs" / "reference" / page).read_text("utf-8")
    language, example = re.match(r"# [^\n]*\n\n```(\w+)\n(.*?)```", text, re.S).groups()
    if language == "python":
        exec(example, {})
    else:
        for command in example.splitlines():
            run("-m", *shlex.split(command), cwd=tmp_path)


@pytest.mark.slow
def test_the_commands_in_the_page_on_running_from_sql_run(tmp_path):
    run(EXAMPLES / "make_loans.py", cwd=tmp_path)
    printed = run_shell(["-ec", "".join(blocks("sh", "docs/operating.md"))], tmp_path).stdout
    assert re.findall(r"^ +(\d) +0\.\d+ +true$", printed, re.M) == ["1"]


def test_the_python_in_the_page_on_lakes_runs(tmp_path, s3):
    deltalake = pytest.importorskip("deltalake", reason="it needs the extra `stores`")
    loans = runpy.run_path(EXAMPLES / "quickstart.py")["make_loans"](300, seed=0)
    loans = loans.append_column("id", [range(300)])
    s3.write("loans/2024.parquet", loans)
    deltalake.write_deltalake(
        f"{s3.url}/delta/loans", loans, storage_options={"allow_http": "true"}
    )
    pq.write_table(
        loans.group_by("purpose").aggregate([("id", "min")]), tmp_path / "branches.parquet"
    )
    with duckdb.connect(tmp_path / "bank.duckdb") as bank:
        bank.from_arrow(loans).create("loans")
    run("-c", "".join(blocks("python", "docs/lakes.md")).replace("s3://lake", s3.url), cwd=tmp_path)
    assert "scored/_SUCCESS" in s3.contents()
    with duckdb.connect(tmp_path / "bank.duckdb") as bank:
        assert len(bank.table("scored")) == 300 - loans["purpose"].null_count


def test_one_command_redraws_every_image(tmp_path):
    run(EXAMPLES / "draw_images.py", "--out", ".", cwd=tmp_path)
    images = {path.name for path in (CHECKOUT / "docs" / "images").iterdir()}
    assert {path.name for path in tmp_path.iterdir()} == images - {"report.png"}  # needs --hmeq


@pytest.mark.slow
def test_from_a_join_in_postgres_to_a_scored_table_there(tmp_path, hosts):
    host = hosts("postgres")
    output = run(EXAMPLES / "inside_postgres.py", host.url, cwd=tmp_path)
    [auc] = figures(output, "AUC")
    assert auc > 0.75
    assert host.engine.run("SELECT count(DISTINCT id) FROM example_scored") == [(10_000,)]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_python_in_the_page_on_warehouses_runs(tmp_path, hosts):
    host = hosts("postgres")
    loans = runpy.run_path(EXAMPLES / "quickstart.py")["make_loans"](300, seed=0)
    host.engine.run("DROP TABLE IF EXISTS scored")  # tests of exports leave one
    host.engine.load("loans", loans.append_column("id", [range(300)]))
    code = blocks("python", "docs/warehouses.md")[0].replace("postgresql://me@db/bank", host.url)
    run("-c", code, cwd=tmp_path)
    assert host.engine.run("SELECT count(*) FROM scored") == [(300,)]
    host.engine.run("DROP TABLE loans, scored")


@pytest.mark.slow
def test_a_models_whole_life_in_sql_and_shell(tmp_path):
    result = run_shell([EXAMPLES / "lifecycle" / "run.sh"], tmp_path)
    trained, rolled_back = result.stdout.split("drift exited with 4")
    assert re.findall(r"^ +(\d) +0\.\d+ +(\w+)$", trained, re.M) == [
        ("1", "false"),
        ("2", "false"),
        ("3", "true"),
    ]
    assert "not deployed, since auc>=current-0.005 is not met" in result.stderr
    assert "reason_1" in trained and "see 'income'" in result.stderr
    assert re.findall(r"^ +(\d) +true$", rolled_back, re.M) == ["1"]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_dbt_project_trains_and_scores_and_a_python_model_can_register(tmp_path):
    shutil.copytree(EXAMPLES / "dbt", tmp_path, dirs_exist_ok=True)
    (tmp_path / "models" / "in_python.py").write_text(
        "import sqltree\n"
        "def model(dbt, session):\n"
        "    tree = sqltree.DecisionTreeClassifier().fit(dbt.ref('closed_loans'), 'defaulted')\n"
        "    tree.register(session, 'by_python')\n"
        "    return session.sql('SELECT by_python(l) AS bad FROM closed_loans l')\n"
    )
    for _ in range(2):
        run_dbt("build", tmp_path)
    with duckdb.connect(tmp_path / "bank.duckdb") as bank:
        versions = bank.sql("SELECT version, deployed FROM sqltree_history('risk')").fetchall()
        assert versions == [(1, False), (2, True)]
        scored = bank.sql("FROM scored_loans JOIN loans USING (id)").to_arrow_table()
        expected = sqltree.load_from(bank, "risk").predict_proba(scored)[:, 1]
        assert len(scored) == 1_000 and scored["probability"].to_pylist() == pytest.approx(expected)
        assert len(bank.sql("SELECT by_python(l) FROM loans l")) == 10_000
