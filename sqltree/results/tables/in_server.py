"""Scoring a server's rows into a table of the same server. No row leaves it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqltree.engines.outputs import check_writable
from sqltree.engines.resources import Resources
from sqltree.engines.server.engine import open_server
from sqltree.engines.server.session import ServerSession
from sqltree.matching.rows import MatchedRows
from sqltree.results.columns import ResultColumns
from sqltree.results.modes import Mode
from sqltree.results.tables.checking import Request, Rows, check_table
from sqltree.results.tables.clickhouse import ClickHouseTable
from sqltree.results.tables.postgres import PostgresTable, check_column_name, find_full_name
from sqltree.results.tables.swapping import SwappedTable
from sqltree.results.tables.trino import TrinoTable
from sqltree.sources.databases.postgres import attempt
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.sources.servers.postgres import PostgresServer
from sqltree.sources.servers.table import as_server_table
from sqltree.storage.locations import SourceSpec


def write_in_server(
    spec: SourceSpec, mode: Mode, rows: MatchedRows, columns: ResultColumns, resources: Resources
) -> int:
    """Score into a scratch table, fill the result from that, and count the rows written."""
    request = Request(Selection.parse(spec, spec.place), mode, columns.key)
    names = [*columns.kept, *columns.added]
    check_writable(names)
    with open_server(resources, rows.source) as engine:
        table = _open_table(engine.session, request, names)
        table.check(as_server_table(rows.source).handle.sql)
        sql = engine.select_predictions(rows, columns.kept, columns.added)
        return table.fill(engine.session.store("scored", sql, reads_source=True), names)


def _open_table(
    session: ServerSession, request: Request, names: Sequence[str]
) -> "SwappedTable | _PostgresResult":
    if isinstance(session.server, PostgresServer):
        for name in names:
            check_column_name(name)
        return _PostgresResult(session.server, request)
    kind = ClickHouseTable if session.server.dialect.name == "clickhouse" else TrinoTable
    return kind(session, replace(request, can_update=False))


class _PsycopgTable(PostgresTable):
    def change(self, sql: str) -> int:
        return int(self._cursor.execute(sql).rowcount)

    def _is_planned_by(self, source: str) -> bool:
        """A lock tells nothing if the caller's open transaction holds it already."""
        if not self._is_locked():
            return super()._is_planned_by(source)
        explain = "EXPLAIN (VERBOSE, FORMAT JSON) SELECT"
        # Only `*` plans each column's subquery, but this role may lack the right to some columns.
        whole = attempt(self._cursor, f"{explain} * FROM {source}")
        [(plan,)] = whole or self.query(f"{explain} 1 FROM {source}")
        find_id = "SELECT to_regclass($1)::oid::bigint"
        read = {self.query(find_id, name)[0][0] for name in _list_scanned(plan[0]["Plan"])}
        return not read.isdisjoint(self._list_partitions())


class _PostgresResult:
    """It is filled in one transaction, by the rules for rows that come from elsewhere."""

    def __init__(self, server: PostgresServer, request: Request) -> None:
        self._server = server
        self._request = request

    def check(self, source: str) -> None:
        if len(self._request.selection.table or ()) > 2:
            self._request.refuse("a table's name is a name or schema.name")
        self._server.call(lambda: self._check(source))

    def fill(self, scored: str, names: Sequence[str]) -> int:
        return self._server.call(lambda: self._fill(scored, names))

    def _check(self, source: str) -> None:
        with self._server.transaction({}) as cursor:
            table = self._open(cursor)
            if check_table(table, self._request) and table.is_read_by(source):
                self._request.refuse("the rows to score are read from it; write to another table")

    def _fill(self, scored: str, names: Sequence[str]) -> int:
        with self._server.transaction({}) as cursor:
            stored = PostgresTable(cursor, self._request, scored).types()
            items = (f"{old} AS {quote_name(new)}" for old, new in zip(stored, names, strict=True))
            sql = f"(SELECT {', '.join(items)} FROM {scored}) AS scored"
            return self._open(cursor).fill(
                Rows(sql, dict(zip(names, stored.values(), strict=True)))
            )

    def _open(self, cursor: Any) -> PostgresTable:
        return _PsycopgTable(cursor, self._request, find_full_name(cursor, self._request.selection))


def _list_scanned(plan: Mapping[str, Any]) -> Iterator[str]:
    if "Relation Name" in plan:
        yield quote_name(plan["Schema"], plan["Relation Name"])
    for child in plan.get("Plans", ()):
        yield from _list_scanned(child)
