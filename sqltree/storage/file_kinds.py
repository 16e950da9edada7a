"""Telling what a file holds, by its name or by its first bytes."""

import os
import re
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sqltree.errors import InputError
from sqltree.storage.credentials import shown

if TYPE_CHECKING:
    from sqltree.storage.filesystem import File


class FileFormat(Enum):
    """What predictions can be written as. A value is the suffix that asks for it."""

    PARQUET = ".parquet"
    CSV = ".csv"

    @classmethod
    def from_suffix(cls, path: Path) -> Self:
        try:
            return cls(path.suffix.lower())
        except ValueError:
            suffixes = " or ".join(option.value for option in cls)
            raise InputError(
                f"cannot tell what to write from the name {shown(path)!r}; end it with "
                f"{suffixes}, or with / for a directory"
            ) from None


class FileKind(Enum):
    """What a file holds. It is only ever replaced by one of the same kind."""

    DATABASE = "a database"
    PARQUET = "a Parquet file"
    CSV = "a file of data"
    MODEL = "a saved model"
    BINARY = "a binary file"
    DOCUMENT = "text or a picture"
    """Any file may replace one, since an empty or a damaged file is among them."""


_HEAD_BYTES = 1024
_DATABASE_HEAD_BYTES = 16
_DESCRIPTORS = Path("/dev/fd")
_SIGNATURES = {
    FileKind.PARQUET: re.compile(rb"PAR1(?![ -~\t\r\n])"),  # and no CSV whose first name starts so
    FileKind.MODEL: re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*"sqltree"'),
    FileKind.DOCUMENT: re.compile(rb"\x89PNG|\Z"),  # a picture, or nothing at all
}
_SUFFIXES = {
    ".parquet": FileKind.PARQUET,
    ".csv": FileKind.CSV,
    ".tsv": FileKind.CSV,
    ".jsonl": FileKind.CSV,
    ".ndjson": FileKind.CSV,
}


def find_kind(file: "File") -> FileKind:
    """A file that is absent or cannot be read counts as an empty one."""
    head = b""
    with suppress(OSError):
        if file.is_file():
            if database_in(file):
                return FileKind.DATABASE
            with file.open() as stream:
                head = stream.read(_HEAD_BYTES)
    for kind, signature in _SIGNATURES.items():
        if signature.match(head):
            return kind
    by_content = FileKind.BINARY if b"\0" in head else FileKind.DOCUMENT
    return _SUFFIXES.get(file.path.suffix.lower(), by_content)


def database_in(file: "File") -> str | None:
    """Whether a file is of "duckdb" or "sqlite", by its first bytes, since both use any suffix."""
    with suppress(OSError):
        head = _read_database_head(file)
        if head == b"SQLite format 3\0":
            return "sqlite"
        if head[8:12] == b"DUCK":
            return "duckdb"
    return None


def _read_database_head(file: "File") -> bytes:
    """Read through a descriptor that is open already, if there is one.

    Closing a file releases all of this process's locks on it, even the caller's own connection's.
    """
    if not file.is_remote:
        status = file.local_path.stat()
        for entry in _DESCRIPTORS.glob("*"):
            descriptor = int(entry.name)
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), status):
                    return os.pread(descriptor, _DATABASE_HEAD_BYTES, 0)
    with file.open() as stream:
        return bytes(stream.read(_DATABASE_HEAD_BYTES))
