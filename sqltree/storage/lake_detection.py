"""Recognising Delta, Iceberg and Hudi tables, and refusing paths that lead into one.

Such a table's directory keeps the files of earlier versions, and only its log says which rows are
current. Reading the files themselves would bring back deleted rows.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from sqltree.errors import InputError
from sqltree.storage.filesystem import File, for_each

ICEBERG_METADATA = re.compile(r"v?(\d+).*\.metadata\.json(\.gz)?")
ICEBERG_SUFFIXES = (".metadata.json", ".gz.metadata.json", ".metadata.json.gz")
ICEBERG_HINT = "version-hint.text"
MARKERS = ("_delta_log", ".hoodie", "metadata")
"""The directories that may make their parent a table."""


def check_outside_lake_tables(entries: Iterable[File], action: str = "read") -> None:
    """Look at each entry and every directory above it, also by where its links lead."""
    places = set()
    for entry in entries:
        for place in (entry.resolved(), entry):
            if ".." not in place.path.parts:  # what comes before a `..` is not above the entry
                places.update([place, *place.parents()])
    directories = sorted(places)
    for directory, found in zip(directories, for_each(find_lake_format, directories), strict=True):
        if found:
            raise lake_table_error(directory, found, action)


def lake_table_error(root: File, table_format: str, action: str = "read") -> InputError:
    if action != "read":
        remedy = "write somewhere else"
    elif table_format == "Hudi":
        remedy = "open it with its own library, and pass an Arrow dataset or stream"
    else:
        remedy = "pass that root as the only location, or name it so in a query"
    article = "an" if table_format == "Iceberg" else "a"
    return InputError(
        f"'{root}' is the root of {article} {table_format} "
        f"table, whose files include deleted and outdated rows, so no path into it can be "
        f"{action}; {remedy}"
    )


def find_lake_format(directory: File) -> str | None:
    """Whether this is the root of a "Delta", an "Iceberg" or a "Hudi" table."""
    with suppress(OSError):  # there is no such directory, or it is somebody else's
        if not directory.is_directory():
            return None
        if directory.at("_delta_log").is_directory():
            return "Delta"
        if directory.at(".hoodie").is_directory():
            return "Hudi"
        if directory.at("metadata").children(_is_iceberg_metadata):
            return "Iceberg"
    return None


def _is_iceberg_metadata(name: str) -> bool:
    return name == ICEBERG_HINT or bool(ICEBERG_METADATA.fullmatch(name))
