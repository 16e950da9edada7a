"""The native engine: compiled loops that fit and score, with DuckDB for all else.

Kernels are compiled as their modules are imported, so each method imports only those it needs.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray

from sqltree.engines.duckdb.database import open_database
from sqltree.engines.duckdb.engine import DuckDBEngine
from sqltree.engines.duckdb.session import Session
from sqltree.engines.native.blocks import MemoryBudget
from sqltree.engines.native.budgets import Budgets
from sqltree.engines.native.jit import announcing_compilation, load_kernels
from sqltree.engines.native.workers import Workers
from sqltree.engines.resources import Resources
from sqltree.export.sql.assembler import scored_rows
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.matching.rows import MatchedRows
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.model.scores import Combination
from sqltree.sources import Source, spool
from sqltree.training.keys import Problem, key_fields
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer

if TYPE_CHECKING:
    from sqltree.engines.native.receiver import NativeReceiver


@contextmanager
def open_native(resources: Resources) -> Iterator["NativeEngine"]:
    with ExitStack() as opened, ExitStack() as diagnoses:
        yield NativeEngine(resources, opened, diagnoses)


class NativeEngine(DuckDBEngine):
    def __init__(self, resources: Resources, opened: ExitStack, diagnoses: ExitStack) -> None:
        self._resources = resources
        self._opened = opened
        self.diagnoses = diagnoses

    @cached_property
    def session(self) -> Session:  # type: ignore[override]
        """Opened on first use, since that takes longer than scoring a few rows."""
        return self._opened.enter_context(Session(self._resources))

    def receiver(self, progress: Progress) -> "NativeReceiver":
        """What grows trees on rows that are staged in SQL."""
        compiling = announcing_compilation(lambda: progress("Compiling, this once", 0.0))
        self._opened.enter_context(compiling)  # some kernels wait until the codes' type is known
        load_kernels("receiver")
        from sqltree.engines.native.receiver import NativeReceiver
        from sqltree.engines.native.table import Workspace

        session = self.session
        budgets = Budgets(session.memory_bytes, session.threads)
        memory, workers = MemoryBudget(budgets.row_bytes), self._workers(session.threads)
        return NativeReceiver(session, Workspace(budgets, memory, session.directory, workers))

    def preparer(self, source: Source, problem: Problem, progress: Progress) -> RowPreparer:
        receiver = self.receiver(progress)
        load_kernels("preparer")
        from sqltree.engines.native.duckdb_preparer import DuckDBPreparer, StreamingDatabase
        from sqltree.engines.native.keys import KeyReader, can_read
        from sqltree.engines.native.preparer import NativePreparer

        session, workspace = self.session, receiver.workspace

        def open_in_duckdb(source: Source) -> RowPreparer:
            source = self._training_source(source, problem)
            database = open_database(StreamingDatabase, session, source, problem)
            return DuckDBPreparer(database, receiver)

        if not can_read(source, problem):
            return open_in_duckdb(source)
        names = [field.name for field in key_fields(problem).values()]
        source = spool(source, names, session.directory)
        keys = KeyReader(
            source, problem, workspace.workers, workspace.budgets.open_columns(source.rows)
        )
        return NativePreparer(keys, session, workspace, partial(open_in_duckdb, source))

    def numbers(self, rows: MatchedRows, outputs: Sequence[Output]) -> NDArray[Any]:
        if not _is_compiled(rows.model):
            return super().numbers(rows, outputs)
        load_kernels("predictor")
        from sqltree.engines.native.predictor import predictor_of

        predictor = predictor_of(rows.model, rows.fields)
        read = predictor.leaves if outputs[0].reading is OutputKind.LEAF else predictor.scores
        if outputs[-1].reading is OutputKind.EXPOSURE:
            read = predictor.scores_and_exposure
        batches = rows.source.batches([field.name for field in rows.fields.values()])
        numbers = read(batches, self._workers(self._resources.threads or pa.cpu_count()))
        wanted = [-1 if out.reading is OutputKind.EXPOSURE else out.index for out in outputs]
        return numbers if wanted == list(range(numbers.shape[1])) else numbers[:, wanted]

    def _select_outputs(
        self,
        model: Model,
        outputs: Mapping[str, Output],
        columns: ScoredColumns,
        rows: str,
        kept: Sequence[str],
    ) -> str:
        """DuckDB calls the compiled trees for the scores, and derives the outputs from them."""
        has_leaves = any(output.reading is OutputKind.LEAF for output in outputs.values())
        if has_leaves or not _is_compiled(model):
            return super()._select_outputs(model, outputs, columns, rows, kept)
        load_kernels("predictor")
        from sqltree.engines.native.predictor import predictor_of

        fields = {index: column.field for index, column in columns.items() if column.field}
        predictor, alone = predictor_of(model, fields), self._workers(1)

        def scores(*values: pa.ChunkedArray) -> pa.Array:
            found = predictor.scores(pa.table(values, list(map(str, fields))).to_batches(), alone)
            return pa.FixedSizeListArray.from_arrays(found.ravel(), found.shape[1])

        count = Combination(model).count
        function = self.session.define(scores, f"DOUBLE[{count}]")
        inputs = ("NULL" if fields[i].is_untyped else column.sql for i, column in columns.items())
        # An array would be copied to a list for each item that is read.
        as_list = f"CAST({function}({', '.join(inputs)}) AS DOUBLE[])"
        scored = f"SELECT *, {as_list} AS scores FROM ({rows}) AS input"
        items = [f"scores[{score + 1}]" for score in range(count)]
        return scored_rows(model, outputs, self.dialect, columns, scored, kept, items)

    def _workers(self, threads: int) -> Workers:
        return self._opened.enter_context(closing(Workers(threads)))


def _is_compiled(model: Model) -> bool:
    """One tree is quick in SQL, and so are trees without a split."""
    return model.method is not Method.TREE and bool(model.used_features)
