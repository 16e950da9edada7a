"""The rows of the one tree that is growing: what each adds to the sums, and which node it is in.

Each block keeps three arrays for that tree: its rows' addends, and the order and segments that
`routing` describes. Rows outside the tree's sample come last in the order, and are in no segment.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sqltree.engines.native import routing
from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.blocks import Block
from sqltree.engines.native.counting import COUNT_ROWS, Addends, Counter, as_addends
from sqltree.engines.native.interpreter import MAGNITUDE, TOTAL
from sqltree.engines.native.jit import Codes, Flags, Ints, RowIndices
from sqltree.engines.native.packing import choose_packing
from sqltree.engines.native.program import Program
from sqltree.engines.native.routing import SEGMENT_END, SEGMENT_NODE
from sqltree.engines.native.table import CODES, BlockTable
from sqltree.training.draws import TAKEN
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import TREE, TargetSummary, TreeBatch
from sqltree.training.statistics import OUTCOME, MeanStatistics, Sums

_ADDENDS, _ORDER, _SEGMENTS = "addends", "order", "segments"
_ROOT = 0
_NO_SEGMENTS = np.empty((0, 2), np.int64)


class Sample(NamedTuple):
    """The rows that a tree grows on."""

    recorder: Recorder
    """It has the sample's columns."""
    sums: Sums
    block_bounds: Sequence[int]
    """For each sum, the most that one block's absolute values add up to."""


def store_sample(table: BlockTable, batch: TreeBatch) -> Sample:
    """Store each row's addends, and put the rows of the sample in the root."""
    statistics = batch.plan.statistics

    def record() -> tuple[Recorder, Program, int]:
        a, recorder = VECTORS, Recorder(table.holds_floats)
        recorder.add_layers([{TREE: a.constant(0)}, *(batch.sample(a) if batch.sample else ())])
        terms = [a.whole(term) for term in statistics.addends(a).values()]
        taken = []
        if TAKEN in recorder.columns:
            terms = [a.where(a.column(TAKEN), term, a.constant(0)) for term in terms]
            taken.append(recorder.columns[TAKEN])
        addends = recorder.record(terms)
        return recorder, Program(recorder, [*addends, *taken], summed=addends), len(addends)

    recorder, program, addends = table.build(batch.sample, statistics, record)
    addend_type = np.int32 if statistics.addend_bits < 31 else np.int64

    def store(block: Block) -> tuple[int, Ints]:
        values = block.buffer(_ADDENDS, (addends, block.rows), addend_type)
        order = block.buffer(_ORDER, (block.rows,), np.uint16)
        if TAKEN in recorder.columns:
            taken = np.empty(block.rows, np.int64)
            sums = program.run(block.rows, block.read, [*values, taken])
            rows = routing.put_taken_first(taken, order)
        else:
            sums = program.run(block.rows, block.read, list(values))
            rows = block.rows
            order[:] = routing.EVERY_ROW[:rows]
        block.write(_ADDENDS, values)
        block.write(_ORDER, order)
        block.write(_SEGMENTS, routing.one_segment(_ROOT, rows) if rows else _NO_SEGMENTS)
        return rows, sums

    rows, block_sums = zip(*table.workspace.workers.map(store, table.blocks), strict=True)
    sums = np.array(block_sums)
    totals, bounds = sums[:, :, TOTAL].sum(axis=0), sums[:, :, MAGNITUDE].max(axis=0)
    return Sample(recorder, (sum(rows), *totals.tolist()), [max(rows), *bounds.tolist()])


class NativeTreeRows:
    """Routes and sums the rows that `store_sample` has put in the root."""

    def __init__(self, table: BlockTable, plan: Plan, sample: Sample) -> None:
        self.root = GrowingNode(_ROOT, sample.sums)
        self.packing = choose_packing(sample.block_bounds, len(table.blocks))
        self.splits = routing.SplitTable(self.root, plan.codings)
        self._table = table
        self._workers = table.workspace.workers
        self._plan = plan
        self._recorder = sample.recorder

    def count(
        self, nodes: Sequence[GrowingNode], features: Ints, offsets: Ints, histograms: Ints
    ) -> None:
        """Add each node's rows to its histogram. `features` has a row of those to count for it."""
        count_rows, splits = COUNT_ROWS.load(self._table.code_type), self._add_splits(nodes)
        slots, lock, packing = self._slots(nodes), threading.Lock(), self.packing

        def count_blocks(blocks: Iterator[Block]) -> None:
            counter, counted = self._workers.thread_local(Counter), 0
            counter.start(packing, features, offsets)
            for block in blocks:
                if counted == packing.blocks_at_once:
                    counter.flush(histograms, packing.fields, lock)
                    counted = 0
                codes, addends = block.read(CODES), as_addends(block.read(_ADDENDS))
                order, segments = _route(block, codes, splits)
                count_rows(codes, addends, order, segments, slots, counter.layout, counter.cells)
                counted += 1
            if counted:
                counter.flush(histograms, packing.fields, lock)

        self._workers.share(count_blocks, self._table.blocks)

    def read_only_block(self) -> tuple[Codes, Addends, RowIndices]:
        """The codes, the addends, and a copy of the root's rows, if the table has one block."""
        [block] = self._table.blocks
        rows = block.read(_ORDER)[: self.root.rows].copy()
        return block.read(CODES), as_addends(block.read(_ADDENDS)), rows

    def read_places(self, block: Block) -> tuple[RowIndices, Ints]:
        """A block's order and segments, with the rows outside the sample at the root."""
        unsampled = routing.one_segment(_ROOT, block.rows)
        return block.read(_ORDER), np.concatenate([block.read(_SEGMENTS), unsampled])

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> list[TargetSummary]:
        statistics, recorder = self._plan.statistics, self._recorder
        assert isinstance(statistics, MeanStatistics)
        squares = recorder.record(statistics.square_addends(VECTORS).values())
        program = Program(recorder, [recorder.columns[OUTCOME], *squares])
        splits = self._add_splits(nodes)
        slots, lock = self._slots(nodes), threading.Lock()
        # Nodes that are not wanted have the slot -1, and so share a spare last entry.
        lowest, highest = np.full(len(nodes) + 1, np.inf), np.full(len(nodes) + 1, -np.inf)
        sums = np.zeros((len(nodes) + 1, len(squares)), np.int64)

        def summarize(block: Block) -> None:
            order, segments = _route(block, block.read(CODES), splits)
            if not len(segments):
                return
            targets, limbs = np.empty(block.rows), np.empty((len(squares), block.rows), np.int64)
            program.run(block.rows, block.read, [targets, *limbs])
            ends = segments[:, SEGMENT_END]
            rows, starts = order[: ends[-1]], np.append(0, ends[:-1])
            targets = targets.take(rows)
            lows, highs = np.minimum.reduceat(targets, starts), np.maximum.reduceat(targets, starts)
            totals = np.add.reduceat(limbs.take(rows, axis=1), starts, axis=1).T
            at = slots[segments[:, SEGMENT_NODE]]
            with lock:
                lowest[at] = np.minimum(lowest[at], lows)
                highest[at] = np.maximum(highest[at], highs)
                sums[at] += totals

        self._workers.map(summarize, self._table.blocks)
        return [
            TargetSummary(lowest.item(slot), highest.item(slot), tuple(sums[slot].tolist()))
            for slot in range(len(nodes))
        ]

    def _add_splits(self, nodes: Sequence[GrowingNode]) -> tuple[Ints, Flags] | None:
        """The splits that take rows to these nodes, or None if the rows are there already."""
        return self.splits.to_arrays() if self.splits.extend_to(nodes) else None

    def _slots(self, nodes: Sequence[GrowingNode]) -> Ints:
        """By node number, the node's position among these, or -1."""
        slots = np.full(max(self.splits.nodes) + 1, -1, np.int64)
        slots[[node.number for node in nodes]] = range(len(nodes))
        return slots


def _route(
    block: Block, codes: Codes, splits: tuple[Ints, Flags] | None
) -> tuple[RowIndices, Ints]:
    """The block's order and segments, after its rows have gone down any `splits`."""
    order, segments = block.read(_ORDER), block.read(_SEGMENTS)
    if splits:
        segments = routing.route(codes, order, segments, *splits)
        block.write(_ORDER, order)
        block.write(_SEGMENTS, segments)
    return order, segments
