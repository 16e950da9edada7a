"""Putting finished files in an object store, where nothing can be renamed."""

import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow.fs

from sqltree.errors import InputError
from sqltree.storage.filesystem import File, files_within, for_each
from sqltree.storage.library_errors import writing
from sqltree.storage.scratch import make_scratch_directory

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


@contextmanager
def stage_file(destination: File, scratch: Path | None) -> Iterator[Path]:
    """Give a local path under `scratch`, whose file is uploaded on success."""
    check_reachable(destination)
    if destination.is_directory():
        raise InputError(f"cannot write '{destination}': it is a directory; give the URL of a file")
    with make_scratch_directory(scratch) as directory:
        staged = Path(directory, f"output{destination.path.suffix[:16]}")
        yield staged
        _upload_file(staged, destination)


def _upload_file(path: Path, destination: File) -> None:
    """The object appears whole or not at all.

    pyarrow cannot abort an upload: a stream that fails is closed, and what it had sent becomes the
    object. So more than one request's worth goes to a hidden name first, and is copied from there.
    """
    store, size = destination.store, path.stat().st_size
    filesystem = destination.filesystem
    with writing(f"'{destination}'"):
        # Azure empties a blob as soon as it is opened, so even a small one is not sent directly.
        if size <= _ONE_REQUEST_BYTES and store != "azure":
            pyarrow.fs.copy_files(str(path), destination.key, destination_filesystem=filesystem)
        elif size > _MAX_S3_COPY_BYTES and store == "s3":  # too large for S3 to copy
            _send(path, destination)
        else:
            hidden = destination.parents()[0].at(f".sqltree-{secrets.token_hex(8)}.tmp")
            _send(path, hidden)
            try:
                filesystem.copy_file(hidden.key, destination.key)
            finally:
                _discard(hidden)


def upload_directory(
    path: Path, destination: File, replaced: Sequence[Path], present: Collection[File]
) -> None:
    """Add the files below `path`, whose names are new, and then remove the `replaced` entries.

    `DONE_MARKER` is absent from when the first is added until the last is removed.
    """
    marker = destination.at(DONE_MARKER)
    before = set(present)
    old = set(files_within(before, map(destination.at, replaced))) - {marker}
    new = {
        destination.at(file.relative_to(path)): file for file in path.rglob("*") if file.is_file()
    }
    with writing(f"'{destination}'"):
        try:
            if marker in before:
                marker.filesystem.delete_file(marker.key)
            for_each(lambda file: _send(new[file], file), new)
            if not old:
                _write_marker(marker)
                return
        except BaseException:
            with suppress(OSError):  # the store may be gone
                _remove(new, destination, kept=before)
                if marker in before:
                    _write_marker(marker)
            raise
    # The old files cannot be brought back from here on, but the new ones are all there.
    with writing(f"'{destination}' to the end, so it may hold old rows until a run succeeds"):
        _remove(old, destination, kept=(before - old) | set(new))
        _write_marker(marker)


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


def _write_marker(marker: File) -> None:
    marker.filesystem.open_output_stream(marker.key).close()


def _discard(file: File) -> None:
    with suppress(OSError):
        file.filesystem.delete_file(file.key)


def _remove(files: Iterable[File], root: File, kept: Iterable[File]) -> None:
    """Remove files, and the directories that they leave empty.

    Otherwise pyarrow would put an empty object in the place of each, to keep the directory.
    """
    in_use = {root, *root.parents(), *(parent for file in kept for parent in file.parents())}
    outermost = set()
    for file in files:
        emptied = [parent for parent in file.parents() if parent not in in_use]
        outermost.add(emptied[-1] if emptied else file)

    def remove(entry: File) -> None:
        with suppress(FileNotFoundError):
            if entry.is_directory():
                entry.filesystem.delete_dir(entry.key)
            else:
                entry.filesystem.delete_file(entry.key)

    for_each(remove, outermost)
