"""Tables that the executors hold for the length of a session."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from sqltree.engines.spark.launch import is_classic
from sqltree.engines.spark.session import BorrowedSession

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class Storage:
    def __init__(self, session: BorrowedSession) -> None:
        self._session = session
        self._checkpoints: dict[str, DataFrame] = {}
        self._tables_under_views: dict[str, str] = {}
        session.on_exit(self._release_checkpoints)

    def cache(self, name: str, sql: str) -> None:
        """The table keeps its plan, from which Spark rebuilds whatever a lost executor held."""
        self._session.create_view(name, self._session.query(sql))
        self._fill_cache(name)

    def checkpoint(self, name: str, sql: str) -> None:
        """The table has no plan. It outlives an executor only in a checkpoint directory."""
        session = self._session
        frame = session.query(sql)
        is_reliable = session.run(lambda: _has_checkpoint_directory(session.spark))
        saved = session.run(lambda: frame.checkpoint() if is_reliable else frame.localCheckpoint())
        self._checkpoints[name] = saved
        session.create_view(name, saved)
        if is_reliable:
            self._fill_cache(name)

    def view_over(self, name: str, table: str, sql: str) -> None:
        """Create a view that is read, and dropped, in place of the table."""
        self._tables_under_views[name] = table
        self._session.create_view(name, self._session.query(sql))

    def drop(self, name: str) -> None:
        """Nothing happens if there is no such table."""
        self._session.drop_view(name)
        if name in self._tables_under_views:
            self.drop(self._tables_under_views.pop(name))
        if name in self._checkpoints:
            self._session.run(lambda: _release(self._checkpoints.pop(name)))

    def _fill_cache(self, name: str) -> None:
        self._session.rows(f"CACHE TABLE {name} OPTIONS ('storageLevel' = 'MEMORY_AND_DISK')")

    def _release_checkpoints(self) -> None:
        with ExitStack() as releases:
            while self._checkpoints:
                releases.callback(_release, self._checkpoints.popitem()[1])


def _has_checkpoint_directory(spark: "SparkSession") -> bool:
    if is_classic(spark):
        return spark.sparkContext.getCheckpointDir() is not None
    return spark.conf.get("spark.checkpoint.dir", None) is not None


def _release(checkpoint: "DataFrame") -> None:
    """Free a checkpoint's blocks and files.

    No public call does this: Spark waits for the JVM to collect it, and even then keeps the files.
    A Connect client can only let go of the frame, which tells the server to do the same.
    """
    spark = checkpoint.sparkSession
    if not is_classic(spark):
        return
    blocks = checkpoint._jdf.logicalPlan().rdd()
    blocks.unpersist(False)
    directory = blocks.getCheckpointFile()
    if directory.isDefined():
        assert spark._jvm
        path = spark._jvm.org.apache.hadoop.fs.Path(directory.get())
        path.getFileSystem(spark._jsc.hadoopConfiguration()).delete(path, True)
