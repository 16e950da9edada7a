"""The staged rows as a table of blocks, and the passes that run formulas over them."""

import threading
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy import uint64
from numpy.typing import DTypeLike, NDArray

from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.blocks import Block, MemoryBudget
from sqltree.engines.native.budgets import Budgets
from sqltree.engines.native.interpreter import TOTAL, narrow_into
from sqltree.engines.native.jit import Codes, Floats, Ints, kernel
from sqltree.engines.native.program import Program
from sqltree.engines.native.workers import Workers
from sqltree.errors import InputError
from sqltree.expr.algebra import Layers, Repeated
from sqltree.training.draws import TAKEN
from sqltree.training.plan import Plan
from sqltree.training.protocol import GroupSummaries
from sqltree.training.statistics import Sums

CODES = "codes"
"""The name of a block's array of codes, which is indexed by feature and then by row."""

_Built = TypeVar("_Built")
_Piece = dict[str, NDArray[Any]]

_SLAB_BYTES = 2**25  # NumPy gives a large array huge pages, which are far quicker to fill

Reader = Callable[[str], NDArray[Any]]


def changed_error() -> InputError:
    return InputError(
        "the input changed while it was being read; try again once nothing writes to it"
    )


def code_type(plan: Plan) -> np.dtype[Any]:
    """The narrowest unsigned type that holds the codes of every feature."""
    return np.min_scalar_type(max(coding.last_code for coding in plan.codings))


def column_type(holds_floats: bool) -> DTypeLike:
    """The type in which a column beside the codes is computed."""
    return np.float64 if holds_floats else np.int64


def write_column(block: Block, name: str, values: NDArray[Any]) -> None:
    """Keep a column beside the codes, as 32-bit integers if that loses nothing."""
    narrow = block.buffer(name, values.shape, np.int32)
    block.write(name, narrow if narrow_into(values, narrow) else values)


@dataclass(frozen=True)
class Workspace:
    """What all the tables of one fit share."""

    budgets: Budgets
    memory: MemoryBudget
    directory: Path
    workers: Workers


class BlockTable:
    """Rows in blocks of equal size. Threads fill it by `append`, and `finish` ends that."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self.workspace = workspace
        self.code_type = code_type(plan)
        self.blocks: list[Block] = []
        self.holds_floats: dict[str, bool] = {}
        """For each column beside the codes, whether it holds doubles or integers."""
        self._plan = plan
        self._workers = workspace.workers
        self._stem = f"block-{uuid.uuid4().hex}"
        self._block_rows = workspace.budgets.block_rows(plan)
        self._unfinished: list[_Piece] = []
        """The pieces of the next block."""
        self._slab: Codes = np.empty(0, self.code_type)
        """Memory for the codes of the next blocks."""
        self._lock = threading.Lock()
        self._built: dict[Hashable, Any] = {}

    def stack_codes(self, rows: int, columns: Iterable[NDArray[np.integer]]) -> Codes:
        """Some rows' codes as a block holds them, from those of each feature in turn."""
        codes = np.empty((len(self._plan.codings), rows), self.code_type)
        for into, column, coding in zip(codes, columns, self._plan.codings, strict=True):
            # The compiled loops check no bounds, so no code may be beyond what the survey found.
            if column.max(initial=0) > coding.last_code:
                raise changed_error()
            into[:] = column
        return codes

    def append(self, codes: Codes, columns: Mapping[str, NDArray[Any]]) -> None:
        """Add rows. Their columns must be of the `column_type`."""
        piece, complete = {CODES: codes, **columns}, []
        with self._lock:
            self.holds_floats = {name: each.dtype.kind == "f" for name, each in columns.items()}
            while (room := self._block_rows - _count_rows(self._unfinished)) <= _count_rows(
                [piece]
            ):
                self._unfinished.append({name: each[..., :room] for name, each in piece.items()})
                piece = {name: each[..., room:] for name, each in piece.items()}
                complete.append(self._start_block())
            self._unfinished.append(piece)
        for block, memory, pieces in complete:
            _fill_block(block, memory, pieces)

    def finish(self) -> None:
        if _count_rows(self._unfinished):
            _fill_block(*self._start_block())
        self._unfinished, self._slab = [], self._slab[:0].copy()
        if sum(block.rows for block in self.blocks) != self._plan.statistics.weighting.rows:
            raise changed_error()

    def clear(self) -> None:
        while self.blocks:
            self.blocks.pop().clear()

    def build(self, layers: Layers | None, key: Hashable, make: Callable[[], _Built]) -> _Built:
        """What `make` builds from the layers and the key. For `Repeated` ones it does so once."""
        if not isinstance(layers, Repeated):
            return make()
        key = layers, key, *self.holds_floats.items()
        if key not in self._built:
            self._built[key] = make()
        built: _Built = self._built[key]
        return built

    def update(
        self,
        layers: Layers,
        columns: Sequence[str],
        further: Mapping[str, bool],
        open_block: Callable[[Block], Reader],
    ) -> None:
        """Replace the columns. `open_block` reads them, and the `further` ones that layers see."""

        def make() -> tuple[Program, dict[str, bool], list[str]]:
            recorder = Recorder({**self.holds_floats, **further})
            stored = {name: recorder.columns[name] for name in self.holds_floats.keys() - further}
            recorder.add_layers(layers(VECTORS))
            kept = {name: recorder.columns[name] for name in columns}
            changed = {name: result for name, result in kept.items() if result != stored.get(name)}
            types = {name: result.is_float for name, result in kept.items()}
            return Program(recorder, list(changed.values())), types, list(changed)

        program, holds_floats, changed = self.build(layers, (*columns, *further), make)
        dropped = self.holds_floats.keys() - holds_floats.keys()

        def rewrite(block: Block) -> None:
            outputs = [
                block.buffer(name, (block.rows,), column_type(holds_floats[name]))
                for name in changed
            ]
            program.run(block.rows, open_block(block), outputs)
            for name in dropped:
                block.drop(name)
            for name, values in zip(changed, outputs, strict=True):
                write_column(block, name, values)

        self._workers.map(rewrite, self.blocks)
        self.holds_floats = holds_floats

    def take(self, layers: Layers, columns: Sequence[str], plan: Plan) -> "BlockTable":
        """A table of the rows that are `TAKEN`. It is read far more often, so has memory first."""
        needed = plan.row_bytes * plan.statistics.weighting.rows
        for block in self.blocks:
            if self.workspace.memory.left < needed:
                block.spill()
        recorder = Recorder(self.holds_floats)
        recorder.add_layers(layers(VECTORS))
        results = {name: recorder.columns[name] for name in (TAKEN, *columns)}
        program, sample = (
            Program(recorder, list(results.values())),
            BlockTable(plan, self.workspace),
        )

        def copy(block: Block) -> None:
            outputs = [np.empty(block.rows, column_type(r.is_float)) for r in results.values()]
            program.run(block.rows, block.read, outputs)
            is_taken, *values = outputs
            rows = np.flatnonzero(is_taken != 0)
            taken = {name: each.take(rows) for name, each in zip(columns, values, strict=True)}
            sample.append(block.read(CODES).take(rows, axis=1), taken)

        self._workers.map(copy, self.blocks)
        sample.finish()
        return sample

    def sum(self, addends: Layers) -> Sums:
        def make() -> Program:
            recorder = Recorder(self.holds_floats)
            names = recorder.add_layers(addends(VECTORS))
            return Program(recorder, summed=[recorder.columns[name] for name in names])

        program = self.build(addends, "sums", make)
        sums = self._workers.map(lambda block: program.run(block.rows, block.read), self.blocks)
        return tuple(sum(sums[1:], sums[0])[:, TOTAL].tolist())

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        recorder = Recorder(self.holds_floats)
        names = recorder.add_layers(layers(VECTORS))
        program = Program(recorder, [recorder.columns[name] for name in names])
        addends = len(names) - 2  # after the group and the value

        def summarize(some: Iterator[Block]) -> tuple[Floats, Floats, Ints]:
            lowest, highest = np.full(groups, np.inf), np.full(groups, -np.inf)
            sums = np.zeros((addends, groups), np.int64)
            for block in some:
                row_groups, values = np.empty(block.rows, np.int64), np.empty(block.rows)
                terms = np.empty((addends, block.rows), np.int64)
                program.run(block.rows, block.read, [row_groups, values, *terms])
                _add_to_groups(row_groups, values, terms, lowest, highest, sums)
            return lowest, highest, sums

        lows, highs, thread_sums = zip(*self._workers.share(summarize, self.blocks), strict=True)
        lowest, highest = np.min(lows, axis=0), np.max(highs, axis=0)
        with_rows = np.flatnonzero(lowest <= highest)
        sums = np.sum(thread_sums, axis=0)[:, with_rows]
        return GroupSummaries(with_rows, lowest[with_rows], highest[with_rows], list(sums))

    def _start_block(self) -> tuple[Block, Codes, list[_Piece]]:
        """A block for the unfinished pieces, memory for its codes, and those pieces."""
        pieces, self._unfinished = self._unfinished, []
        stem = self.workspace.directory / f"{self._stem}-{len(self.blocks)}"
        block = Block(_count_rows(pieces), self.workspace.memory, stem)
        self.blocks.append(block)
        size = block.rows * len(self._plan.codings)
        if size > len(self._slab):
            affordable = min(_SLAB_BYTES, self.workspace.memory.left // 8)
            self._slab = np.empty(max(size, affordable // self.code_type.itemsize), self.code_type)
        memory, self._slab = self._slab[:size], self._slab[size:]
        return block, memory.reshape(-1, block.rows), pieces


def _count_rows(pieces: Sequence[_Piece]) -> int:
    return sum(piece[CODES].shape[1] for piece in pieces)


def _fill_block(block: Block, codes: Codes, pieces: Sequence[_Piece]) -> None:
    block.write(CODES, np.concatenate([piece[CODES] for piece in pieces], axis=1, out=codes))
    for name in pieces[0].keys() - {CODES}:
        write_column(block, name, np.concatenate([piece[name] for piece in pieces]))


@kernel("void(i8[::1], f8[::1], i8[:, ::1], f8[::1], f8[::1], i8[:, ::1])", allocates=False)
def _add_to_groups(
    groups: Ints, values: Floats, addends: Ints, lowest: Floats, highest: Floats, sums: Ints
) -> None:
    for row in range(uint64(len(groups))):
        if groups[row] >= 0:
            group = uint64(groups[row])
            if values[row] < lowest[group]:
                lowest[group] = values[row]
            if values[row] > highest[group]:
                highest[group] = values[row]
            for addend in range(uint64(len(addends))):
                sums[addend, group] += addends[addend, row]
