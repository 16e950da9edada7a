import os
import signal
import threading
import time

import polars as pl
import pytest

from sqltree import EngineError, SqltreeWarning
from sqltree.backends.polars.session import Session
from sqltree.backends.resources import Resources

ROWS = pl.LazyFrame({"x": [1, 2]})


def test_a_sink_writes_what_its_suffix_says(tmp_path):
    with Session(Resources(temp_directory=tmp_path)) as session:
        parquet, ipc = session.directory / "a.parquet", session.directory / "a.arrow"
        session.sink(ROWS, parquet, compression="uncompressed")
        session.sink(ROWS, ipc)
        frames = session.collect_all([pl.scan_parquet(parquet), pl.scan_ipc(ipc)])
    assert [frame["x"].to_list() for frame in frames] == [[1, 2], [1, 2]]
    assert not list(tmp_path.iterdir())


def test_a_failure_is_ours_and_leaves_nothing(tmp_path):
    resources = Resources(temp_directory=tmp_path)
    with pytest.raises(EngineError, match="Polars failed"), Session(resources) as session:
        session.collect(ROWS.select("absent"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("setting", "value"), [("memory_limit", 10**8), ("threads", pl.thread_pool_size() + 1)]
)
def test_a_setting_that_cannot_be_honoured_is_reported(setting, value):
    with pytest.warns(SqltreeWarning, match=setting), Session(Resources(**{setting: value})):
        pass


@pytest.mark.filterwarnings("error")
def test_the_threads_of_the_pool_are_honoured():
    with Session(Resources(threads=pl.thread_pool_size())):
        pass


@pytest.mark.parametrize(
    "run",
    [
        lambda session, query: session.collect(query),
        lambda session, query: session.sink(query, session.directory / "a.parquet"),
    ],
    ids=["collect", "sink"],
)
def test_ctrl_c_stops_the_work(tmp_path, run):
    numbers = pl.LazyFrame({"x": range(200_000)})
    endless = numbers.join(numbers, how="cross").select((pl.col("x") * pl.col("x_right")).sum())
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt), Session(Resources(temp_directory=tmp_path)) as session:
        timer.start()
        run(session, endless)
    assert time.monotonic() - started < 2.2
    assert not list(tmp_path.iterdir())
    time.sleep(0.2)
    busy = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - busy < 0.05
