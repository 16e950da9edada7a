"""Letting DuckDB read files in object stores, by the same connections as every other reader.

DuckDB's own extension for them has to be downloaded, and has credentials of its own.
"""

import glob
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection
from fsspec import AbstractFileSystem

from sqltree.errors import PathNotFoundError, SqltreeError
from sqltree.storage.file_sets import find_files
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import with_options
from sqltree.storage.object_stores import STORES


class RemoteFiles(AbstractFileSystem):  # type: ignore[misc]
    """An fsspec filesystem, which is the kind that DuckDB can call."""

    protocol = tuple(STORES)
    cachable = False

    def __init__(self, connection: DuckDBPyConnection) -> None:
        super().__init__()
        self.options: Mapping[str, str] = {}
        """For the URLs that a user's query names."""
        self.failure: SqltreeError | None = None
        """Why a read failed. Only its text would survive the trip through DuckDB."""
        self._files: dict[str, File] = {}
        self._globs: dict[str, list[str]] = {}
        self._sizes: dict[File, int] = {}
        connection.register_filesystem(self)

    def pattern_for(self, file: File) -> str:
        """The text by which DuckDB finds just this file."""
        pattern = glob.escape(str(file))
        self._files[str(file)] = file
        self._globs[pattern] = [str(file)]
        return pattern

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def unstrip_protocol(self, name: str) -> str:
        return name

    def glob(self, path: str, **_: Any) -> list[str]:
        if path not in self._globs:
            try:
                files = find_files([with_options(path, self.options)]).files
            except PathNotFoundError:
                return []
            except SqltreeError as error:
                self.failure = error
                raise
            self._files |= {str(file): file for file in files}
            self._globs[path] = list(map(str, files))
        return self._globs[path]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if path not in self._files and self.glob(path) != [path]:
            raise FileNotFoundError(path)
        file = self._files[path]
        if file not in self._sizes:
            self._sizes[file] = _Reader(self, file).size()
        return {"name": path, "size": self._sizes[file], "type": "file"}

    def modified(self, path: str) -> datetime:
        """Long ago, so that DuckDB trusts its cache. A change is noticed by `sources.changes`."""
        return datetime(2000, 1, 1, tzinfo=UTC)

    def open(self, path: str, *_: Any, **__: Any) -> "_Reader":
        self.info(path)
        return _Reader(self, self._files[path])


class _Reader:
    """As much of a file object as DuckDB uses. It connects at the first read."""

    def __init__(self, owner: RemoteFiles, file: File) -> None:
        self._owner, self._file = owner, file
        self._stream: pa.NativeFile | None = None
        self._position = 0

    def size(self) -> int:
        return int(self._call("size"))

    def read(self, size: int) -> bytes:
        data: bytes = self._call("read_at", size, self._position)
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        self._position = position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._stream = None

    def _call(self, method: str, *arguments: int) -> Any:
        try:
            with reading(f"'{self._file}'"):
                self._stream = self._stream or self._file.open()
                return getattr(self._stream, method)(*arguments)
        except SqltreeError as error:
            self._owner.failure = error
            raise
