"""Writes rows to folds, in Polars."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from sqltree.engines.folds import FOLD, FoldAssignment
from sqltree.engines.polars.keys import key_columns
from sqltree.engines.polars.numbering import number_chunks
from sqltree.engines.polars.relation import PolarsRelation
from sqltree.engines.polars.scan import scan
from sqltree.engines.polars.session import PolarsSession, scan_scratch
from sqltree.engines.polars.staged_table import chunk_bytes
from sqltree.export.polars.algebra import POLARS, layered
from sqltree.sources import Source
from sqltree.sources.spooling import spool_locally
from sqltree.training.draws import HASH, NUMBER

_SAMPLE_ROWS = 1_000


def write_folds(
    session: PolarsSession, source: Source, assignment: FoldAssignment, paths: Sequence[Path]
) -> dict[int, int]:
    names = assignment.names
    source = spool_locally(source, names, session.directory)
    if not source.rows:
        return {}
    rows = scan(source, names)
    keys = key_columns(assignment.keys, names)
    if assignment.draws_rows:
        rows = _number_rows(session, rows, source.rows, assignment, keys)
    else:
        rows = rows.with_columns(**keys)
    assigned = assignment.with_folds(PolarsRelation(session, rows)).frame
    named = [pl.col(f"in{position}").alias(name) for position, name in enumerate(names)]
    for fold, path in enumerate(paths):
        session.sink(assigned.filter(pl.col(FOLD) == fold).select(named), path, compression="lz4")
    return dict(session.collect(assigned.group_by(FOLD).len()).iter_rows())


def _number_rows(
    session: PolarsSession,
    rows: pl.LazyFrame,
    row_count: int,
    assignment: FoldAssignment,
    keys: dict[str, pl.Expr],
) -> pl.LazyFrame:
    """Add `HASH` and `NUMBER` a chunk at a time, since the whole table may not fit in memory."""
    sample = session.collect(rows.head(_SAMPLE_ROWS))
    key_bytes = 8 * sample.width  # numbering adds a key for each column
    row_bytes = int(sample.estimated_size()) // sample.height + key_bytes
    chunk_rows = max(1, chunk_bytes(session) // row_bytes)
    layers = [keys, {HASH: assignment.hash(POLARS)}]
    starts = range(0, row_count, chunk_rows)
    hashed = [layered(rows.slice(start, chunk_rows), layers).drop(*keys) for start in starts]
    files = []
    for index, chunk in enumerate(number_chunks(session, hashed, keys, chunk_rows)):
        file = session.directory / f"folds-{index}.arrow"
        session.sink(chunk.select(*sample.columns, *assignment.labels.fields, HASH, NUMBER), file)
        files.append(file)
    return scan_scratch(files)
