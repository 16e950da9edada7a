"""One version of a lake table as a source.

Its files never change, so the list of them holds a whole fit to that version. Engines scan them
in place. Only where rows are marked as deleted, or a struct has changed, is the table a stream.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.expr.names import unused_name
from sqltree.sources.arrow_types import field_of
from sqltree.sources.file_groups import FileGroup, parquet_batches
from sqltree.sources.lakes.evolution import ColumnMapping, bare_type
from sqltree.sources.parquet import group_files, read_footer
from sqltree.sources.schemas import check_names
from sqltree.sources.source import ArrowStream, ArrowTable, ParquetFiles, Source
from sqltree.storage.filesystem import File, for_each


@dataclass(frozen=True)
class DataFile:
    file: File
    partition: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """Values that the log has for the columns which the file does not store."""
    deleted: Callable[[], NDArray[Any]] | None = None
    """Reads the positions of the rows that no longer count, in rising order."""


@dataclass(frozen=True)
class Snapshot:
    description: str
    origin: Mapping[str, object]
    schema: pa.Schema
    """With whatever `mapping` needs in its fields' metadata."""
    mapping: ColumnMapping
    files: Sequence[DataFile]


@dataclass(frozen=True)
class _StoredFile:
    """A data file, and what its footer says."""

    entry: DataFile
    group: FileGroup
    rows: int
    columns: Mapping[str, pa.Field]
    """The stored field of each of the table's columns that the file has."""


def open_snapshot(snapshot: Snapshot) -> Source:
    check_names(snapshot.schema.names, snapshot.description)
    schema = pa.schema((each.name, bare_type(each.type)) for each in snapshot.schema)
    entries = sorted(snapshot.files, key=lambda entry: entry.file)
    footers = for_each(read_footer, (entry.file for entry in entries))
    stored = [
        _StoredFile(entry, footer.group, footer.rows, _columns(snapshot, footer.stored))
        for entry, footer in zip(entries, footers, strict=True)
    ]
    description, origin = snapshot.description, {**snapshot.origin, "files": len(stored)}
    if not stored:
        return ArrowTable(schema, description, schema.empty_table(), origin=origin)
    partitions = _partitions(schema, stored)
    if partitions is None or not all(_is_plain(snapshot, each) for each in stored):

        def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            for each in stored:
                yield from _current_rows(snapshot, each, names)

        return ArrowStream(schema, description, read, origin=origin)
    groups = group_files([_renamed(each, schema) for each in stored])
    rows = sum(each.rows for each in stored)
    return ParquetFiles(schema, description, groups, partitions, rows, origin=origin)


def _columns(snapshot: Snapshot, stored: pa.Schema) -> dict[str, pa.Field]:
    fields = list(stored)
    found = ((each.name, snapshot.mapping.find(each, fields)) for each in snapshot.schema)
    return {name: fields[at] for name, at in found if at is not None}


def _partitions(
    schema: pa.Schema, files: Sequence[_StoredFile]
) -> dict[str, dict[File, pa.Scalar]] | None:
    """The columns whose values are all in the log, or None if a column is so only in part."""
    partitions = {}
    for name in {n for each in files for n in each.entry.partition if n not in each.columns}:
        if any(name in each.columns for each in files):
            return None
        column_type, null = schema.field(name).type, pa.scalar(None)
        partitions[name] = {
            each.entry.file: each.entry.partition.get(name, null).cast(column_type)
            for each in files
        }
    is_typed = all(field_of(name, schema.field(name).type).kind for name in partitions)
    return partitions if is_typed else None


def _is_plain(snapshot: Snapshot, file: _StoredFile) -> bool:
    return not file.entry.deleted and all(
        snapshot.mapping.is_readable_as(stored.type, snapshot.schema.field(name).type)
        for name, stored in file.columns.items()
    )


def _renamed(file: _StoredFile, schema: pa.Schema) -> FileGroup:
    """The file's columns under the table's names. A dropped one gets a name that is not in use."""
    group = file.group
    current = {stored.name: name for name, stored in file.columns.items()}
    names = {
        old: current[old] if old in current else unused_name(f"{old}_dropped", schema.names)
        for old in group.schema.names
    }
    fields = [
        # A file does not say whether INT96 has a zone.
        schema.field(names[each.name])
        if each.name in group.int96 and each.name in current
        else each.with_name(names[each.name])
        for each in group.schema
    ]
    return replace(
        group,
        schema=pa.schema(fields),
        int96=frozenset(names[old] for old in group.int96),
        byte_stream_split=frozenset(names[old] for old in group.byte_stream_split),
        stored_names={new: old for old, new in names.items() if new != old},
    )


def _current_rows(
    snapshot: Snapshot, file: _StoredFile, names: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    entry, start = file.entry, 0
    deleted = entry.deleted() if entry.deleted else np.empty(0, np.int64)
    stored = {name: file.columns[name].name for name in names if name in file.columns}
    for batch in parquet_batches(entry.file, list(stored.values())):
        rows = batch.num_rows
        columns = [
            snapshot.mapping.evolved(batch[stored[name]], snapshot.schema.field(name).type)
            if name in stored
            else pa.repeat(entry.partition.get(name, pa.scalar(None)), rows)
            for name in names
        ]
        first, last = np.searchsorted(deleted, [start, start + rows])
        is_kept = np.ones(rows, bool)
        is_kept[deleted[first:last] - start] = False
        whole = pa.record_batch(columns, names=names)
        yield whole if first == last else whole.filter(pa.array(is_kept))
        start += rows
