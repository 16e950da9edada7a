"""Runs Polars queries, translates their failures, and owns the scratch directory."""

import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl

from sqltree.engines.resources import NO_SPACE, Resources, disk_full
from sqltree.errors import EngineError, ResourceError, SqltreeError, warn
from sqltree.storage.library_errors import summary

_Result = TypeVar("_Result")

_DEFAULT_MEMORY = 1000**3
_SIGNAL_SECONDS = 0.05
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, MemoryError)


class PolarsSession:
    """A context manager. Its private scratch `directory` is deleted on exit."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.memory_bytes = resources.memory_limit or _DEFAULT_MEMORY
        """The memory that chunks and batches are sized for. Polars itself enforces no limit."""
        self.threads = _start_threads()
        self._report_unhonoured()

    def __enter__(self) -> Self:
        self._scratch = self._resources.scratch_directory()
        self.directory = Path(self._scratch.name)
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        return self.run(lambda: query.collect(engine="streaming"))

    def sink(self, query: pl.LazyFrame, path: Path, **options: Any) -> None:
        """Stream rows to a Parquet file if that is the path's suffix, or else to Arrow IPC."""
        write = query.sink_parquet if path.suffix == ".parquet" else query.sink_ipc
        self.run(lambda: write(path, engine="streaming", **options))

    def run(self, query: Callable[[], _Result]) -> _Result:
        """Call into Polars, and translate its failures."""
        try:
            return query()
        except KeyboardInterrupt:
            # Polars raises its own KeyboardInterrupt and leaves Python's pending. Wait for that
            # one here, so that it cannot arrive in the middle of a cleanup.
            time.sleep(_SIGNAL_SECONDS)
            raise
        except SqltreeError:  # raised by one of sqltree's streams while the query read it
            raise
        except _FAILURES as error:
            raise _translate(error) from None

    def _report_unhonoured(self) -> None:
        if self._resources.memory_limit:
            warn(
                "Polars cannot enforce memory_limit, which only sizes its batches; "
                "use backend 'duckdb' for a hard limit"
            )
        if (threads := self._resources.threads) not in (None, self.threads):
            warn(
                f"threads={threads} has no effect on Polars, whose pool has {self.threads}; "
                f"set the environment variable POLARS_MAX_THREADS={threads} before Python starts"
            )


def _start_threads() -> int:
    """Start Polars' pool, and return its size.

    A fork copies the pool but not its threads, so in the child every query would wait forever.
    """
    before = _thread_names()
    size = pl.thread_pool_size()
    # The parent may have used Polars without sqltree. Then the pool is old, and has no threads.
    is_old = bool(before) and _thread_names().keys() <= before.keys()
    is_lost = is_old and "polars-0" not in before.values() and multiprocessing.parent_process()
    if is_lost or _first_process() != os.getpid():
        raise EngineError(
            "Polars cannot run in a process that was forked after Polars had run in its parent; "
            "start workers with multiprocessing.get_context('spawn'), or use backend 'duckdb'"
        )
    return size


@cache
def _first_process() -> int:
    return os.getpid()


def _thread_names() -> dict[Path, str]:
    """This process's threads. Only Linux lists them, and only there do workers fork by default."""
    names = {}
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended
            names[thread] = (thread / "comm").read_text(errors="replace").strip()
    return names


def _translate(error: BaseException) -> SqltreeError:
    message = summary(error)
    if isinstance(error, MemoryError):
        return ResourceError(f"Polars ran out of memory; use backend 'duckdb' ({message})")
    if any(sign in message for sign in NO_SPACE):
        return disk_full(message)
    return EngineError(f"Polars failed: {message}")
