"""Copying a stream to memory or to a temporary file, so that it can be scanned many times."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.errors import ResourceError
from sqltree.sources.parquet import open_parquet
from sqltree.sources.source import ArrowTable, Source
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File

MEMORY_BYTES = 32 * 2**20
_ROW_GROUP_ROWS = 131_072  # an engine scans row groups in parallel, and holds one per thread


def spool(source: Source, names: Sequence[str], directory: Path) -> Source:
    """A source with the named columns that this process can scan many times.

    A stream is read once. If it is large it goes to a file in `directory`, the caller's to delete.
    A table in an engine refuses.
    """
    if source.is_single_pass or source.is_in_engine:
        return _copy(source, names, directory)
    return source


def spool_locally(source: Source, names: Sequence[str], directory: Path) -> Source:
    """As `spool`, for an engine that cannot seek in a store: remote files are copied too."""
    if source.is_remote:
        return _copy(source, names, directory)
    return spool(source, names, directory)


def read_once(source: Source, names: Sequence[str], directory: Path) -> Source:
    """A source that gives the same rows on every pass, for a caller who makes several.

    If it takes a copy, columns other than `names` keep their place and type, and lose their values.
    """
    if source.is_repeatable:
        return source
    copy = spool(source, names, directory)
    if isinstance(copy, ArrowTable):
        table = copy.table
        columns = [
            table[f.name] if f.name in names else pa.nulls(len(table), f.type)
            for f in source.schema
        ]
        copy = replace(copy, table=pa.table(columns, schema=source.schema))
    return replace(copy, schema=source.schema, description=source.description)


def _copy(source: Source, names: Sequence[str], directory: Path) -> Source:
    """In memory if the rows fit `MEMORY_BYTES`, and otherwise in a file."""
    copy: Source
    with source.batches(list(dict.fromkeys(names))) as reader:
        tables = _tables(reader)
        head = list(islice(tables, 2))
        if len(head) == 1:
            copy = ArrowTable(reader.schema, source.description, head[0])
        else:
            path = directory.absolute() / f"spool-{uuid.uuid4().hex}.parquet"
            first_two = (head.pop(0) for _ in range(2))  # popped, to free each once it is written
            try:
                _write(path, reader.schema, chain(first_two, tables))
            except BaseException:
                path.unlink(missing_ok=True)
                raise
            copy = open_parquet(FileSet((File(path),), path.parent))
    return replace(copy, files=source.files, declared=source.declared, origin=source.origin)


def _tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """Tables of at least MEMORY_BYTES, then a smaller one with the rest."""
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        size += batch.nbytes
        if size >= MEMORY_BYTES:
            yield pa.Table.from_batches(batches, reader.schema)
            batches, size = [], 0
    yield pa.Table.from_batches(batches, reader.schema)


def _write(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Statistics, or dictionaries of floats, would cost more time than a few scans could save."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    try:
        with pq.ParquetWriter(
            path, schema, compression="lz4", use_dictionary=repeating, write_statistics=False
        ) as writer:
            for table in tables:
                writer.write_table(table, _ROW_GROUP_ROWS)
    except ResourceError:
        raise
    except OSError as error:
        raise ResourceError(
            f"cannot write a temporary copy of the data in '{path.parent}': {error}; "
            "free some disk space or set temp_directory"
        ) from error
