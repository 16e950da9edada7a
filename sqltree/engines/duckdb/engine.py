"""DuckDB as an engine: what it adds to the shared SQL scorer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from sqltree.engines.duckdb.database import DuckDBDatabase, open_database
from sqltree.engines.duckdb.keys import key_of
from sqltree.engines.duckdb.nanoseconds import for_reading, for_writing
from sqltree.engines.duckdb.scan import naming_files, scan
from sqltree.engines.duckdb.session import Session
from sqltree.engines.folds import FOLD, FoldAssignment
from sqltree.engines.resources import Resources
from sqltree.engines.sql.preparer import SqlPreparer
from sqltree.engines.sql.scorer import SqlScorer
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Field
from sqltree.model.outputs import Output
from sqltree.sources import Source
from sqltree.sources.arrow_types import holds
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import group_by, select, subquery, where
from sqltree.sql.quoting import identifier, text
from sqltree.sql.relation import SqlRelation
from sqltree.storage.file_kinds import FileFormat
from sqltree.training.keys import Problem, key_fields
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer

COPY_OPTIONS = {FileFormat.PARQUET: "FORMAT parquet", FileFormat.CSV: "FORMAT csv, HEADER"}
# To keep rows in order, each of several writers holds a whole row group of the input, and cannot
# spill it. A lone writer streams.
_BYTES_PER_WRITER = 1000**3
# These are turned off. They would guess a stream's size, and might have a join hold all of it.
_JOIN_OPTIMIZERS = "join_order,build_side_probe_side"
_FOLD_ROW_GROUP_ROWS = 32_768  # each thread holds one, and cannot spill it


@contextmanager
def open_duckdb(resources: Resources) -> Iterator["DuckDBEngine"]:
    with Session(resources) as session, ExitStack() as diagnoses:
        yield DuckDBEngine(session, diagnoses)


@dataclass
class DuckDBEngine(SqlScorer):
    """Rows keep their order because the session preserves it, as DuckDB does by default."""

    dialect = DUCKDB
    session: Session
    diagnoses: ExitStack
    """Handlers that see a failure before the session closes, and name the file that caused it."""

    def preparer(self, source: Source, problem: Problem, progress: Progress) -> RowPreparer:
        source = self._training_source(source, problem)
        return SqlPreparer(open_database(DuckDBDatabase, self.session, source, problem))

    def write_predictions(
        self,
        rows: MatchedRows,
        path: Path,
        kept: Sequence[str],
        outputs: Mapping[str, Output],
        last: Sequence[str] = (),
    ) -> None:
        options = COPY_OPTIONS[FileFormat.from_suffix(path)]
        rows = rows.with_source(_with_counted_durations(for_writing(rows.source, kept)))
        scored, columns = self._select_predictions(rows, kept, outputs, last)
        selection = ",\n".join(
            f"{sql} AS {identifier(name, DUCKDB)}" for name, sql in columns.items()
        )
        self.limit_writers()
        self.session.execute(
            f"COPY (\nSELECT {selection}\nFROM ({scored}) AS scored\n) "
            f"TO {text(str(path), DUCKDB)} ({options}, USE_TMP_FILE false)"
        )

    def select_all_columns(self, source: Source) -> str:
        """A SELECT of all the source's columns, under their own names."""
        names = source.schema.names
        scanned = self._scan(for_writing(source, names), names)
        return select(_restore_names(names), subquery(scanned, "scanned"))

    def limit_writers(self) -> None:
        """Use no more threads than can write at once within the memory limit."""
        writers = min(self.session.threads, self.session.memory_bytes // _BYTES_PER_WRITER)
        self.session.execute(f"SET threads = {max(writers, 1)}")

    def relation(
        self, rows: MatchedRows, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> SqlRelation:
        self.session.execute("SET preserve_insertion_order = false")
        self.session.execute(f"SET disabled_optimizers = '{_JOIN_OPTIMIZERS}'")
        return super().relation(rows, outputs, keys)

    def write_folds(
        self, source: Source, assignment: FoldAssignment, paths: Sequence[Path]
    ) -> dict[int, int]:
        session = self.session
        session.columns = len(assignment.columns)
        session.execute("SET preserve_insertion_order = false")
        # A row's hash has a term for each column, and finding common ones takes quadratic time.
        session.execute(f"SET disabled_optimizers = 'common_subexpressions,{_JOIN_OPTIMIZERS}'")
        rows = self._select_rows_with_folds(for_writing(source, assignment.names), assignment)
        table = session.store(rows)
        for fold, path in enumerate(paths):
            # Qualified, since one of the user's columns may have the same name.
            is_in_fold = f"{table}.{FOLD} = {fold}"
            fold_rows = select(_restore_names(assignment.names), table, where(is_in_fold))
            session.execute(
                f"COPY ({fold_rows}) TO {text(str(path), DUCKDB)} "
                f"(FORMAT parquet, ROW_GROUP_SIZE {_FOLD_ROW_GROUP_ROWS})"
            )
        return dict(session.rows(select([FOLD, "count(*)"], table, group_by(FOLD))))

    def _store(self, sql: str) -> str:
        return select(["*"], self.session.store(sql))

    def _training_source(self, source: Source, problem: Problem) -> Source:
        """The source as a fit is to read it. From now on, a failure names the file at fault."""
        names = [field.name for field in key_fields(problem).values()]
        self.diagnoses.enter_context(naming_files(self.session, source, names))
        return for_reading(source, names)

    def _scan(self, source: Source, names: Sequence[str], *, ordered: bool = False) -> str:
        self.diagnoses.enter_context(naming_files(self.session, source, names))
        return scan(self.session, for_reading(source, names), names)

    def _key(self, column: str, field: Field) -> str:
        return key_of(column, field)


def _restore_names(names: Sequence[str]) -> list[str]:
    """Select items that give the columns of a scan their own names back."""
    return [f"in{position} AS {identifier(name, DUCKDB)}" for position, name in enumerate(names)]


def _with_counted_durations(source: Source) -> Source:
    """Durations become counts of their unit, as in Parquet. DuckDB would round to milliseconds."""
    return replace(source, schema=pa.schema(map(_count_durations, source.schema)))


def _count_durations(field: pa.Field) -> pa.Field:
    stored = field.type
    if not holds(stored, pa.types.is_duration):
        return field
    if pa.types.is_duration(stored):
        return field.with_type(pa.int64())
    if pa.types.is_struct(stored):
        return field.with_type(pa.struct(map(_count_durations, stored)))
    if pa.types.is_map(stored):
        key, item = map(_count_durations, (stored.key_field, stored.item_field))
        return field.with_type(pa.map_(key, item))
    return field.with_type(pa.large_list(_count_durations(stored.value_field)))
