"""Refuses an output that would take the place of an input."""

import re
from collections.abc import Iterable
from contextlib import suppress

from sqltree.errors import InputError
from sqltree.storage.file_sets import find_files
from sqltree.storage.filesystem import File, locate
from sqltree.storage.locations import Location, options_of, scheme_of, with_options
from sqltree.storage.object_stores import STORES


def check_not_read(
    output: Location, inputs: Iterable[Location], *, is_directory: bool = False
) -> None:
    """Refuse an output that is or holds one of the inputs, or that their next read would find."""
    place = locate(output)
    for name in inputs:
        if STORES.get(scheme_of(name), "") != place.store:
            continue
        try:
            given = locate(with_options(name, options_of(output)))
        except InputError:  # it is no place that sqltree could write to
            continue
        check_apart(output, [given])
        holds_files = place.is_within(given) if given.is_remote else given.local_path.is_dir()
        if holds_files or re.search(r"[*?[]", str(given)):
            try:
                files = find_files([with_options(name, options_of(output))])
            except InputError:  # reading it will say why, or will do so in another way
                continue
            check_apart(output, files.files)
            files.check_output(output, is_directory=is_directory)


def check_apart(output: Location, files: Iterable[File]) -> None:
    """Refuse an output that is one of the files, or a directory above one."""
    place = locate(output).resolved()
    for file in files:
        if is_same_file(file, place):
            raise InputError(f"cannot write '{output}': it is also an input; write to another path")
        if file.resolved().is_within(place):
            raise InputError(f"cannot write '{output}': the input is in it; write somewhere else")


def is_same_file(one: File, other: File) -> bool:
    if one.is_remote or other.is_remote:
        return one == other
    with suppress(OSError):
        return one.local_path.samefile(other.path)
    return False
