"""What a fit needs of an engine that speaks SQL."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from sqltree.engines.sql.scratch import Scratch
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import SmallTable, inline, named, select, subquery
from sqltree.sql.training.strategies import Strategies
from sqltree.training.keys import Problem, key_fields, key_terms, source_keys
from sqltree.training.plan import Plan
from sqltree.training.protocol import Capacity, RankedKeys, StagedRows


class Connection(Protocol):
    """Runs a statement, and turns the engine's failures into sqltree's errors."""

    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def fetch(self, sql: str) -> pa.Table: ...


class Receiver(Protocol):
    """Takes staged rows out of a database, and grows trees on them in this process."""

    def holds(self, plan: Plan) -> bool:
        """Whether it has the memory for this plan's histograms."""

    def receive(
        self, plan: Plan, batches: Iterable[pa.RecordBatch], ranked_keys: RankedKeys
    ) -> StagedRows:
        """The batches have the plan's codes, and any other columns."""


class TableHints(NamedTuple):
    """What is known of a table that is to be stored. An engine heeds those that matter to it."""

    ordered: bool
    """The rows are to keep the query's order."""
    detached: bool
    """It is to keep nothing of the tables that it was made from, not even their plans, so that it
    can be rewritten from its predecessor any number of times."""
    last_codes: Mapping[str, int] | None
    """The greatest value of each column of codes, for an engine that does not compress them."""


class Database(ABC):
    """One fit's way into an engine that speaks SQL. It owns the tables that the fit stores.

    An engine's subclass chooses the `strategies` and the sizes, and says how to read the source's
    keys and how to create and drop a table. All other syntax comes from its dialect.
    """

    strategies: Strategies
    memory_bytes: int
    capacity: Capacity
    is_in_process = False
    """Whether it runs in this process, so that fetching rows takes them out of nowhere."""
    receiver: Receiver | None = None
    surveys_at_once = sys.maxsize
    """How many features one statement may survey. Each takes a hash table."""
    joins_at_once = sys.maxsize
    """How many one statement may stage, if any needs a join. More are staged in parts."""
    columns_at_once = sys.maxsize
    """The same if none needs a join."""

    def __init__(self, connection: Connection, dialect: Dialect, problem: Problem) -> None:
        self.connection = connection
        self.problem = problem
        self.a = SqlAlgebra(dialect)
        self.scratch = Scratch(self._drop_table_if_exists)
        self._fields = key_fields(problem)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.rows(sql)

    def fetch(self, sql: str) -> pa.Table:
        return self.connection.fetch(sql)

    @abstractmethod
    def stream(self, sql: str, plan: Plan) -> Iterable[pa.RecordBatch]:
        """The staged rows that a query gives and the plan describes, a batch at a time."""

    def select_keys(self, names: Sequence[str], raw: Container[str] = ()) -> str:
        """A query for these key columns of the source; see `sqltree.training.keys`.

        In those that are `raw`, NaN and -0.0 may stay as they are.
        """
        needed = source_keys(self.problem, names)
        sql = self._select_source_keys(needed, raw)
        if needed == list(names):
            return sql
        return select(named(key_terms(self.a, self.problem, names)), subquery(sql, "source_keys"))

    def supply(self, columns: SmallTable) -> str:
        """A query for a small table, good until the next statement has run."""
        return inline(self.a, columns)

    def expect_sums(self, count: int) -> None:  # noqa: B027
        """Take note that histograms will have so many sums, which add to the memory needed."""

    def store(
        self,
        stem: str,
        sql: str,
        *,
        ordered: bool = False,
        detached: bool = False,
        last_codes: Mapping[str, int] | None = None,
    ) -> str:
        """Keep a query's result, and return the table's name. `TableHints` explains the options."""
        name = self.scratch.reserve_name(stem)
        self._create_table(name, sql, TableHints(ordered, detached, last_codes))
        return name

    def drop(self, table: str) -> None:
        self.scratch.drop(table)

    def close(self) -> None:
        """Drop all that the fit has made and has not yet dropped."""
        self.scratch.drop_all()

    @abstractmethod
    def _select_source_keys(self, names: Sequence[str], raw: Container[str]) -> str:
        """As `select_keys`, for keys that each come from one column, and are not derived."""

    @abstractmethod
    def _create_table(self, name: str, sql: str, hints: TableHints) -> None: ...

    @abstractmethod
    def _drop_table_if_exists(self, name: str) -> None: ...
