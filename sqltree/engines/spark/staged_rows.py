"""Spark's staged rows, whose codes stay packed in their words from one update to the next."""

import math
from collections.abc import Mapping, Sequence

from sqltree.engines.spark.bit_packing import BitPacking
from sqltree.engines.spark.database import SparkDatabase, end_stage
from sqltree.engines.spark.leaves import write_leaf
from sqltree.engines.sql.staged_rows import SqlStagedRows
from sqltree.expr.algebra import Formula
from sqltree.sql.query import Query, named, select, subquery
from sqltree.sql.training.row_updates import select_updated_rows
from sqltree.training.draws import HASH, NUMBER
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits, NodeBatch, RowUpdate, leaf_name

_BYTES_PER_PARTITION = 32 * 2**20
# Each task of a scan sends its own cells to the shuffle, so their number grows with the rows.
_VALUES_PER_PARTITION = 10**9
_ROW_BYTES_PER_TASK = 2**26


class SparkStagedRows(SqlStagedRows):
    _database: SparkDatabase

    def __init__(
        self, database: SparkDatabase, plan: Plan, table: str, dictionaries: Mapping[int, str]
    ) -> None:
        super().__init__(database, plan, table, dictionaries)
        self._packing = BitPacking.for_codes(plan)
        self._stored = table
        """The table that has the rows. `table` may be a query over it."""

    def number_rows(self, row_hash: Formula) -> None:
        """Nothing is stored, since the update that follows is all that reads the numbers."""
        columns = [*self._packing.words, *self.plan.statistics.staged_names]
        # Every later pass has the tasks of this shuffle, so they are no fewer than the source's.
        by_task = subquery(select(["spark_partition_id() AS task"], self.table), "by_task")
        [(last_task,)] = self._database.rows(select(["max(task)"], by_task))
        size = self.plan.statistics.weighting.rows * self.plan.row_bytes
        tasks = max(last_task + 1, math.ceil(size / _ROW_BYTES_PER_TASK))
        query = Query(self._a)
        query.select("hashed", [*columns, f"{row_hash(self._a)} AS {HASH}"], self.table)
        query.select("shuffled", [f"/*+ REPARTITION({tasks}, {HASH}) */ *"], "hashed")
        number = f"row_number() OVER (PARTITION BY {HASH} ORDER BY {', '.join(columns)})"
        query.select("numbered", ["*", f"{number} AS {NUMBER}"], "shuffled")
        sql = query.finish(select([*self._packing.unpack(), "*"], "numbered"))
        self.table, self._columns = subquery(sql, "numbered_rows"), [*self._columns, HASH, NUMBER]

    def update_rows(self, update: RowUpdate) -> None:
        self._end_search()
        database, words = self._database, self._packing.words
        router = database.strategies.router(self._a, self.plan, database.supply)
        table, columns = self.table, [*words, *self._columns]
        if update.trees:
            leaves = {
                leaf_name(index): write_leaf(router, self._packing, root)
                for index, root in enumerate(update.trees)
            }
            # Apart from the trees, every update has the same code, which is compiled only once.
            routed = end_stage(select([*columns, *named(leaves)], table))
            table, columns = subquery(routed, "routed"), [*columns, *leaves]
        rest = update._replace(columns=[*words, *update.columns], trees=())
        sql = select_updated_rows(router, table, columns, rest)
        packed = select(rest.columns, subquery(sql, "updated"))
        updated = database.store_packed("updated", packed, self._packing)
        self.drop()
        self.table = self._stored = updated
        self._columns = [*self.plan.code_names, *update.columns]

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        values = sum(node.rows for node in batch.scanned) * len(self.plan.codings)
        partitions = 1 + max(batch.size // _BYTES_PER_PARTITION, values // _VALUES_PER_PARTITION)
        self._database.session.configure({"spark.sql.shuffle.partitions": partitions})
        return super().find_candidates(batch, limits)

    def drop(self) -> None:
        self._database.drop(self._stored)
