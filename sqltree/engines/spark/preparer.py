"""Opening a source for a fit on Spark, under the settings that the fit's statements need."""

from sqltree.engines.spark.database import SparkDatabase, end_stage
from sqltree.engines.spark.scan import scan
from sqltree.engines.spark.session import ANSI_SETTINGS, BorrowedSession
from sqltree.engines.spark.staged_rows import SparkStagedRows
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.engines.sql.staged_rows import SqlStagedRows
from sqltree.errors import InputError
from sqltree.sources import Source
from sqltree.sql.training.keys import input_names
from sqltree.training.keys import Problem, key_fields
from sqltree.training.plan import Plan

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
    "spark.sql.shuffle.partitions": 1,  # a statement with many groups sets its own number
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
    return _SparkPreparer(SparkDatabase(session, problem, scanned, input_names(names)))


def _keep_off_driver(session: BorrowedSession, sql: str) -> str:
    """Keep Spark from evaluating a scan of local rows on the driver, while it plans.

    There it would parse each look-up table once for every row.
    """
    if session.run(lambda: session.query(sql).inputFiles()):
        return sql
    return end_stage(sql)


class _SparkPreparer(SqlPreparer):
    _database: SparkDatabase

    def _staged_rows(self, plan: Plan, table: str) -> SqlStagedRows:
        self._database.session.configure(_SEARCH_SETTINGS)
        [(rows,)] = self._database.rows(f"SELECT count(*) FROM {table}")
        surveyed = plan.statistics.weighting.rows
        if rows != surveyed:
            raise InputError(
                f"the input changed: it had {surveyed:,} usable rows at first and {rows:,} later; "
                "a fit reads it several times, so persist it or write it to a table first"
            )
        return SparkStagedRows(self._database, plan, table, self._dictionaries)
