"""Where a result goes, and the checks of that which come before any row is scored."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sqltree.errors import InputError
from sqltree.results.columns import ResultColumns
from sqltree.results.modes import Mode, check_key
from sqltree.results.stored import peek
from sqltree.sources import Source
from sqltree.sources.lineage import find_paths_behind
from sqltree.storage.credentials import shown
from sqltree.storage.file_kinds import FileFormat
from sqltree.storage.filesystem import locate
from sqltree.storage.lake_detection import check_outside_lake_tables
from sqltree.storage.locations import Location, SourceSpec, is_postgres, scheme_of, server_of
from sqltree.storage.overlap import check_apart, check_not_read, is_same_file


@dataclass(frozen=True)
class Destination:
    location: Location
    form: FileFormat
    mode: Mode
    is_directory: bool = False
    for_spreadsheet: bool = False

    @classmethod
    def parse(
        cls,
        path: object,
        mode: object,
        partition_by: Sequence[str],
        key: Sequence[str],
        *,
        for_spreadsheet: bool,
    ) -> Self:
        """Check all that can be checked without the data."""
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"the output must be a path, a URL or a sqltree.source; got {path!r}")
        mode = Mode.parse(mode)
        if isinstance(path, SourceSpec) and not path.is_path:
            is_named = isinstance(path.location, str | os.PathLike) or server_of(path)
            if path.table is None or not is_named:
                raise InputError(
                    f"the output must be one path, or a database's table; got {path!r}"
                )
            if partition_by or for_spreadsheet:
                option = "partition_by" if partition_by else "for_spreadsheet"
                raise InputError(f"{option} is for files, and the output is a table")
            check_key(mode, key, is_table=True)
            return cls(path, FileFormat.PARQUET, mode)
        name = os.fspath(path)
        if server_of(path) or name.lower().endswith((".duckdb", ".db")):
            raise InputError(
                f"name the table to write in '{shown(name)}', with sqltree.source(..., table=...) "
                "or --into"
            )
        locate(path)  # which refuses a URL that it does not know, without repeating its password
        check_key(mode, key, is_table=False)
        if mode is Mode.UPDATE and not partition_by:
            raise InputError(
                "mode='update' replaces the partitions of a directory or the rows of a table; "
                "give partition_by (--partition-by), or choose another mode"
            )
        is_directory = bool(partition_by) or name.endswith(("/", os.sep))
        if is_directory and Path(name).suffix.lower() != FileFormat.CSV.value:
            form = FileFormat.PARQUET
        else:
            form = FileFormat.from_suffix(Path(name))
        if for_spreadsheet and form is not FileFormat.CSV:
            raise InputError(f"for_spreadsheet is for a .csv file; got '{path}'")
        return cls(path, form, mode, is_directory, for_spreadsheet)

    @property
    def table(self) -> SourceSpec | None:
        location = self.location
        return location if isinstance(location, SourceSpec) and not location.is_path else None

    @property
    def needs_server(self) -> bool:
        """Whether it is a table that takes only rows which are in its server already."""
        return bool(server_of(self.location)) and not is_postgres(self.location)

    def is_beside(self, data: object) -> bool:
        """Whether it is a table of the server that holds the data."""
        table = self.table
        if not (table and server_of(table) and isinstance(data, SourceSpec)):
            return False
        return bool(data.location == table.location)

    def resolve(
        self, data: object, source: Source, columns: ResultColumns, target: str | None
    ) -> Self:
        """The destination, once it is known to suit `source`, which was opened from `data`."""
        if source.is_in_server:
            return self
        if self.needs_server:
            raise InputError(
                f"cannot write {self.table!r}: it takes only rows that are scored in its server; "
                "name them by the same URL or connection, with backend 'auto' or 'database', "
                "or else write to a file and load that"
            )
        resolved = self
        if source.is_in_engine:
            if columns.partition_by or self.table or scheme_of(self.location):
                raise InputError(
                    "the predictions for a Spark DataFrame go to a local path, without "
                    "partition_by; for anything else, add to_spark() to the frame and use its own "
                    "writer"
                )
            resolved = replace(self, is_directory=True)  # each task writes a file
        if table := resolved.table:
            from sqltree.results.tables import check_table_not_read

            check_table_not_read(table, data)
        else:
            resolved._check_path(data, source, columns, target)
        return resolved

    def _check_path(
        self, data: object, source: Source, columns: ResultColumns, target: str | None
    ) -> None:
        location = self.location
        if self.mode is Mode.APPEND and not self.is_directory:
            raise InputError(
                f"mode='append' adds files to a directory or rows to a table, and '{location}' is "
                "one file; end the path with / for a directory"
            )
        check_outside_lake_tables([locate(location)], "written")
        if self._is_only_file_of(source):
            if dropped := [name for name in source.schema.names if name not in columns.kept]:
                raise InputError(
                    f"cannot write '{location}': it is also the input, and would lose its column "
                    f"{dropped[0]!r}; keep every column, or write to another path"
                )
        else:
            check_apart(location, source.files.files if source.files else ())
            check_not_read(location, find_paths_behind(data), is_directory=self.is_directory)
            if self.mode is Mode.DEFAULT and not self.is_directory:
                self._check_is_not_data(source, columns, target)
        if source.files:
            source.files.check_output(location, is_directory=self.is_directory)

    def _is_only_file_of(self, source: Source) -> bool:
        """A query may leave rows out, so only a file that is read as it is counts."""
        if self.is_directory or source.queries or not source.files:
            return False
        files = source.files.files
        return len(files) == 1 and is_same_file(files[0], locate(self.location))

    def _check_is_not_data(
        self, source: Source, columns: ResultColumns, target: str | None
    ) -> None:
        """Refuse to replace what looks like input: the training data, or the file behind a stream.

        Their paths are not known here, so the file's columns are the only sign.
        """
        found = peek(locate(self.location), self.form)
        names = set(found.names)
        if source.is_in_memory and names <= set(columns.kept):
            return  # a file that was loaded, and is scored onto itself
        inputs = set(source.schema.names)
        is_like_input = target in names or names <= inputs or inputs <= names
        if found.has_rows and is_like_input and names.isdisjoint(["prediction", *columns.added]):
            raise InputError(
                f"cannot write '{self.location}': it holds the input's columns and no predictions, "
                "so it is data and no earlier result; write to another path, or give "
                "mode='replace' (--mode replace)"
            )
