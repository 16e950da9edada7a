"""The one place where files are located, listed, opened and fingerprinted.

All of it goes through a `pyarrow.fs.FileSystem`, so the readers do not know where a file is kept.
`locate` chooses the filesystem: the local one, or an object store's.
"""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Self, TypeVar

import pyarrow as pa
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from sqltree.errors import InputError
from sqltree.storage import object_stores
from sqltree.storage.credentials import shown
from sqltree.storage.locations import Location, options_of, scheme_of, server_of

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_REQUESTS_AT_ONCE = 16
_CREDENTIALS_IN_URL = re.compile(r"://[^/@]*:.*@|\?[\w-]+=")
_VERSION_HEADERS = ("etag", "last-modified", "generation")


@dataclass(frozen=True, eq=False)
class File:
    """A file or directory, which need not exist. As text, it is its path or its URL."""

    path: PurePath
    """Absolute. In an object store it is a POSIX path on any system, and starts with the bucket."""
    filesystem: FileSystem = field(default_factory=LocalFileSystem, repr=False)
    scheme: str = ""
    """Of the URL. A local file has none."""
    listed_as: FileType | None = None
    """What a store's listing said that it is, which saves asking again."""
    is_prefix: bool = False
    """Whether it means `d/`. A store can hold an object `d` as well as keys that start so."""

    def __str__(self) -> str:
        return f"{self.scheme}:/{self.path}" if self.is_remote else str(self.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.store, self.path) == (other.store, other.path)

    def __hash__(self) -> int:
        return hash(self.path)

    def __lt__(self, other: "File") -> bool:
        return (self.store, self.path.parts) < (other.store, other.path.parts)

    @property
    def is_remote(self) -> bool:
        return bool(self.scheme)

    @property
    def store(self) -> str:
        """The same for each scheme of one store, such as s3 and s3a. A local file has none."""
        return object_stores.STORES.get(self.scheme, self.scheme)

    @property
    def local_path(self) -> Path:
        """The path of a file that is not remote."""
        return Path(self.path)

    @property
    def key(self) -> str:
        """What the filesystem calls it. An Azure container is without its `@account`."""
        if not self.is_remote:
            return str(self.path)
        _, bucket, *names = self.path.parts
        return "/".join([bucket.partition("@")[0], *names])

    def at(self, path: str | PurePath) -> Self:
        """Another path on the same filesystem. A relative one starts from here."""
        return replace(self, path=self.path / path, listed_as=None, is_prefix=False)

    def parents(self) -> list[Self]:
        """The directories above it, from the nearest up to the root or the bucket."""
        paths = self.path.parents[:-1] if self.is_remote else self.path.parents
        return [replace(self.at(path), is_prefix=self.is_remote) for path in paths]

    def is_within(self, directory: "File") -> bool:
        """Whether it is that directory or lies below it. Links are not followed."""
        return self.store == directory.store and self.path.is_relative_to(directory.path)

    def resolved(self) -> Self:
        """The same entry by a path without links."""
        return self if self.is_remote else self.at(os.path.realpath(self.path))

    def kind(self) -> FileType:
        """Whether it is a file, a directory, something else or absent. Links are followed."""
        if self.listed_as:
            return self.listed_as
        info = self.filesystem.get_file_info(self.key)
        # In a store, an object `d` may stand beside keys that start with `d/`. The directory is
        # meant if the URL ends in a slash, or if the object is the empty marker of some writers.
        if self.is_remote and info.is_file and (self.is_prefix or info.size == 0):
            with suppress(FileNotFoundError, NotADirectoryError):
                if self.filesystem.get_file_info(FileSelector(self.key)):
                    return FileType.Directory
            return FileType.NotFound if self.is_prefix else FileType.File
        return info.type

    def exists(self) -> bool:
        return bool(self.kind() != FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self.kind() == FileType.File)

    def is_directory(self) -> bool:
        return bool(self.kind() == FileType.Directory)

    def children(self, is_wanted: Callable[[str], bool] = lambda _: True) -> list[Self]:
        """What a directory holds, under the names that are wanted."""
        if not self.is_remote:  # Arrow would leave out a broken link, and its rows with it
            return [self.at(child) for child in self.local_path.iterdir() if is_wanted(child.name)]
        listed = self.filesystem.get_file_info(FileSelector(self.key))
        directories = {info.path for info in listed if not info.is_file}
        children = []
        for info in listed:
            name = info.path.removeprefix(self.key).strip("/")
            is_marker = info.is_file and info.size == 0 and info.path in directories
            if is_wanted(name) and not is_marker:
                _check_key(name, f"{self}/{name}/")
                children.append(replace(self.at(name), listed_as=info.type))
        return children

    def open(self) -> pa.NativeFile:
        """The stored bytes, for random access."""
        return self.filesystem.open_input_file(self.key)

    def open_stream(self, compression: str | None = None) -> pa.NativeFile:
        """The decompressed bytes, from first to last."""
        buffer = 2**22 if self.is_remote else None  # or each small read would be a request
        return self.filesystem.open_input_stream(self.key, compression, buffer)

    def fingerprint(self) -> tuple[object, ...]:
        """A value that changes when the file is rewritten, replaced or removed."""
        try:
            if self.is_remote:
                with self.open() as stream:
                    headers = {name.lower(): value for name, value in stream.metadata().items()}
                    return stream.size(), *map(headers.get, _VERSION_HEADERS)
            # A copy can keep the size and the time, which are all that Arrow gives.
            status = self.local_path.stat()
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        except (FileNotFoundError, NotADirectoryError):
            return ()


def locate(location: Location) -> File:
    """The filesystem that a location is on, and its absolute path there."""
    name, scheme = os.fspath(location), scheme_of(location)
    if scheme in ("", "file"):
        path = re.sub(r"^file:(//|//localhost)?(?=/)", "", name, flags=re.IGNORECASE)
        return File(Path(path).expanduser().absolute())
    if server_of(location):
        raise InputError(
            f"'{shown(name)}' is a database, not a file; name a table or a query in it, with "
            "sqltree.source(url, table=...) or --table"
        )
    if scheme not in object_stores.STORES:
        raise InputError(
            f"cannot open '{shown(name)}': sqltree knows s3://, gs://, abfs://, postgresql://, "
            "clickhouse:// and trino://; "
            "pass other data as an Arrow dataset or stream, a DuckDB relation or a Polars LazyFrame"
        )
    if _CREDENTIALS_IN_URL.search(name):
        raise InputError(
            f"a {scheme}:// URL takes no credentials or parameters; give them in storage_options "
            "(--storage-option), or in the environment"
        )
    bucket = name.partition("://")[2].partition("/")[0]
    if not bucket or any(sign in bucket for sign in "*?["):
        raise InputError(f"'{name}' must start with the name of a bucket, as in {scheme}://lake/")
    return locate_on(object_stores.connect(scheme, bucket, options_of(location)), name)


def locate_on(filesystem: FileSystem, url: str) -> File:
    """What a URL names in the store that `filesystem` is connected to."""
    path = url.partition("://")[2]
    _check_key(path.removesuffix("/"), url)
    return File(PurePosixPath("/", path), filesystem, scheme_of(url), is_prefix=url.endswith("/"))


def _check_key(key: str, url: str) -> None:
    """pyarrow's clients tidy a key as they would a path, and so reach some other object."""
    if not {"", ".", ".."}.isdisjoint(key.split("/")):
        raise InputError(
            f"cannot reach '{url}': in a store, '//', '/./' and '/../' are part of the key, and "
            "pyarrow cannot ask for such a key; correct the URL, rename those objects, or leave "
            "them out with a glob"
        )


def files_within(files: Iterable[File], entries: Iterable[File]) -> list[File]:
    """Those of the files that are among the entries or below them, all in one store."""
    roots = {entry.path for entry in entries}
    return [file for file in files if not roots.isdisjoint([file.path, *file.path.parents])]


def concurrently(
    function: Callable[[_Item], _Result], items: Iterable[_Item], *, is_remote: bool
) -> list[_Result]:
    """Map in order. A store's requests overlap, since each of them mostly waits."""
    if not is_remote:
        return list(map(function, items))
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "sqltree")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def for_each(function: Callable[[File], _Result], files: Iterable[File]) -> list[_Result]:
    """Map over files in order, and concurrently if they are in a store."""
    listed = list(files)
    return concurrently(function, listed, is_remote=any(file.is_remote for file in listed))
