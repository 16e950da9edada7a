"""Spark as the database of a fit.

Rows are staged once, in a cache that Spark rebuilds if an executor is lost. Histograms are
checkpoints, so that no plan grows with depth; if part of one is lost, the nodes are counted again.
"""

import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from weakref import WeakSet

import pyarrow as pa

from sqltree.engines.spark.bit_packing import BitPacking
from sqltree.engines.spark.explain import is_columnar
from sqltree.engines.spark.keys import key_of
from sqltree.engines.spark.scan import scan
from sqltree.engines.spark.session import ANSI_SETTINGS, BorrowedSession, LostRowsError
from sqltree.engines.spark.storage import Storage
from sqltree.engines.sql.database import Database, TableHints
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.engines.sql.staged_rows import SqlStagedRows
from sqltree.errors import InputError
from sqltree.sources import Source
from sqltree.sql.dialects import SPARK
from sqltree.sql.query import SmallTable, inline, named, select, subquery
from sqltree.sql.training.explode import Explode
from sqltree.sql.training.keys import input_names
from sqltree.sql.training.routing import FoldRouter
from sqltree.sql.training.strategies import Strategies
from sqltree.training.keys import Problem, key_fields
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, Capacity, LeafLimits, NodeBatch

_BYTES_PER_PARTITION = 32 * 2**20
# Each task of a scan sends its own cells to the shuffle, so their number grows with the rows.
_VALUES_PER_PARTITION = 10**9
_MIN_ROWS_PER_SCAN = 500_000
_MAX_RECOVERIES = 3
_OPTIMIZER = "org.apache.spark.sql.catalyst.optimizer"

FIT_SETTINGS = ANSI_SETTINGS | {
    # The statements would mean something else, or not parse, under other values of these.
    "spark.sql.ansi.enforceReservedKeywords": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.crossJoin.enabled": "true",
    "spark.sql.legacy.interval.enabled": "false",
    "spark.sql.legacy.exponentLiteralAsDecimal.enabled": "false",
    # This inlines each CTE as it is parsed. Otherwise Spark, which finds a cache by its plan,
    # misses one with a CTE, and it drops the hint that a small table in a CTE is to be broadcast.
    "spark.sql.legacy.ctePrecedencePolicy": "LEGACY",
    # The JVM does not compile a method of more bytes. Spark then compiles the stage in pieces.
    "spark.sql.codegen.hugeMethodLimit": 8000,
    # Equal stages then share one compiled class.
    "spark.sql.codegen.useIdInClassName": "false",
    # Spark describes every plan to its listeners, with each array and cached plan in it.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": 10_000,
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.optimizer.mapLookupHashThreshold": 1,
    "spark.sql.codegen.aggregate.fastHashMap.capacityBit": 18,
}
# These could change what a caller's DataFrame holds, as by partitioning a sample differently, so
# they wait until its rows are staged.
_SEARCH_SETTINGS = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.exchange.reuse": "true",
    # Small tables carry a hint. A histogram that was broadcast would pass through the driver.
    "spark.sql.autoBroadcastJoinThreshold": 64,
    # A filter that was pushed below the routing would run it twice, and one pushed into a shuffle
    # that is read twice would keep that from being reused.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.optimizer.excludedRules": f"{_OPTIMIZER}.PushDownPredicates",
    "spark.sql.optimizer.runtime.bloomFilter.enabled": "false",
}


def open_preparer(session: BorrowedSession, source: Source, problem: Problem) -> SqlPreparer:
    session.configure(FIT_SETTINGS)
    names = list(dict.fromkeys(field.name for field in key_fields(problem).values()))
    scanned = _keep_off_driver(session, scan(session, source, names))
    return _SparkPreparer(_SparkDatabase(session, problem, scanned, input_names(names)))


def _keep_off_driver(session: BorrowedSession, sql: str) -> str:
    """Keep Spark from evaluating a scan of local rows on the driver, while it plans.

    There it would parse each look-up table once for every row. The hint has no other effect.
    """
    if session.run(lambda: session.query(sql).inputFiles()):
        return sql
    return select([f"/*+ COALESCE({2**31 - 1}) */ *"], subquery(sql, "local_rows"))


class _SparkPreparer(SqlPreparer):
    _database: "_SparkDatabase"

    def _staged_rows(self, plan: Plan, table: str) -> SqlStagedRows:
        self._database.session.configure(_SEARCH_SETTINGS)
        [(rows,)] = self._database.rows(f"SELECT count(*) FROM {table}")
        surveyed = plan.statistics.weighting.rows
        if rows != surveyed:
            raise InputError(
                f"the input changed: it had {surveyed:,} usable rows at first and {rows:,} later; "
                "a fit reads it several times, so persist it or write it to a table first"
            )
        return _SparkStagedRows(self._database, plan, table, self._dictionaries)


class _SparkStagedRows(SqlStagedRows):
    _database: "_SparkDatabase"

    @cached_property
    def _nodes_with_histograms(self) -> WeakSet[GrowingNode]:
        """The nodes whose histograms were kept, and have not been lost since."""
        return WeakSet()

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        for _ in range(_MAX_RECOVERIES):
            try:
                return self._search_once(batch, limits)
            except LostRowsError:
                self._nodes_with_histograms.clear()
                assert self._search
                self._search.drop_histograms()
        return self._search_once(batch, limits)

    def _search_once(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        # A node can be derived only while its parent's histogram is there.
        if not all(node.parent in self._nodes_with_histograms for node in batch.derived):
            batch = replace(batch, scanned=[*batch.scanned, *batch.derived], derived=[])
        values = sum(node.rows for node in batch.scanned) * len(self.plan.codings)
        partitions = 1 + max(batch.size // _BYTES_PER_PARTITION, values // _VALUES_PER_PARTITION)
        self._database.session.configure({"spark.sql.shuffle.partitions": partitions})
        found = super().find_candidates(batch, limits)
        self._nodes_with_histograms.update(batch.kept)
        return found


class _SparkDatabase(Database):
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

    def stream(self, sql: str, plan: Plan) -> Iterable[pa.RecordBatch]:
        return self.fetch(sql).to_batches()  # type: ignore[no-any-return]

    def _select_source_keys(self, names: Sequence[str], raw: Container[str]) -> str:
        keys = {name: self._keys[name] for name in names}
        return select(named(keys), subquery(self._scanned, "scanned"))

    def _create_table(self, name: str, sql: str, hints: TableHints) -> None:
        """None of Spark's strategies needs the rows in order."""
        keep = self._storage.checkpoint if hints.detached else self._storage.cache
        if not hints.last_codes:
            keep(name, sql)
            return
        packing = BitPacking(hints.last_codes)
        packed = self.scratch.reserve_name("packed")
        keep(packed, select(packing.pack(), subquery(sql, "codes")))
        self._storage.view_over(name, packed, select(packing.unpack(), packed))

    def _drop_table_if_exists(self, name: str) -> None:
        self._storage.drop(name)

    def _scans_grids_apart(self, rows: int) -> bool:
        return rows >= _MIN_ROWS_PER_SCAN and self._is_columnar

    @cached_property
    def _is_columnar(self) -> bool:
        return is_columnar(self.session, self._scanned)
