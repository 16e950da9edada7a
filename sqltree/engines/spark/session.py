"""A borrowed Spark session, and the one function through which its work runs."""

import itertools
import re
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa

from sqltree.engines.resources import NO_SPACE, Resources, disk_full
from sqltree.engines.spark.launch import find_session, is_classic
from sqltree.errors import EngineError, InputError, ResourceError, SqltreeError
from sqltree.interrupts import wait_or_cancel
from sqltree.masking import log_statement
from sqltree.storage.library_errors import summarize_error

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_Result = TypeVar("_Result")

SHARED_DISK = "use a directory that the driver and every executor see under the same path"

READER_SETTINGS = {"spark.sql.session.timeZone": "UTC", "spark.sql.caseSensitive": "true"}
"""File readers consult these as they run, so they are part of what a DataFrame means."""
ANSI_SETTINGS = {"spark.sql.ansi.enabled": "true"}
"""They make an overflow an error, and not a NULL."""
_SERVERLESS_SIGNS = ("NOT_SUPPORTED_WITH_SERVERLESS", "CONFIG_NOT_AVAILABLE")


class LostRowsError(ResourceError):
    """An executor ended, and took part of a local checkpoint with it."""


class BorrowedSession:
    """A context manager. On exit Spark has its settings back, and no view of ours is left.

    Each job changes only the settings that it needs, since a managed Spark may refuse the others.
    """

    spark: "SparkSession"
    directory: Path
    """Private scratch space."""

    def __init__(self, resources: Resources, spark: "SparkSession | None" = None) -> None:
        self.resources = resources
        self.spark = find_session(spark, resources)
        self._tag = f"sqltree_{secrets.token_hex(8)}"
        self._names = (f"{self._tag}_{number}" for number in itertools.count())
        self._thread = threading.local()
        self._original: dict[str, str | None] = {}
        """Each setting that has been changed, with its value before. None if it had none."""
        self._applied: dict[str, str] = {}
        self._views: list[str] = []

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._cleanup = cleanup
            self.directory = Path(cleanup.enter_context(self.resources.scratch_directory()))
            self._runner = cleanup.enter_context(ThreadPoolExecutor(1, "sqltree"))
            self.run(self._tag_runner_thread)
            self.on_exit(lambda: self._set(self._original))
            self.on_exit(self._drop_views)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        try:
            self._cleanup.close()
        except SqltreeError:
            # Cleaning up after a Spark that has died fails too, which must not hide why it died.
            if failure is None:
                raise

    def on_exit(self, release: Callable[[], object]) -> None:
        self._cleanup.callback(self.run, release)

    def query(self, sql: str, names: Sequence[str] = ()) -> "DataFrame":
        """A query's DataFrame, with its columns renamed if `names` are given."""
        frame = self.run(lambda: self.spark.sql(sql), sql)
        return self.run(lambda: frame.toDF(*names)) if names else frame

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.run(lambda: [tuple(row) for row in self.spark.sql(sql).collect()], sql)

    def fetch(self, sql: str) -> pa.Table:
        return self.run(lambda: self.spark.sql(sql).toArrow(), sql)

    def view(self, dataframe: "DataFrame") -> str:
        """Give a DataFrame a fresh table name."""
        name = next(self._names)
        self.create_view(name, dataframe)
        return name

    def create_view(self, name: str, dataframe: "DataFrame") -> None:
        self._views.append(name)
        self.run(lambda: dataframe.createTempView(name))

    def drop_view(self, name: str) -> None:
        """Drop a view of ours, if it exists, with its cache. Views made from it stay good."""
        if name in self._views:
            self.run(lambda: self.spark.catalog.dropTempView(name))
            self._views.remove(name)

    def adopt(self, derive: Callable[[], "DataFrame"]) -> str:
        """A view of something derived from the caller's DataFrame, with the caller's meaning.

        Spark Connect resolves a plan only when it is used, so that is done under the settings
        that were found. Those of the readers then stay as they were found.
        """
        self._set(self._original)
        # Dropping a view releases any cache of an equal plan, so ours must equal no other.
        marked = self.run(lambda: derive().selectExpr("*", f"'{self._tag}' AS owner"))
        name = self.view(marked)
        self._applied = {k: v for k, v in self._applied.items() if k not in READER_SETTINGS}
        self._set(self._applied)
        return name

    def configure(self, settings: Mapping[str, object]) -> None:
        """Change settings until exit."""
        texts = {key: str(value) for key, value in settings.items()}
        unseen = [key for key in texts if key not in self._original]
        self._original |= self.run(lambda: {key: self.spark.conf.get(key, None) for key in unseen})
        self._applied |= texts
        self._set(texts)

    def enable_types(self, types: Iterable[pa.DataType]) -> None:
        """Turn Spark's TIME type on if one of these is a time, or nests one."""
        if any(re.search(r"\btime(32|64)\[", str(each)) for each in types):
            self.configure({"spark.sql.timeType.enabled": "true"})

    def run(self, work: Callable[[], _Result], sql: str | None = None) -> _Result:
        """Call into Spark, and translate its failures. `sql` is the statement, if there is one."""
        if sql:
            log_statement(sql)
        if getattr(self._thread, "is_runner", False):  # the call comes from other `work`
            return _run_and_translate(work, sql)
        # Another thread waits for Spark, so that this one is free to take Ctrl-C, and so that the
        # tag, which belongs to a thread, marks none of the caller's jobs.
        return wait_or_cancel(self._runner.submit(_run_and_translate, work, sql), self._cancel)

    def _drop_views(self) -> None:
        while self._views:
            self.drop_view(self._views[-1])

    def _tag_runner_thread(self) -> None:
        self._thread.is_runner = True
        # In classic Spark another thread can cancel by a job's tag, but not by a session's.
        if is_classic(self.spark):
            self.spark.sparkContext.addJobTag(self._tag)
        else:
            self.spark.addTag(self._tag)

    def _cancel(self) -> None:
        if is_classic(self.spark):
            self.spark.sparkContext.cancelJobsWithTag(self._tag)
        else:
            self.spark.interruptTag(self._tag)

    def _set(self, settings: Mapping[str, str | None]) -> None:
        def assign() -> None:
            for key, value in settings.items():
                if value is None:
                    self.spark.conf.unset(key)
                else:
                    self.spark.conf.set(key, value)

        self.run(assign)


def _run_and_translate(work: Callable[[], _Result], sql: str | None) -> _Result:
    """The type of a failure is open: it may be PySpark's, Py4J's, gRPC's or Arrow's."""
    try:
        return work()
    except SqltreeError:
        raise
    except Exception as error:
        raise _translate(str(error), sql) from None


def _translate(report: str, sql: str | None) -> SqltreeError:
    before_stack_trace = re.split(r"\n\s+at |\nJVM stacktrace", report)[0]
    message = summarize_error(Exception(before_stack_trace))
    if any(sign in report for sign in NO_SPACE):
        return disk_full(message)
    if any(sign in report for sign in _SERVERLESS_SIGNS):
        return EngineError(
            "this call needs Spark's cache, its checkpoints or a property that Databricks "
            "serverless does not allow; run it on classic compute, or fit a table's files with "
            f"backend 'duckdb' and score here with to_spark() ({message})",
            sql,
        )
    if "OutOfMemoryError" in report:
        return ResourceError(
            "Spark ran out of memory; raise spark.driver.memory or spark.executor.memory, "
            f"or memory_limit if sqltree starts the session ({message})"
        )
    if "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND" in report:
        return LostRowsError(
            "Spark keeps losing executors, and with them the rows that this fit rebuilds; "
            "set spark.checkpoint.dir to a shared directory when the session starts"
        )
    if unseen := re.search(r"\[(PATH_NOT_FOUND|FAILED_READ_FILE.FILE_NOT_EXIST)\].*", report):
        return InputError(
            f"Spark cannot find a file; for the data and temp_directory, {SHARED_DISK} "
            f"({unseen[0]})"
        )
    if unreadable := re.search(r"\[FAILED_READ_FILE.*", report):
        return InputError(
            f"Spark cannot read a file; write it anew, or use backend 'duckdb' ({unreadable[0]})"
        )
    return EngineError(f"Spark failed: {message}", sql)
