"""A result's table in Trino."""

import json
from collections.abc import Mapping
from typing import Any

from sqltree.engines.server.session import ServerSession
from sqltree.errors import EngineError, listing
from sqltree.results.tables.checking import Found, Request
from sqltree.results.tables.swapping import SwappedTable
from sqltree.results.tables.trino_definition import Definition
from sqltree.sql.quoting import text

# Behind the others is a database whose indexes, triggers and grants Trino does not show.
_COPYABLE_CONNECTORS = ("delta_lake", "hive", "iceberg", "memory")


class TrinoTable(SwappedTable):
    _create = "CREATE TABLE {table} COMMENT {comment} AS {query}"
    _set_comment = "COMMENT ON TABLE {table} IS {comment}"
    _exact_cast = "CAST({value} AS {type})"
    _text_types = ("varchar", "char")

    def __init__(self, session: ServerSession, request: Request) -> None:
        client, parts = session.server.client, list(request.selection.table or ())
        full = [client.catalog, client.schema][: 3 - len(parts)] + parts
        if len(parts) > 3 or not all(full):
            request.refuse("name it as catalog.schema.table, or connect to a schema")
        super().__init__(session, request, [part.lower() for part in full])

    def find(self) -> Found | None:
        catalog, schema, name = self._list_literals()
        found = self._look_up("tables", "table_type", self.name)
        if not found:
            return None
        comments = self.query(
            "SELECT comment FROM system.metadata.table_comments "
            f"WHERE catalog_name = {catalog} AND schema_name = {schema} AND table_name = {name}"
        )
        return Found(found == [("BASE TABLE",)], comments[0][0] if comments else None)

    def _is_read_by(self, source: str) -> bool:
        [(plan,)] = self._server.rows(f"EXPLAIN (TYPE IO, FORMAT JSON) SELECT * FROM {source}")
        tables = (each["table"] for each in json.loads(plan)["inputTableColumnInfos"])
        names = ([each["catalog"], *each["schemaTable"].values()] for each in tables)
        return list(self._parts) in names

    def _check_copyable(self, found: Found) -> None:
        if not found.is_ours:
            self._refuse_swap("sqltree did not make it")
        catalog, _, _ = self._list_literals()
        [(connector,)] = self.query(
            f"SELECT connector_name FROM system.metadata.catalogs WHERE catalog_name = {catalog}"
        )
        if connector.replace("-", "_") not in _COPYABLE_CONNECTORS:
            self._refuse_swap(f"the {connector} connector does not show all of its definition")

    def _create_copy(self, copy: str, changes: Mapping[str, str]) -> None:
        """LIKE would copy a location too, and not every connector can alter a column afterwards."""
        definition = Definition.parse(self._read_definition(self.name))
        if definition.has_chosen_location:
            self._refuse_swap("a copy could not have its location")
        types = {self.quote(name.lower()): type_name for name, type_name in changes.items()}
        self._session.execute(f"CREATE TABLE {copy} {definition.spell_copy(types)}")
        if lost := self._list_grants(self.name) - self._list_grants(copy):
            grantees = sorted({grantee for grantee, *_ in lost})
            self._refuse_swap(f"a copy would lack its grants to {listing(grantees)}")

    def _rename(self, table: str, name: str) -> None:
        self._session.execute(f"ALTER TABLE {table} RENAME TO {name}")

    def _swap(self, filled: str, replaced: str) -> None:
        try:
            self._rename(self.name, replaced)
            self._rename(filled, self.name)
        except BaseException as error:
            if not self.find():
                self._rename(replaced, self.name)
            elif isinstance(error, EngineError) and self._exists(replaced):
                message = f"the earlier table is kept as {replaced}; {error}"
                raise EngineError(message, error.sql) from None
            raise

    def _exists(self, table: str) -> bool:
        return bool(self._look_up("tables", "1", table))

    def _list_grants(self, table: str) -> set[tuple[Any, ...]]:
        columns = "grantee, grantee_type, privilege_type, is_grantable"
        return set(self._look_up("table_privileges", columns, table))

    def _look_up(self, view: str, columns: str, table: str) -> list[tuple[Any, ...]]:
        """What the information schema has on this table, or on one of sqltree's beside it."""
        _, schema, name = self._list_literals()
        if table != self.name:
            name = text(table.rpartition(".")[2], self._server.dialect)
        return self.query(
            f"SELECT {columns} FROM {self.quote(self._parts[0])}.information_schema.{view} "
            f"WHERE table_schema = {schema} AND table_name = {name}"
        )
