"""The table `sqltree_models`, of which each schema has its own."""

from sqltree.engines.duckdb.catalog import Catalog
from sqltree.engines.duckdb.macros import Origin, create_macros, drop_macros
from sqltree.errors import InputError, suggest
from sqltree.estimators.loading import AnyEstimator, estimator_of
from sqltree.model import format as model_format
from sqltree.model.model import Model
from sqltree.sql.dialects.common import ascii_lower

_TABLE = "sqltree_models"
_COMMENT = "Models made by sqltree_fit"
_COLUMNS = (
    "name VARCHAR, task VARCHAR, source VARCHAR, target VARCHAR, training_rows BIGINT, "
    "fitted_at TIMESTAMPTZ, model VARCHAR"
)


def load_from(connection: object, name: str) -> AnyEstimator:
    """Load a model that the SQL function `sqltree_fit` stored in a DuckDB database.

    Args:
        connection: An open DuckDB connection, whose current schema holds the table
            `sqltree_models`. It may be read-only, and does not need `sqltree.install`.
        name: The name that `sqltree_fit` was given, in any letter case.

    Example:
        >>> import duckdb, sqltree
        >>> db = duckdb.connect()
        >>> sqltree.install(db)
        >>> _ = db.execute("CREATE TABLE t AS SELECT range % 10 AS x, x > 6 AS y FROM range(100)")
        >>> _ = db.execute("SELECT sqltree_fit('high', 't', 'y')")
        >>> sqltree.load_from(db, "high").predict(db.sql("SELECT 9 AS x")).tolist()
        [True]
    """
    store = Store(Catalog(connection))
    document = store.read(name)
    try:
        return estimator_of(model_format.loads(document))
    except InputError as error:
        raise InputError(f"cannot load stored model {name!r}: {error}") from None


class Store:
    """The models of the current schema. A model and its macros change in one transaction."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._table = catalog.here(_TABLE)

    def exists(self) -> bool:
        """Whether the table is there. One of the user's own under its name is an error."""
        found = self._catalog.run(
            "SELECT table_comment FROM information_schema.tables WHERE lower(table_name) = ? "
            "AND table_catalog = current_database() AND table_schema = current_schema()",
            _TABLE,
        )
        if found and found != [(_COMMENT,)]:
            raise InputError(
                f"{self._table} was not made by sqltree, which keeps its models under that name; "
                "rename it, or USE another schema"
            )
        return bool(found)

    def create(self) -> None:
        with self._catalog.transaction():
            if not self.exists():
                self._catalog.run(f"CREATE TABLE {self._table} ({_COLUMNS})")
                self._catalog.run(f"COMMENT ON TABLE {self._table} IS '{_COMMENT}'")

    def put(self, name: str, source: str, model: Model) -> dict[str, object]:
        """Store a model and create its macros. The result describes it."""
        task, rows = model.task.value, model.training_rows
        values = name, task, source, model.target.name, rows, model_format.dumps(model)
        with self._catalog.transaction():
            self.create()
            self._delete(name)
            create_macros(self._catalog, name, model, Origin.FIT)
            self._catalog.run(
                f"INSERT INTO {self._table} VALUES (?, ?, ?, ?, ?, now(), ?)", *values
            )
        return {"name": name, "task": task, "source": source, "training_rows": rows}

    def drop(self, name: str) -> None:
        """Remove a model, also one that has only macros."""
        with self._catalog.transaction():
            was_stored = self._delete(name)
            if not drop_macros(self._catalog, name) and not was_stored:
                raise self._no_such_model(name)

    def read(self, name: str) -> str:
        stored = self._stored_name(name)
        if stored is None:
            raise self._no_such_model(name)
        return str(self._catalog.value(f"SELECT model FROM {self._where_named}", stored))

    @property
    def _where_named(self) -> str:
        return f'{self._table} WHERE name COLLATE "binary" = ?'

    def _delete(self, name: str) -> bool:
        stored = self._stored_name(name)
        if stored is not None:
            self._catalog.run(f"DELETE FROM {self._where_named}", stored)
        return stored is not None

    def _names(self) -> list[str]:
        if not self.exists():
            return []
        return [name for (name,) in self._catalog.run(f"SELECT name FROM {self._table} ORDER BY 1")]

    def _stored_name(self, name: str) -> str | None:
        """The stored name that matches this one, ignoring case as DuckDB does for macros."""
        for stored in self._names():
            if ascii_lower(stored) == ascii_lower(str(name)):
                return stored
        return None

    def _no_such_model(self, name: str) -> InputError:
        names = self._names()
        advice = suggest(name, names) if names else "sqltree_fit makes one"
        return InputError(f"there is no model {name!r} in {self._table}; {advice}")
