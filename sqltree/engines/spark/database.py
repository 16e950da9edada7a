"""Spark as the database of a fit."""

import math
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from sqltree.engines.spark.bit_packing import BitPacking
from sqltree.engines.spark.explain import is_columnar
from sqltree.engines.spark.keys import key_of
from sqltree.engines.spark.session import BorrowedSession
from sqltree.engines.spark.storage import Storage
from sqltree.engines.sql.database import Database, TableHints
from sqltree.sql.dialects import SPARK
from sqltree.sql.query import SmallTable, inline, named, select, subquery
from sqltree.sql.training.explode import Explode
from sqltree.sql.training.routing import FoldRouter
from sqltree.sql.training.strategies import Strategies
from sqltree.training.keys import Problem
from sqltree.training.plan import Plan
from sqltree.training.protocol import Capacity

_MIN_ROWS_PER_SCAN = 500_000
_MAX_FETCHED_BYTES = 2**27  # an eighth of a driver's default memory, and of its `maxResultSize`
_FETCHES_IN_MEMORY = 8
_TASKS_PER_FETCH = 4


def end_stage(sql: str) -> str:
    """The same rows in the same tasks. Spark compiles what reads them apart from the query."""
    return select([f"/*+ COALESCE({2**31 - 1}) */ *"], subquery(sql, "ended"))


class SparkDatabase(Database):
    memory_bytes = 2**29  # it is spread over the executors, and it spills
    # One pass serves all the features.
    capacity = Capacity(memory_bytes, features=sys.maxsize)

    def __init__(
        self, session: BorrowedSession, problem: Problem, scanned: str, inputs: Mapping[str, str]
    ) -> None:
        """`scanned` is a query for the source's columns, and `inputs` has its name for each."""
        super().__init__(session, SPARK, problem)
        self.session = session
        self._storage = Storage(session)
        self._scanned = scanned
        self._keys = {
            name: key_of(inputs[field.name], field) for name, field in self._fields.items()
        }
        self.strategies = Strategies(
            aggregation=Explode(self._scans_grids_apart),
            maps_categories=True,
            # The JVM does not compile a method of over 8,000 bytes, as a deeper CASE would be.
            router=partial(FoldRouter, case_depth=4, splits_per_lookup=1),
            reuses_ctes=False,
            sorts_by_node=True,
        )

    def supply(self, columns: SmallTable) -> str:
        return select(["/*+ BROADCAST(small) */ *"], subquery(inline(self.a, columns), "small"))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._storage.run(lambda: self.session.rows(sql))

    def fetch(self, sql: str) -> pa.Table:
        return self._storage.run(lambda: self.session.fetch(sql))

    def stream(self, sql: str, plan: Plan) -> Iterator[pa.RecordBatch]:
        """The driver holds all of a statement's result, so many rows are fetched in parts."""
        limit = _MAX_FETCHED_BYTES
        if self.session.resources.memory_limit:
            limit = min(limit, self.session.resources.memory_limit // _FETCHES_IN_MEMORY)
        # Spark's integers are signed, so a code may need another byte.
        rows_at_once = max(1, limit // (plan.row_bytes + len(plan.codings)))
        parts = math.ceil(plan.statistics.weighting.rows / rows_at_once)
        if parts == 1:
            yield from self.fetch(sql).to_batches()
            return
        packing = BitPacking.for_codes(plan)
        table = self._store_in_parts(select(packing.pack(), subquery(sql, "codes")), packing, parts)
        for part in range(parts):
            items = [f"* EXCEPT (part, {', '.join(packing.words)})"]
            for batch in self.fetch(select(items, table, f"WHERE part = {part}")).to_batches():
                yield from _repeat_rows(batch, rows_at_once)
        self.drop(table)

    def store_packed(self, stem: str, sql: str, packing: BitPacking) -> str:
        """Keep the rows of a query that gives words. The table also has the codes in them."""
        name = self.scratch.reserve_name(stem)
        self._storage.checkpoint(name, sql, list(packing.unpack()))
        return name

    def _store_in_parts(self, sql: str, packing: BitPacking, parts: int) -> str:
        """Store each distinct row with its number of `copies`, and a `part`.

        Parts go by a hash, so that they are the same if the table has to be rebuilt. Copies are
        counted, since any number of them would share a part.
        """
        self.session.configure({"spark.sql.shuffle.partitions": parts * _TASKS_PER_FETCH})
        counted = select(["*", "count(*) AS copies"], subquery(sql, "packed"), "GROUP BY ALL")
        items = ["*", f"pmod(xxhash64(*), {parts}) AS part"]
        return self.store_packed("parts", select(items, subquery(counted, "counted")), packing)

    def _select_source_keys(self, names: Sequence[str], raw: Container[str]) -> str:
        keys = {name: self._keys[name] for name in names}
        return select(named(keys), subquery(self._scanned, "scanned"))

    def _create_table(self, name: str, sql: str, hints: TableHints) -> None:
        """None of Spark's strategies needs the rows in order."""
        keep = self._storage.checkpoint if hints.detached else self._storage.cache
        if hints.last_codes:
            packing = BitPacking(hints.last_codes)
            keep(name, select(packing.pack(), subquery(sql, "codes")), list(packing.unpack()))
        else:
            keep(name, sql)

    def _drop_table_if_exists(self, name: str) -> None:
        self._storage.drop(name)

    def _scans_grids_apart(self, rows: int) -> bool:
        return rows >= _MIN_ROWS_PER_SCAN and self._is_columnar

    @cached_property
    def _is_columnar(self) -> bool:
        return is_columnar(self.session, self._scanned)


def _repeat_rows(batch: pa.RecordBatch, rows_at_once: int) -> Iterator[pa.RecordBatch]:
    """Each row as many times as its column `copies` says, without that column."""
    ends, rows = np.cumsum(batch["copies"]), batch.drop_columns("copies")
    total = int(ends.max(initial=0))
    for start in range(0, total, rows_at_once):
        places = np.arange(start, min(start + rows_at_once, total))
        yield rows.take(ends.searchsorted(places, side="right"))
