"""A server as the database of a fit, which works on a copy of the source's columns."""

from collections.abc import Container, Iterable, Sequence

import pyarrow as pa

from sqltree.engines.server.session import ServerSession
from sqltree.engines.sql.database import Database, TableHints
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.engines.sql.staged_rows import SqlStagedRows
from sqltree.sources.servers.table import ServerTable
from sqltree.sql.query import named, select
from sqltree.sql.training.keys import write_key
from sqltree.training.keys import Problem, key_fields
from sqltree.training.plan import Plan
from sqltree.training.protocol import Capacity


def open_preparer(session: ServerSession, source: ServerTable, problem: Problem) -> SqlPreparer:
    return _ServerPreparer(_ServerDatabase(session, source, problem))


class _ServerPreparer(SqlPreparer):
    _database: "_ServerDatabase"

    def _staged_rows(self, plan: Plan, table: str) -> SqlStagedRows:
        self._database.drop(self._database.snapshot)
        return super()._staged_rows(plan, table)


class _ServerDatabase(Database):
    memory_bytes = 2**29  # the server's own is not known, and it spills or refuses

    def __init__(self, session: ServerSession, source: ServerTable, problem: Problem) -> None:
        super().__init__(session, session.server.dialect, problem)
        names = list(dict.fromkeys(field.name for field in key_fields(problem).values()))
        self.snapshot = session.snapshot(source, names)
        self._source = source.stored_as(self.snapshot, names)
        self.scratch = session.scratch
        self._session = session
        profile = session.profile
        self.strategies = profile.strategies
        self.capacity = Capacity(self.memory_bytes, profile.features_at_once)
        self.surveys_at_once = profile.features_at_once
        self.joins_at_once = profile.joins_at_once

    def stream(self, sql: str, plan: Plan) -> Iterable[pa.RecordBatch]:
        return self._session.stream(sql)

    def _select_source_keys(self, names: Sequence[str], raw: Container[str]) -> str:
        table, columns = self._source.handle
        fields = {name: self._fields[name] for name in names}
        keys = {n: write_key(columns[f.name].plain, f, self.a.dialect) for n, f in fields.items()}
        return select(named(keys), table)

    def _create_table(self, name: str, sql: str, hints: TableHints) -> None:
        """No strategy of a server's needs the rows in order."""
        self._session.create(name, sql)

    def _drop_table_if_exists(self, name: str) -> None:
        self._session.drop_if_exists(name)
