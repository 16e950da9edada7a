"""Putting a new directory of files in place, so that all of it appears or nothing changes."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from sqltree.engines.resources import Resources
from sqltree.errors import InputError
from sqltree.results.columns import ResultColumns
from sqltree.results.destination import Destination
from sqltree.results.earlier import WHOLE, EarlierResult
from sqltree.results.modes import Mode
from sqltree.storage.atomic import write_error
from sqltree.storage.filesystem import File, locate
from sqltree.storage.uploads import check_reachable, upload_directory


def write_directory(
    destination: Destination,
    columns: ResultColumns,
    resources: Resources,
    fill: Callable[[Path], int],
) -> int:
    """`fill` makes a directory of that name, may use its parent, and returns how many rows."""
    EarlierResult.find(destination, columns.partition_by)  # to refuse before any row is scored
    directory = locate(destination.location).resolved()  # a link keeps pointing at it
    with _scratch_for(directory, resources) as scratch:
        rows = fill(new := Path(scratch, "new"))
        earlier = EarlierResult.find(destination, columns.partition_by)  # scoring can take hours
        if not rows and earlier.parts and destination.mode in (Mode.APPEND, Mode.UPDATE):
            return 0
        replaced = earlier.replaced_by(new, rows, [*columns.added, *columns.reasons])
        if directory.is_remote:
            outgoing = earlier.files_in(replaced).values()
            upload_directory(new, directory, earlier.files.values(), outgoing)
        else:
            try:
                _move_into_place(new, directory.local_path, replaced)
            except OSError as error:
                raise write_error(error, os.fspath(destination.location)) from error
    return rows


def _scratch_for(directory: File, resources: Resources) -> TemporaryDirectory[str]:
    if directory.is_remote:
        check_reachable(directory)
        return resources.scratch_directory()
    parent = directory.path.parent
    try:
        return TemporaryDirectory(prefix=".sqltree-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"cannot write '{directory}': '{parent}' must be a directory that you can write to "
            f"({error.strerror})"
        ) from None


def _move_into_place(new: Path, directory: Path, replaced: Sequence[Path]) -> None:
    """Move the `replaced` entries aside, and then what is in `new` into the directory."""
    if WHOLE in replaced and directory == Path.cwd():  # which must stay the process's directory
        outgoing = list(directory.iterdir())
    else:
        outgoing = [directory / entry for entry in replaced if (directory / entry).exists()]
    for entry in filter(Path.is_dir, outgoing):
        if (successor := new / entry.relative_to(directory)).is_dir():
            shutil.copymode(entry, successor)
    with _renaming(directory.parent) as (rename, aside):
        for number, entry in enumerate(outgoing):
            rename(entry, aside / str(number))
        _merge(new, directory, rename)


def _merge(new: Path, target: Path, rename: Callable[[Path, Path], None]) -> None:
    if not target.exists():
        rename(new, target)
    elif new.is_dir():  # of files, only a marker can be there already
        for child in sorted(new.iterdir()):
            _merge(child, target / child.name, rename)


@contextmanager
def _renaming(parent: Path) -> Iterator[tuple[Callable[[Path, Path], None], Path]]:
    """A function whose renames are undone on a failure, and a directory for what is to go.

    That directory is no TemporaryDirectory, since it must stay if the undoing fails too.
    """
    aside = Path(mkdtemp(prefix=".sqltree-old-", dir=parent))
    begun: list[tuple[Path, Path]] = []

    def rename(source: Path, target: Path) -> None:
        begun.append((source, target))  # first, since Ctrl-C can come straight after the rename
        source.rename(target)

    try:
        yield rename, aside
    except BaseException:
        try:
            for source, target in reversed(begun):
                if not os.path.lexists(source):
                    target.rename(source)
        except OSError as error:
            reason = f"{error.strerror}, and the old files are in '{aside}'"
            raise OSError(error.errno, reason) from error
        aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)
