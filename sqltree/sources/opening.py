"""Choosing the reader for what the user passed."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from sqltree.errors import InputError, PathNotFoundError
from sqltree.model.columns import Kind
from sqltree.model.matching import trained_kinds
from sqltree.model.model import Model
from sqltree.sources import memory, streams
from sqltree.sources.csv.files import WidthCheck, open_csv
from sqltree.sources.csv.options import Csv
from sqltree.sources.databases.selection import Selection
from sqltree.sources.extras import import_extra
from sqltree.sources.file_streams import concatenate, open_ipc
from sqltree.sources.lakes import delta
from sqltree.sources.lakes.snapshots import Snapshot, open_snapshot
from sqltree.sources.memory import is_instance
from sqltree.sources.parquet import open_parquet
from sqltree.sources.source import DATABASE, Source
from sqltree.sources.spark_frame import from_spark
from sqltree.storage.credentials import shown
from sqltree.storage.file_kinds import database_in
from sqltree.storage.file_sets import FileSet, find_files
from sqltree.storage.filesystem import File, locate
from sqltree.storage.lake_detection import ICEBERG_SUFFIXES, find_lake_format
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import (
    Location,
    SourceSpec,
    is_postgres,
    options_of,
    server_of,
    with_options,
)

_FORMATS_IN_RECORDS = {"CSV": "csv", "Arrow IPC": "arrow", "Parquet": "parquet"}
_CSV_SUFFIXES = (".csv", ".tsv", ".txt")
_IPC_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")


@dataclass(frozen=True)
class _Request:
    """The arguments of `open_source` that only some readers need."""

    wanted: Collection[str]
    model: Model | None
    check_width: WidthCheck | None
    copied: Collection[str]
    init_model: Model | None

    def is_copied(self, name: str) -> bool:
        """Whether a column can only be passed on to a result, unread."""
        wanted = map(str.casefold, self.wanted)
        return self.model is not None and name.casefold() not in wanted


def open_source(
    data: Any,
    wanted: Collection[str] = (),
    model: Model | None = None,
    check_width: WidthCheck | None = None,
    copied: Collection[str] = (),
    init_model: Model | None = None,
) -> Source:
    """Find out the columns of `data`, without consuming it.

    `wanted` names the columns that the caller needs, so that `year=2024/part.parquet` can
    supply `year` although the file was named directly. So does `copied`, for columns that are only
    passed on to a result, and that keep their text if they are CSV. Where the data leaves a
    column's kind open, as CSV, partitions, binary and INT96 do, it is read as the `model` that
    will score it knows it. `check_width` may refuse a CSV file by its header, before its types are
    found. Of an `init_model`, which a fit continues, only the text columns are read as it knows
    them.
    """
    source = _open(data, _Request(wanted, model, check_width, copied, init_model))
    kinds = trained_kinds(model or init_model, source.schema.names)
    return source.with_text({name for name, kind in kinds.items() if kind is Kind.STRING})


def _open(data: Any, request: _Request) -> Source:
    if isinstance(data, Source):
        return data
    spec = data if isinstance(data, SourceSpec) else SourceSpec(data)
    if server_of(spec) and not (is_postgres(spec) and spec.backend != DATABASE):
        from sqltree.sources.servers.opening import open_in_server

        return open_in_server(spec, request.model)
    if spec.table is not None or spec.query is not None or is_postgres(spec):
        return _open_database(spec, request)
    if snapshot := _lake_snapshot(spec):
        return open_snapshot(snapshot)
    data = spec.location
    if spec.version is not None:
        raise InputError(f"version is for a Delta or Iceberg table, and {spec!r} is neither")
    if isinstance(data, list | tuple) and not data:
        raise InputError("the data is an empty list; pass at least one path or row")
    if (paths := _paths(spec)) is not None:
        return _open_files(paths, request, data if isinstance(data, Csv) else None)
    return memory.from_rows(data) if isinstance(data, list | tuple) else _open_object(data)


def _paths(spec: SourceSpec) -> list[Location] | None:
    """The paths, each with its storage options, or None if the data is not given by paths."""
    data = spec.location
    items = data.locations if isinstance(data, Csv) else data
    items = items if isinstance(items, list | tuple) else [items]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return [with_options(item, spec.storage_options) for item in items]


def _open_database(spec: SourceSpec, request: _Request) -> Source:
    from sqltree.sources.databases import postgres, sqlite

    if spec.location is None:
        return _open_in_duckdb(spec, None)
    if spec.query is not None and not is_postgres(spec) and (snapshot := _lake_snapshot(spec)):
        return _open_in_duckdb(spec, None, open_snapshot(snapshot))
    if spec.version is not None:
        raise InputError(f"version is for a Delta or Iceberg table, and {spec!r} is neither")
    if not isinstance(spec.location, str | os.PathLike):
        raise InputError(
            "a table or a query needs the path or URL of one database, or a connection of "
            f"psycopg 3, clickhouse-connect or trino; got {spec!r}"
        )
    if is_postgres(spec):
        selection = Selection.parse(spec, shown(spec.location))
        return postgres.open_postgres(spec, selection, request.is_copied)
    file = locate(with_options(spec.location, spec.storage_options))
    if file.is_remote:
        raise InputError(f"a database file is opened in place, so '{file}' must be on a local disk")
    if not file.exists():
        raise PathNotFoundError(f"there is no database file '{shown(spec.location)}'")
    match database_in(file):
        case "duckdb":
            return _open_in_duckdb(spec, file)
        case "sqlite":
            return sqlite.open_sqlite(file.local_path, Selection.parse(spec, str(file)))
    raise InputError(
        f"'{file}' is no DuckDB or SQLite file, so it takes no table or query; to query files, "
        "give only a query that names them, such as \"FROM 'loans.parquet' WHERE amount > 0\""
    )


def _open_in_duckdb(spec: SourceSpec, database: File | None, lake: Source | None = None) -> Source:
    """A table or a query of a DuckDB file, or a query over a lake table or over files."""
    from sqltree.sources.databases.duckdb import open_duckdb_source
    from sqltree.sources.lakes.in_queries import QueriedLakes, find_lakes

    def open_lake(path: str) -> Source | None:
        snapshot = _lake_snapshot(SourceSpec(path, storage_options=spec.storage_options))
        return open_snapshot(snapshot) if snapshot else None

    lakes = QueriedLakes()
    if spec.query is not None:
        lakes = find_lakes(spec.query, open_lake, lake, has_tables=database is not None)
    location = lake.origin["location"] if lake else database
    selection = Selection.parse(spec, None if location is None else str(location))
    path = None if database is None else database.local_path
    source = open_duckdb_source(path, selection, spec.storage_options, lakes)
    if lake is None:
        return source
    return replace(source, origin={**source.origin, "format": lake.origin["format"]})


def _lake_snapshot(spec: SourceSpec) -> Snapshot | None:
    """The version to read, if the data is a Delta or an Iceberg table."""
    data, version, options = spec.location, spec.version, spec.storage_options
    if is_instance(data, "deltalake", "DeltaTable"):
        return delta.snapshot_of(data, version, options)
    if is_instance(data, "pyiceberg.table", "Table"):
        from sqltree.sources.lakes import iceberg

        return iceberg.snapshot_of(data, spec)
    paths = [] if isinstance(data, Csv) else _paths(spec)
    if not paths or len(paths) > 1 or not os.fspath(paths[0]):
        return None
    with reading(f"'{shown(paths[0])}'"):
        place, options = locate(paths[0]), options_of(paths[0])
        if not place.exists():
            return None
    table_format = (
        "Iceberg" if place.path.name.endswith(ICEBERG_SUFFIXES) else find_lake_format(place)
    )
    if table_format == "Delta":
        return delta.snapshot_at(place, version, options)
    if table_format == "Iceberg":
        import_extra("pyiceberg", "iceberg", f"the Iceberg table '{place}'")
        from sqltree.sources.lakes import iceberg

        return iceberg.snapshot_at(place, spec, options)
    return None


def _open_object(data: Any) -> Source:
    # Most of these also offer a stream, which would lose projection or a second pass.
    if isinstance(data, pa.Table):
        return memory.from_arrow(data)
    if isinstance(data, pa.RecordBatch):
        return memory.from_arrow(pa.Table.from_batches([data]))
    if is_instance(data, "pandas", "DataFrame"):
        return memory.from_pandas(data)
    if is_instance(data, "polars", "DataFrame"):
        return memory.from_polars(data)
    if is_instance(data, "polars", "LazyFrame"):
        return streams.lazy_frame_stream(data)
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        return streams.relation_stream(data, data.columns, "the DuckDB relation")
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        return streams.dataset_stream(data)
    if is_instance(data, "pyspark.sql", "DataFrame"):
        return from_spark(data)
    if is_instance(data, "pyspark.pandas", "DataFrame"):
        return from_spark(data.to_spark())
    if hasattr(data, "__arrow_c_stream__"):
        return streams.one_shot_stream(data)
    if hasattr(data, "__array__"):
        return memory.from_array(data)
    raise InputError(
        f"cannot read data of type {type(data).__name__}; pass a path, a DuckDB relation, "
        "an Arrow table, dataset or stream, a Polars, pandas or Spark frame, or a 2-D array"
    )


def _open_files(locations: Sequence[Location], request: _Request, csv: Csv | None = None) -> Source:
    files = find_files(locations)
    try:
        source = _open_by_format(files, request, csv)
    except InputError:
        for file in files.files:
            if not file.is_remote and database_in(file):
                # A database needs a table's name. This fails too, but lists its tables.
                return _open_database(SourceSpec(file.path), request)
        raise
    names = [str(locate(location)) for location in locations]
    origin = {
        "format": "csv" if csv else _FORMATS_IN_RECORDS[_format(files.paths[0])],
        "location": names[0] if len(names) == 1 else names,
        "files": len(files.files),
    }
    return replace(source, origin=origin)


def _open_by_format(files: FileSet, request: _Request, csv: Csv | None) -> Source:
    formats = {"CSV" if csv else _format(path): path for path in files.paths}
    if len(formats) > 1:
        examples = " and ".join(f"'{path}' as {name}" for name, path in formats.items())
        raise InputError(
            f"the files are not of one format: their names mark {examples}; "
            "choose among them with a glob such as '*.parquet'"
        )
    wanted, model, copied = request.wanted, request.model, request.copied
    if "CSV" in formats:
        check_width, init_model = request.check_width, request.init_model
        return open_csv(files, csv or Csv(), wanted, model, check_width, copied, init_model)
    if "Arrow IPC" in formats:
        return concatenate(files, open_ipc, [*wanted, *copied], model)
    return open_parquet(files, [*wanted, *copied], model)


def _format(path: PurePath) -> str:
    """Parquet is the default, since warehouses export it with no suffix."""
    name = path.name.lower()
    if name.removesuffix(".gz").removesuffix(".zst").endswith(_CSV_SUFFIXES):
        return "CSV"
    return "Arrow IPC" if name.endswith(_IPC_SUFFIXES) else "Parquet"
