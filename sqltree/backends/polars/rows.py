"""The rows that a planting's trees grow on, with their nodes, which are rewritten at each level."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import polars as pl

from sqltree.backends.polars.algebra import gather
from sqltree.backends.polars.routing import NODE, Step, steps_to
from sqltree.backends.polars.session import Session
from sqltree.backends.polars.table import StagedTable, add_up
from sqltree.training.backend import Planting
from sqltree.training.nodes import GrowingNode


class PlantedRows:
    def __init__(self, session: Session, table: StagedTable, planting: Planting) -> None:
        self._table = table
        self._codings = planting.plan.codings
        self._passed: set[GrowingNode] = set()
        self._last_node = planting.trees - 1
        self._serial = count()
        self.roots: list[GrowingNode] = []
        self._pieces: list[pl.LazyFrame] = []
        for tree in range(planting.trees):
            pieces = list(table.sample(planting, tree))
            if not table.is_spilled:
                pieces = [session.collect(pl.concat(pieces)).lazy()]
            sums = add_up(
                session, pieces, lambda a: [planting.plan.statistics.addends_and_count(a)]
            )
            if sums[0]:
                self.roots.append(GrowingNode(tree, sums))
                root = pl.lit(tree, pl.UInt32).alias(NODE)
                self._pieces += (piece.with_columns(root) for piece in pieces)
        if not table.is_spilled and len(self._pieces) > 1:
            self._pieces = [session.collect(pl.concat(self._pieces)).lazy()]
        self._without_nodes = [piece.drop(NODE) for piece in self._pieces]

    def within(self, nodes: Sequence[GrowingNode]) -> Iterator[pl.LazyFrame]:
        """The pieces, with only the rows of these nodes. No row has been moved below them."""
        for parents in steps_to(nodes, self._passed):
            self._move(parents)
        is_wanted = np.zeros(self._last_node + 1, np.bool_)
        is_wanted[[node.number for node in nodes]] = True
        return (piece.filter(gather(is_wanted, pl.col(NODE))) for piece in self._pieces)

    def _move(self, parents: Sequence[GrowingNode]) -> None:
        step = Step(parents, self._codings, self._last_node)
        # Files take turns, since a query cannot overwrite the one that it reads.
        turn = next(self._serial) % 2
        nodes = (
            self._table.keep(step.take(piece).select(NODE), f"nodes-{turn}-{index}")
            for index, piece in enumerate(self._pieces)
        )
        pairs = zip(self._without_nodes, nodes, strict=True)
        self._pieces = [pl.concat(pair, how="horizontal") for pair in pairs]
        self._passed.update(parents)
        children = (node.fork.right.number for node in parents if node.fork)
        self._last_node = max(self._last_node, *children)
