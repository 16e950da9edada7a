"""Opens a command's MODEL: a model file, or a DuckDB database in which `sqltree_fit` stored it."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import sqltree
from sqltree.errors import InputError
from sqltree.storage.locations import Location, scheme_of


@dataclass(frozen=True)
class StoredModel:
    model_name: Annotated[
        str | None,
        Option(metavar="NAME", help="The stored model to use, if the model's path is a database."),
    ] = None
    model_version: Annotated[
        int | None, Option(metavar="N", help="Its version. By default, the one that is deployed.")
    ] = None

    def load(self, path: Location) -> Any:
        """The fitted estimator."""
        if self == StoredModel():
            try:
                return sqltree.load(path)  # first, since it needs neither DuckDB nor Arrow
            except InputError:
                if not is_database(path):
                    raise
        if not is_database(path):
            raise InputError(f"a stored model is in a DuckDB file, and there is none at '{path}'")
        from sqltree.duckdb_plugin.loading import load_from_file

        return load_from_file(path, self.model_name, self.model_version)


def is_database(path: Location) -> bool:
    if scheme_of(path):
        return False
    from sqltree.storage.file_kinds import database_in
    from sqltree.storage.filesystem import locate

    file = locate(path)
    return file.is_file() and database_in(file) == "duckdb"
