"""Finding the files that paths, globs and directories stand for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePath

from pyarrow.fs import FileType

from sqltree.errors import InputError, PathNotFoundError
from sqltree.storage.credentials import shown
from sqltree.storage.filesystem import File, concurrently, for_each, locate
from sqltree.storage.lake_detection import (
    MARKERS,
    check_outside_lake_tables,
    inside_lake_table,
    lake_format,
)
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import Location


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
        object.__setattr__(self, "fingerprints", dict(zip(self.files, self._now(), strict=True)))

    def changed(self) -> list[File]:
        """The files that are no longer as they were found."""
        now = zip(self.files, self._now(), strict=True)
        return [file for file, found in now if found != self.fingerprints[file]]

    def _now(self) -> list[object]:
        def fingerprint(file: File) -> object:
            with reading(f"'{file}'"):
                return file.fingerprint()

        return for_each(fingerprint, self.files)

    def check_output(self, path: Location, *, is_directory: bool = False) -> None:
        """Refuse to write files that the same directories and globs would find next time."""
        output = locate(path)
        places = [output.resolved(), output.at(output.path.parent).resolved().at(output.path.name)]
        if is_directory:
            if any(file.resolved().is_within(places[0]) for file in self.files):
                raise InputError(f"cannot write '{path}': the input is in it; write somewhere else")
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
        roots.append(glob.root.path if glob else found[0].path.parent)
        globs += [glob] if glob else []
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
    if not (name := shown(location)):
        raise PathNotFoundError("the path is empty; pass a file, a glob or a directory")
    given = locate(location)
    if (kind := given.kind()) == FileType.File:
        return [given], None
    if kind not in (FileType.Directory, FileType.NotFound):
        raise InputError(f"'{name}' is a pipe or a device; save its content to a file")
    # What exists is taken literally, so names may hold glob characters.
    places = [given, *given.parents()]
    if (root := next(filter(File.exists, places), None)) is None:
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

    def below(pending: tuple[File, Sequence[str]]) -> list[tuple[File, Sequence[str]]]:
        directory, pattern = pending
        if pattern and pattern[0] == "..":
            return [(directory.at(".."), pattern[1:])]

        def is_wanted(name: str) -> bool:
            return name in MARKERS or bool(list(_after(name, pattern, glob.with_hidden)))

        children = _children(directory, is_wanted)
        names = [child.path.name for child in children]
        found = [
            (child, rest)
            for child, name in zip(children, names, strict=True)
            for rest in _after(name, pattern, glob.with_hidden)
        ]
        is_suspect = directory.is_remote and found and not set(names).isdisjoint(MARKERS)
        if is_suspect and (table_format := lake_format(directory)):
            raise inside_lake_table(directory, table_format)
        return found

    files: set[File] = set()
    level: list[tuple[File, Sequence[str]]] = [(glob.root, glob.pattern)]
    while level:
        directories = []
        for entry, pattern in level:
            if entry.is_directory():
                directories.append((entry, pattern))
            elif not pattern:
                files.add(entry)
            elif not entry.exists():
                raise InputError(f"cannot read '{entry}': it is a broken link")
        listed = concurrently(below, directories, is_remote=glob.root.is_remote)
        level = [each for found in listed for each in found]
    return files


def _children(directory: File, is_wanted: Callable[[str], bool] = lambda _: True) -> list[File]:
    with reading(f"the directory '{directory}'"):
        return directory.children(is_wanted)


def _after(name: str, pattern: Sequence[str], with_hidden: bool) -> Iterator[Sequence[str]]:
    """What is left of a pattern once it has matched a name. `**` can do so in several ways."""
    if not pattern:
        if not _is_hidden(name):
            yield ()
    elif pattern[0] == "**":
        yield from _after(name, pattern[1:] or ["*"], with_hidden)
        if pattern[1:] and _fits(name, "*", with_hidden):
            yield pattern
    elif _fits(name, pattern[0], with_hidden):
        yield pattern[1:]


def _would_find(glob: _Glob, file: File) -> bool:
    if not file.is_within(root := glob.root.resolved()):
        return False
    patterns: list[Sequence[str]] = [glob.pattern]
    for name in file.path.relative_to(root.path).parts:
        patterns = [rest for each in patterns for rest in _after(name, each, glob.with_hidden)]
    return not all(patterns)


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
