"""DuckDB's bytes from executor processes and over Spark Connect. Each runs in its own process."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from tests.support.engines.base import driver

SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
FLAGS = [word for key, value in SETTINGS.items() for word in ("--conf", f"{key}={value}")]
PATIENCE = 300

pytestmark = pytest.mark.long

LOSING_AN_EXECUTOR = """
import logging, os, sys, time
import psutil, sqltree
from pyspark.sql import SparkSession

def executors():
    children = psutil.Process(os.getppid()).children(recursive=True)
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "--executor-id" in child.cmdline()]

spark = SparkSession.builder.getOrCreate()
while spark._jsc.sc().getExecutorIds().size() < 2:
    time.sleep(0.1)

class Ender(logging.Handler):
    seen = 0

    def emit(self, record):
        if sys.argv[2] in record.getMessage():
            self.seen += 1
            # First one, and later all, so that a checkpoint is certain to be lost.
            for executor in executors()[: {1: 1, 3: None}.get(self.seen, 0)]:
                executor.kill()

logging.getLogger("sqltree.sql").addHandler(ender := Ender())
logging.getLogger("sqltree.sql").setLevel(logging.DEBUG)
frame = spark.read.parquet("rows").repartition(4)
sqltree.load("duckdb.json").set_params(backend=sys.argv[1]).fit(frame, "y").save("spark.json")
assert ender.seen > 3
"""

OVER_CONNECT = """
import sys
import sqltree, sqltree.engines.spark.database
from pyspark.sql import SparkSession

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
spark.conf.set("spark.sql.ansi.enabled", "false")
before = spark.conf.getAll
# Only the caller's own settings let this frame be resolved and run.
frame = spark.read.parquet("rows").where("CAST(KIND AS INT) IS NULL")
model = sqltree.DecisionTreeClassifier(max_depth=3).fit(frame, "y")
model.save("spark.json")
expected = model.predict("rows").tolist()
model.set_params(backend="spark").predict_to("rows", "scored.parquet")
assert [row.prediction for row in spark.read.parquet("scored.parquet").collect()] == expected
assert sorted(row[0] for row in frame.select(model.to_spark()).collect()) == sorted(expected)

sqltree.engines.spark.database._MAX_FETCHED_BYTES = 20_000  # so that a sample comes in parts
boosted = sqltree.GradientBoostingClassifier(n_estimators=3, max_samples=0.3, learning_rate=0.5)
assert boosted.fit(frame, "y").model_ == boosted.fit("rows", "y").model_
assert spark.conf.getAll == before and not spark.catalog.listTables()
"""


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """The command that submits to a Spark whose home, where workers write, is temporary."""
    installed = Path(driver("pyspark").__file__).parent
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    (home := tmp_path / "home").mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(installed / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARK_HOME", str(home))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(Path(sqltree.__file__).parents[1]), prepend=os.pathsep)
    return [home / "bin" / "spark-submit", *FLAGS]


@pytest.fixture
def expected(tmp_path):
    """The bytes of DuckDB's model of the files in `rows`."""
    random = np.random.default_rng(0)
    x, kind = random.normal(size=2000), random.choice(list("abcd"), 2000)
    table = pa.table({"x": x, "kind": kind, "y": x + (kind == "b") > random.normal(size=2000)})
    (tmp_path / "rows").mkdir()
    pq.write_table(table[:500], tmp_path / "rows" / "0.parquet")
    pq.write_table(table[500:], tmp_path / "rows" / "1.parquet")
    sqltree.DecisionTreeClassifier(max_depth=3).fit(table, "y").save(tmp_path / "duckdb.json")
    return (tmp_path / "duckdb.json").read_bytes()


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def test_a_cluster_that_loses_an_executor(submit, expected):
    Path("fit.py").write_text(LOSING_AN_EXECUTOR)
    run(*submit, "--master", "local-cluster[2,1,1024]", "fit.py", "auto", "finalists")
    assert Path("spark.json").read_bytes() == expected


def test_boosting_rebuilds_the_scores_that_its_executors_held(submit, expected):
    """They end just before a sample is fetched."""
    sampled = {"max_samples": 0.3, "learning_rate": 0.5, "n_estimators": 7}
    boosted = sqltree.GradientBoostingClassifier(max_depth=2, max_bins=16, **sampled)
    boosted.fit("rows", "y").save("duckdb.json")
    Path("fit.py").write_text(LOSING_AN_EXECUTOR)
    run(*submit, "--master", "local-cluster[2,1,1024]", "fit.py", "auto", "WHERE taken")
    assert Path("spark.json").read_bytes() == Path("duckdb.json").read_bytes()


def test_an_ensemble_outlives_its_executors_with_a_checkpoint_directory(submit, expected, tmp_path):
    boosted = sqltree.GradientBoostingClassifier(n_estimators=2, max_depth=2, max_bins=16)
    boosted.fit("rows", "y").save("duckdb.json")
    Path("fit.py").write_text(LOSING_AN_EXECUTOR)
    directory = f"spark.checkpoint.dir={tmp_path / 'checkpoints'}"
    cluster = ["--master", "local-cluster[2,1,1024]", "--conf", directory]
    run(*submit, *cluster, "fit.py", "spark", "finalists")
    assert Path("spark.json").read_bytes() == Path("duckdb.json").read_bytes()


def test_the_command_line_starts_a_session_and_says_little(submit, expected):
    train = ["train", "rows", "--target", "y", "--max-depth", "3", "--out", "spark.json"]
    result = run(sys.executable, "-m", "sqltree", *train, "--backend", "spark")
    assert Path("spark.json").read_bytes() == expected
    assert "Exception" not in result.stderr
    assert not Path("spark-warehouse").exists()


def test_spark_connect(submit, expected):
    driver("grpc")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = [
        *submit,
        *("--master", "local[1]"),
        *("--conf", f"spark.connect.grpc.binding.address={host}"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
    ]
    log = Path("server.log")
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while "Spark Connect server started" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            run(sys.executable, "-c", OVER_CONNECT, f"sc://{host}:{port}")
        finally:
            server.terminate()
    assert Path("spark.json").read_bytes() == expected
