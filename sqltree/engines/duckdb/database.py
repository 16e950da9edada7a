"""DuckDB as the database of a fit: its strategies, its memory budgets and its tables."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from sqltree.engines.duckdb.keys import key_of
from sqltree.engines.duckdb.queries import can_run, open_query
from sqltree.engines.duckdb.scan import scan
from sqltree.engines.duckdb.session import Session
from sqltree.engines.sql.database import Database, TableHints
from sqltree.sources import Source, spool
from sqltree.sources.batches import BATCH_ROWS
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import SmallTable, cast_columns, inline, named, select, subquery
from sqltree.sql.training.routing import JoinRouter
from sqltree.sql.training.strategies import Strategies
from sqltree.sql.training.union_all import UnionAll
from sqltree.sql.training.unnest import Unnest
from sqltree.training.keys import Problem, key_fields
from sqltree.training.plan import Plan
from sqltree.training.protocol import Capacity

_Database = TypeVar("_Database", bound="DuckDBDatabase")

_MAX_INLINE_VALUES = 64  # in a column of a small table that is written out in a statement
_MAX_COPIED_VALUES = 4_000_000  # in a source that is copied, and not scanned in place

# Memory
_MAX_HISTOGRAM_BYTES = 192 * 2**20
_BYTES_PER_HASH_TABLE = 6 * 10**6  # of the memory limit, for each thread
_COLUMNS_PER_HASH_TABLE = 6  # that can be staged in the same memory, if they need no join
_COLUMNS_PER_SUM = 4  # the search holds a cell's sum, the running sum, and a cut's two sides
_BATCHES_IN_MEMORY = 32  # of staged rows that are streamed, which must fit the limit together

# How many features one statement may count, join and survey
_MAX_AGGREGATES = 32
_MAX_JOINS = 48  # each join carries every column, so their cost grows with the square
_MAX_SURVEYS = 8
# A column gets a survey of its own if each file that this opens again has so many rows,
_MIN_ROWS_PER_SURVEY = 200_000
_ROWS_PER_OPENED_COLUMN = 5_000  # and so many for each column, since a wide file has a long footer

# The search; `Strategies` and `Router` say what the first three mean
_MAX_STREAMS = 8
_CASE_DEPTH = 7
_SPLITS_PER_LOOKUP = 4
# DuckDB groups by indexing an array, and not by hashing, if a slot and a code have this few bits.
_SLOT_BITS = 9
_CODE_BITS = 9

# A table of few rows
_MAX_ROWS_UNNESTED = 10_000
_MAX_COLUMNS_UNNESTED = 256

# Every join is written with its small side on the right, which no estimate should undo, and a
# filter that was pushed below the routing CASE would run that CASE twice. Without pushing down,
# pulling up would leave a join as a cross product under its condition. A fit's joins drop few rows,
# so a filter that is built from their right side costs more than it saves.
_DISABLED_OPTIMIZERS = (
    "join_order,build_side_probe_side,filter_pushdown,filter_pullup,join_filter_pushdown"
)


def open_database(
    kind: type[_Database], session: Session, source: Source, problem: Problem
) -> _Database:
    """A database of this class that is ready to survey the source."""
    names = list(dict.fromkeys(field.name for field in key_fields(problem).values()))
    if can_run(source, names):
        return _open_over_query(kind, session, source, problem, names)
    source = spool(source, names, session.directory)
    if source.is_remote:
        session.keep_fetched()
    database = kind(session, problem, partial(scan, session, source))
    database.configure()
    files = len(list(source.split_by_file())) or 1
    rows_worth_a_survey = max(_MIN_ROWS_PER_SURVEY, _ROWS_PER_OPENED_COLUMN * len(source.schema))
    if source.rows * len(names) <= _MAX_COPIED_VALUES:
        if source.rows <= _MAX_ROWS_UNNESTED:
            database.plan_for_few_rows()
        database.copy_keys()
    elif source.rows >= files * rows_worth_a_survey and not source.is_remote:
        database.surveys_at_once = 1  # one hash table at a time stays in the processor's cache
    return database


def _open_over_query(
    kind: type[_Database], session: Session, source: Source, problem: Problem, names: list[str]
) -> _Database:
    # The query is opened last, since the fit's settings decide whether it is cheap to repeat.
    database = kind(session, problem, lambda wanted: query.read(wanted))
    database.configure()
    query = open_query(session, source, names, partial(database.store, "query_rows"))
    if query.rows * len(names) <= _MAX_COPIED_VALUES:
        database.copy_keys()
    elif not query.has_joins:  # or else each statement would repeat them
        database.surveys_at_once = 1
    return database


class DuckDBDatabase(Database):
    is_in_process = True

    def __init__(
        self, session: Session, problem: Problem, read: Callable[[Sequence[str]], str]
    ) -> None:
        """`read` gives a query for the source's named columns, as in0, in1 and so on."""
        super().__init__(session, DUCKDB, problem)
        self._session = session
        self._read = read
        self._copied_keys: str | None = None
        self._supplied_views: list[str] = []
        self.memory_bytes = session.memory_bytes
        is_version_1 = duckdb.__version__.startswith("1.")
        self.strategies = Strategies(
            aggregation=UnionAll(bounds_each_slot=is_version_1),
            router=partial(
                JoinRouter, case_depth=_CASE_DEPTH, splits_per_lookup=_SPLITS_PER_LOOKUP
            ),
            reuses_ctes=True,
            # DuckDB 1.x may give a streamed window's last rows again, with wrong running sums.
            sorted_streams=0 if is_version_1 else min(session.threads, _MAX_STREAMS),
        )
        hash_tables = max(1, session.memory_bytes // (session.threads * _BYTES_PER_HASH_TABLE))
        self.capacity = Capacity(
            histogram_bytes=min(session.memory_bytes // 4, _MAX_HISTOGRAM_BYTES),
            features=min(hash_tables, _MAX_AGGREGATES),
            scanned_nodes=2**_SLOT_BITS - 1,  # NULL takes one value
        )
        self.joins_at_once = min(hash_tables, _MAX_JOINS)
        self.columns_at_once = _COLUMNS_PER_HASH_TABLE * hash_tables
        self.surveys_at_once = min(hash_tables, _MAX_SURVEYS)

    def configure(self) -> None:
        """Give the session the settings that the fit's statements are written for."""
        session = self._session
        session.columns = len(self._fields) + len(self.problem.derived)
        session.execute("SET preserve_insertion_order = false")
        session.execute(f"SET disabled_optimizers = '{_DISABLED_OPTIMIZERS}'")
        session.execute(f"SET perfect_ht_threshold = {_SLOT_BITS + _CODE_BITS}")

    def copy_keys(self) -> None:
        """Read a small source once: opening it again would cost more than scanning it."""
        self._copied_keys = self.store("keys", self.select_keys(list(self._fields)))

    def plan_for_few_rows(self) -> None:
        """Use the fewest and shortest statements, since planning costs more than the rows do."""
        disabled = f"{_DISABLED_OPTIMIZERS},common_subexpressions"  # it is quadratic in the columns
        self._session.execute(f"SET disabled_optimizers = '{disabled}'")
        self.strategies = replace(self.strategies, aggregation=Unnest(), unnests_ranks=True)
        self.columns_at_once = min(self.columns_at_once, _MAX_COLUMNS_UNNESTED)
        self.capacity = self.capacity._replace(
            features=self.columns_at_once, rows_per_cell=_MAX_ROWS_UNNESTED
        )

    def expect_sums(self, count: int) -> None:
        self._session.columns += _COLUMNS_PER_SUM * count

    def supply(self, columns: SmallTable) -> str:
        """A long table is handed over as Arrow, which is quicker than parsing it."""
        if all(_count_values(values) <= _MAX_INLINE_VALUES for _, values in columns.values()):
            return inline(self.a, columns)
        arrays = {}
        for name, (type_name, values) in columns.items():
            arrays[name] = values
            if self.a.syntax.wide_integer in type_name:  # Arrow has no 128-bit integer
                arrays[name] = np.asarray(values, dtype=object).astype(str).tolist()
        view = self._session.register(pa.table(arrays))
        self._supplied_views.append(view)
        return select(cast_columns(self.a, columns), view)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        rows = self._session.rows(sql)
        self._drop_supplied_views()
        return rows

    def fetch(self, sql: str) -> pa.Table:
        table = self._session.fetch(sql)
        self._drop_supplied_views()
        return table

    def stream(self, sql: str, plan: Plan) -> Iterable[pa.RecordBatch]:
        affordable = self.memory_bytes // (_BATCHES_IN_MEMORY * plan.row_bytes)
        return self._session.batches(sql, max(1, min(affordable, BATCH_ROWS)))

    def close(self) -> None:
        self._drop_supplied_views()
        super().close()

    def _select_source_keys(self, names: Sequence[str], raw: Container[str]) -> str:
        if self._copied_keys:
            return select(names, self._copied_keys)
        keys = {
            name: key_of(f"in{position}", self._fields[name], is_raw=name in raw)
            for position, name in enumerate(names)
        }
        scanned = self._read([self._fields[name].name for name in names])
        return select(named(keys), subquery(scanned, "scanned"))

    def _create_table(self, name: str, sql: str, hints: TableHints) -> None:
        if hints.ordered:
            self._session.execute("SET preserve_insertion_order = true")
        self.rows(f"CREATE TEMPORARY TABLE {name} AS\n{sql}")
        if hints.ordered:
            self._session.execute("SET preserve_insertion_order = false")

    def _drop_table_if_exists(self, name: str) -> None:
        self._session.execute(f"DROP TABLE IF EXISTS {name}")

    def _drop_supplied_views(self) -> None:
        while self._supplied_views:
            self._session.execute(f"DROP VIEW IF EXISTS {self._supplied_views.pop()}")


def _count_values(column: Sequence[Any]) -> int:
    """How many values a small table's column holds. A column of arrays has one row."""
    return len(column[0]) if isinstance(column[0], tuple | np.ndarray) else len(column)
