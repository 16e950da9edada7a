"""Growing trees on staged rows with compiled loops, one tree at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.duckdb.session import Session
from sqltree.engines.native import routing
from sqltree.engines.native.blocks import Block
from sqltree.engines.native.code_counts import count_codes
from sqltree.engines.native.histograms import NodeHistograms, are_few
from sqltree.engines.native.jit import Flags, Floats, Ints, RowIndices
from sqltree.engines.native.numbering import number_rows
from sqltree.engines.native.search import NativeSearch
from sqltree.engines.native.table import CODES, BlockTable, Reader
from sqltree.engines.native.tree_rows import NativeTreeRows, store_sample
from sqltree.engines.native.whole_trees import MAX_WAITING, WholeTrees
from sqltree.expr.algebra import Formula, Key, Layers
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import (
    Candidate,
    GroupSummaries,
    Growth,
    LeafLimits,
    NodeBatch,
    RankedKeys,
    RowUpdate,
    TargetSummary,
    TreeBatch,
    leaf_name,
    step_name,
)
from sqltree.training.statistics import Sums


class _Lookup(NamedTuple):
    """A column that an update reads, whose value depends on a row's leaf in one tree."""

    root: GrowingNode
    splits: tuple[Ints, Flags]
    by_node: Ints | Floats


class NativeStagedRows:
    """Meets `StagedRows`, with the rows in blocks of arrays."""

    def __init__(
        self, plan: Plan, table: BlockTable, session: Session, ranked_keys: RankedKeys
    ) -> None:
        self.plan = plan
        self._table = table
        self._session = session
        self._ranked_keys = ranked_keys
        self._budgets = table.workspace.budgets
        self.capacity = self._budgets.capacity(plan)
        self._tree_plan = plan
        self._searches: dict[tuple[range, LeafLimits], NativeSearch] = {}
        self._whole_trees: dict[LeafLimits, WholeTrees] = {}
        """These two serve every tree that has the `_tree_plan`."""
        self._tree: NativeTreeRows | None = None
        """The rows of the tree that was started last."""
        routing.ROUTE.load(table.code_type)  # now, since any thread may be the first to need it

    def number_rows(self, row_hash: Formula) -> None:
        number_rows(self._table, self.plan, row_hash, self._session)

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        return self._ranked_keys(codes)

    def update_rows(self, update: RowUpdate) -> None:
        lookups = self._list_lookups(update)

        def open_block(block: Block) -> Reader:
            codes = block.read(CODES) if lookups else None
            routed: dict[GrowingNode, tuple[RowIndices, Ints]] = {}

            def read(name: str) -> NDArray[Any]:
                if codes is None or name not in lookups:
                    return block.read(name)
                root, splits, by_node = lookups[name]
                if root not in routed:
                    order, segments = self._read_places(root, block)
                    routed[root] = order, routing.route(codes, order, segments, *splits)
                return routing.spread_to_rows(*routed[root], by_node)

            return read

        further = {name: each.by_node.dtype.kind == "f" for name, each in lookups.items()}
        self._table.update(update.layers, update.columns, further, open_block)

    def take_rows(self, layers: Layers, columns: Sequence[str], plan: Plan) -> "NativeStagedRows":
        sample = self._table.take(layers, columns, plan)
        return NativeStagedRows(plan, sample, self._session, self._ranked_keys)

    def count_codes(self, sizes: Sequence[int], unless: str | None) -> Sequence[Mapping[int, int]]:
        return count_codes(self._table, self.plan, sizes, unless)

    def sum_rows(self, addends: Layers) -> Sums:
        return self._table.sum(addends)

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        return self._table.summarize_groups(layers, groups)

    def start_trees(self, batch: TreeBatch) -> Sequence[GrowingNode]:
        assert batch.trees == 1  # as `capacity` says
        plan = batch.plan
        if plan is not self._tree_plan:
            self._tree_plan, self._searches, self._whole_trees = plan, {}, {}
            self.capacity = self._budgets.capacity(plan)
        self._tree = NativeTreeRows(self._table, plan, store_sample(self._table, batch))
        self._histograms = NodeHistograms(self._tree, plan, self._budgets.histogram_bytes)
        return [self._tree.root] if self._tree.root.rows else []

    def grow_whole_tree(self, root: GrowingNode, growth: Growth) -> bool:
        assert self._tree
        plan, features = self._tree_plan, range(len(self.plan.codings))
        fits = (
            len(features) <= self.capacity.features and self.capacity.scanned_nodes >= MAX_WAITING
        )
        if len(self._table.blocks) > 1 or not fits or are_few(growth.drawn_features, len(features)):
            return False
        if growth.limits not in self._whole_trees:
            search = self._prepare_search(features, growth.limits)
            self._whole_trees[growth.limits] = WholeTrees(plan, search)
        rows, fields = self._tree.read_only_block(), self._tree.packing.fields
        self._whole_trees[growth.limits].grow(root, growth, *rows, fields)
        return True

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        assert self._tree
        allowed = None
        if batch.allowed is not None:
            allowed = []
            for node in batch.searched:
                drawn = batch.allowed[node]
                allowed.append([feature for feature in batch.features if feature in drawn])
        nodes, histograms = self._histograms.build(batch, allowed)
        search, fields = self._prepare_search(batch.features, limits), self._tree.packing.fields
        return search.candidates(histograms, fields, nodes, batch.searched, allowed)

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]:
        assert self._tree
        return self._tree.target_summaries(nodes)

    def close(self) -> None:
        self._tree = None
        self._table.clear()

    def _prepare_search(self, features: range, limits: LeafLimits) -> NativeSearch:
        if (features, limits) not in self._searches:
            search = NativeSearch(self._tree_plan, limits, features, self._table.workspace.workers)
            self._searches[features, limits] = search
        return self._searches[features, limits]

    def _list_lookups(self, update: RowUpdate) -> dict[str, _Lookup]:
        lookups = {}
        for index, root in enumerate(update.trees):
            if self._tree and root is self._tree.root:
                table = self._tree.splits
            else:
                table = routing.SplitTable(root, self.plan.codings)
            leaves = table.find_leaf_positions()
            splits = table.to_arrays()
            lookups[leaf_name(index)] = _Lookup(root, splits, leaves)
            if update.steps:
                steps = np.array(update.steps[index], np.float64)
                lookups[step_name(index)] = _Lookup(root, splits, steps[leaves])
        return lookups

    def _read_places(self, root: GrowingNode, block: Block) -> tuple[RowIndices, Ints]:
        """An order and segments from which to route a block's rows down a tree."""
        if self._tree and root is self._tree.root:  # its rows may be most of the way down already
            return self._tree.read_places(block)
        return routing.EVERY_ROW[: block.rows].copy(), routing.one_segment(root.number, block.rows)
