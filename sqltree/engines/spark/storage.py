"""Tables that the executors hold for the length of a session, and that outlive any executor.

A cache keeps its plan, from which Spark rebuilds what a lost executor held. A checkpoint has none,
so that a table can be rewritten any number of times. Unless it is in a checkpoint directory, it is
rebuilt here, by running again the statements that led to it from a cache.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from sqltree.engines.spark.launch import is_classic
from sqltree.engines.spark.session import BorrowedSession, LostRowsError
from sqltree.sql.query import select

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_Result = TypeVar("_Result")

_MAX_REBUILDS = 3  # for one statement


@dataclass(frozen=True, eq=False)
class _Recipe:
    """How a checkpoint was made."""

    name: str
    sql: str
    derived: Sequence[str]
    parents: Sequence["_Recipe"] = field(repr=False)
    """Of the checkpoints that it read, which may have been dropped since."""
    caches: frozenset[str]
    """Those that it or any ancestor read."""
    number: int = field(default_factory=itertools.count().__next__)
    """It is higher than any ancestor's."""


class Storage:
    """A table may have `derived` columns: select items that are computed as it is read."""

    def __init__(self, session: BorrowedSession) -> None:
        self._session = session
        self._is_reliable = session.run(lambda: _has_checkpoint_directory(session.spark))
        self._checkpoints: dict[str, DataFrame] = {}
        self._recipes: dict[str, _Recipe] = {}
        """Of the checkpoints that could be lost, and have not been dropped."""
        self._caches: set[str] = set()
        self._dropped_caches: set[str] = set()
        """They stay while a recipe needs them, since only their own plans give the same rows."""
        session.on_exit(self._release_checkpoints)

    def cache(self, name: str, sql: str, derived: Sequence[str] = ()) -> None:
        self._caches.add(name)
        self._create_views(name, self._session.query(sql), derived, is_cached=True)

    def checkpoint(self, name: str, sql: str, derived: Sequence[str] = ()) -> None:
        self.run(lambda: self._save(name, sql, derived))
        if not self._is_reliable:
            words = set(re.findall(r"\w+", sql))
            parents = [self._recipes[table] for table in self._recipes if table in words]
            caches = frozenset(words & self._caches).union(*(each.caches for each in parents))
            self._recipes[name] = _Recipe(name, sql, derived, parents, caches)

    def run(self, statement: Callable[[], _Result]) -> _Result:
        """Run a statement that reads these tables. If rows were lost, rebuild them and retry."""
        with suppress(LostRowsError):
            return statement()
        for _ in range(_MAX_REBUILDS - 1):
            with suppress(LostRowsError):
                self._rebuild()
                return statement()
        self._rebuild()
        return statement()

    def drop(self, name: str) -> None:
        """Nothing happens if there is no such table."""
        self._recipes.pop(name, None)
        if name in self._caches:
            self._dropped_caches.add(name)
        else:
            self._remove(name)
        for cache in self._dropped_caches.difference(*(r.caches for r in self._recipes.values())):
            self._remove(cache)
            self._caches.remove(cache)
            self._dropped_caches.remove(cache)

    def _rebuild(self) -> None:
        """Make every checkpoint anew, since an executor is likely to have held part of each."""
        recipes = _list_with_ancestors(self._recipes.values())
        last_readers = {parent: recipe for recipe in recipes for parent in recipe.parents}
        for recipe in recipes:
            self._remove(recipe.name)
        for recipe in recipes:
            self._save(recipe.name, recipe.sql, recipe.derived)
            for parent in recipe.parents:
                if last_readers[parent] is recipe and parent.name not in self._recipes:
                    self._remove(parent.name)

    def _save(self, name: str, sql: str, derived: Sequence[str]) -> None:
        frame = self._session.query(sql)
        saved = self._session.run(frame.checkpoint if self._is_reliable else frame.localCheckpoint)
        self._checkpoints[name] = saved
        self._create_views(name, saved, derived, is_cached=self._is_reliable)

    def _create_views(
        self, name: str, frame: "DataFrame", derived: Sequence[str], *, is_cached: bool
    ) -> None:
        session, stored = self._session, _stored_name(name) if derived else name
        session.create_view(stored, frame)
        if is_cached:
            session.rows(f"CACHE TABLE {stored} OPTIONS ('storageLevel' = 'MEMORY_AND_DISK')")
        if derived:
            session.create_view(name, session.query(select([*derived, "*"], stored)))

    def _remove(self, name: str) -> None:
        self._session.drop_view(name)
        self._session.drop_view(_stored_name(name))
        if name in self._checkpoints:
            self._session.run(lambda: _release(self._checkpoints.pop(name)))

    def _release_checkpoints(self) -> None:
        with ExitStack() as releases:
            while self._checkpoints:
                releases.callback(_release, self._checkpoints.popitem()[1])


def _stored_name(table: str) -> str:
    return f"{table}_stored"


def _list_with_ancestors(recipes: Iterable[_Recipe]) -> list[_Recipe]:
    """Each comes after its parents."""
    found: set[_Recipe] = set()
    pending = list(recipes)
    while pending:
        recipe = pending.pop()
        if recipe not in found:
            found.add(recipe)
            pending += recipe.parents
    return sorted(found, key=lambda recipe: recipe.number)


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
