"""A stored model as a fitted estimator."""

from sqltree.duckdb_plugin.store import Store
from sqltree.engines.duckdb.catalog import Catalog
from sqltree.errors import InputError, listing, suggest
from sqltree.estimators.loading import AnyEstimator, estimator_of
from sqltree.parameters.values import is_whole
from sqltree.sources.databases.duckdb import connect
from sqltree.sources.duckdb_query import DuckDBQuery
from sqltree.sql.dialects.common import ascii_lower
from sqltree.storage.filesystem import locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import Location


def load_from(connection: object, name: str, version: int | None = None) -> AnyEstimator:
    """Load a model that the SQL function `sqltree_fit` stored in a DuckDB database.

    Args:
        connection: An open DuckDB connection, whose current schema holds the table
            `sqltree_models`. It may be read-only, and does not need `sqltree.install`.
        name: The name that `sqltree_fit` was given, in any letter case.
        version: One that `sqltree_history` lists. By default, the one that is deployed.

    Example:
        >>> import duckdb, sqltree
        >>> db = duckdb.connect()
        >>> sqltree.install(db)
        >>> _ = db.execute("CREATE TABLE t AS SELECT range % 10 AS x, x > 6 AS y FROM range(100)")
        >>> _ = db.execute("SELECT sqltree_fit('high', 't', 'y')")
        >>> sqltree.load_from(db, "high").predict(db.sql("SELECT 9 AS x")).tolist()
        [True]
    """
    if version is not None and not is_whole(version):
        raise InputError(f"version must be a whole number; got {version!r}")
    model = Store(Catalog(connection)).read(name, None if version is None else int(version))
    try:
        return estimator_of(model)
    except InputError as error:
        raise InputError(f"cannot load stored model {name!r}: {error}") from None


def load_from_file(path: Location, name: str | None, version: int | None) -> AnyEstimator:
    """From the schema `main` of a database file, which is opened read-only and closed again."""
    with reading(f"'{path}'"), connect(DuckDBQuery("", locate(path).local_path, {})) as connection:
        names = Store(Catalog(connection)).names()
        if name is not None and ascii_lower(name) in map(ascii_lower, names):
            return load_from(connection, name, version)
    if not names:
        raise InputError(f"'{path}' is a database, but sqltree_fit has stored no model in it")
    if name is not None:
        raise InputError(f"there is no model {name!r} in '{path}'; {suggest(name, names)}")
    raise InputError(
        f"'{path}' is a database, so name its model with --model-name; choose from {listing(names)}"
    )
