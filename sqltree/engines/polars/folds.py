"""Writes rows to folds, in Polars."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from sqltree.engines.folds import FOLD, FoldAssignment
from sqltree.engines.polars.keys import key_columns
from sqltree.engines.polars.numbering import numbered
from sqltree.engines.polars.relation import PolarsRelation
from sqltree.engines.polars.scan import scan
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.polars.staged_table import chunk_bytes
from sqltree.export.polars.algebra import layered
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
    rows, keys = scan(source, names), key_columns(assignment.keys, names)
    if assignment.draws_rows:
        rows = _numbered(session, rows, source.rows, assignment, keys)
    else:
        rows = rows.with_columns(**keys)
    assigned = assignment.with_folds(PolarsRelation(session, rows)).frame
    named = [pl.col(f"in{position}").alias(name) for position, name in enumerate(names)]
    for fold, path in enumerate(paths):
        session.sink(assigned.filter(pl.col(FOLD) == fold).select(named), path, compression="lz4")
    return dict(session.collect(assigned.group_by(FOLD).len()).iter_rows())


def _numbered(
    session: PolarsSession,
    rows: pl.LazyFrame,
    count: int,
    assignment: FoldAssignment,
    keys: dict[str, pl.Expr],
) -> pl.LazyFrame:
    """Add `HASH` and `NUMBER` a chunk at a time, since the whole table may not fit in memory."""
    sample = session.collect(rows.head(_SAMPLE_ROWS))
    row_bytes = int(sample.estimated_size()) // sample.height + 8 * sample.width
    chunk_rows = max(1, chunk_bytes(session) // row_bytes)
    layers = [keys, {HASH: assignment.hash(PolarsRelation.a)}]
    starts = range(0, count, chunk_rows)
    hashed = [layered(rows.slice(start, chunk_rows), layers).drop(*keys) for start in starts]
    files: list[Path] = []
    for chunk in numbered(session, hashed, keys, chunk_rows):
        files.append(file := session.directory / f"folds-{len(files)}.arrow")
        session.sink(chunk.select(*sample.columns, *assignment.labels.fields, HASH, NUMBER), file)
    return pl.scan_ipc(files, glob=False, hive_partitioning=False)
