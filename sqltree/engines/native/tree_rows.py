"""The rows of the one tree that is growing: what each adds to the sums, and which node it is in.

Each block keeps three arrays for that tree: its rows' addends, and the order and segments that
`routing` describes. Rows outside the tree's sample come last in the order, and are in no segment.
"""

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from sqltree.engines.native import routing
from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.blocks import Block
from sqltree.engines.native.counting import Counter, Layout, assign_fields
from sqltree.engines.native.interpreter import MAGNITUDE, TOTAL
from sqltree.engines.native.jit import Codes, Flags, Ints, RowIndices
from sqltree.engines.native.loading import CODES
from sqltree.engines.native.program import Program
from sqltree.engines.native.routing import SEGMENT_END, SEGMENT_NODE
from sqltree.engines.native.workers import Workers
from sqltree.training.draws import TAKEN
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import TargetSummary
from sqltree.training.statistics import OUTCOME, MeanStatistics, Sums

_ADDENDS, _ORDER, _SEGMENTS = "addends", "order", "segments"
_ROOT = 0
_NO_SEGMENTS = np.empty((0, 2), np.int64)


class Sample(NamedTuple):
    """The rows that a tree grows on."""

    sums: Sums
    addend_bits: Sequence[int]
    """How many bits the largest value of each addend has."""

    @property
    def fits_int32(self) -> bool:
        return max(self.addend_bits, default=0) < 32


def store_sample(
    blocks: Sequence[Block], workers: Workers, plan: Plan, recorder: Recorder, *, as_int32: bool
) -> Sample:
    """Store each row's addends, and put the rows of the sample in the root.

    `recorder` has the sample's columns. With `as_int32`, the stored addends are right only if the
    result `fits_int32`.
    """
    a = VECTORS
    is_sampled = TAKEN in recorder.columns
    terms = [a.whole(term) for term in plan.statistics.addends(a).values()]
    if is_sampled:
        terms = [a.where(a.column(TAKEN), term, a.constant(0)) for term in terms]
    addends = recorder.record(terms)
    stored = [*addends, recorder.columns[TAKEN]] if is_sampled else addends
    program = Program(recorder, stored, summed=addends, as_int32=len(addends) if as_int32 else 0)
    addend_type = np.int32 if as_int32 else np.int64

    def store(block: Block) -> tuple[int, Ints]:
        values = block.buffer(_ADDENDS, (len(addends), block.rows), addend_type)
        order = block.buffer(_ORDER, (block.rows,), np.uint16)
        if is_sampled:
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

    rows, sums = zip(*workers.map(store, blocks), strict=True)
    totals = reduce(operator.add, sums)[:, TOTAL].tolist()
    magnitudes = reduce(operator.or_, sums)[:, MAGNITUDE].tolist()
    return Sample((sum(rows), *totals), [magnitude.bit_length() for magnitude in magnitudes])


class NativeTreeRows:
    """Routes and sums the rows that `store_sample` has put in the root."""

    def __init__(
        self,
        blocks: Sequence[Block],
        workers: Workers,
        plan: Plan,
        recorder: Recorder,
        sample: Sample,
    ) -> None:
        """`recorder` has the sample's columns."""
        self.root = GrowingNode(_ROOT, sample.sums)
        self._blocks = blocks
        self._workers = workers
        self._plan = plan
        self._recorder = recorder
        self._fields = assign_fields(sample.addend_bits)
        self._splits = routing.SplitTable(self.root, plan.codings)

    def count(
        self, nodes: Sequence[GrowingNode], features: Ints, offsets: Ints, histograms: Ints
    ) -> None:
        """Add each node's rows to its histogram. `features` has a row of those to count for it."""
        splits = self._add_splits(nodes)
        slots, lock = self._slots(nodes), threading.Lock()
        layout = Layout(self._fields, features, offsets)

        def count_blocks(blocks: Iterator[Block]) -> None:
            counter = self._workers.thread_local(Counter)
            counter.start(histograms, lock, layout)
            for block in blocks:
                codes = block.read(CODES)
                order, segments = _route(block, codes, splits)
                counter.count(codes, block.read(_ADDENDS), order, segments, slots)
            counter.flush()

        self._workers.share(count_blocks, self._blocks)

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

        self._workers.map(summarize, self._blocks)
        return [
            TargetSummary(lowest.item(slot), highest.item(slot), tuple(sums[slot].tolist()))
            for slot in range(len(nodes))
        ]

    def make_leaf_finder(self) -> Callable[[Block], Ints]:
        """A function that finds each row's leaf, going on from where the tree's growth left it."""
        find_leaves = self._splits.make_leaf_finder()

        def find(block: Block) -> Ints:
            unsampled = routing.one_segment(_ROOT, block.rows)  # these rows start at the root
            segments = np.vstack([block.read(_SEGMENTS), unsampled])
            return find_leaves(block.read(CODES), block.read(_ORDER), segments)

        return find

    def _add_splits(self, nodes: Sequence[GrowingNode]) -> tuple[Ints, Flags] | None:
        """The splits that take rows to these nodes, or None if the rows are there already."""
        return self._splits.to_arrays() if self._splits.extend_to(nodes) else None

    def _slots(self, nodes: Sequence[GrowingNode]) -> Ints:
        """By node number, the node's position among these, or -1."""
        slots = np.full(max(self._splits.nodes) + 1, -1, np.int64)
        slots[[node.number for node in nodes]] = range(len(nodes))
        return slots


def _route(
    block: Block, codes: Codes, splits: tuple[Ints, Flags] | None
) -> tuple[RowIndices, Ints]:
    """The block's order and segments, after its rows have gone down any `splits`."""
    order, segments = block.read(_ORDER), block.read(_SEGMENTS)
    if splits:
        segments = routing.partition(codes, order, segments, *splits)
        block.write(_ORDER, order)
        block.write(_SEGMENTS, segments)
    return order, segments
