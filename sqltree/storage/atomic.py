"""Writing a file, on a disk or in an object store, so that it appears whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from sqltree.errors import InputError, ResourceError, SqltreeError
from sqltree.storage.file_kinds import FileKind, find_kind
from sqltree.storage.locations import Location, scheme_of

_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def atomic_path(
    path: Location, scratch: Path | None = None, *, kind: FileKind = FileKind.DOCUMENT
) -> AbstractContextManager[Path]:
    """A local file to write, which takes the place of `path` on success, and has its suffix.

    If `path` is a URL, the file is under `scratch`, or else in the system's temporary directory.
    """
    check_replaceable(path, kind)
    return _uploading(path, scratch) if scheme_of(path) else _replacing(path)


def check_replaceable(path: Location, kind: FileKind) -> None:
    """Refuse to put a file of this kind in the place of one of another."""
    from sqltree.storage.filesystem import locate

    found = find_kind(locate(path).resolved())
    if found not in (kind, FileKind.DOCUMENT):
        raise InputError(
            f"cannot write '{path}': it is {found.value}, which would be lost; write to another "
            "path, or remove it first"
        )


def check_writable_directory(path: Location) -> None:
    """Refuse a local path beside which no file can be made."""
    try:
        TemporaryFile(dir=Path(path).expanduser().parent).close()
    except OSError as error:
        raise InputError(
            f"'{path}' cannot be written ({error.strerror}); "
            f"'{Path(path).parent}' must be a directory that you can write to"
        ) from None


@contextmanager
def _uploading(url: Location, scratch: Path | None) -> Iterator[Path]:
    from sqltree.storage.filesystem import locate
    from sqltree.storage.uploads import check_reachable, upload_file

    if not (destination := locate(url)).is_remote:
        with _replacing(destination.path) as temporary:
            yield temporary
        return
    check_reachable(destination)
    if destination.is_directory():
        raise InputError(f"cannot write '{destination}': it is a directory; give the URL of a file")
    with TemporaryDirectory(
        prefix="sqltree-", dir=scratch, ignore_cleanup_errors=True
    ) as directory:
        yield (temporary := Path(directory, f"output{destination.path.suffix[:16]}"))
        upload_file(temporary, destination)


@contextmanager
def _replacing(path: Location) -> Iterator[Path]:
    """An empty file beside `path`, which replaces it on success and is removed on any failure.

    A file that is replaced keeps its permissions. The new one is not made by `tempfile`, whose
    files are private whatever the umask.
    """
    name = os.fspath(path)
    destination = Path(os.path.realpath(Path(path).expanduser()))  # a link keeps pointing at it
    temporary = destination.parent / f".sqltree-{secrets.token_hex(8)}.tmp{Path(path).suffix[:16]}"
    try:
        _check_destination(destination, name)
        replaced = destination.stat() if destination.exists() else None
        # What replaces a private file is private while it is being written, too.
        temporary.touch(0o600 if replaced else 0o666, exist_ok=False)
    except OSError as error:
        raise write_error(error, name) from error
    try:
        yield temporary
        if replaced:
            _copy_permissions(replaced, temporary)
        temporary.replace(destination)
    except OSError as error:
        if error.errno in _OUT_OF_SPACE:
            raise write_error(error, name) from error
        raise
    finally:
        with suppress(OSError):  # a write that is done must not be reported as a failure
            temporary.unlink()


def _copy_permissions(replaced: os.stat_result, path: Path) -> None:
    """Keep the mode, and the group and owner as far as this user may give them."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(path, -1, replaced.st_gid)
        os.chown(path, replaced.st_uid, -1)
    with suppress(PermissionError):  # some network drives have no modes
        path.chmod(stat.S_IMODE(replaced.st_mode))


def _check_destination(destination: Path, name: str) -> None:
    if not destination.parent.is_dir():
        raise InputError(f"cannot write {name!r}: there is no directory '{destination.parent}'")
    if destination.exists() and not destination.is_file():
        found = "a directory" if destination.is_dir() else "a device or pipe"
        raise InputError(f"cannot write {name!r}: it is {found}; give the path of a file")


def write_error(error: OSError, name: str) -> SqltreeError:
    problem = f"cannot write {name!r}: {error.strerror}"
    if error.errno in _OUT_OF_SPACE:
        return ResourceError(f"{problem}; free some space or write to another disk")
    return InputError(problem)
