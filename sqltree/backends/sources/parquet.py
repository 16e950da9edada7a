"""Describing Parquet files from their footers."""

from collections.abc import Collection
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.backends.sources.failures import reading
from sqltree.backends.sources.hive import find_partitions, with_partitions
from sqltree.backends.sources.paths import FileSet
from sqltree.backends.sources.records import FileGroup, ParquetFiles
from sqltree.backends.sources.schemas import check_names, unify


def open_parquet(files: FileSet, wanted: Collection[str] = ()) -> ParquetFiles:
    """Read every footer, and no data."""
    schemas, rows = zip(*map(_footer, files.paths), strict=True)
    # Only neighbours are grouped, which keeps the rows in the order of the files.
    runs = groupby(zip(files.paths, schemas, strict=True), key=lambda file: file[1])
    groups = tuple(FileGroup(schema, tuple(path for path, _ in run)) for schema, run in runs)
    partitions = find_partitions(files, schemas, wanted)
    stored = unify((group.paths[0], group.schema) for group in groups)
    return ParquetFiles(with_partitions(stored, partitions), groups, partitions, sum(rows))


def _footer(path: Path) -> tuple[pa.Schema, int]:
    with (
        reading(f"'{path}' as Parquet"),
        pa.OSFile(str(path)) as stream,
        pq.ParquetFile(stream, coerce_int96_timestamp_unit="us") as file,
    ):
        stored = file.schema_arrow
        check_names(stored.names, f"'{path}'")
        types = dict(zip(stored.names, stored.types, strict=True))
        if pa.binary() in stored.types:
            types |= dict.fromkeys(_enums(file.schema), pa.string())
        return pa.schema(types), file.metadata.num_rows


def _enums(schema: pq.ParquetSchema) -> list[str]:
    """Top-level columns of Parquet's ENUM type: text, which pyarrow takes for binary."""
    return [
        column.name
        for column in schema
        if column.logical_type.type == "ENUM"
        and column.path == column.name
        and not column.max_repetition_level
    ]
