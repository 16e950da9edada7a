"""Surveying and staging Arrow's batches in this process, by the rules that SQL follows."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from sqltree.engines.duckdb.session import Session
from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.cell_counts import CellCounts
from sqltree.engines.native.coders import make_coder
from sqltree.engines.native.keys import KeyBatch, KeyReader
from sqltree.engines.native.program import Program
from sqltree.engines.native.staged_rows import NativeStagedRows
from sqltree.engines.native.survey import ValueCounts, merge_summaries, summarize_batch
from sqltree.engines.native.table import BlockTable, Workspace
from sqltree.expr.algebra import Key
from sqltree.model.columns import Field
from sqltree.training.binning.codings import Ranks
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.binning.sampling import KeySample, Quantiles, find_quantiles_of
from sqltree.training.counted_rows import Summary
from sqltree.training.draws import TAKEN
from sqltree.training.keys import key_name
from sqltree.training.plan import Plan
from sqltree.training.protocol import RowPreparer, StagedRows
from sqltree.training.weighting import Weighting

_MAX_SURVEYED = 16  # columns in one pass, whose counts are all held until it ends


class NativePreparer:
    """Meets `RowPreparer`. What may need more memory than there is goes to DuckDB, which spills."""

    def __init__(
        self,
        keys: KeyReader,
        session: Session,
        workspace: Workspace,
        open_in_duckdb: Callable[[], RowPreparer],
    ) -> None:
        self._keys = keys
        self._problem = keys.problem
        self._session = session
        self._workspace = workspace
        self._open_in_duckdb = open_in_duckdb
        self._in_duckdb: RowPreparer | None = None

    def summarize(self) -> Summary:
        def summarize(batches: Iterator[KeyBatch]) -> list[Summary]:
            return [summarize_batch(batch, self._problem.weight) for batch in batches]

        shares = self._keys.share(summarize, self._problem.row_fields)
        return merge_summaries([part for share in shares for part in share])

    def count_values(
        self, fields: Mapping[str, Field], limit: int, weighting: Weighting
    ) -> Mapping[str, Mapping[Key, int]]:
        found: dict[str, Mapping[Key, int]] = {}
        for names in self._group(list(fields)):
            for name, counts in self._count_values(names, weighting).items():
                if counts.is_too_large:
                    found |= self._duckdb().count_values({name: fields[name]}, limit, weighting)
                else:
                    found[name] = counts.find_commonest(limit)
        return found

    def count_cells(
        self, grids: Sequence[Grid], weighting: Weighting
    ) -> Iterator[tuple[Grid, Cells]]:
        by_name = {grid.column: grid for grid in grids}
        for names in self._group(list(by_name)):
            some = [by_name[name] for name in names]
            yield from zip(some, self._count_cells(some, weighting), strict=True)

    def sample_keys(
        self, names: Sequence[str], sample: KeySample, weighting: Weighting
    ) -> Mapping[str, Quantiles]:
        layers, limit, points = sample
        recorder = Recorder(dict.fromkeys(names, True))
        recorder.add_layers(layers(VECTORS))
        program = Program(recorder, [recorder.columns[TAKEN]])
        keys, filled, lock = np.empty((len(names), limit)), 0, threading.Lock()

        def draw(batches: Iterator[KeyBatch]) -> None:
            nonlocal filled
            for batch in batches:
                columns = {name: batch.read(name).values for name in names}
                is_taken = np.empty(batch.rows, np.int64)
                program.run(batch.rows, columns.__getitem__, [is_taken])
                rows = np.flatnonzero(is_taken != 0)
                with lock:
                    start, filled = filled, min(filled + len(rows), limit)
                    rows = rows[: filled - start]
                for into, values in zip(keys, columns.values(), strict=True):
                    into[start : start + len(rows)] = values.take(rows)

        self._keys.share(draw, names, weighting)
        columns = zip(names, keys[:, :filled], strict=True)
        return {name: find_quantiles_of(column, points) for name, column in columns}

    def stage(self, plan: Plan) -> StagedRows:
        coders = {
            key_name(feature): make_coder(coding, self._problem.features[feature])
            for feature, coding in enumerate(plan.codings)
            if not isinstance(coding, Ranks)  # whose dictionaries may have a key for every row
        }
        fits = len(coders) <= self._keys.open_columns and self._workspace.budgets.holds(plan)
        if len(coders) < len(plan.codings) or not fits:
            return self._duckdb().stage(plan)
        table = BlockTable(plan, self._workspace)

        def stage(batches: Iterator[KeyBatch]) -> None:
            for batch in batches:
                by_feature = (code(batch.read(name)) for name, code in coders.items())
                codes = table.stack_codes(batch.rows, by_feature)
                terms = plan.statistics.staged(batch)
                table.append(codes, {name: batch.as_array(term) for name, term in terms.items()})

        self._keys.share(stage, [*coders, *self._problem.row_fields], plan.statistics.weighting)
        table.finish()
        return NativeStagedRows(plan, table, self._session, ranked_keys=lambda codes: {})

    def close(self) -> None:
        if self._in_duckdb:
            self._in_duckdb.close()

    def _count_values(self, names: Sequence[str], weighting: Weighting) -> dict[str, ValueCounts]:
        budgets = self._workspace.budgets
        max_bytes = budgets.scratch_bytes // (len(names) * budgets.threads)

        def count(batches: Iterator[KeyBatch]) -> dict[str, ValueCounts]:
            counts = {name: ValueCounts(max_bytes) for name in names}
            for batch in batches:
                for name, own in counts.items():
                    if not own.is_too_large:
                        own.add(batch.read(name))
            return counts

        first, *others = self._keys.share(count, names, weighting)
        for other in others:
            for name in names:
                first[name].absorb(other[name])
        return first

    def _count_cells(self, grids: Sequence[Grid], weighting: Weighting) -> list[Cells]:
        def count(batches: Iterator[KeyBatch]) -> list[CellCounts]:
            counts = [CellCounts(grid, weighting) for grid in grids]
            for batch in batches:
                terms = weighting.limb_terms(batch).values() or [1]
                limbs = np.stack([batch.as_array(term) for term in terms])
                for grid, own in zip(grids, counts, strict=True):
                    own.add(batch.read(grid.column), limbs)
            return counts

        def finish(shares: Sequence[CellCounts]) -> None:
            first, *others = shares
            for other in others:
                first.absorb(other)
            cells[first] = first.to_cells()

        cells: dict[CellCounts, Cells] = {}
        by_thread = self._keys.share(count, [grid.column for grid in grids], weighting)
        self._workspace.workers.map(finish, list(zip(*by_thread, strict=True)))
        return [cells[counts] for counts in by_thread[0]]

    def _group(self, names: Sequence[str]) -> Iterator[Sequence[str]]:
        size = min(self._keys.open_columns, _MAX_SURVEYED)
        return (names[start : start + size] for start in range(0, len(names), size))

    def _duckdb(self) -> RowPreparer:
        if self._in_duckdb is None:
            self._in_duckdb = self._open_in_duckdb()
        return self._in_duckdb
