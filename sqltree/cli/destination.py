"""Checks that a file can be written, before the work that produces it starts."""

from collections.abc import Sequence

from sqltree.errors import InputError
from sqltree.storage.atomic import check_replaceable
from sqltree.storage.file_kinds import FileKind
from sqltree.storage.locations import Location
from sqltree.storage.scratch import check_writable_directory


def check_destination(out: Location, inputs: Sequence[Location], *data: object) -> None:
    """Refuse a path that cannot be written, holds data, or is or would become an input.

    The files behind the queries and views among `data` are inputs too.
    """
    from sqltree.sources.lineage import find_paths_behind
    from sqltree.storage.filesystem import locate
    from sqltree.storage.library_errors import writing
    from sqltree.storage.overlap import check_not_read
    from sqltree.storage.uploads import check_reachable

    file = locate(out)
    if file.is_remote:
        check_reachable(file)
    with writing(f"'{out}'"):
        if file.exists() and not file.is_file():
            raise InputError(f"--out '{out}' is a directory or a device; give the path of a file")
    check_not_read(out, [*inputs, *(path for each in data for path in find_paths_behind(each))])
    check_replaceable(out, FileKind.MODEL)  # only the writer knows whether it is writing a model
    if not file.is_remote:
        try:
            check_writable_directory(out)
        except InputError as error:
            raise InputError(f"--out {error}") from None
