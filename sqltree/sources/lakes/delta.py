"""A version of a Delta table, as `deltalake` finds it in the log."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sqltree.errors import InputError, listing
from sqltree.sources.extras import import_extra
from sqltree.sources.lakes.evolution import ColumnMapping
from sqltree.sources.lakes.snapshots import DataFile, Snapshot
from sqltree.storage import object_stores
from sqltree.storage.credentials import parse_options
from sqltree.storage.filesystem import File, locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import Version, scheme_of, with_options

_MAX_READER_VERSION = 3
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_KNOWN_AZURE_HOST = re.compile(r"\.(core\.windows\.net|fabric\.microsoft\.com)$")
_OPTION_NAMES = {
    "s3": {
        "endpoint_url": "aws_endpoint_url",
        "region": "aws_region",
        "access_key_id": "aws_access_key_id",
        "secret_access_key": "aws_secret_access_key",
        "token": "aws_session_token",
        "role_arn": "aws_iam_role_arn",
    },
    "gcs": {"endpoint_url": "google_base_url", "token": "google_bearer_token"},
    "azure": {
        "endpoint_url": "azure_storage_endpoint",
        **{
            name: f"azure_storage_{name}"
            for name in (
                *("account_name", "account_key", "sas_token"),
                *("tenant_id", "client_id", "client_secret"),
            )
        },
    },
}


def snapshot_at(root: File, version: Version | None, options: Mapping[str, str]) -> Snapshot:
    deltalake = import_extra("deltalake", "delta", f"the Delta table '{root}'")
    if isinstance(version, str):
        raise InputError(f"the version of a Delta table is a number or a time; got {version!r}")
    with _reading(root):
        table = deltalake.DeltaTable(
            _delta_url(root), storage_options=_delta_options(root, options)
        )
        if isinstance(version, int) and version > table.version():
            raise InputError(
                f"the Delta table '{root}' has no version {version}; "
                f"its latest is {table.version()}"
            )
        if version is not None:
            table.load_as_version(version)
        if isinstance(version, datetime):  # it takes the oldest version for any earlier time
            _check_existed(root, table, version)
        return _snapshot(table, root, options)


def snapshot_of(table: Any, version: Version | None, given: Mapping[str, str]) -> Snapshot:
    """By default, the version that the object has loaded. The object is left as it is."""
    options = parse_options(table._storage_options or {}, strict=False) | dict(given)
    root = locate(with_options(unquote(table.table_uri), options))
    if version is not None:
        return snapshot_at(root, version, options)
    with _reading(root):
        return _snapshot(table, root, options)


@contextmanager
def _reading(root: File) -> Iterator[None]:
    """deltalake panics after a fork. That is no Exception, so it would kill a pool's worker."""
    try:
        with reading(f"the Delta table '{root}'"):
            yield
    except BaseException as error:
        if "Forked process detected" not in str(error):
            raise
        raise InputError(
            f"cannot read the Delta table '{root}': deltalake does not work in a fork of a process "
            "that has used it; start workers with multiprocessing.get_context('spawn')"
        ) from None


def _snapshot(table: Any, root: File, options: Mapping[str, str]) -> Snapshot:
    description = f"version {table.version()} of the Delta table '{root}'"
    protocol = table.protocol()
    unknown = sorted({*(protocol.reader_features or ())} - _READER_FEATURES)
    if unknown or protocol.min_reader_version > _MAX_READER_VERSION:
        needed = listing(unknown) or f"reader version {protocol.min_reader_version}"
        raise InputError(
            f"{description} needs {needed}, which sqltree lacks; pass DeltaTable.scan() instead"
        )

    own_url = unquote(table.table_uri).rstrip("/") + "/"

    def file_at(uri: str) -> File:
        """A shallow clone has its files elsewhere."""
        path = unquote(uri).removeprefix(own_url)
        is_absolute = scheme_of(path) or path.startswith("file:/")
        return locate(with_options(path, options)) if is_absolute else root.at(path)

    actions = pa.table(table.get_add_actions())
    files = list(map(file_at, actions["path"].to_pylist()))
    partitions: list[dict[str, pa.Scalar]] = [{} for _ in files]
    if files and "partition" in actions.column_names:
        partitions = [dict(values.items()) for values in actions["partition"]]
    deleted = {file_at(uri).resolved(): rows for uri, rows in _deletion_vectors(table)}
    entries = [
        DataFile(file, partition, deleted.pop(file.resolved(), None) if deleted else None)
        for file, partition in zip(files, partitions, strict=True)
    ]
    if deleted:
        raise InputError(f"{description} deletes rows of '{min(deleted)}', which is not its file")
    origin = {"format": "delta", "location": str(root), "version": table.version()}
    mapping = _mapping(table.metadata().configuration.get("delta.columnMapping.mode", "none"))
    return Snapshot(description, origin, pa.schema(table.schema().to_arrow()), mapping, entries)


def _deletion_vectors(table: Any) -> Iterator[tuple[str, Callable[[], NDArray[Any]]]]:
    """The library reads them all at once, as a bit for each row of the files that have one."""

    def positions(is_kept: pa.BooleanArray) -> NDArray[Any]:
        return np.flatnonzero(~is_kept.to_numpy(zero_copy_only=False))

    if "deletionVectors" in (table.protocol().reader_features or ()):
        vectors = pa.table(table.deletion_vectors())
        for uri, mask in zip(vectors["filepath"], vectors["selection_vector"], strict=True):
            yield uri.as_py(), partial(positions, mask.values)


def _mapping(mode: str) -> ColumnMapping:
    def annotation(field: pa.Field, name: str) -> str | None:
        value = (field.metadata or {}).get(f"delta.columnMapping.{name}".encode())
        return None if value is None or mode.lower() == "none" else str(value.decode())

    def id_of(field: pa.Field) -> int | None:
        number = annotation(field, "id")
        return int(number) if number and mode.lower() == "id" else None

    return ColumnMapping(id_of, lambda field: [annotation(field, "physicalName") or field.name])


def _check_existed(root: File, table: Any, moment: datetime) -> None:
    commit = root.at(f"_delta_log/{table.version():020}.json")
    if not commit.exists():  # only a checkpoint is left of it
        return
    configuration = table.metadata().configuration
    is_recorded = configuration.get("delta.enableInCommitTimestamps", "").lower() == "true"
    written = _in_commit_timestamp(commit) if is_recorded else None
    written = written or commit.filesystem.get_file_info(commit.key).mtime
    if int(written.timestamp() * 1000) > moment.timestamp() * 1000:
        raise InputError(
            f"the Delta table '{root}' has no version from {moment.isoformat()}; its oldest is "
            f"from {written.isoformat(timespec='seconds')}"
        )


def _in_commit_timestamp(commit: File) -> datetime | None:
    """The time that a commit records, which a copy keeps as it does not keep a file's time."""
    with io.TextIOWrapper(commit.open_stream(), "utf-8") as lines:
        for action in map(json.loads, filter(str.strip, lines)):
            if milliseconds := action.get("commitInfo", {}).get("inCommitTimestamp"):
                return datetime.fromtimestamp(milliseconds / 1000, UTC)
    return None


def _delta_url(root: File) -> str:
    """deltalake refuses the hosts of other Azure clouds in a URL, but takes them as an endpoint."""
    if root.store != "azure" or _KNOWN_AZURE_HOST.search(root.path.parts[1]):
        return str(root)
    return f"az://{root.key}"


def _delta_options(root: File, given: Mapping[str, str]) -> dict[str, str] | None:
    if not root.is_remote:
        return None
    options = object_stores.resolve_options(root.scheme, root.path.parts[1], given)
    if region := getattr(root.filesystem, "region", None):
        options.setdefault("region", region)
    names = _OPTION_NAMES[object_stores.STORES[root.scheme]]
    theirs = {names[name]: value for name, value in options.items() if name in names}
    if options.get("endpoint_url", "").startswith("http://"):
        theirs["allow_http"] = "true"
    if object_stores.is_anonymous(options):
        theirs["skip_signature"] = "true"
    return theirs | {"max_retries": "3"}  # as many as pyarrow makes; the default takes minutes
