"""Finding the files that paths, globs and directories stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import PurePath
from typing import TypeAlias

from pyarrow.fs import FileType

from sqltree.errors import InputError, PathNotFoundError
from sqltree.storage.credentials import shown
from sqltree.storage.filesystem import File, concurrently, for_each, locate
from sqltree.storage.lake_detection import (
    MARKERS,
    check_outside_lake_tables,
    find_lake_format,
    lake_table_error,
)
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import Location

_Pattern: TypeAlias = Sequence[str]
"""The parts of a glob that are still to be matched. An empty one matches all that is below."""


@dataclass(frozen=True)
class _Glob:
    """A directory and a pattern below it. With no pattern it stands for the whole directory."""

    root: File
    pattern: tuple[str, ...]

    @property
    def with_hidden(self) -> bool:
        return any(map(_is_hidden, self.pattern))


@dataclass(frozen=True)
class FileSet:
    """Files in row order, and the directory below which the user asked for them."""

    files: tuple[File, ...]
    root: PurePath
    globs: tuple[_Glob, ...] = ()
    fingerprints: dict[File, object] = field(init=False, compare=False)
    """As they were when the files were found."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "fingerprints", self._take_fingerprints())

    def changed(self) -> list[File]:
        """The files that are no longer as they were found."""
        now = self._take_fingerprints()
        return [file for file in self.files if now[file] != self.fingerprints[file]]

    def _take_fingerprints(self) -> dict[File, object]:
        def fingerprint(file: File) -> object:
            with reading(f"'{file}'"):
                return file.fingerprint()

        return dict(zip(self.files, for_each(fingerprint, self.files), strict=True))

    def check_output(self, path: Location, *, is_directory: bool = False) -> None:
        """Refuse to write files that the same directories and globs would find next time."""
        output = locate(path)
        # If the output is a link, a glob may find it both by its own name and where it leads.
        target = output.resolved()
        places = [target, output.at(output.path.parent).resolved().at(output.path.name)]
        if is_directory:
            if any(file.resolved().is_within(target) for file in self.files):
                raise InputError(f"cannot write '{path}': the input is in it; write somewhere else")
            # These stand for the files that the directory will hold.
            names = ("part-0.parquet", "key=value/part-0.parquet", "part-0.csv")
            places = [place.at(name) for place in places for name in names]
        for glob in self.globs:
            if any(_would_find(glob, place) for place in places):
                raise InputError(
                    f"cannot write '{path}': it would be among the files of "
                    f"'{glob.root.at('/'.join(glob.pattern))}', which is being read, and spoil "
                    "the next read; write somewhere else"
                )

    @property
    def description(self) -> str:
        first, *others = self.files
        return f"the files in '{first.at(self.root)}'" if others else f"'{first}'"

    @property
    def paths(self) -> tuple[PurePath, ...]:
        return tuple(file.path for file in self.files)


def find_files(locations: Sequence[Location]) -> FileSet:
    """The locations keep their order; the files that each one stands for are sorted."""
    files: list[File] = []
    roots, globs = [], []
    for location in locations:
        with reading(f"'{shown(location)}'"):
            found, glob = _expand(location)
        files += found
        if glob:
            globs.append(glob)
            roots.append(glob.root.path)
        else:
            roots.append(found[0].path.parent)
    with reading("the directories above the data"):
        # Listing a store has shown any table on the way, and a store has no links.
        check_outside_lake_tables(file for file in files if not file.listed_as)
    return FileSet(tuple(files), _common_directory(roots), tuple(globs))


def _common_directory(directories: Sequence[PurePath]) -> PurePath:
    """The nearest that holds them all. For several drives, it is the top of the first."""
    common = directories[0]
    while common != common.parent and not all(d.is_relative_to(common) for d in directories):
        common = common.parent
    return common


def files_below(directory: File) -> list[File]:
    """Every file at any depth, hidden ones too."""
    files, level = [], [directory]
    while level:
        entries = [child for children in for_each(_children, level) for child in children]
        level = [entry for entry in entries if entry.is_directory()]
        files += [entry for entry in entries if not entry.is_directory()]
    return files


def _expand(location: Location) -> tuple[list[File], _Glob | None]:
    """The files that one location stands for, and its glob unless it names a single file."""
    name = shown(location)
    if not name:
        raise PathNotFoundError("the path is empty; pass a file, a glob or a directory")
    given = locate(location)
    kind = given.kind()
    if kind == FileType.File:
        return [given], None
    if kind not in (FileType.Directory, FileType.NotFound):
        raise InputError(f"'{name}' is a pipe or a device; save its content to a file")
    # What exists is taken literally, so names may hold glob characters.
    places = [given, *given.parents()]
    root = next((place for place in places if place.exists()), None)
    if root is None:
        raise PathNotFoundError(f"'{name}' matches no file: there is no bucket '{places[-1]}'")
    check_outside_lake_tables([root])  # before listing a table, which may be large or empty
    glob = _Glob(root, given.path.relative_to(root.path).parts)
    if files := sorted(_match(glob)):
        return files, glob
    problem = "matches no file" if glob.pattern else "holds no data file"
    raise PathNotFoundError(f"'{name}' {problem} (looked in '{root}')")


def _match(glob: _Glob) -> set[File]:
    """The files at or below whatever matches a glob. A level's directories are listed together.

    `pyarrow.fs` has no glob, and the standard library's skips a directory that it cannot read.
    """
    files: set[File] = set()
    level: list[tuple[File, _Pattern]] = [(glob.root, glob.pattern)]
    while level:
        directories = []
        for entry, pattern in level:
            if entry.is_directory():
                directories.append((entry, pattern))
            elif not pattern:
                files.add(entry)
            elif not entry.exists():
                raise InputError(f"cannot read '{entry}': it is a broken link")
        listings = concurrently(
            lambda pending: _match_children(*pending, glob.with_hidden),
            directories,
            is_remote=glob.root.is_remote,
        )
        level = list(chain.from_iterable(listings))
    return files


def _match_children(
    directory: File, pattern: _Pattern, with_hidden: bool
) -> list[tuple[File, _Pattern]]:
    """The entries that match the start of a pattern, each with what is left of the pattern."""
    if pattern and pattern[0] == "..":
        return [(directory.at(".."), pattern[1:])]

    def is_wanted(name: str) -> bool:
        return name in MARKERS or bool(_consume(name, pattern, with_hidden))

    children = _children(directory, is_wanted)
    matches = []
    for child in children:
        matches += [(child, rest) for rest in _consume(child.path.name, pattern, with_hidden)]
    # In a store, the listing saves asking each directory whether it is a lake table.
    has_marker = any(child.path.name in MARKERS for child in children)
    if directory.is_remote and matches and has_marker:
        table_format = find_lake_format(directory)
        if table_format:
            raise lake_table_error(directory, table_format)
    return matches


def _children(directory: File, is_wanted: Callable[[str], bool] = lambda _: True) -> list[File]:
    with reading(f"the directory '{directory}'"):
        return directory.children(is_wanted)


def _consume(name: str, pattern: _Pattern, with_hidden: bool) -> list[_Pattern]:
    """What is left of a pattern after a name, for each way in which the name matches its start."""
    if not pattern:
        return [] if _is_hidden(name) else [()]
    first, rest = pattern[0], pattern[1:]
    if first != "**":
        return [rest] if _fits(name, first, with_hidden) else []
    # Either `**` stands for no directory at all, or it takes this name and may take more.
    remainders = _consume(name, rest or ["*"], with_hidden)
    if rest and _fits(name, "*", with_hidden):
        remainders.append(pattern)
    return remainders


def _would_find(glob: _Glob, file: File) -> bool:
    """Whether the glob would match a file that need not exist yet."""
    root = glob.root.resolved()
    if not file.is_within(root):
        return False
    patterns: list[_Pattern] = [glob.pattern]
    for name in file.path.relative_to(root.path).parts:
        patterns = [rest for each in patterns for rest in _consume(name, each, glob.with_hidden)]
    return any(len(pattern) == 0 for pattern in patterns)


def _fits(name: str, part: str, with_hidden: bool) -> bool:
    """As in a shell, only a dot matches a leading dot."""
    if _is_dotfile(name) and not part.startswith("."):
        return False
    return fnmatchcase(name, part) and (with_hidden or not _is_hidden(name))


def _is_hidden(name: str) -> bool:
    """Markers, checksums and unfinished output. A partition's key may start with an underscore."""
    is_marker = name.startswith("_") and "=" not in name
    return is_marker or _is_dotfile(name) or name.endswith((".crc", "_$folder$"))


def _is_dotfile(name: str) -> bool:
    """A key such as `d/./part.parquet` comes of joining paths, and is not meant to be hidden."""
    return name.startswith(".") and name not in (".", "..")
