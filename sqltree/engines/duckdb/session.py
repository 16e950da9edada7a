"""A private in-memory DuckDB, and the one function through which its statements run."""

import glob
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from sqltree.engines.resources import NO_SPACE, Resources, disk_full, parse_size
from sqltree.errors import EngineError, InputError, ResourceError
from sqltree.interrupts import wait_or_cancel
from sqltree.masking import log_statement
from sqltree.sources.duckdb_query import DuckDBQuery
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import summarize_error

if TYPE_CHECKING:
    from sqltree.storage.duckdb_filesystem import RemoteFiles

_Result = TypeVar("_Result")

# What a thread cannot spill: its hash tables, and a row group of each column.
_BYTES_PER_THREAD = 64 * 10**6
_BYTES_PER_COLUMN = 250_000
_NO_SPACE = (*NO_SPACE, "max_temp_directory_size")


class Session:
    """A context manager. On exit the database is gone, and so is everything in `directory`."""

    directory: Path
    """Private scratch space. DuckDB spills under it."""
    memory_bytes: int
    threads: int
    columns: int = 0
    """How many columns the work holds at once. If memory runs out, the advice depends on it."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._names = (f"sqltree_{number}" for number in itertools.count())
        self._stream_failure: BaseException | None = None
        """What a registered stream last raised."""
        self._remote: RemoteFiles | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.directory = Path(cleanup.enter_context(self._resources.scratch_directory()))
            self._connection = cleanup.enter_context(duckdb.connect(config=self._config()))
            self._runner = cleanup.enter_context(ThreadPoolExecutor(1, "sqltree"))
            self.execute("SET enable_progress_bar = false")
            self.execute("SET python_enable_replacements = false")
            self.execute("SET disable_parquet_prefetching = true")
            self.execute("SET TimeZone = 'UTC'")
            # Row groups that are read ahead cannot be spilled, and local files gain nothing by it.
            if not duckdb.__version__.startswith("1."):
                self.execute("SET read_ahead_depth = 0")
            [(memory, self.threads)] = self.rows(
                "SELECT current_setting('memory_limit'), current_setting('threads')"
            )
            self.memory_bytes = self._resources.memory_limit or parse_size(memory)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def execute(self, sql: str) -> None:
        self.rows(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql, lambda: self._connection.execute(sql).fetchall())

    def fetch(self, sql: str) -> pa.Table:
        return self._run(sql, lambda: self._connection.sql(sql).to_arrow_table())

    def batches(self, sql: str, rows: int) -> Iterator[pa.RecordBatch]:
        """A query's result, streamed. No other statement may run until it is used up."""
        reader = self._run(sql, lambda: self._connection.sql(sql).to_arrow_reader(rows))
        while True:
            batch = self._wait_for(sql, lambda: next(reader, None))
            if batch is None:
                return
            yield batch

    def register(self, data: object) -> str:
        """Give Arrow data a fresh table name.

        A `RecordBatchReader` is good for one scan. What it raises comes out of that scan unchanged.
        """
        if isinstance(data, pa.RecordBatchReader):
            data = self._keep_failures_of(data)
        name = next(self._names)
        self._wait_for(None, lambda: self._connection.register(name, data))
        return name

    def store(self, sql: str) -> str:
        """Keep a query's result under a fresh table name."""
        name = next(self._names)
        self.execute(f"CREATE TEMPORARY TABLE {name} AS\n{sql}")
        return name

    def pattern_for(self, file: File) -> str:
        """The text by which a statement finds just this file."""
        return self._remote_files().pattern_for(file) if file.is_remote else glob.escape(str(file))

    def keep_fetched(self) -> None:
        """Cache what is read from stores, in whatever part of the memory limit is free."""
        self.execute("SET enable_external_file_cache = true")

    def open_for(self, query: DuckDBQuery) -> None:
        """Make names and URLs mean what they do in a user's query."""
        from sqltree.sources.databases.duckdb import attach

        if query.database and not attach(self._connection, query.database, read_only=True):
            raise InputError(f"'{query.database}' was opened for writing meanwhile; run again")
        if "://" in query.sql or query.database:  # where a view may name a URL
            self._remote_files().options = query.storage_options

    def open_for_writing(self, database: Path) -> None:
        """Make a file the current database. If the caller has it open, that instance takes over."""
        from sqltree.sources.databases.duckdb import attach, join_open_database

        if not attach(self._connection, database, read_only=False):
            self._connection = self._cleanup.enter_context(join_open_database(database))
            self.execute("SET enable_progress_bar = false")

    def _remote_files(self) -> "RemoteFiles":
        from sqltree.storage.duckdb_filesystem import RemoteFiles

        if self._remote is None:
            self._remote = RemoteFiles(self._connection)
            # Without prefetching, each page's header would be a request of its own.
            self.execute("SET disable_parquet_prefetching = false")
        return self._remote

    def define(self, function: Callable[..., pa.Array], result_type: str) -> str:
        """Give a function of Arrow columns, NULLs included, a fresh name in SQL."""
        name = next(self._names)
        create = partial(
            self._connection.create_function,
            name,
            function,
            return_type=duckdb.sqltype(result_type),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
            side_effects=True,  # or the optimizer may call it once for each use of its result
        )
        self._wait_for(None, create)
        return name

    def _run(self, sql: str, run: Callable[[], _Result]) -> _Result:
        log_statement(sql)
        return self._wait_for(sql, run)

    def _wait_for(self, sql: str | None, run: Callable[[], _Result]) -> _Result:
        """Call DuckDB from another thread. In this one it would turn Ctrl-C into its own error."""
        try:
            return wait_or_cancel(self._runner.submit(run), self._connection.interrupt)
        except (duckdb.Error, OSError, MemoryError) as error:
            failure = self._translate(error, sql)
        raise failure  # outside the handler, so that DuckDB's error is not chained to it

    def _translate(self, error: BaseException, sql: str | None) -> BaseException:
        """The error to raise. If a stream or a store failed under DuckDB, it is theirs."""
        failure, self._stream_failure = self._stream_failure, None
        if failure is None and self._remote:
            failure = self._remote.failure
        if failure is not None:
            return failure
        message = summarize_error(error)
        mentions_space = any(sign in str(error) for sign in _NO_SPACE)
        if mentions_space and isinstance(error, duckdb.OperationalError | OSError):
            return disk_full(message)
        # An error in a streamed result comes through Arrow, which keeps only its text.
        if isinstance(error, duckdb.OutOfMemoryException | MemoryError) or message.startswith(
            "Out of Memory Error"
        ):
            per_thread = _BYTES_PER_THREAD + self.columns * _BYTES_PER_COLUMN
            needed = max(self.threads * per_thread, 2 * self.memory_bytes) // 10**6
            return ResourceError(
                f"DuckDB ran out of memory; with {self.threads} threads this needs about "
                f'memory_limit="{needed}MB", and less with fewer ({message})'
            )
        return EngineError(f"DuckDB failed: {message}", sql)

    def _keep_failures_of(self, reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
        """The same stream, but what it raises is kept: only its text would survive DuckDB."""

        def batches() -> Iterator[pa.RecordBatch]:
            while True:
                try:
                    batch = next(reader, None)
                except BaseException as error:
                    self._stream_failure = error
                    raise
                if batch is None:
                    return
                yield batch

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def _config(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            "temp_directory": str(self.directory / "spill"),
            "autoinstall_known_extensions": False,
            # The cache would fill the memory limit with files that are read once or twice.
            "enable_external_file_cache": False,
        }
        if self._resources.memory_limit:
            config["memory_limit"] = f"{self._resources.memory_limit}B"
        if self._resources.threads:
            config["threads"] = self._resources.threads
        return config
