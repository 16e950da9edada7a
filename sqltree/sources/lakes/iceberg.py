"""A snapshot of an Iceberg table, as `pyiceberg` finds it in the manifests."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from datetime import datetime
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO, schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.serializers import FromByteStream
from pyiceberg.table import StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from sqltree.errors import InputError, suggest
from sqltree.sources.lakes.evolution import ColumnMapping, bare_type, field_id
from sqltree.sources.lakes.snapshots import DataFile, Snapshot
from sqltree.storage.credentials import parse_options
from sqltree.storage.filesystem import File, locate, locate_on
from sqltree.storage.lake_detection import ICEBERG_HINT, ICEBERG_METADATA, ICEBERG_SUFFIXES
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import SourceSpec, Version, scheme_of, with_options

_Locator: TypeAlias = Callable[[str], File]

# Writers differ in how they start one path: file:///a, file:/a, /a.
_PATH_START = re.compile(r"^(\w+:)?[./]*")


class _FileIO(PyArrowFileIO):
    """Has pyiceberg read by sqltree's own connections."""

    def __init__(self, file_at: _Locator) -> None:
        super().__init__()
        self._file_at = file_at

    def new_input(self, location: str) -> PyArrowFile:
        file = self._file_at(location)
        return PyArrowFile(location, file.key, file.filesystem)


def snapshot_at(place: File, spec: SourceSpec, options: Mapping[str, str]) -> Snapshot:
    """`place` is the table's root, or one of its metadata files."""
    with reading(f"the Iceberg table '{place}'"):
        file = _current_metadata(place) if place.is_directory() else place
        root = file.parents()[:2][-1]  # which is above the directory `metadata`
        is_compressed = file.path.name.endswith((".gz", ".gz.metadata.json"))
        with file.open_stream("gzip" if is_compressed else None) as stream:
            metadata = FromByteStream.table_metadata(stream)
        file_at = _follow_move(metadata, root, _locator(options))
        table = StaticTable(("table",), metadata, str(file), _FileIO(file_at), NoopCatalog("none"))
        return _snapshot(table, spec, file_at)


def snapshot_of(table: Any, spec: SourceSpec) -> Snapshot:
    """By default, the snapshot that the object has as current, by the object's own credentials."""
    table = copy(table)
    table.io = copy(table.io)  # a copy connects anew, as a forked process must
    given = dict(spec.storage_options)
    located = _locator(_storage_options(table.io.properties) | given)

    def file_at(location: str) -> File:
        if given or scheme_of(location) in ("", "file") or not isinstance(table.io, PyArrowFileIO):
            return located(location)
        scheme, bucket, _ = table.io.parse_location(location)
        return locate_on(table.io.fs_by_scheme(scheme, bucket), location)

    with reading(f"the Iceberg table '{table.location()}'"):
        return _snapshot(table, spec, file_at)


def _storage_options(properties: Mapping[str, Any]) -> dict[str, str]:
    """Those of a table's properties that are for a store. A bare `token` is the catalog's."""
    for_aws = {n.replace("client.", "s3.", 1): value for n, value in sorted(properties.items())}
    for_stores = {
        n: value for n, value in for_aws.items() if n.startswith(("s3.", "gcs.", "adls."))
    }
    return parse_options(for_stores, strict=False)


def _locator(options: Mapping[str, str]) -> _Locator:
    return lambda location: locate(with_options(location, options))


def _follow_move(metadata: Any, root: File, as_recorded: _Locator) -> _Locator:
    """A table records whole paths, which stay as they were when it is moved or copied to `root`."""
    recorded_root = _PATH_START.sub("", metadata.location).rstrip("/")

    def below_root(location: str) -> File:
        path = _PATH_START.sub("", location)
        if f"{path}/".startswith(f"{recorded_root}/"):
            return root.at(path.removeprefix(recorded_root).lstrip("/"))
        return as_recorded(location)

    if not metadata.snapshots:
        return below_root
    manifests = (metadata.current_snapshot() or metadata.snapshots[-1]).manifest_list
    for file_at in (below_root, as_recorded):  # the metadata file may have been copied alone
        if file_at(manifests).exists():
            return file_at
    raise InputError(
        f"the Iceberg table was written at '{metadata.location}', and its list of manifests "
        f"'{manifests}' is neither there nor below '{root}'; if the table was moved, move its "
        "whole directory, and keep the names inside it"
    )


def _current_metadata(root: File) -> File:
    """With no catalog to ask, the file that the hint names, or else the highest numbered."""
    files = {child.path.name: child for child in root.at("metadata").children()}
    numbered: dict[int, list[File]] = {}
    for name, file in files.items():
        if match := ICEBERG_METADATA.fullmatch(name):
            numbered.setdefault(int(match[1]), []).append(file)
    number = max(numbered, default=0)
    if ICEBERG_HINT in files:
        with files[ICEBERG_HINT].open() as stream:
            hint = stream.read().decode().strip()
        for suffix in ("", *ICEBERG_SUFFIXES):
            if hint + suffix in files:
                return files[hint + suffix]
        number = int(hint)
        while number + 1 in numbered:  # the hint is written after a commit, and may lag
            number += 1
    # Two first versions are of two tables, of which one was dropped.
    if len(numbered.get(number, ())) != 1 or len(numbered.get(0, ())) > 1:
        raise InputError(
            f"only its catalog knows which metadata file of the Iceberg table '{root}' is current; "
            "pass the path of that file, or the table that pyiceberg's load_table returns"
        )
    return numbered[number][0]


def _snapshot(table: Any, spec: SourceSpec, file_at: _Locator) -> Snapshot:
    version = spec.version_text if spec.version_text in table.refs() else spec.version
    root = file_at(table.location())
    chosen = _snapshot_id(table, version, f"the Iceberg table '{root}'")
    number = chosen if version is not None else table.metadata.current_snapshot_id
    description = f"snapshot {number} of the Iceberg table '{root}'"
    # A branch is read with the table's present schema, and any other version with that of its time.
    is_branch = version in table.refs() and table.refs()[version].snapshot_ref_type == "branch"
    scan = table.scan(snapshot_id=chosen)
    schema = table.schema() if is_branch else scan.projection()
    columns = schema_to_pyarrow(schema)
    by_id = {field_id(column): column for column in columns}
    mapping = _mapping(table, schema)
    defaults = {column.name: mapping.default_of(column) for column in columns}
    defaults = {name: value for name, value in defaults.items() if value is not None}
    files = []
    for task in scan.plan_files():  # which refuses equality deletes, by name
        for each in (task.file, *task.delete_files):
            if each.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
                raise InputError(
                    f"{description} has {each.file_format.name} files, and sqltree reads only "
                    "Parquet; pass the table's scan().to_arrow_batch_reader() instead"
                )
        partition = dict(_identity_partitions(table.specs()[task.file.spec_id], task.file, by_id))
        deleted = partial(_deleted_rows, task, file_at) if task.delete_files else None
        files.append(DataFile(file_at(task.file.file_path), defaults | partition, deleted))
    origin = {"format": "iceberg", "location": str(root), "version": number}
    return Snapshot(description, origin, columns, mapping, files)


def _mapping(table: Any, schema: Any) -> ColumnMapping:
    names = dict(_mapped_names(table.name_mapping() or ()))

    def names_of(field: pa.Field) -> list[str]:
        return names.get(field_id(field) or -1, []) if names else [field.name]

    def default_of(field: pa.Field) -> pa.Scalar | None:
        default = schema.find_field(field_id(field)).initial_default
        if isinstance(default, UUID):
            default = default.bytes
        return None if default is None else pa.scalar(default, bare_type(field.type))

    return ColumnMapping(field_id, names_of, default_of)


def _snapshot_id(table: Any, version: Version | None, subject: str) -> int | None:
    if version is None:
        return None
    if isinstance(version, datetime):
        snapshot = table.snapshot_as_of_timestamp(int(version.timestamp() * 1000))
        missing = f"no snapshot from {version.isoformat()}; they are all later, or have expired"
    elif isinstance(version, str):
        snapshot = table.snapshot_by_name(version)
        missing = f"no branch or tag {version!r}; {suggest(version, table.refs())}"
    else:
        snapshot = table.snapshot_by_id(version)
        missing = f"no snapshot {version}; its current one is {table.metadata.current_snapshot_id}"
    if snapshot is None:
        raise InputError(f"{subject} has {missing}")
    return int(snapshot.snapshot_id)


def _identity_partitions(
    spec: Any, file: Any, columns: Mapping[int | None, pa.Field]
) -> Iterator[tuple[str, pa.Scalar]]:
    """Files that were adopted from a Hive table do not store the columns that partition it."""
    for position, part in enumerate(spec.fields):
        if isinstance(part.transform, IdentityTransform) and part.source_id in columns:
            column = columns[part.source_id]
            yield column.name, pa.scalar(file.partition[position], bare_type(column.type))


def _mapped_names(fields: Iterable[Any]) -> Iterator[tuple[int, list[str]]]:
    """The names that each id has in files which were written without ids."""
    for each in fields:
        yield each.field_id, each.names
        yield from _mapped_names(each.fields)


def _deleted_rows(task: Any, file_at: _Locator) -> NDArray[Any]:
    """The positions that delete files and deletion vectors have for one data file."""
    path, found = task.file.file_path, [np.empty(0, np.int64)]
    for deletes in task.delete_files:
        with file_at(deletes.file_path).open() as stream:
            if deletes.file_format == FileFormat.PUFFIN:
                vectors = deletion_vectors_from_puffin_file(PuffinFile(stream.read()))
                columns = [v.to_vector() for v in vectors if v.referenced_data_file == path]
            else:
                own = [("file_path", "=", path)]
                columns = pq.read_table(stream, columns=["pos"], filters=own).columns
        found += [column.cast(pa.int64()).to_numpy() for column in columns]
    return np.unique(np.concatenate(found))
