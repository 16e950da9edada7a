"""Writing a file or a directory so that it appears whole or not at all.

The caller writes to a local staging path. That is then put in place: on a disk by `renames`, and
in an object store by `uploads`.

`filesystem` and `uploads` need pyarrow, so each function imports them. A program that only loads a
model imports this module, and must start quickly.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqltree.errors import InputError
from sqltree.storage import renames
from sqltree.storage.file_kinds import FileKind, find_kind
from sqltree.storage.locations import Location, scheme_of
from sqltree.storage.scratch import make_hidden_directory, make_scratch_directory

if TYPE_CHECKING:
    from sqltree.storage.filesystem import File


@contextmanager
def atomic_path(
    path: Location, scratch: Path | None = None, *, kind: FileKind = FileKind.DOCUMENT
) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` on success, and has its suffix.

    Nothing is replaced until the block ends, so the block may read `path`. For an object store,
    the file is under `scratch`, or else in the system's temporary directory.
    """
    from sqltree.storage import uploads
    from sqltree.storage.filesystem import locate

    check_replaceable(path, kind)
    destination = locate(path)
    if destination.is_remote:
        staging = uploads.stage_file(destination, scratch)
    else:
        # An error names a plain path as the user wrote it.
        staging = renames.stage_file(destination.path if scheme_of(path) else path)
    with staging as staged:
        yield staged


def check_replaceable(path: Location, kind: FileKind) -> None:
    """Refuse to put a file of this kind in the place of one of another."""
    from sqltree.storage.filesystem import locate

    found = find_kind(locate(path).resolved())
    if found not in (kind, FileKind.DOCUMENT):
        raise InputError(
            f"cannot write '{path}': it is {found.value}, which would be lost; write to another "
            "path, or remove it first"
        )


@dataclass(frozen=True)
class StagedDirectory:
    """A directory in the making. The destination does not change until `publish`."""

    path: Path
    """Where the caller is to make it. Its parent is free for the caller's scratch files."""
    destination: "File"
    name: str
    """The destination as the user wrote it, for errors."""

    def publish(self, replaced: Sequence[Path], present: Collection["File"]) -> None:
        """Add the new files to the destination, and remove the `replaced` entries.

        Those are relative to it, and `Path()` is all of it. `present` is every file that it holds.
        """
        from sqltree.storage.uploads import upload_directory

        if self.destination.is_remote:
            upload_directory(self.path, self.destination, replaced, present)
            return
        try:
            renames.move_directory(self.path, self.destination.local_path, replaced)
        except OSError as error:
            raise renames.write_error(error, self.name) from error


@contextmanager
def stage_directory(location: Location, scratch: Path | None) -> Iterator[StagedDirectory]:
    """Give a place to make a directory in. Whatever is not published is removed afterwards."""
    from sqltree.storage.filesystem import locate
    from sqltree.storage.uploads import check_reachable

    destination = locate(location).resolved()  # a link keeps pointing at it
    if destination.is_remote:
        check_reachable(destination)
        staging = make_scratch_directory(scratch)
    else:
        staging = make_hidden_directory(beside=destination.local_path)
    with staging as parent:
        yield StagedDirectory(Path(parent, "new"), destination, os.fspath(location))
