"""DuckDB's survey and staging, for what the compiled loops cannot read by themselves."""

from collections.abc import Callable, Mapping, Sequence

from sqltree.engines.duckdb.database import DuckDBDatabase
from sqltree.engines.duckdb.session import Session
from sqltree.engines.sql.database import Receiver
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.training.keys import Problem
from sqltree.training.plan import Plan
from sqltree.training.protocol import StagedRows


class StreamingDatabase(DuckDBDatabase):
    """Leaves the staged rows as a query, since they will be read only once."""

    def __init__(
        self, session: Session, problem: Problem, read: Callable[[Sequence[str]], str]
    ) -> None:
        super().__init__(session, problem, read)
        self.streams = True
        self._queries: set[str] = set()
        self._spent_tables: list[str] = []

    def store(
        self,
        name: str,
        sql: str,
        *,
        ordered: bool = False,
        detached: bool = False,
        last_codes: Mapping[str, int] | None = None,
    ) -> str:
        is_staged_rows = bool(last_codes)  # no other table has codes
        if self.streams and is_staged_rows and not ordered:
            query = f"({sql})"
            self._queries.add(query)
            return query
        return super().store(name, sql, ordered=ordered)

    def drop(self, table: str) -> None:
        """A table stays for as long as there is a query that may read it."""
        if table in self._queries:
            self._queries.remove(table)
        else:
            self._spent_tables.append(table)
        while self._spent_tables and not self._queries:
            super().drop(self._spent_tables.pop())


class DuckDBPreparer(SqlPreparer):
    """Surveys and stages in DuckDB, and hands the rows to the compiled loops if they can cope."""

    def __init__(self, database: StreamingDatabase, receiver: Receiver) -> None:
        super().__init__(database)
        self._streaming = database
        self._receiver = receiver

    def stage(self, plan: Plan) -> StagedRows:
        in_sql = self._stage_in_sql(plan)
        plan, sql = in_sql.plan, f"SELECT * FROM {in_sql.table}"
        if self._receiver.holds(plan):
            batches = self._streaming.stream(sql, plan)
            staged = self._receiver.receive(plan, batches, in_sql.ranked_keys)
        else:  # an exact search over millions of distinct values needs histograms that can spill
            self._streaming.streams = False
            staged = self._staged_rows(plan, self._streaming.store("staged", sql))
        in_sql.drop()
        return staged
