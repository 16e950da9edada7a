"""Growing trees on staged rows with compiled loops, one tree at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.duckdb.session import Session
from sqltree.engines.native import routing
from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.blocks import Block, MemoryBudget
from sqltree.engines.native.budgets import Budgets
from sqltree.engines.native.groups import summarize_groups
from sqltree.engines.native.histograms import NodeHistograms
from sqltree.engines.native.interpreter import TOTAL
from sqltree.engines.native.jit import Ints
from sqltree.engines.native.loading import CODES, column_type, load_blocks, write_column
from sqltree.engines.native.program import Program
from sqltree.engines.native.search import NativeSearch
from sqltree.engines.native.tree_rows import NativeTreeRows, store_sample
from sqltree.engines.native.workers import Workers
from sqltree.engines.sql.staged_rows import SqlStagedRows
from sqltree.expr.algebra import Formula, Key, Layers
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import (
    TREE,
    Candidate,
    GroupSummaries,
    LeafLimits,
    NodeBatch,
    RowUpdate,
    TargetSummary,
    TreeBatch,
    leaf_name,
)
from sqltree.training.statistics import Sums


class NativeStagedRows:
    """Meets `StagedRows`, with the rows in blocks of arrays."""

    def __init__(
        self, in_sql: SqlStagedRows, session: Session, budgets: Budgets, workers: Workers
    ) -> None:
        """The rows are taken from `in_sql` when they are first needed, after any numbering."""
        self.plan = in_sql.plan
        self.capacity = budgets.capacity(self.plan)
        self._in_sql = in_sql
        self._session = session
        self._budgets = budgets
        self._workers = workers
        self._blocks: list[Block] = []
        self._holds_floats: dict[str, bool] = {}
        """For each column beside the codes, whether it holds doubles or integers."""
        self._addends_fit_int32 = True
        """Whether all have so far, so that it is worth trying for the next tree."""
        self._tree_plan: Plan | None = None
        self._searches: dict[tuple[range, LeafLimits], NativeSearch] = {}
        """Those for `_tree_plan`, which serve every tree that has it."""
        self._tree: NativeTreeRows | None = None
        """The rows of the tree that was started last."""

    def number_rows(self, row_hash: Formula) -> None:
        self._in_sql.number_rows(row_hash)

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        return self._in_sql.ranked_keys(codes)

    def update_rows(self, update: RowUpdate) -> None:
        self._load()
        finders = {
            leaf_name(index): self._make_leaf_finder(root)
            for index, root in enumerate(update.trees)
        }
        recorder = Recorder(self._holds_floats | dict.fromkeys(finders, False))
        stored = {name: recorder.columns[name] for name in self._holds_floats.keys() - finders}
        recorder.add_layers(update.layers(VECTORS))
        kept = {name: recorder.columns[name] for name in update.columns}
        changed = {name: result for name, result in kept.items() if result != stored.get(name)}
        dropped = self._holds_floats.keys() - kept.keys()
        program = Program(recorder, list(changed.values()))

        def rewrite(block: Block) -> None:
            def read(name: str) -> NDArray[Any]:
                return finders[name](block) if name in finders else block.read(name)

            outputs = [
                block.buffer(name, (block.rows,), column_type(result.is_float))
                for name, result in changed.items()
            ]
            program.run(block.rows, read, outputs)
            for name in dropped:
                block.drop(name)
            for name, values in zip(changed, outputs, strict=True):
                write_column(block, name, values)

        self._workers.map(rewrite, self._blocks)
        self._holds_floats = {name: result.is_float for name, result in kept.items()}

    def sum_rows(self, addends: Layers) -> Sums:
        self._load()
        recorder = Recorder(self._holds_floats)
        names = recorder.add_layers(addends(VECTORS))
        program = Program(recorder, summed=[recorder.columns[name] for name in names])
        sums = self._workers.map(lambda block: program.run(block.rows, block.read), self._blocks)
        return tuple(np.sum(sums, axis=0)[:, TOTAL].tolist())

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        self._load()
        recorder = Recorder(self._holds_floats)
        group, value, *addends = recorder.add_layers(layers(VECTORS))
        program = Program(recorder, [recorder.columns[name] for name in (group, value, *addends)])
        return summarize_groups(program, len(addends), groups, self._blocks, self._workers)

    def start_trees(self, batch: TreeBatch) -> Sequence[GrowingNode]:
        assert batch.trees == 1  # as `capacity` says
        self._load()
        plan, blocks, workers = batch.plan, self._blocks, self._workers
        if plan is not self._tree_plan:
            self._tree_plan, self._searches = plan, {}
            self.capacity = self._budgets.capacity(plan)
        recorder = Recorder(self._holds_floats)
        recorder.add_layers([{TREE: VECTORS.constant(0)}])
        if batch.sample:
            recorder.add_layers(batch.sample(VECTORS))
        sample = store_sample(blocks, workers, plan, recorder, as_int32=self._addends_fit_int32)
        if self._addends_fit_int32 and not sample.fits_int32:
            self._addends_fit_int32 = False
            store_sample(blocks, workers, plan, recorder, as_int32=False)
        self._tree = NativeTreeRows(blocks, workers, plan, recorder, sample)
        self._histograms = NodeHistograms(self._tree, plan, self._budgets.histogram_bytes)
        return [self._tree.root] if self._tree.root.rows else []

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        assert self._tree_plan
        key = batch.features, limits
        if key not in self._searches:
            self._searches[key] = NativeSearch(
                self._tree_plan, limits, batch.features, self._workers
            )
        allowed = None
        if batch.allowed is not None:
            allowed = []
            for node in batch.searched:
                drawn = batch.allowed[node]
                allowed.append([feature for feature in batch.features if feature in drawn])
        nodes, histograms = self._histograms.build(batch, allowed)
        return self._searches[key].candidates(histograms, nodes, batch.searched, allowed)

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]:
        assert self._tree
        return self._tree.target_summaries(nodes)

    def close(self) -> None:
        self._tree = None
        while self._blocks:
            self._blocks.pop().clear()
        self._in_sql.close()

    def _make_leaf_finder(self, root: GrowingNode) -> Callable[[Block], Ints]:
        """A function that finds which of the tree's leaves each row of a block reaches."""
        if self._tree and root is self._tree.root:  # its rows are most of the way down already
            return self._tree.make_leaf_finder()
        find_leaves = routing.SplitTable(root, self.plan.codings).make_leaf_finder()

        def find_from_root(block: Block) -> Ints:
            order = routing.EVERY_ROW[: block.rows].copy()
            segments = routing.one_segment(root.number, block.rows)
            return find_leaves(block.read(CODES), order, segments)

        return find_from_root

    def _load(self) -> None:
        """Take the rows out of DuckDB, unless that has been done."""
        if self._blocks:
            return
        sql = f"SELECT * FROM {self._in_sql.table}"
        batches = self._session.batches(sql, self._budgets.block_rows(self.plan))
        budget = MemoryBudget(self._budgets.row_bytes)
        self._blocks, self._holds_floats = load_blocks(
            batches, self.plan, budget, self._session.directory
        )
        self._in_sql.drop()
