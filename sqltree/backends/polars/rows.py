"""The staged rows: their codes, written once, and their nodes, rewritten at each level.

They are read a piece at a time. Polars has no memory limit, and its aggregates and shared scans
buffer in proportion to their input, so a bounded input is what bounds them.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np
import polars as pl

from sqltree.backends.polars.algebra import gather
from sqltree.backends.polars.routing import NODE, Step, steps_to
from sqltree.backends.polars.session import Session
from sqltree.training.backend import Plan
from sqltree.training.nodes import GrowingNode

_MOST_PIECE_BYTES = 64 * 2**20


def piece_bytes(session: Session) -> int:
    return min(session.memory_bytes // 8, _MOST_PIECE_BYTES)


class StagedRows:
    def __init__(self, session: Session, parts: Iterable[pl.LazyFrame], plan: Plan) -> None:
        """The `parts` are groups of columns of the same rows."""
        self._session = session
        self._codings = plan.codings
        self._passed: set[GrowingNode] = set()
        self._last_node = 0
        self._serial = count()
        size = max(1, piece_bytes(session) // plan.row_bytes)
        starts = range(0, plan.statistics.weighting.rows, size)
        self._is_spilled = len(starts) > 1
        stored = [self._keep(part, f"codes-{index}") for index, part in enumerate(parts)]
        if not self._is_spilled:
            stored = [session.collect(pl.concat(stored, how="horizontal")).lazy()]
        self._codes = [
            pl.concat([part.slice(start, size) for part in stored], how="horizontal")
            for start in starts
        ]
        self._nodes: list[pl.LazyFrame | None] = [None for _ in starts]

    def pieces(self) -> Iterator[pl.LazyFrame]:
        for codes, nodes in zip(self._codes, self._nodes, strict=True):
            if nodes is None:
                yield codes.with_columns(pl.lit(0, pl.UInt32).alias(NODE))
            else:
                yield pl.concat([codes, nodes], how="horizontal")

    def within(self, nodes: Sequence[GrowingNode]) -> Iterator[pl.LazyFrame]:
        """The pieces, with only the rows of these nodes. No row has been moved below them."""
        for parents in steps_to(nodes, self._passed):
            self._move(parents)
        is_wanted = np.zeros(self._last_node + 1, np.bool_)
        is_wanted[[node.number for node in nodes]] = True
        return (piece.filter(gather(is_wanted, pl.col(NODE))) for piece in self.pieces())

    def _move(self, parents: Sequence[GrowingNode]) -> None:
        step = Step(parents, self._codings, self._last_node)
        # Files take turns, since a query cannot overwrite the one that it reads.
        turn = next(self._serial) % 2
        self._nodes = [
            self._keep(step.take(piece).select(NODE), f"nodes-{turn}-{index}")
            for index, piece in enumerate(self.pieces())
        ]
        self._passed.update(parents)
        children = (node.fork.right.number for node in parents if node.fork)
        self._last_node = max(self._last_node, *children)

    def _keep(self, query: pl.LazyFrame, name: str) -> pl.LazyFrame:
        if not self._is_spilled:
            return self._session.collect(query).lazy()
        path = self._session.directory / f"{name}.arrow"
        self._session.sink(query, path)
        return pl.scan_ipc(path, glob=False, hive_partitioning=False)
