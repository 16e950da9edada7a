"""Putting local files in an object store, where nothing can be renamed."""

import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow.fs

from sqltree.errors import InputError
from sqltree.storage.filesystem import File, for_each
from sqltree.storage.library_errors import writing
from sqltree.storage.object_stores import STORES

DONE_MARKER = "_SUCCESS"
"""Hadoop's sign that a directory is complete, for which schedulers wait."""

_ONE_REQUEST_BYTES = 5 * 2**20
_MAX_S3_COPY_BYTES = 5 * 2**30
_CHUNK_BYTES = 8 * 2**20


def check_reachable(destination: File) -> None:
    """Fail now, and not after the work, on wrong credentials or an absent bucket."""
    with writing(f"'{destination}'"):
        if destination.exists():
            return
    bucket = [destination, *destination.parents()][-1]
    with suppress(OSError):  # credentials may reach only a part of a bucket
        if not bucket.exists():
            raise InputError(f"cannot write '{destination}': there is no bucket '{bucket}'")


def upload_file(path: Path, destination: File) -> None:
    """The object appears whole or not at all.

    pyarrow cannot abort an upload: a stream that fails is closed, and what it had sent becomes the
    object. So more than one request's worth goes to a hidden name first, and is copied from there.
    """
    store, size = STORES.get(destination.scheme), path.stat().st_size
    filesystem = destination.filesystem
    with writing(f"'{destination}'"):
        if size <= _ONE_REQUEST_BYTES and store != "azure":  # which empties a blob on opening it
            pyarrow.fs.copy_files(str(path), destination.key, destination_filesystem=filesystem)
        elif size > _MAX_S3_COPY_BYTES and store == "s3":
            _send(path, destination)
        else:
            hidden = destination.parents()[0].at(f".sqltree-{secrets.token_hex(8)}.tmp")
            _send(path, hidden)
            try:
                filesystem.copy_file(hidden.key, destination.key)
            finally:
                _discard(hidden)


def upload_directory(
    path: Path, destination: File, present: Iterable[File], outgoing: Iterable[File]
) -> None:
    """Add the files below `path`, whose names are new, and then remove the `outgoing` ones.

    `DONE_MARKER` is absent from when the first is added until the last is removed.
    """
    marker = destination.at(DONE_MARKER)
    before, old = set(present), set(outgoing) - {marker}
    new: Mapping[File, Path] = {
        destination.at(file.relative_to(path)): file for file in path.rglob("*") if file.is_file()
    }
    with writing(f"'{destination}'"):
        try:
            if marker in before:
                marker.filesystem.delete_file(marker.key)
            for_each(lambda file: _send(new[file], file), new)
            if not old:
                _mark(marker)
                return
        except BaseException:
            with suppress(OSError):  # the store may be gone
                _remove(new, destination, kept=before)
                if marker in before:
                    _mark(marker)
            raise
    # The old files cannot be brought back from here on, but the new ones are all there.
    with writing(f"'{destination}' to the end, so it may hold old rows until a run succeeds"):
        _remove(old, destination, kept=(before - old) | set(new))
        _mark(marker)


def _send(path: Path, destination: File) -> None:
    try:
        with (
            path.open("rb") as local,
            destination.filesystem.open_output_stream(destination.key, None) as remote,
        ):
            shutil.copyfileobj(local, remote, _CHUNK_BYTES)
    except BaseException:
        _discard(destination)
        raise


def _mark(marker: File) -> None:
    marker.filesystem.open_output_stream(marker.key).close()


def _discard(file: File) -> None:
    with suppress(OSError):
        file.filesystem.delete_file(file.key)


def _remove(files: Iterable[File], root: File, kept: Iterable[File]) -> None:
    """Remove files, and the partitions that they leave empty, which pyarrow would mark."""
    in_use = {root, *root.parents(), *(parent for file in kept for parent in file.parents())}
    highest = {[file, *(p for p in file.parents() if p not in in_use)][-1] for file in files}

    def remove(entry: File) -> None:
        with suppress(FileNotFoundError):
            if entry.is_directory():
                entry.filesystem.delete_dir(entry.key)
            else:
                entry.filesystem.delete_file(entry.key)

    for_each(remove, highest)
