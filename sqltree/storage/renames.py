"""Putting finished files in place on a disk, where a rename happens whole or not at all."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from sqltree.errors import InputError, ResourceError, SqltreeError
from sqltree.storage.locations import Location

OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def stage_file(path: Location) -> Iterator[Path]:
    """Give an empty file beside `path`, which replaces it on success and is removed on failure.

    A file that is replaced keeps its permissions. The new one is not made by `tempfile`, whose
    files are private whatever the umask.
    """
    name = os.fspath(path)
    destination = Path(os.path.realpath(Path(path).expanduser()))  # a link keeps pointing at it
    staged = destination.parent / f".sqltree-{secrets.token_hex(8)}.tmp{Path(path).suffix[:16]}"
    try:
        _check_file_can_be_at(destination, name)
        replaced = destination.stat() if destination.exists() else None
        # What replaces a private file is private while it is being written, too.
        staged.touch(0o600 if replaced else 0o666, exist_ok=False)
    except OSError as error:
        raise write_error(error, name) from error
    try:
        yield staged
        if replaced:
            copy_permissions(replaced, staged)
        staged.replace(destination)
    except OSError as error:
        if error.errno in OUT_OF_SPACE:
            raise write_error(error, name) from error
        raise
    finally:
        with suppress(OSError):  # a write that is done must not be reported as a failure
            staged.unlink()


def _check_file_can_be_at(destination: Path, name: str) -> None:
    if not destination.parent.is_dir():
        raise InputError(f"cannot write {name!r}: there is no directory '{destination.parent}'")
    if destination.exists() and not destination.is_file():
        found = "a directory" if destination.is_dir() else "a device or pipe"
        raise InputError(f"cannot write {name!r}: it is {found}; give the path of a file")


def copy_permissions(replaced: os.stat_result, path: Path) -> None:
    """Keep the mode, and the group and owner as far as this user may give them."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(path, -1, replaced.st_gid)
        os.chown(path, replaced.st_uid, -1)
    with suppress(PermissionError):  # some network drives have no modes
        path.chmod(stat.S_IMODE(replaced.st_mode))


def move_file_unless_taken(new: Path, destination: Path) -> bool:
    """Give a file its name, and say whether that was free. A rename would replace the other."""
    try:
        os.link(new, destination)
    except OSError:
        if destination.exists():
            return False
        new.rename(destination)  # some drives have no links
    return True


def move_directory(new: Path, destination: Path, replaced: Sequence[Path]) -> None:
    """Move the `replaced` entries aside, and then what is in `new` into the destination.

    A failure undoes every move.
    """
    outgoing = [destination / entry for entry in replaced if (destination / entry).exists()]
    if destination in outgoing and destination == Path.cwd():
        outgoing = list(destination.iterdir())  # the process must keep its working directory
    for entry in outgoing:
        successor = new / entry.relative_to(destination)
        if entry.is_dir() and successor.is_dir():
            shutil.copymode(entry, successor)
    # This is no TemporaryDirectory, since it must stay if the old files cannot be put back.
    aside = Path(mkdtemp(prefix=".sqltree-old-", dir=destination.parent))
    renames = _UndoableRenames()
    try:
        for number, entry in enumerate(outgoing):
            renames.rename(entry, aside / str(number))
        _merge(new, destination, renames)
    except BaseException:
        try:
            renames.undo()
        except OSError as error:
            reason = f"{error.strerror}, and the old files are in '{aside}'"
            raise OSError(error.errno, reason) from error
        aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)


class _UndoableRenames:
    def __init__(self) -> None:
        self._begun: list[tuple[Path, Path]] = []

    def rename(self, source: Path, target: Path) -> None:
        self._begun.append((source, target))  # first, since Ctrl-C can come just after the rename
        source.rename(target)

    def undo(self) -> None:
        for source, target in reversed(self._begun):
            if not os.path.lexists(source):
                target.rename(source)


def _merge(new: Path, target: Path, renames: _UndoableRenames) -> None:
    """A file that is there already stays. Only a marker such as `_SUCCESS` can be in both."""
    if not target.exists():
        renames.rename(new, target)
    elif new.is_dir():
        for child in sorted(new.iterdir()):
            _merge(child, target / child.name, renames)


def write_error(error: OSError, name: str) -> SqltreeError:
    problem = f"cannot write {name!r}: {error.strerror}"
    if error.errno in OUT_OF_SPACE:
        return ResourceError(f"{problem}; free some space or write to another disk")
    return InputError(problem)
