"""Spark as an engine: what it adds to the shared SQL scorer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.engines.folds import FOLD, FoldAssignment
from sqltree.engines.resources import Resources
from sqltree.engines.spark.keys import key_of
from sqltree.engines.spark.output import list_parts, write_directory, write_file, write_parts
from sqltree.engines.spark.preparer import open_preparer
from sqltree.engines.spark.scan import ORDER, scan
from sqltree.engines.spark.session import ANSI_SETTINGS, BorrowedSession
from sqltree.engines.sql.scorer import SqlScorer
from sqltree.expr.names import unused_name
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Field, Kind
from sqltree.model.outputs import Output
from sqltree.sources import Source
from sqltree.sql.dialects import SPARK
from sqltree.sql.query import select, subquery
from sqltree.sql.relation import SqlRelation
from sqltree.storage.file_kinds import FileFormat
from sqltree.training.keys import Problem
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer


@contextmanager
def open_spark(resources: Resources, source: Source | None) -> Iterator["SparkEngine"]:
    spark = source.owner.connection if source and source.owner else None
    with BorrowedSession(resources, spark) as session:
        yield SparkEngine(session)


@dataclass
class SparkEngine(SqlScorer):
    dialect = SPARK
    session: BorrowedSession

    def preparer(self, source: Source, problem: Problem, progress: Progress) -> RowPreparer:
        return open_preparer(self.session, source, problem)

    def write_predictions(
        self,
        rows: MatchedRows,
        path: Path,
        kept: Sequence[str],
        outputs: Mapping[str, Output],
        last: Sequence[str] = (),
    ) -> None:
        """A Spark DataFrame gives a directory of files, and any other source one file."""
        if rows.model.target.kind is Kind.TIME:
            self.session.enable_types([pa.time64("us")])
        scored, columns = self._select_predictions(rows, kept, outputs, last)
        if order := self._order_columns(rows.source):
            gathered = select(["/*+ REPARTITION(1) */ *"], subquery(scored, "scored"))
            sql = select(
                columns.values(), subquery(gathered, "gathered"), f"SORT BY {', '.join(order)}"
            )
            write_file(self.session, sql, list(columns), path)
        else:
            sql = select(columns.values(), subquery(scored, "scored"))
            write_directory(self.session, sql, list(columns), path)

    def relation(
        self, rows: MatchedRows, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> SqlRelation:
        """Nothing is cached, which a serverless Spark would refuse, so each sum scores anew."""
        self.session.configure(ANSI_SETTINGS)
        return super().relation(rows, outputs, keys)

    def write_folds(
        self, source: Source, assignment: FoldAssignment, paths: Sequence[Path]
    ) -> dict[int, int]:
        """Each of `paths` becomes a directory."""
        session, names = self.session, assignment.names
        session.configure(ANSI_SETTINGS)
        fold = unused_name(FOLD, names)
        frame = session.query(self._select_rows_with_folds(source, assignment), [*names, fold])
        written = session.directory / "folds"
        write_parts(session, frame, written, FileFormat.PARQUET, partition_by=[fold])
        sizes = {}
        for directory in written.glob("*=*"):
            number = int(directory.name.partition("=")[2])
            sizes[number] = sum(pq.read_metadata(part).num_rows for part in list_parts(directory))
            if number >= 0:  # the others are the statuses of rows that are in no fold
                directory.rename(paths[number])
        return sizes

    def _scan(self, source: Source, names: Sequence[str], *, ordered: bool = False) -> str:
        return scan(self.session, source, names, numbered=ordered)

    def _key(self, column: str, field: Field) -> str:
        return key_of(column, field)

    def _order_columns(self, source: Source) -> Sequence[str]:
        return () if source.is_in_engine else ORDER
