"""A result's table in ClickHouse."""

import re
from collections.abc import Mapping
from typing import Any

from sqltree.engines.server.session import ServerSession
from sqltree.errors import listing
from sqltree.results.modes import Mode
from sqltree.results.tables.checking import DETAILS, Found, OldColumns, Request, Rows
from sqltree.results.tables.swapping import SwappedTable
from sqltree.sql.quoting import text

_GENERATED = ("MATERIALIZED", "ALIAS", "EPHEMERAL")
_LOW_CARDINALITY = re.compile(r"LowCardinality\((.*)\)", re.DOTALL)
_HOLDS_NULL = ("Nullable(", "Variant(", "Dynamic", "SimpleAggregateFunction(")
# A part's name ends in its first block, its last block, its level and perhaps its last mutation.
_LAST_BLOCK = """
    SELECT max(greatest(toUInt64OrZero(fields[3]), toUInt64OrZero(fields[5])))
    FROM (SELECT splitByChar('_', _part) AS fields FROM {table} GROUP BY _part)"""


class ClickHouseTable(SwappedTable):
    _create = (
        "CREATE TABLE {table} ENGINE = MergeTree ORDER BY tuple() COMMENT {comment} AS {query}"
    )
    _set_comment = "ALTER TABLE {table} MODIFY COMMENT {comment}"
    _exact_cast = "accurateCast({value}, {type})"
    _text_types = ("Nullable(String", "LowCardinality(Nullable(String")

    def __init__(self, session: ServerSession, request: Request) -> None:
        parts = list(request.selection.table or ())
        if len(parts) > 2:
            request.refuse("a table's name is a name or database.name")
        [(current,)] = session.rows("SELECT currentDatabase()")
        super().__init__(session, request, [current, *parts][-2:])

    def find(self) -> Found | None:
        for engine, comment in self._look_up("engine, comment"):
            return Found(not engine.endswith(("View", "Dictionary")), comment)
        return None

    def _is_read_by(self, source: str) -> bool:
        plan = self._server.rows(f"EXPLAIN actions = 0 SELECT * FROM {source}")
        tree = self._server.rows(f"EXPLAIN QUERY TREE SELECT * FROM {source}")
        name = ".".join(self._parts)
        # The plan looks through views, and the tree names tables that have no parts.
        return any(
            f"({name})" in line or line.endswith(f"table_name: {name}") for (line,) in plan + tree
        )

    def _check_copyable(self, found: Found) -> None:
        [(engine, views)] = self._look_up("engine, dependencies_table")
        is_alone = engine.endswith(("MergeTree", "Log", "Memory")) and "Replicated" not in engine
        if not is_alone:
            self._refuse_swap(f"a copy of a {engine} table would share its rows")
        if views:
            self._refuse_swap(f"the materialized view {listing(views)} would miss the new rows")

    def _plan_changes(self, new: Rows, columns: OldColumns) -> dict[str, str]:
        """A probability or a leaf that is not written must be NULL, where it would be 0."""
        changes = super()._plan_changes(new, columns)
        for name in changes:
            if name in columns.types and (
                views := self._list_views_with(name, columns.types[name])
            ):
                self._request.refuse(
                    f"its column {name!r} must become {changes[name]}, but the view "
                    f"{listing(views)} would still cast it to {columns.types[name]}; drop the view "
                    "and make it again after this call, or write to another table"
                )
        for name in filter(DETAILS.fullmatch, [*columns.superseded, *columns.unwritten]):
            if (nullable := self._allow_null(columns.types[name])) != columns.types[name]:
                changes[name] = nullable
        return changes

    def _list_views_with(self, column: str, type_name: str) -> list[str]:
        """Those that seem to select the column. A view keeps its first types, and wraps numbers."""
        database, table = map(re.escape, self._parts)
        wanted = self._spell_type(type_name)
        views = self.query(
            "SELECT name, as_select FROM system.tables WHERE engine = 'View' AND (database, name) "
            f"IN (SELECT database, table FROM system.columns WHERE type = {wanted})"
        )
        names_table = re.compile(rf"(?<!\w){database}`?\.`?{table}(?!\w)")
        names_column = re.compile(rf"\*|(?<!\w){re.escape(column)}(?!\w)")
        return [name for name, sql in views if names_table.search(sql) and names_column.search(sql)]

    def _create_copy(self, copy: str, changes: Mapping[str, str]) -> None:
        """Grants and row policies belong to the name, so they need no copy."""
        self._session.execute(f"CREATE TABLE {copy} AS {self.name}")
        types = self.types()
        for name, type_name in changes.items():
            verb = "MODIFY" if name in types else "ADD"
            self._session.execute(
                f"ALTER TABLE {copy} {verb} COLUMN {self.quote(name)} {type_name}"
            )

    def _rename(self, table: str, name: str) -> None:
        self._session.execute(f"RENAME TABLE {table} TO {name}")

    def _swap(self, filled: str, replaced: str) -> None:
        must_wait = self._request.mode is Mode.DEFAULT and self._can_detach()
        self._session.execute(f"EXCHANGE TABLES {filled} AND {self.name}")
        self._rename(filled, replaced)
        if must_wait:  # an INSERT that has begun goes on into the old table, and this awaits it
            self._session.execute(f"DETACH TABLE {replaced} SYNC")
            self._session.execute(f"ATTACH TABLE {replaced}")

    def _can_detach(self) -> bool:
        """A Memory table would lose its rows, and a replicated database does not allow it."""
        database, _ = self._list_literals()
        [(kind,)] = self.query(f"SELECT engine FROM system.databases WHERE name = {database}")
        return kind in ("Atomic", "Overlay") and self._look_up("engine") != [("Memory",)]

    def _read_counters(self, table: str) -> list[int]:
        """A count alone would miss a row that has taken another's place."""
        counters = super()._read_counters(table)
        if any(engine.endswith("MergeTree") for (engine,) in self._look_up("engine")):
            counters += self.query(_LAST_BLOCK.format(table=table))[0]
        return counters

    def _read_types(self, table: str) -> dict[str, str]:
        columns = self.query(f"DESCRIBE {table}")
        return {name: each for name, each, default, *_ in columns if default not in _GENERATED}

    def _allow_null(self, type_name: str) -> str:
        if wrapped := _LOW_CARDINALITY.fullmatch(type_name):
            return f"LowCardinality({self._allow_null(wrapped[1])})"
        return type_name if type_name.startswith(_HOLDS_NULL) else f"Nullable({type_name})"

    def _spell_type(self, type_name: str) -> str:
        return text(type_name, self._server.dialect)

    def _look_up(self, columns: str) -> list[tuple[Any, ...]]:
        database, name = self._list_literals()
        return self.query(
            f"SELECT {columns} FROM system.tables WHERE database = {database} AND name = {name}"
        )
