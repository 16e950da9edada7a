"""A backend for the tests, made only of a dialect, a choice of strategies and a small adapter.

It copies each source into an engine of `tests.support.engines`, and runs the shared SQL there.
Its sources may hold doubles, integers and text.
"""

import uuid
from contextlib import nullcontext
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.engines.sql.database import Database
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.engines.sql.scorer import SqlScorer
from sqltree.model.columns import Kind
from sqltree.sql.query import named, select, subquery
from sqltree.sql.training.keys import input_names, key_type
from sqltree.sql.training.routing import JoinRouter
from sqltree.sql.training.strategies import Strategies
from sqltree.sql.training.union_all import UnionAll
from sqltree.training.protocol import Capacity

PLAIN_STRATEGIES = Strategies(
    aggregation=UnionAll(),
    router=partial(JoinRouter, case_depth=2, splits_per_lookup=0),
    reuses_ctes=True,
)


class GuestConnection:
    def __init__(self, host):
        self.host = host
        self.statements = []
        """Each query that sqltree wrote. The adapter's own statements are not among them."""

    def rows(self, sql):
        self.statements.append(sql)
        return self.host.run(sql)

    def fetch(self, sql):
        self.statements.append(sql)
        cursor = self.host.connection.execute(sql)
        names, rows = [column[0] for column in cursor.description], cursor.fetchall()
        return pa.table([[row[at] for row in rows] for at in range(len(names))], names)

    def create_table(self, name, sql):
        self.statements.append(sql)
        self.host.run(f"CREATE TABLE {name} AS {sql}")


class GuestDatabase(Database):
    memory_bytes = 2**28
    capacity = Capacity(memory_bytes, features=32, rows_per_cell=1)

    def __init__(self, engine, source, problem):
        super().__init__(engine.session, engine.dialect, problem)
        self.strategies = engine.strategies
        self.joins_at_once = engine.joins_at_once
        self._keys = engine.select_keys(source, self._fields)

    def stream(self, sql, plan):
        return self.fetch(sql).to_batches()

    def _select_source_keys(self, names, raw):
        return select(names, subquery(self._keys, "all_keys"))

    def _create_table(self, name, sql, hints):
        self.connection.create_table(name, sql)

    def _drop_table_if_exists(self, name):
        self.connection.host.run(f"DROP TABLE IF EXISTS {name}")


class GuestEngine(SqlScorer):
    def __init__(self, host, dialect, strategies=PLAIN_STRATEGIES, joins_at_once=100):
        self.session = GuestConnection(host)
        self.dialect = dialect
        self.strategies = strategies
        self.joins_at_once = joins_at_once
        self._tables = []

    def stand_in_for_duckdb(self, monkeypatch):
        monkeypatch.setattr(
            "sqltree.engines.duckdb.engine.open_duckdb", lambda _: nullcontext(self)
        )

    def close(self):
        for table in self._tables:
            self.session.host.run(f"DROP TABLE IF EXISTS {table}")

    def preparer(self, source, problem, progress):
        return SqlPreparer(GuestDatabase(self, source, problem))

    def relation(self, *arguments):
        """The rows are scored first, and off the record: that SQL is the exported model's."""
        scored = super().relation(*arguments).stored()
        self.session.statements.pop()
        return scored

    def write_folds(self, source, assignment, paths):
        *columns, folds = self.session.fetch(
            self._select_rows_with_folds(source, assignment)
        ).columns
        rows, folds = pa.table(columns, assignment.names), folds.to_numpy()
        for fold, path in enumerate(paths):
            pq.write_table(rows.filter(folds == fold), path)
        return {int(fold): int((folds == fold).sum()) for fold in set(folds)}

    def select_keys(self, source, fields):
        names = list(dict.fromkeys(field.name for field in fields.values()))
        return select(
            named(self._key_terms(fields, names)), subquery(self._scan(source, names), "input")
        )

    def _scan(self, source, names, *, ordered=False):
        rows = pa.Table.from_batches(source.batches(names))
        table = self._new_table()
        self.session.host.load(table, rows.rename_columns(list(input_names(names).values())))
        return select(["*"], table)

    def _key(self, column, field):
        if field.kind is Kind.STRING:
            return self.dialect.operands[Kind.STRING].format(column)
        return f"CAST({column} AS {key_type(field, self.dialect)})"

    def _store(self, sql):
        table = self._new_table()
        self.session.create_table(table, sql)
        return select(["*"], table)

    def _new_table(self):
        self._tables.append(f"guest_{uuid.uuid4().hex}")
        return self._tables[-1]
