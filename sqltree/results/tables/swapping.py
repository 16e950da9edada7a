"""A result's table in ClickHouse or Trino, which have no transactions.

So the rows of a table are replaced by filling another beside it, which then takes its name.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from sqltree.engines.server.session import ServerSession
from sqltree.engines.sql.scratch import Scratch
from sqltree.errors import EngineError, listing
from sqltree.model.matching import name_matcher
from sqltree.results.modes import Mode
from sqltree.results.tables.checking import (
    COMMENT_OF_MANY_RUNS,
    COMMENT_OF_ONE_RUN,
    Found,
    Request,
    Rows,
    check_nothing_lost,
    check_table,
    compare_columns,
)
from sqltree.sql.query import select, subquery
from sqltree.sql.quoting import text


class SwappedTable(ABC):
    """A table that may not exist yet. A subclass has its server's own statements."""

    _create: ClassVar[str]
    """Makes a `{table}` with a `{comment}` from a `{query}`."""
    _set_comment: ClassVar[str]
    _exact_cast: ClassVar[str]
    """Casts a `{value}` to a `{type}`, and fails if that cannot hold it."""

    def __init__(self, session: ServerSession, request: Request, parts: Sequence[str]) -> None:
        """`parts` are those of the table's full name."""
        self._session = session
        self._server = session.server
        self._request = request
        self._parts = parts
        self.name = self._server.quote(parts)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def quote(self, column: str) -> str:
        return self._server.quote([column])

    def types(self) -> dict[str, str]:
        return self._read_types(self.name)

    def check(self, source: str) -> None:
        """Refuse what does not depend on the rows. `source` is what they will be selected from."""
        if self._request.mode is Mode.UPDATE:
            self._request.refuse(
                f"mode='update' needs a transaction, which {self._server.title} lacks; use "
                "'append' or 'replace', or write to another table and merge from it"
            )
        if check_table(self, self._request) and self._is_read_by(source):
            self._request.refuse("the rows to score are read from it; write to another table")

    def fill(self, scored: str, names: Sequence[str]) -> int:
        """Write the rows of the scratch table `scored`, under these names, and count them."""
        stored = self._read_types(scored)
        items = [
            f"scored.{old} AS {self.quote(new)}" for old, new in zip(stored, names, strict=True)
        ]
        query = select(items, f"{scored} AS scored")
        new = Rows(subquery(query, "new_rows"), dict(zip(names, stored.values(), strict=True)))
        [(count,)] = self.query(select(["count(*)"], scored))
        found = check_table(self, self._request)
        if found and self._request.mode is Mode.APPEND:
            self._append(new, found)
            return int(count)
        if found and self._request.mode is Mode.DEFAULT:
            check_nothing_lost(self, self._request, new, compare_columns(self, new, is_ours=True))
        beside = Scratch(self._session.drop_if_exists, f"{self._server.quote(self._parts[:-1])}.")
        with beside:
            filled = beside.reserve_name("result")
            self._fill_beside(filled, new, found)
            self._take_name(filled, is_taken=found is not None)
        return int(count)

    @abstractmethod
    def find(self) -> Found | None: ...

    @abstractmethod
    def _is_read_by(self, source: str) -> bool: ...

    @abstractmethod
    def _take_name(self, filled: str, *, is_taken: bool) -> None:
        """Give `filled` the table's name. Whatever then has the name `filled` will be dropped."""

    def _create_alike(self, table: str) -> bool:
        """Make an empty table with this one's definition, if that can be done safely."""
        return False

    def _read_types(self, table: str) -> dict[str, str]:
        return {name: type_name for name, type_name, *_ in self.query(f"DESCRIBE {table}")}

    def _append(self, new: Rows, found: Found) -> None:
        if misfit := self._find_misfit(new):
            self._request.refuse(misfit)
        if found.comment == COMMENT_OF_ONE_RUN:
            self._comment_on(self.name, COMMENT_OF_MANY_RUNS)
        self._insert(self.name, new)

    def _fill_beside(self, filled: str, new: Rows, found: Found | None) -> None:
        comment = COMMENT_OF_ONE_RUN if self._request.replaces_all else COMMENT_OF_MANY_RUNS
        misfit = self._find_misfit(new) if found else None
        if found and not misfit and self._create_alike(filled):
            self._comment_on(filled, comment if found.is_ours else found.comment or "")
            self._insert(filled, new)
        elif found is None or found.is_ours:
            query, quoted = select(["*"], new.sql), text(comment, self._server.dialect)
            self._session.execute(self._create.format(table=filled, comment=quoted, query=query))
        else:
            self._request.refuse(
                misfit
                or f"{self._server.title} cannot replace the rows of such a table all at once; "
                "empty it and use mode='append', or write to a table that sqltree makes"
            )

    def _insert(self, table: str, new: Rows) -> None:
        types = self.types()
        spelt = {name: name_matcher(types)(name) for name in new.types}
        values = [
            self._exact_cast.format(
                value=self.quote(name), type=self._spell_type(types[spelt[name]])
            )
            for name in new.types
        ]
        columns = ", ".join(map(self.quote, spelt.values()))
        self._session.execute(f"INSERT INTO {table} ({columns})\n{select(values, new.sql)}")

    def _find_misfit(self, new: Rows) -> str | None:
        """Why the table's columns cannot take the new rows as they are, if that is so."""
        types = self.types()
        for name, given in new.types.items():
            spelt = name_matcher(types)(name)
            if spelt not in types:
                return (
                    f"it has no column {name!r}, only {listing(types)}; add one, or leave it out "
                    "of the result"
                )
            if types[spelt] != given and not self._fits(new, name, types[spelt]):
                return (
                    f"its column {spelt!r} is {types[spelt]}, which cannot hold the new values, "
                    f"of type {given}, as they are; change its type, or write to another table"
                )
        return None

    def _fits(self, rows: Rows, column: str, wanted: str) -> bool:
        value = self.quote(column)
        there = self._exact_cast.format(value=value, type=self._spell_type(wanted))
        back = self._exact_cast.format(value=there, type=self._spell_type(rows.types[column]))
        try:
            return not self.query(f"SELECT 1 FROM {rows.sql} WHERE {back} <> {value} LIMIT 1")
        except EngineError as error:
            if error.sql is None:  # it is not the cast that failed
                raise
            return False

    def _spell_type(self, type_name: str) -> str:
        return type_name

    def _comment_on(self, table: str, comment: str) -> None:
        quoted = text(comment, self._server.dialect)
        self._session.execute(self._set_comment.format(table=table, comment=quoted))

    def _list_literals(self) -> list[str]:
        return [text(part, self._server.dialect) for part in self._parts]


class ClickHouseTable(SwappedTable):
    _create = (
        "CREATE TABLE {table} ENGINE = MergeTree ORDER BY tuple() COMMENT {comment} AS {query}"
    )
    _set_comment = "ALTER TABLE {table} MODIFY COMMENT {comment}"
    _exact_cast = "accurateCast({value}, {type})"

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

    def _take_name(self, filled: str, *, is_taken: bool) -> None:
        verb, word = ("EXCHANGE TABLES", "AND") if is_taken else ("RENAME TABLE", "TO")
        self._session.execute(f"{verb} {filled} {word} {self.name}")

    def _create_alike(self, table: str) -> bool:
        """The copy of a replicated or a distributed table would share the original's rows."""
        [(engine,)] = self._look_up("engine")
        is_alone = engine.endswith(("MergeTree", "Log", "Memory")) and "Replicated" not in engine
        if is_alone:
            self._session.execute(f"CREATE TABLE {table} AS {self.name}")
        return bool(is_alone)

    def _spell_type(self, type_name: str) -> str:
        return text(type_name, self._server.dialect)

    def _look_up(self, columns: str) -> list[tuple[Any, ...]]:
        database, name = self._list_literals()
        return self.query(
            f"SELECT {columns} FROM system.tables WHERE database = {database} AND name = {name}"
        )


class TrinoTable(SwappedTable):
    _create = "CREATE TABLE {table} COMMENT {comment} AS {query}"
    _set_comment = "COMMENT ON TABLE {table} IS {comment}"
    _exact_cast = "CAST({value} AS {type})"

    def __init__(self, session: ServerSession, request: Request) -> None:
        client, parts = session.server.client, list(request.selection.table or ())
        full = [client.catalog, client.schema][: 3 - len(parts)] + parts
        if len(parts) > 3 or not all(full):
            request.refuse("name it as catalog.schema.table, or connect to a schema")
        super().__init__(session, request, [part.lower() for part in full])

    def find(self) -> Found | None:
        catalog, schema, name = self._list_literals()
        tables = f"{self.quote(self._parts[0])}.information_schema.tables"
        is_named = f"table_name = {name}"
        found = self.query(
            f"SELECT table_type FROM {tables} WHERE table_schema = {schema} AND {is_named}"
        )
        if not found:
            return None
        comments = self.query(
            "SELECT comment FROM system.metadata.table_comments "
            f"WHERE catalog_name = {catalog} AND schema_name = {schema} AND {is_named}"
        )
        return Found(found == [("BASE TABLE",)], comments[0][0] if comments else None)

    def _is_read_by(self, source: str) -> bool:
        [(plan,)] = self._server.rows(f"EXPLAIN (TYPE IO, FORMAT JSON) SELECT * FROM {source}")
        tables = (each["table"] for each in json.loads(plan)["inputTableColumnInfos"])
        names = ([each["catalog"], *each["schemaTable"].values()] for each in tables)
        return list(self._parts) in names

    def _take_name(self, filled: str, *, is_taken: bool) -> None:
        """The old rows are dropped only once the new ones have the name."""
        execute, replaced = self._session.execute, f"{filled}_replaced"
        try:
            if is_taken:
                execute(f"ALTER TABLE {self.name} RENAME TO {replaced}")
            execute(f"ALTER TABLE {filled} RENAME TO {self.name}")
        finally:
            if is_taken and not self.find():
                execute(f"ALTER TABLE {replaced} RENAME TO {self.name}")
            self._session.drop_if_exists(replaced)
