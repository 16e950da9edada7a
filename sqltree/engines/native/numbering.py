"""Numbering the rows that share a hash.

That takes a sort which can spill, as DuckDB's does. But in most tables few rows share a hash, so
those are found first, and only they are handed over.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sqltree.engines.duckdb.session import Session
from sqltree.engines.native.blocks import Block
from sqltree.engines.native.jit import Ints
from sqltree.engines.native.table import CODES, BlockTable, Reader, column_type, write_column
from sqltree.expr.algebra import Algebra, Formula, Layer, T
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import select, subquery
from sqltree.sql.training.row_updates import select_numbered_rows
from sqltree.training.draws import HASH, NUMBER
from sqltree.training.plan import Plan

_SHARES_HASH, _BY_PART = "shares_hash", "hashes_by_part"
_PLACE_BITS = 16  # a row's place is its block's number, and then its index in so many bits
_COPIES_IN_A_SORT = 3
_BYTES_PER_HASH = 16  # as it is gathered, and again as the blocks' are joined


def number_rows(table: BlockTable, plan: Plan, row_hash: Formula, session: Session) -> None:
    """Add the columns `HASH` and `NUMBER`, as `StagedRows.number_rows` says."""
    features = {name: feature for feature, name in enumerate(plan.code_names)}

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {HASH: row_hash(a), NUMBER: a.constant(1)}

    def open_block(block: Block) -> Reader:
        codes = block.read(CODES)
        return lambda name: (
            codes[features[name]].astype(np.int32) if name in features else block.read(name)
        )

    columns = [*table.holds_floats, HASH, NUMBER]
    table.update(layers, columns, dict.fromkeys(features, False), open_block)
    if _mark_shared_hashes(table):
        _number_in_duckdb(table, plan, row_hash, session)
    for block in table.blocks:
        block.drop(_SHARES_HASH)


def _mark_shared_hashes(table: BlockTable) -> bool:
    """Give each block the array `_SHARES_HASH`, and say whether any row is in one."""

    def mark(shared: Ints, block: Block) -> None:
        hashes = block.read(HASH)
        is_shared = shared.take(shared.searchsorted(hashes), mode="clip") == hashes
        rows = np.flatnonzero(is_shared).astype(np.uint16)
        block.write(_SHARES_HASH, np.append(block.read(_SHARES_HASH), rows))

    for block in table.blocks:
        block.write(_SHARES_HASH, np.empty(0, np.uint16))
    found: list[Ints] = []
    has_shared = False
    for shared, is_last in _find_shared_hashes(table):
        found.append(shared)
        # Marking is a pass over the rows, so it waits for as many hashes as fit the memory.
        count = sum(map(len, found))
        if count and (is_last or count * _BYTES_PER_HASH > table.workspace.budgets.scratch_bytes):
            table.workspace.workers.map(partial(mark, np.sort(np.concatenate(found))), table.blocks)
            found, has_shared = [], True
    return has_shared


def _find_shared_hashes(table: BlockTable) -> Iterator[tuple[Ints, bool]]:
    """The hashes that several rows have, a part at a time, each with whether it is the last.

    The hashes are divided by their remainders into parts that can be sorted in memory.
    """
    workers, rows = table.workspace.workers, sum(block.rows for block in table.blocks)
    parts = math.ceil(rows * _BYTES_PER_HASH / table.workspace.budgets.scratch_bytes)
    starts: dict[Block, list[int]] = {}

    def divide(block: Block) -> None:
        hashes = block.read(HASH)
        part_of_row = (hashes % parts).astype(np.min_scalar_type(parts))
        block.write(_BY_PART, hashes.take(np.argsort(part_of_row, kind="stable")))
        starts[block] = [0, *np.bincount(part_of_row, minlength=parts).cumsum().tolist()]

    def gather(part: int, block: Block) -> Ints:
        own: Ints = block.read_range(_BY_PART, *starts[block][part : part + 2])
        if len(own) * parts <= 2 * block.rows:
            return own
        own = np.sort(own)  # two copies show that a hash is shared, and so many could fill memory
        return np.concatenate([own[:2], own[2:].compress(own[2:] != own[:-2])])

    workers.map(divide, table.blocks)
    for part in range(parts):
        hashes = np.concatenate([gather(part, block) for block in table.blocks])
        hashes.sort()
        repeats = hashes[1:].compress(hashes[1:] == hashes[:-1])
        yield repeats.compress(np.diff(repeats, prepend=-1) != 0), part == parts - 1
    for block in table.blocks:
        block.drop(_BY_PART)


def _number_in_duckdb(table: BlockTable, plan: Plan, row_hash: Formula, session: Session) -> None:
    names = plan.statistics.staged_names

    def read_marked(number: int) -> pa.RecordBatch:
        block = table.blocks[number]
        rows = block.read(_SHARES_HASH).astype(np.int64)
        columns = dict(zip(plan.code_names, block.read(CODES).take(rows, axis=1), strict=True))
        for name in names:
            columns[name] = block.read(name)[rows].astype(column_type(table.holds_floats[name]))
        return pa.record_batch({**columns, "place": rows + (number << _PLACE_BITS)})

    batches = map(read_marked, range(len(table.blocks)))
    marked = session.register(pa.RecordBatchReader.from_batches(read_marked(0).schema, batches))
    numbered = select_numbered_rows(
        SqlAlgebra(DUCKDB), marked, [*plan.code_names, *names], row_hash
    )
    _make_room_to_sort(table, plan)
    # Two statements, since each of their sorts may need all of the memory.
    later = session.store(
        select(["place", NUMBER], subquery(numbered, "numbered"), f"WHERE {NUMBER} > 1")
    )
    for batch in session.batches(select(["*"], later, "ORDER BY place"), 2**_PLACE_BITS):
        blocks, rows = np.divmod(np.asarray(batch["place"]), 2**_PLACE_BITS)
        for number in np.unique(blocks).tolist():
            numbers = table.blocks[number].read(NUMBER).astype(np.int64)
            numbers[rows[blocks == number]] = np.asarray(batch[NUMBER])[blocks == number]
            write_column(table.blocks[number], NUMBER, numbers)
    session.execute(f"DROP TABLE {later}")


def _make_room_to_sort(table: BlockTable, plan: Plan) -> None:
    """DuckDB may fill the whole memory limit, so the blocks give way to a large sort."""
    marked = sum(len(block.read(_SHARES_HASH)) for block in table.blocks)
    if _COPIES_IN_A_SORT * marked * plan.row_bytes > table.workspace.budgets.row_bytes:
        for block in table.blocks:
            block.spill()
