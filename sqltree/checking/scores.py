"""Finds the first row that two engines score differently.

Each engine reads the source by itself and streams its scores to a file. The files are then read
side by side, a batch at a time, so no memory grows with the number of rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sqltree.checking.report import Difference
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.expr.names import unused_name
from sqltree.matching.rows import match_rows
from sqltree.model.model import Method, Model
from sqltree.model.outputs import resolve_output
from sqltree.sources import Source, open_source
from sqltree.sources.arrow_types import common_type, convert
from sqltree.sources.batches import BATCH_ROWS
from sqltree.sources.source import DATABASE


def compared_outputs(model: Model) -> tuple[str, ...]:
    return ("leaf", "prediction") if model.method is Method.TREE else ("prediction",)


def compare_scores(
    models: Mapping[str, Model],
    source: Source,
    resources: Resources,
    directory: Path,
    in_server: Source | None = None,
) -> Difference | None:
    """Score each model on its backend. The files that go in `directory` are the caller's."""
    files = {backend: directory / f"scores-{backend}.parquet" for backend in models}
    if in_server:  # its rows have no order, so the others score those that it gives back
        _write_scores(DATABASE, models[DATABASE], in_server, resources, files[DATABASE])
        source = open_source(files[DATABASE])
    for backend in models.keys() - {DATABASE}:
        _write_scores(backend, models[backend], source, resources, files[backend])
    counts = {backend: pq.read_metadata(path).num_rows for backend, path in files.items()}
    if set(counts.values()) != {source.rows}:
        findings = tuple((backend, f"{rows:,} scored") for backend, rows in counts.items())
        return Difference(f"the number of rows, {source.rows:,}", findings)
    start = 0
    streams = [_read_scores(files[name], compared_outputs(model)) for name, model in models.items()]
    for batches in _side_by_side(streams):
        offset = _first_unequal(batches)
        if offset is not None:
            found = (_describe(batch, offset) for batch in batches)
            row = start + offset
            return Difference(f"row {row:,}", tuple(zip(models, found, strict=True)), row=row)
        start += len(batches[0])
    return None


def _write_scores(
    backend: str, model: Model, source: Source, resources: Resources, path: Path
) -> None:
    """The file holds the columns that the model tests, then the outputs."""
    names = [model.features[index].name for index in model.used_columns or [0]]
    outputs = {
        unused_name(name, names): resolve_output(model, name) for name in compared_outputs(model)
    }
    with open_engine(backend, resources, source if source.is_in_server else None) as engine:
        engine.write_predictions(match_rows(source, model), path, names, outputs)


def _read_scores(path: Path, outputs: Sequence[str]) -> Iterator[pa.RecordBatch]:
    # Pre-buffering would hold the columns of the whole file in memory.
    with pq.ParquetFile(path, pre_buffer=False) as file:
        names = file.schema_arrow.names[-len(outputs) :]
        for batch in file.iter_batches(BATCH_ROWS, columns=names):
            yield batch.rename_columns(outputs)


def _side_by_side(streams: Sequence[Iterator[pa.RecordBatch]]) -> Iterator[list[pa.RecordBatch]]:
    """The same rows from each stream, wherever its batches happen to end."""
    batches: list[pa.RecordBatch] = [next(stream, None) for stream in streams]
    while all(batches):
        size = min(map(len, batches))
        yield [batch[:size] for batch in batches]
        batches = [
            batch[size:] if len(batch) > size else next(stream, None)
            for batch, stream in zip(batches, streams, strict=True)
        ]


def _first_unequal(batches: Sequence[pa.RecordBatch]) -> int | None:
    first, *others = batches
    offsets = (
        pc.index(_equal(first[name], other[name]), False).as_py()
        for other in others
        for name in first.column_names
    )
    return min((offset for offset in offsets if offset >= 0), default=None)


def _equal(first: pa.Array, second: pa.Array) -> pa.Array:
    """Compare by value, whatever width or unit each engine stores. A NULL equals nothing."""
    common = common_type(first.type, second.type)
    if common is None:
        return pa.repeat(False, len(first))
    return pc.equal(convert(first, common), convert(second, common)).fill_null(False)


def _describe(batch: pa.RecordBatch, offset: int) -> str:
    return ", ".join(
        f"{name} {batch[name][offset].cast(pa.string())}" for name in batch.column_names
    )
