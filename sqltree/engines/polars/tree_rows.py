"""Holds the rows that a batch of trees grows on, and the node that each row has reached."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
import polars as pl

from sqltree.engines.polars.routing import NODE, RoutingStep, find_pending_levels
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.polars.staged_table import StagedTable, side_by_side, sum_rows
from sqltree.export.polars.algebra import gather
from sqltree.training.nodes import GrowingNode
from sqltree.training.protocol import TreeBatch


def sample_trees(
    session: PolarsSession, table: StagedTable, batch: TreeBatch
) -> tuple[list[GrowingNode], "TreeRows"]:
    """Draw each tree's rows. Gives the root of each tree that has any, and the rows at those."""
    statistics = batch.plan.statistics
    roots = []
    all_chunks = []
    for tree in range(batch.trees):
        chunks = list(table.sample(batch, tree))
        if not table.is_spilled:
            chunks = [session.collect(pl.concat(chunks)).lazy()]
        sums = sum_rows(session, chunks, lambda a: [statistics.addends_and_count(a)])
        root = GrowingNode(tree, sums)
        if root.rows:
            roots.append(root)
            node = pl.lit(tree, pl.UInt32).alias(NODE)
            all_chunks += [chunk.with_columns(node) for chunk in chunks]
    if not table.is_spilled and len(all_chunks) > 1:
        all_chunks = [session.collect(pl.concat(all_chunks)).lazy()]
    return roots, TreeRows(table, batch, all_chunks)


class TreeRows:
    """A row is moved down its tree only when the rows of a deeper node are asked for."""

    def __init__(self, table: StagedTable, batch: TreeBatch, chunks: list[pl.LazyFrame]) -> None:
        self._table = table
        self._codings = batch.plan.codings
        self._chunks = chunks
        self._chunks_without_node = [chunk.drop(NODE) for chunk in chunks]
        self._applied: set[GrowingNode] = set()
        """The nodes whose rows have been moved to their children."""
        self._last_node = batch.trees - 1
        # Two sets of files alternate, since a query cannot overwrite a file that it reads.
        self._file_sets = cycle((0, 1))

    def select(self, nodes: Sequence[GrowingNode]) -> Iterator[pl.LazyFrame]:
        """The rows of these nodes, in chunks. No row may have been moved below the nodes yet."""
        for parents in find_pending_levels(nodes, self._applied):
            self._move_to_children(parents)
        is_wanted = np.zeros(self._last_node + 1, np.bool_)
        is_wanted[[node.number for node in nodes]] = True
        return (chunk.filter(gather(is_wanted, pl.col(NODE))) for chunk in self._chunks)

    def _move_to_children(self, parents: list[GrowingNode]) -> None:
        step = RoutingStep(parents, self._codings, self._last_node)
        file_set = next(self._file_sets)
        moved = []
        for index, chunk in enumerate(self._chunks):
            nodes = self._table.store(step.apply(chunk).select(NODE), f"nodes-{file_set}-{index}")
            moved.append(side_by_side([self._chunks_without_node[index], nodes]))
        self._chunks = moved
        self._applied.update(parents)
        right_children = [node.fork.right.number for node in parents if node.fork]
        self._last_node = max(self._last_node, *right_children)
