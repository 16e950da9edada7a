"""The result that a directory already holds, and how much of it each mode replaces."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from pyarrow.fs import FileType

from sqltree.errors import InputError, listing
from sqltree.results.destination import Destination
from sqltree.results.modes import Mode, no_rows_error
from sqltree.results.parts import is_appended, is_part, parts_in
from sqltree.results.stored import has_values, peek
from sqltree.sources.arrow_types import common_type
from sqltree.storage.file_sets import files_below
from sqltree.storage.filesystem import File, files_within, locate
from sqltree.storage.library_errors import writing
from sqltree.storage.uploads import DONE_MARKER

WHOLE = Path()
"""The directory itself. Every path here is relative to it."""

_MARKERS = (DONE_MARKER, ".DS_Store")
# What an integer gains when it becomes a float, and a date when it becomes a timestamp.
_PADDING = re.compile(r"(?<=\d)(\.0+| 00:00:00(\+00)?)\Z")


@dataclass(frozen=True)
class EarlierResult:
    destination: Destination
    directory: File
    files: Mapping[Path, File]
    """All that the directory holds, whoever wrote it."""
    parts: Sequence[Path]
    """The files that sqltree wrote, but for the `placeholders`."""
    placeholders: Sequence[Path]
    """A result without rows is one file, which only gives the columns."""

    @classmethod
    def find(cls, destination: Destination, partition_by: Sequence[str]) -> Self:
        """List the directory, and refuse what the mode forbids whatever the new rows are."""
        location = destination.location
        directory = locate(location)
        with writing(f"'{location}'"):
            kind = directory.kind()
        if kind not in (FileType.NotFound, FileType.Directory):
            raise InputError(
                f"cannot write the directory '{location}': there is a file of that name"
            )
        listed = sorted(files_below(directory)) if kind == FileType.Directory else []
        files = {Path(file.path.relative_to(directory.path)): file for file in listed}
        parts = list(filter(is_part, files))
        is_single_file = len(parts) == 1 and parts[0].parent == WHOLE
        if is_single_file and not peek(files[parts[0]], destination.form).has_rows:
            earlier = cls(destination, directory, files, parts=[], placeholders=parts)
        else:
            earlier = cls(destination, directory, files, parts, placeholders=[])
        if destination.mode is Mode.DEFAULT:
            earlier._check_is_one_result()
        if destination.mode in (Mode.DEFAULT, Mode.REPLACE):
            earlier._check_all_ours([WHOLE])
        else:
            earlier._check_layout(partition_by)
        return earlier

    def find_replaced(self, new: Path, rows: int, added: Collection[str]) -> list[Path]:
        """The files and directories that must go, for the result in `new` to take their place.

        A row moves between the partitions of an `added` column when its prediction changes, so
        only the input's columns tell which rows are written again.
        """
        mode = self.destination.mode
        partitions = {part.parent.relative_to(new) for part in parts_in(new)}
        if mode is Mode.DEFAULT:
            self._check_written_again(partitions, rows, added)
        if mode in (Mode.DEFAULT, Mode.REPLACE):
            return [WHOLE]
        replaced = self._find_updated(partitions, added) if mode is Mode.UPDATE else set()
        self._check_all_ours(replaced)
        self._check_columns(new, [part for part in self.parts if part.parent not in replaced])
        return [*sorted(replaced), *self.placeholders]

    def _find_updated(self, partitions: set[Path], added: Collection[str]) -> set[Path]:
        """The new partitions, and the old ones that have the same values of the input's columns."""
        written = {_without_columns(partition, added) for partition in partitions} - {WHOLE}
        by_value = {_unpadded(partition): partition for partition in written}
        updated = partitions - {WHOLE}
        for part in self.parts:
            old = _without_columns(part.parent, added)
            if old in written:
                updated.add(part.parent)
            elif twin := by_value.get(_unpadded(old)):
                raise self._refusal(
                    f"it holds '{old.as_posix()}', and this call would write the same value again "
                    f"as '{twin.as_posix()}'; give the column the type that it had before"
                )
        return updated

    def _check_all_ours(self, entries: Collection[Path]) -> None:
        for file in files_within(self.files.values(), map(self.directory.at, entries)):
            if not is_part(file.path) and file.path.name not in _MARKERS:
                raise self._refusal(
                    f"it holds '{file}', which is no part of an earlier result, and which no mode "
                    "replaces; give a new or empty directory"
                )

    def _check_is_one_result(self) -> None:
        directory = self.directory
        if not directory.is_remote and Path.cwd().is_relative_to(directory.resolved().path):
            raise self._refusal(
                "it is the working directory; give a directory of its own, or say what to do "
                "there with mode (--mode)"
            )
        for part in self.parts:
            if not all("=" in name for name in part.parent.parts):
                raise self._refusal(
                    f"that would remove the result '{directory.at(part.parent)}'; give a directory "
                    "of its own, or mode='replace' (--mode replace) to remove it"
                )
            if is_appended(part):
                raise self._refusal(
                    "that would remove the rows that were appended to it; give mode='append' "
                    "(--mode append) to add more, or mode='replace' to remove them"
                )

    def _check_written_again(
        self, partitions: Collection[Path], rows: int, added: Collection[str]
    ) -> None:
        if self.parts and not rows:
            raise no_rows_error(f"the directory '{self.destination.location}'")
        by_input = {_without_columns(partition, added) for partition in partitions}
        written = {each for partition in by_input for each in (partition, *partition.parents)}
        earlier = {part.parent for part in self.parts}
        lost = sorted(each for each in earlier if _without_columns(each, added) not in written)
        if lost:
            raise self._refusal(
                f"that would remove {listing(map(Path.as_posix, lost))}, which this call does not "
                "write again; give mode='update' (--mode update) to keep the other partitions, or "
                "mode='replace' to remove them"
            )

    def _check_layout(self, partition_by: Sequence[str]) -> None:
        for part in self.parts:
            keys = list(map(_column_of, part.parent.parts))
            if keys != list(partition_by) or part.suffix != self.destination.form.value:
                raise self._refusal(
                    f"it holds '{part.as_posix()}', which could not be read together with files "
                    f"that are partitioned by {listing(partition_by) or 'nothing'}; give the same "
                    "partition_by, another directory, or mode='replace' (--mode replace)"
                )

    def _check_columns(self, new: Path, staying: Sequence[Path]) -> None:
        if not staying:
            return
        files = self.files[staying[0]], File(parts_in(new)[0])
        kept, added = (peek(file, self.destination.form) for file in files)
        if kept.names != added.names:
            raise self._refusal(
                f"its files have the columns {listing(kept.names)}, and the new ones would have "
                f"{listing(added.names)}; give the same columns, another directory, or "
                "mode='replace' (--mode replace)"
            )
        for name, old_type in kept.types.items():
            is_clash = common_type(old_type, added.types[name]) is None
            # A column with no values may have been given any type.
            if is_clash and all(has_values(file, name) for file in files):
                raise self._refusal(
                    f"its column {name!r} is {old_type}, and could not be read together with new "
                    f"values of type {added.types[name]}; give the same type, another directory, "
                    "or mode='replace' (--mode replace)"
                )

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"cannot write the directory '{self.destination.location}': {reason}")


def _column_of(directory_name: str) -> str:
    return unquote(directory_name.partition("=")[0])


def _without_columns(partition: Path, columns: Collection[str]) -> Path:
    """`day=1/prediction=0` without "prediction" is `day=1`."""
    return Path(*(name for name in partition.parts if _column_of(name) not in columns))


def _unpadded(partition: Path) -> tuple[str, ...]:
    """The same for `day=1` and `day=1.0`, which are one value in two types."""
    return tuple(_PADDING.sub("", unquote(name)) for name in partition.parts)
