"""A server as an engine: what it adds to the shared SQL scorer.

Whatever reads the source is one statement, whose result is stored. So a call sees one state of the
source, and a user's query runs under the user's own settings.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from numpy.typing import NDArray

from sqltree.engines.folds import FOLD, FoldAssignment
from sqltree.engines.outputs import name_outputs
from sqltree.engines.resources import Resources
from sqltree.engines.server.database import open_preparer
from sqltree.engines.server.session import ServerSession, open_session
from sqltree.engines.sql.scorer import SqlScorer, cast_for_writing
from sqltree.export.sql.assembler import exported_query
from sqltree.export.sql.conditions import ScoredColumn, ScoredColumns
from sqltree.export.sql.selects import Select
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Field
from sqltree.model.model import Model
from sqltree.model.outputs import Output
from sqltree.sources import Source
from sqltree.sources.servers.table import ServerTable, as_server_table
from sqltree.sql.query import group_by, named, select, subquery, where
from sqltree.sql.relation import SqlRelation
from sqltree.sql.training.keys import input_names, write_key
from sqltree.training.keys import Problem
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer


@contextmanager
def open_server(resources: Resources, source: Source) -> Iterator["ServerEngine"]:
    with open_session(as_server_table(source).server, resources) as session:
        yield ServerEngine(session)


class ServerEngine(SqlScorer):
    session: ServerSession

    def __init__(self, session: ServerSession) -> None:
        self.session = session
        self.dialect = session.server.dialect

    def preparer(self, source: Source, problem: Problem, progress: Progress) -> RowPreparer:
        progress("Copying columns within the server", 0.0)
        return open_preparer(self.session, as_server_table(source), problem)

    def numbers(self, rows: MatchedRows, outputs: Sequence[Output]) -> NDArray[Any]:
        raise AssertionError("callers bring the rows here first")

    def select_predictions(
        self, rows: MatchedRows, kept: Sequence[str], outputs: Mapping[str, Output]
    ) -> str:
        """A query for the `kept` columns in their own types, and the outputs, as out0 and so on."""
        table, columns = as_server_table(rows.source).handle
        inputs = input_names(rows.names_to_scan())
        copies = {f"kept{at}": columns[name].stored for at, name in enumerate(kept)}
        scan = {alias: columns[name].plain for name, alias in inputs.items()} | copies
        read = {i: ScoredColumn(f"input.{inputs[f.name]}", f) for i, f in rows.fields.items()}
        results = name_outputs(outputs.values())
        scanned = select(named(scan) or ["1 AS nothing"], table)
        scored = self._select_outputs(rows.model, results, read, scanned, list(copies))
        terms = [*copies, *(cast_for_writing(n, each, self.dialect) for n, each in results.items())]
        items = [f"{term} AS result{at}" for at, term in enumerate(terms)]
        return select(items, subquery(scored, "scored"))

    def write_predictions(
        self,
        rows: MatchedRows,
        path: Path,
        kept: Sequence[str],
        outputs: Mapping[str, Output],
        last: Sequence[str] = (),
    ) -> None:
        """As Parquet, for `sqltree.check`. A result for a file is otherwise scored here."""
        names, sql = [*kept, *outputs], self.select_predictions(rows, kept, outputs)
        scored = as_server_table(rows.source).derive(sql, names).copy_out()
        with pq.ParquetWriter(path, scored.schema) as writer:
            for batch in scored.batches(names):
                writer.write_batch(batch)

    def relation(
        self, rows: MatchedRows, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> SqlRelation:
        sql = self._select_keys_and_outputs(rows, outputs, keys)
        table = self.session.store("scored", sql, reads_source=True)
        return self._as_relation(select(["*"], table), [*keys, *outputs])

    def write_folds(
        self, source: Source, assignment: FoldAssignment, paths: Sequence[Path]
    ) -> dict[int, int]:
        raise AssertionError("callers store the folds in the server")

    def store_folds(self, source: Source, assignment: FoldAssignment) -> "StoredFolds":
        """They last as long as the engine."""
        session = self.session
        given, names = as_server_table(source), assignment.names
        snapshot = given.stored_as(session.snapshot(given, names), names)
        table = session.store("folds", self._select_rows_with_folds(snapshot, assignment))
        for spent in session.scratch.list_tables():
            if spent != table:
                session.scratch.drop(spent)
        rows = dict(session.rows(select([FOLD, "count(*)"], table, group_by(FOLD))))
        return StoredFolds(snapshot, table, rows)

    def _store(self, sql: str) -> str:
        return select(["*"], self.session.store("stored", sql))

    def _scan(self, source: Source, names: Sequence[str], *, ordered: bool = False) -> str:
        return as_server_table(source).select(names)

    def _key(self, column: str, field: Field) -> str:
        return write_key(column, field, self.dialect)

    def _select_outputs(
        self,
        model: Model,
        outputs: Mapping[str, Output],
        columns: ScoredColumns,
        rows: str,
        kept: Sequence[str],
    ) -> str:
        """In the exported form, which keeps within each server's limits on an expression."""
        unscored = Select(subquery(rows, "input"), "input", kept=kept)
        return exported_query(model, outputs, self.dialect, columns, unscored).sql(self.dialect)


class StoredFolds:
    """A table of some columns of a source, with each row's fold."""

    def __init__(self, columns: ServerTable, table: str, rows: Mapping[int, int]) -> None:
        self._columns = columns
        self._table = table
        self.rows = rows
        """Those of each fold, and of each `RowStatus` that keeps a row out."""

    def open(self, folds: Sequence[int]) -> Source:
        sql = select(["*"], self._table, where(f"{FOLD} IN ({', '.join(map(str, folds))})"))
        return self._columns.stored_as(f"({sql})", self._columns.schema.names)
