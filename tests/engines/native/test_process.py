"""The native engine among threads, processes, signals and a missing compiler."""

import itertools
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.engines.native import budgets, explainers, shapley, tree_rows
from sqltree.model.format import dumps
from tests.support.ensembles import fit, noisy_table

TABLE = noisy_table(2_000, 2)


def fitted(**parameters):
    return fit("GradientBoosting", TABLE, **parameters).model_


def run(script, **environment):
    command = [sys.executable, "-W", "always", "-c", script]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("estimator", "backend", "searches_in_sql"),
    [
        (sqltree.DecisionTreeClassifier(max_depth=1), "auto", True),
        (sqltree.DecisionTreeClassifier(max_depth=1), "native", False),
        (sqltree.RandomForestClassifier(n_estimators=1, max_depth=1), "auto", False),
        (sqltree.GradientBoostingClassifier(n_estimators=1, max_depth=1), "auto", False),
        (sqltree.GradientBoostingClassifier(n_estimators=1, max_depth=1), "duckdb", True),
    ],
)
def test_what_runs_as_sql(estimator, backend, searches_in_sql, caplog):
    with caplog.at_level(logging.DEBUG, logger="sqltree.sql"):
        estimator.set_params(backend=backend).fit(TABLE, "y")
    assert ("missing_left" in caplog.text) == searches_in_sql


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        models = set(pool.map(lambda _: dumps(fitted()), range(8)))
    assert models == {dumps(fitted())}


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_in_a_child_after_one_in_the_parent(start):
    expected = fitted()
    estimator = sqltree.GradientBoostingClassifier(n_estimators=3, max_depth=2, exclude=["w"])
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        assert pool.submit(estimator.fit, TABLE, "y").result(timeout=120).model_ == expected


def test_ctrl_c_stops_the_threads_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "MAX_BLOCK_ROWS", 100)
    monkeypatch.setattr(budgets.Budgets, "row_bytes", 0)
    count, files = tree_rows.NativeTreeRows.count, []

    def interrupted(*arguments):
        if not files:
            files.extend(tmp_path.rglob("block*"))
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        count(*arguments)

    monkeypatch.setattr(tree_rows.NativeTreeRows, "count", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted(n_estimators=100_000, threads=3, temp_directory=tmp_path)
    assert files
    assert not list(tmp_path.iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("sqltree")]


@pytest.mark.slow
def test_ctrl_c_stops_the_first_compilation(tmp_path):
    pq.write_table(TABLE, data := tmp_path / "data.parquet")
    command = [sys.executable, "-m", "sqltree", "train", data, "--target", "y"]
    command += ["--model", "forest", "--out", tmp_path / "model.json"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.rglob("*.nbc")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        compiled = len(list(tmp_path.rglob("*.nbc")))
        _, errors = process.communicate()
    assert (process.returncode, errors.strip()) == (130, "")
    assert len(list(tmp_path.rglob("*.nbc"))) <= compiled + 1


def test_ctrl_c_stops_the_reasons_early(backend, tmp_path, monkeypatch):
    forest = fit("RandomForest", TABLE).set_params(backend=backend)
    monkeypatch.setattr(explainers, "_MAX_BLOCK_ROWS", 1)
    add_contributions, blocks = shapley.add_contributions, itertools.count()

    def slowly(*arguments):
        if next(blocks) == 10:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.01)
        add_contributions(*arguments)

    monkeypatch.setattr(shapley, "add_contributions", slowly)
    with pytest.raises(KeyboardInterrupt):
        forest.predict_to(TABLE, tmp_path / "scores.parquet", reasons=1, label=1)
    assert next(blocks) < len(TABLE) / 2
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_with_the_compiler_turned_off_auto_uses_sql():
    result = run(
        "import sqltree\n"
        "forest = sqltree.RandomForestRegressor(n_estimators=1, bootstrap=False)\n"
        "forest.set_params(min_samples_leaf=1, leaf_smoothing=0).fit([[1], [2]], [0, 2])\n"
        "print(forest.predict([[1], [2]]), forest.contributions([[2]]))\n"
        "forest.set_params(backend='native').fit([[1], [2]], [0, 1])",
        NUMBA_DISABLE_JIT="1",
    )
    assert result.stdout == "[0. 2.] [[1. 1.]]\n"
    assert result.stderr.count("ensembles run in SQL") == 1
    assert "EngineError: backend 'native' needs Numba's compiler" in result.stderr


@pytest.mark.slow
def test_without_numba_auto_uses_sql_and_says_so_once():
    result = run(
        "import sys; sys.modules['numba'] = None; import sqltree\n"
        "forest = sqltree.RandomForestClassifier(n_estimators=1, bootstrap=False)\n"
        "for _ in range(2): print(forest.fit([[1], [2]], [0, 1]).predict([[1], [2]]))\n"
        "forest.set_params(backend='native').fit([[1], [2]], [0, 1])"
    )
    assert result.stdout == "[0 1]\n" * 2
    assert result.stderr.count("ensembles run in SQL") == 1
    assert "EngineError: backend 'native' needs Numba" in result.stderr


@pytest.mark.slow
def test_a_kernel_in_a_read_only_folder_is_compiled_once_and_announced(tmp_path):
    (tmp_path / "loops.py").write_text(
        "from sqltree.engines.native.jit import kernel\n"
        "@kernel('i8(i8)')\n"
        "def double(x): return 2 * x\n"
    )
    (tmp_path / "__pycache__").touch()  # which blocks the folder for root too
    script = (
        f"import sys; sys.path.append({str(tmp_path)!r})\n"
        "from sqltree.engines.native.jit import announcing_compilation\n"
        "with announcing_compilation(lambda: print('compiling')): import loops\n"
        "print(loops.double(21))"
    )
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert [run(script, **home).stdout for _ in range(2)] == ["compiling\n42\n", "42\n"]
    nowhere = dict.fromkeys(home, str(tmp_path / "__pycache__"))
    assert run(script, **nowhere).stdout == "compiling\n42\n"
