"""Holds the rows that a batch of trees grows on, and the node that each row has reached."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
import polars as pl

from sqltree.engines.polars.routing import NODE, RoutingStep, steps_to
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.polars.staged_table import StagedTable, sum_rows
from sqltree.export.polars.algebra import gather
from sqltree.training.nodes import GrowingNode
from sqltree.training.protocol import TreeBatch


class TreeRows:
    def __init__(self, session: PolarsSession, table: StagedTable, batch: TreeBatch) -> None:
        self._table = table
        self._codings = batch.plan.codings
        self._passed: set[GrowingNode] = set()
        self._last_node = batch.trees - 1
        self._turns = cycle((0, 1))
        self.roots: list[GrowingNode] = []
        self._chunks: list[pl.LazyFrame] = []
        for tree in range(batch.trees):
            chunks = list(table.sample(batch, tree))
            if not table.is_spilled:
                chunks = [session.collect(pl.concat(chunks)).lazy()]
            sums = sum_rows(session, chunks, lambda a: [batch.plan.statistics.addends_and_count(a)])
            if sums[0]:
                self.roots.append(GrowingNode(tree, sums))
                root = pl.lit(tree, pl.UInt32).alias(NODE)
                self._chunks += (chunk.with_columns(root) for chunk in chunks)
        if not table.is_spilled and len(self._chunks) > 1:
            self._chunks = [session.collect(pl.concat(self._chunks)).lazy()]
        self._without_nodes = [chunk.drop(NODE) for chunk in self._chunks]

    def within(self, nodes: Sequence[GrowingNode]) -> Iterator[pl.LazyFrame]:
        """The rows of these nodes, in chunks. No row may have been moved below the nodes yet."""
        for parents in steps_to(nodes, self._passed):
            self._move(parents)
        is_wanted = np.zeros(self._last_node + 1, np.bool_)
        is_wanted[[node.number for node in nodes]] = True
        return (chunk.filter(gather(is_wanted, pl.col(NODE))) for chunk in self._chunks)

    def _move(self, parents: list[GrowingNode]) -> None:
        step = RoutingStep(parents, self._codings, self._last_node)
        # Two sets of files alternate, since a query cannot overwrite a file that it reads.
        turn = next(self._turns)
        nodes = (
            self._table.keep(step.take(chunk).select(NODE), f"nodes-{turn}-{index}")
            for index, chunk in enumerate(self._chunks)
        )
        pairs = zip(self._without_nodes, nodes, strict=True)
        self._chunks = [pl.concat(pair, how="horizontal_extend") for pair in pairs]
        self._passed.update(parents)
        children = (node.fork.right.number for node in parents if node.fork)
        self._last_node = max(self._last_node, *children)
