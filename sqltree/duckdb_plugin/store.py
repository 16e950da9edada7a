"""A schema's stored models: the deployed ones in `sqltree_models`, and all in `sqltree_versions`.

A version is deployed if `sqltree_models` has a row with its name and time. Earlier releases wrote
only that table, so a row that matches no version counts as its name's next one.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqltree.duckdb_plugin import table_macros
from sqltree.duckdb_plugin.table_macros import name_key
from sqltree.engines.duckdb.catalog import Catalog
from sqltree.engines.duckdb.macros import Origin, create_macros, drop_macros, find_clash
from sqltree.errors import InputError, listing, suggest
from sqltree.jobs.training import Assessment
from sqltree.model import format as model_format
from sqltree.model.model import Model
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.dialects.common import ascii_lower
from sqltree.sql.quoting import text


class _Table(NamedTuple):
    name: str
    comment: str
    columns: dict[str, str]


_MODELS = _Table(
    "sqltree_models",
    "Models made by sqltree_fit",
    {
        "name": "VARCHAR",
        "task": "VARCHAR",
        "source": "VARCHAR",
        "target": "VARCHAR",
        "training_rows": "BIGINT",
        "fitted_at": "TIMESTAMPTZ",
        "model": "VARCHAR",
    },
)
_VERSIONS = _Table(
    "sqltree_versions",
    "Every version of the models made by sqltree_fit",
    _MODELS.columns
    | {
        "version": "INTEGER",
        "previous": "INTEGER",  # the one that was deployed before it
        "evaluated_on": "VARCHAR",
        "metrics": "MAP(VARCHAR, DOUBLE)",
        "warnings": "VARCHAR[]",
        "queries": "MAP(VARCHAR, VARCHAR)",  # of `write_queries`, kept while it is deployed
    },
)
_HISTORY = (
    "version, fitted_at, metrics, deployed, evaluated_on, training_rows, source, warnings, "
    "sha256(model) AS sha256"
)
_KEY = name_key("name")
_SAME_VERSION = 'm.name COLLATE "binary" = v.name AND m.fitted_at = v.fitted_at'

# Every change replaces the table macros, so two at once would be a conflict. dbt has threads.
_CHANGING = threading.RLock()


class Store:
    """The models of the current schema. A model and its macros change in one transaction."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._models, self._versions = catalog.here(_MODELS.name), catalog.here(_VERSIONS.name)

    def check_names_are_free(self) -> None:
        """A table or macro of the user's own under one of sqltree's names is an error."""
        self._exists(_MODELS)
        self._exists(_VERSIONS)
        if clash := find_clash(self._catalog, table_macros.NAMES, [table_macros.COMMENT]):
            raise InputError(f"sqltree would replace or hide {clash}; rename it first")

    def prepare(self) -> None:
        """Create what the schema lacks, and give a version to each model that has none."""
        with _CHANGING:
            self.check_names_are_free()
            is_complete = self._exists(_MODELS) and self._exists(_VERSIONS)
            if is_complete and not self._catalog.run(f"SELECT 1 FROM ({self._unversioned()})"):
                return
            if self._catalog.is_read_only:
                self._define_table_macros()
                return
            with self._changing():
                pass

    def names(self) -> list[str]:
        latest = f"SELECT arg_max(name, version) FROM {self._all_versions()} GROUP BY {_KEY}"
        return sorted(name for (name,) in self._catalog.run(latest))

    def deployed_version(self, name: str) -> int | None:
        found = self._select("version", name, "deployed")
        return int(found[0][0]) if found else None

    def read(self, name: str, version: int | None = None) -> Model:
        """By default, the deployed version."""
        number = self._find_version(name, version)
        [(document,)] = self._select("model", name, f"version = {number}")
        try:
            return model_format.loads(str(document))
        except InputError as error:
            raise InputError(f"cannot load stored model {name!r}: {error}") from None

    def add(
        self,
        name: str,
        source: str,
        model: Model,
        assessment: Assessment,
        warnings: Sequence[str],
        *,
        deploys: bool,
    ) -> dict[str, object]:
        """Store the model as its name's next version. The result describes that."""
        with self._changing():
            [(last,)] = self._select("coalesce(max(version), 0)", name)
            metrics = {
                key: v if math.isfinite(v) else None for key, v in assessment.metrics.items()
            }
            described = {
                "name": name,
                "task": model.task.value,
                "source": source,
                "training_rows": model.training_rows,
                "warnings": list(warnings),
                "version": last + 1,
                "evaluated_on": assessment.on,
            }
            row = described | {
                "target": model.target.name,
                "model": model_format.dumps(model),
                "previous": self.deployed_version(name),
            }
            self._catalog.run(
                f"INSERT INTO {self._versions} (fitted_at, metrics, {', '.join(row)}) "
                f"VALUES (now(), map(?, ?), {', '.join('?' * len(row))})",
                list(metrics),
                list(metrics.values()),
                *row.values(),
            )
            if deploys:
                self._deploy(name, last + 1, model)
        return described | {"metrics": metrics, "deployed": deploys}

    def roll_back(self, name: str, version: int | None) -> int:
        """Deploy that version, or else the one that the deployed one replaced, and say which."""
        with self._changing():
            current = self.deployed_version(name)
            if version is None:
                current = self._find_version(name, None)
                [(version,)] = self._select("previous", name, "deployed")
            if version is None:
                raise InputError(
                    f"version {current} of model {name!r} replaced no other; to deploy one that "
                    "sqltree_history lists, give its version"
                )
            self._deploy(name, version, self.read(name, version))
            if current is not None and current < version:
                self._update(name, version, "previous = ?", current)
        return version

    def drop(self, name: str) -> None:
        """Remove a model with all its versions, also one that has only macros."""
        with self._changing():
            was_stored = bool(self._select("version", name))
            if not drop_macros(self._catalog, name) and not was_stored:
                raise self._no_such_model(name)
            for table in (self._models, self._versions):
                self._catalog.run(f"DELETE FROM {table} WHERE {_KEY} = ?", ascii_lower(name))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        catalog = self._catalog
        if catalog.is_read_only:
            raise InputError("the current database is read-only")
        with _CHANGING, catalog.transaction():
            self.check_names_are_free()
            for table in (_MODELS, _VERSIONS):
                if not self._exists(table):
                    columns = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
                    catalog.run(f"CREATE TABLE {catalog.here(table.name)} ({columns})")
                    catalog.run(f"COMMENT ON TABLE {catalog.here(table.name)} IS '{table.comment}'")
            catalog.run(f"INSERT INTO {self._versions} BY NAME {self._unversioned()}")
            yield
            self._define_table_macros()

    def _deploy(self, name: str, version: int, model: Model) -> None:
        catalog, key = self._catalog, ascii_lower(name)
        create_macros(catalog, name, model, Origin.FIT)
        catalog.run(f"DELETE FROM {self._models} WHERE {_KEY} = ?", key)
        catalog.run(f"UPDATE {self._versions} SET queries = NULL WHERE {_KEY} = ?", key)
        catalog.run(
            f"INSERT INTO {self._models} BY NAME SELECT {', '.join(_MODELS.columns)} "
            f"FROM {self._versions} WHERE {_KEY} = ? AND version = ?",
            key,
            version,
        )
        self._keep_queries(name, version, table_macros.write_queries(catalog, model))

    def _define_table_macros(self) -> None:
        rows = "list(struct_pack(*COLUMNS(* EXCLUDE key)) ORDER BY version)"
        histories = self._catalog.run(
            f"SELECT key, {rows}::VARCHAR, typeof({rows}) "
            f"FROM (SELECT {_KEY} AS key, {_HISTORY} FROM {self._all_versions()}) "
            "GROUP BY key ORDER BY key"
        )
        queries = {
            key: {table_macros.HISTORY: text(table_macros.select_constant(*history), DUCKDB)}
            for key, *history in histories
        }
        deployed = f"SELECT {_KEY}, version, queries FROM {self._all_versions()} WHERE deployed"
        for key, version, kept in self._catalog.run(deployed):
            queries[key] |= kept or self._write_absent_queries(key, version)
        table_macros.define(self._catalog, queries)

    def _write_absent_queries(self, name: str, version: int) -> dict[str, str]:
        """For a model of an earlier release. One that is damaged must not block the others."""
        try:
            queries = table_macros.write_queries(self._catalog, self.read(name, version))
        except InputError as error:
            macros = set(table_macros.NAMES) - {table_macros.HISTORY}
            return {macro: table_macros.refusal(macro, str(error)) for macro in macros}
        if not self._catalog.is_read_only:
            self._keep_queries(name, version, queries)
        return queries

    def _keep_queries(self, name: str, version: int, queries: dict[str, str]) -> None:
        self._update(name, version, "queries = map(?, ?)", list(queries), list(queries.values()))

    def _update(self, name: str, version: int, change: str, *values: object) -> None:
        sql = f"UPDATE {self._versions} SET {change} WHERE {_KEY} = ? AND version = ?"
        self._catalog.run(sql, *values, ascii_lower(name), version)

    def _exists(self, table: _Table) -> bool:
        found = self._catalog.run(
            "SELECT table_comment FROM information_schema.tables WHERE lower(table_name) = ? "
            "AND table_catalog = current_database() AND table_schema = current_schema()",
            table.name,
        )
        if found and found != [(table.comment,)]:
            raise InputError(
                f"{self._catalog.here(table.name)} was not made by sqltree, which keeps its models "
                "under that name; rename it, or USE another schema"
            )
        return bool(found)

    def _rows_of(self, table: _Table) -> str:
        """A table to select from, which is empty if the schema lacks it."""
        if self._exists(table):
            return self._catalog.here(table.name)
        nulls = ", ".join(f"NULL::{kind} AS {name}" for name, kind in table.columns.items())
        return f"(SELECT {nulls} WHERE false)"

    def _unversioned(self) -> str:
        """A query for the deployed models that are no version yet, each with its number."""
        models, versions = self._rows_of(_MODELS), self._rows_of(_VERSIONS)
        same_name = f"{name_key('v.name')} = {name_key('m.name')}"
        last = f"SELECT max(version) FROM {versions} AS v WHERE {same_name}"
        return (
            f"SELECT {', '.join(_MODELS.columns)}, ({last}) AS previous, "
            f"coalesce(({last}), 0) + 1 AS version "
            f"FROM {models} AS m ANTI JOIN {versions} AS v ON {_SAME_VERSION}"
        )

    def _all_versions(self) -> str:
        """A table to select from, with the column `deployed`."""
        is_deployed = f"EXISTS (FROM {self._rows_of(_MODELS)} AS m WHERE {_SAME_VERSION})"
        versions = f"FROM {self._rows_of(_VERSIONS)} UNION ALL BY NAME {self._unversioned()}"
        return f"(SELECT *, {is_deployed} AS deployed FROM ({versions}) AS v)"

    def _select(self, items: str, name: str, condition: str = "true") -> list[tuple[Any, ...]]:
        sql = f"SELECT {items} FROM {self._all_versions()} WHERE {_KEY} = ? AND {condition}"
        return self._catalog.run(sql, ascii_lower(str(name)))

    def _find_version(self, name: str, version: int | None) -> int:
        found = dict(sorted(self._select("version, deployed", name)))
        if not found:
            raise self._no_such_model(name)
        if version is None:
            version = next((number for number, is_deployed in found.items() if is_deployed), None)
        if version is None:
            raise InputError(f"no version of model {name!r} has met its requirements")
        if version not in found:
            raise InputError(
                f"model {name!r} has no version {version}; choose from {listing(found)}"
            )
        return version

    def _no_such_model(self, name: str) -> InputError:
        names = self.names()
        advice = suggest(name, names) if names else "sqltree_fit makes one"
        return InputError(f"there is no model {name!r} in {self._models}; {advice}")
