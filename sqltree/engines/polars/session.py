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
from sqltree.storage.library_errors import summarize_error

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

    def __enter__(self) -> Self:
        self.threads = _start_threads()
        self._warn_of_ignored_limits()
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

    def store(self, query: pl.LazyFrame, path: Path) -> pl.LazyFrame:
        """Run a query into an Arrow file, and give a scan of that."""
        self.sink(query, path)
        return scan_scratch(path)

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

    def _warn_of_ignored_limits(self) -> None:
        if self._resources.memory_limit:
            warn(
                "Polars cannot enforce memory_limit, which only sizes its batches; "
                "use backend 'duckdb' for a hard limit"
            )
        threads = self._resources.threads
        if threads is not None and threads != self.threads:
            warn(
                f"threads={threads} has no effect on Polars, whose pool has {self.threads}; "
                f"set the environment variable POLARS_MAX_THREADS={threads} before Python starts"
            )


def scan_scratch(files: Path | list[Path]) -> pl.LazyFrame:
    """Scan Arrow files by their exact paths, which may hold a `*` or a `key=value`."""
    return pl.scan_ipc(files, glob=False, hive_partitioning=False)


def _start_threads() -> int:
    """Start Polars' pool, and return its size.

    A fork copies the pool but not its threads, so in the child every query would wait forever.
    """
    before = _thread_names()
    size = pl.thread_pool_size()
    forked_after_sqltree = _first_process() != os.getpid()
    # The parent may have used Polars without sqltree. Then a worker has a pool already, so that no
    # thread starts above, and yet none of its threads is Polars'.
    started_no_thread = bool(before) and _thread_names().keys() <= before.keys()
    is_worker = multiprocessing.parent_process() is not None
    forked_after_polars = is_worker and started_no_thread and "polars-0" not in before.values()
    if forked_after_sqltree or forked_after_polars:
        raise EngineError(
            "Polars cannot run in a process that was forked after Polars had run in its parent; "
            "start workers with multiprocessing.get_context('spawn'), or use backend 'duckdb'"
        )
    return size


@cache
def _first_process() -> int:
    """The process that called this first. A fork inherits the cached answer."""
    return os.getpid()


def _thread_names() -> dict[Path, str]:
    """This process's threads. Only Linux lists them, and only there do workers fork by default."""
    names = {}
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended
            names[thread] = (thread / "comm").read_text(errors="replace").strip()
    return names


def _translate(error: BaseException) -> SqltreeError:
    message = summarize_error(error)
    if isinstance(error, MemoryError):
        return ResourceError(f"Polars ran out of memory; use backend 'duckdb' ({message})")
    if any(sign in message for sign in NO_SPACE):
        return disk_full(message)
    return EngineError(f"Polars failed: {message}")
