"""Stores the staged rows: their codes, and the columns that an ensemble updates beside them.

Rows are read a chunk at a time. Polars has no memory limit, and its aggregates and shared scans
buffer in proportion to their input, so only a bounded input bounds them.
"""

import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle

import numpy as np
import polars as pl

from sqltree.engines.polars.numbering import number_chunks
from sqltree.engines.polars.routing import NODE, RoutingStep
from sqltree.engines.polars.session import PolarsSession
from sqltree.export.polars.algebra import POLARS, gather, layered
from sqltree.expr.algebra import Formula, Layers
from sqltree.training.draws import HASH, NUMBER, TAKEN
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, TREE, RowUpdate, TreeBatch, leaf_name
from sqltree.training.statistics import Sums

_MAX_CHUNK_BYTES = 64 * 2**20


def chunk_bytes(session: PolarsSession) -> int:
    return min(session.memory_bytes // 8, _MAX_CHUNK_BYTES)


def side_by_side(parts: Iterable[pl.LazyFrame]) -> pl.LazyFrame:
    """Join groups of columns of the same rows."""
    return pl.concat(parts, how="horizontal_extend")


class StagedTable:
    """The rows are in memory if they fit in one chunk, and otherwise spilled to files."""

    def __init__(self, session: PolarsSession, plan: Plan) -> None:
        self._session = session
        self._plan = plan
        self._directory = session.directory / f"staged-{uuid.uuid4().hex}"
        self._row_count = plan.statistics.weighting.rows
        self._chunk_rows = max(1, chunk_bytes(session) // plan.row_bytes)
        self.is_spilled = self._row_count > self._chunk_rows
        self._chunks: list[pl.LazyFrame] = []
        self._code_chunks: list[pl.LazyFrame] = []
        """Each chunk's codes, which no update changes."""
        # Two sets of files alternate, since a query cannot overwrite a file that it reads.
        self._file_sets = cycle((0, 1))

    def load(self, parts: Iterable[pl.LazyFrame]) -> None:
        """Store the rows. Each of the `parts` is a group of their columns."""
        stored = [self.store(part, f"codes-{index}") for index, part in enumerate(parts)]
        if not self.is_spilled:
            stored = [self._session.collect(side_by_side(stored)).lazy()]
        self._set_chunks(
            side_by_side([part.slice(start, self._chunk_rows) for part in stored])
            for start in range(0, self._row_count, self._chunk_rows)
        )

    def number_rows(self, row_hash: Formula) -> None:
        names = [*self._plan.code_names, *self._plan.statistics.staged_names]
        hashed = [chunk.with_columns(row_hash(POLARS).alias(HASH)) for chunk in self._chunks]
        keys = {name: pl.col(name) for name in names}
        numbered = number_chunks(self._session, hashed, keys, self._chunk_rows)
        self._set_chunks(
            self.store(chunk.select(*names, HASH, NUMBER), f"numbered-{index}")
            for index, chunk in enumerate(numbered)
        )

    def update_rows(self, update: RowUpdate) -> None:
        walks = [self._build_walk(root, leaf_name(i)) for i, root in enumerate(update.trees)]
        layers = [*update.look_up_steps(POLARS), *update.layers(POLARS)]
        file_set = next(self._file_sets)
        chunks = []
        for index, rows in enumerate(self._chunks):
            for walk in walks:
                rows = walk(rows)
            rows = layered(rows, layers).select(update.columns)
            updated = self.store(rows, f"updated-{file_set}-{index}")
            chunks.append(side_by_side([self._code_chunks[index], updated]))
        self._chunks = chunks

    def take_rows(self, layers: Layers, columns: Sequence[str], plan: Plan) -> "StagedTable":
        names, computed = [*plan.code_names, *columns], list(layers(POLARS))
        parts = [
            self.store(layered(chunk, computed).filter(TAKEN).select(names), f"taken-{index}")
            for index, chunk in enumerate(self._chunks)
        ]
        sample = StagedTable(self._session, plan)
        sample.load([pl.concat(parts)])
        return sample

    def count_codes(self, sizes: Sequence[int], unless: str | None) -> list[Counter[int]]:
        counts = [Counter[int]() for _ in sizes]
        for chunk in self._chunks:
            counted = chunk if unless is None else chunk.filter(pl.col(unless) == 0)
            codes = self._session.collect(counted.select(self._plan.code_names[: len(sizes)]))
            for column, size, so_far in zip(codes.iter_columns(), sizes, counts, strict=True):
                groups = column if size == 1 else (column.cast(pl.Int64) + size - 1) // size
                rows = np.bincount(groups.to_numpy()).tolist()
                so_far += Counter(dict(enumerate(rows)))  # it keeps only positive counts
        return counts

    def sum_rows(self, addends: Layers) -> Sums:
        return sum_rows(self._session, self._chunks, addends)

    def summarize_groups(self, layers: Layers) -> pl.DataFrame:
        """Each group's range and sums. A chunk's are merged into those of the chunks before it."""
        computed = list(layers(POLARS))
        names = [name for name in computed[-1] if name not in (ROW_GROUP, ROW_VALUE)]
        summary = [pl.min("lowest"), pl.max("highest"), pl.col(names).cast(pl.Int64).sum()]
        so_far: list[pl.LazyFrame] = []
        for chunk in self._chunks:
            rows = layered(chunk, computed).with_columns(lowest=ROW_VALUE, highest=ROW_VALUE)
            merged = pl.concat([*so_far, rows.group_by(ROW_GROUP).agg(summary)])
            totals = self._session.collect(merged.group_by(ROW_GROUP).agg(summary))
            so_far = [totals.lazy()]
        return totals

    def sample(self, batch: TreeBatch, tree: int) -> Iterator[pl.LazyFrame]:
        """One tree's sample of the rows, in chunks. It is recomputed whenever it is read."""
        layers = list(batch.sample(POLARS)) if batch.sample else []
        names = [*self._plan.code_names, *batch.plan.statistics.staged_names]
        for chunk in self._chunks:
            rows = layered(chunk, [{TREE: pl.lit(tree, pl.Int64)}, *layers])
            if any(TAKEN in layer for layer in layers):
                rows = rows.filter(TAKEN)
            yield rows.select(names)

    def store(self, query: pl.LazyFrame, name: str) -> pl.LazyFrame:
        """Run a query and store its result: in memory, or as the file `name` if rows spill."""
        if not self.is_spilled:
            return self._session.collect(query).lazy()
        self._session.run(lambda: self._directory.mkdir(exist_ok=True))
        return self._session.store(query, self._directory / f"{name}.arrow")

    def close(self) -> None:
        """Let go of the rows, and delete their files."""
        self._set_chunks([])
        shutil.rmtree(self._directory, ignore_errors=True)

    def _set_chunks(self, chunks: Iterable[pl.LazyFrame]) -> None:
        self._chunks = list(chunks)
        self._code_chunks = [chunk.select(self._plan.code_names) for chunk in self._chunks]

    def _build_walk(self, root: GrowingNode, name: str) -> Callable[[pl.LazyFrame], pl.LazyFrame]:
        """A function that adds the column `name`: the row's index in `root.leaves()`."""
        leaves = root.leaves()
        numbers = [leaf.number for leaf in leaves]
        last_node = max(numbers)
        leaf_by_node = np.zeros(last_node + 1, np.uint32)
        leaf_by_node[numbers] = range(len(leaves))
        codings = self._plan.codings
        steps = [RoutingStep(parents, codings, last_node) for parents in _splits_by_level(root)]

        def walk(rows: pl.LazyFrame) -> pl.LazyFrame:
            rows = rows.with_columns(pl.lit(root.number, pl.UInt32).alias(NODE))
            for step in steps:
                rows = step.apply(rows)
            return rows.with_columns(gather(leaf_by_node, pl.col(NODE)).alias(name))

        return walk


def sum_rows(session: PolarsSession, chunks: Iterable[pl.LazyFrame], addends: Layers) -> Sums:
    """Sum each column of the last layer over all the chunks."""
    layers = list(addends(POLARS))
    sums = [pl.col(name).cast(pl.Int64).sum() for name in layers[-1]]
    by_chunk = [session.collect(layered(chunk, layers).select(sums)).row(0) for chunk in chunks]
    return tuple(sum(column) for column in zip(*by_chunk, strict=True))


def _splits_by_level(root: GrowingNode) -> Iterator[list[GrowingNode]]:
    """The nodes that split, a level at a time."""
    level = [root] if root.fork else []
    while level:
        yield level
        children = []
        for node in level:
            assert node.fork
            children += [node.fork.left, node.fork.right]
        level = [child for child in children if child.fork]
