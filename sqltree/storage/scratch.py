"""Temporary directories.

A failure to remove one is ignored. It comes after the work is done, and a caller who was told of a
failure after rows had been appended would append them again.
"""

from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from sqltree.errors import InputError, ResourceError
from sqltree.storage.locations import Location


def make_scratch_directory(parent: Path | None = None) -> TemporaryDirectory[str]:
    """Make a private directory in `parent`, or else in the system's temporary directory."""
    try:
        return TemporaryDirectory(prefix="sqltree-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise ResourceError(
            f"cannot make a temporary directory; set temp_directory to a writable one ({error})"
        ) from None


def make_hidden_directory(beside: Path) -> TemporaryDirectory[str]:
    """Make a directory on the same disk as a path, so that its files can be renamed to there."""
    parent = beside.parent
    try:
        return TemporaryDirectory(prefix=".sqltree-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"cannot write '{beside}': '{parent}' must be a directory that you can write to "
            f"({error.strerror})"
        ) from None


def check_writable_directory(path: Location) -> None:
    """Refuse a local path beside which no file can be made."""
    try:
        TemporaryFile(dir=Path(path).expanduser().parent).close()
    except OSError as error:
        raise InputError(
            f"'{path}' cannot be written ({error.strerror}); "
            f"'{Path(path).parent}' must be a directory that you can write to"
        ) from None
