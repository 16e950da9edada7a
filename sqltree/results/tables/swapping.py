"""A result's table in ClickHouse or Trino, which have no transactions.

So the rows of a table are replaced by filling a copy of its definition, which then takes its name.
Nothing locks the table meanwhile, so it is dropped only if no other program has changed it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from sqltree.engines.server.session import ServerSession
from sqltree.engines.sql.scratch import Scratch
from sqltree.errors import EngineError, listing
from sqltree.results.modes import Mode
from sqltree.results.tables.checking import (
    COMMENT_OF_MANY_RUNS,
    COMMENT_OF_ONE_RUN,
    Found,
    OldColumns,
    Request,
    Rows,
    check_nothing_lost,
    check_table,
    compare_columns,
    has_rows,
)
from sqltree.sql.query import select, subquery
from sqltree.sql.quoting import text


@dataclass(frozen=True)
class _State:
    """What shows that another program has changed a table."""

    definition: str
    counters: Sequence[int]
    """A write raises one of them. They may also fall, as rows expire or are merged."""


class SwappedTable(ABC):
    """A table that may not exist yet. A subclass has its server's own statements."""

    _create: ClassVar[str]
    """Makes a `{table}` with a `{comment}` from a `{query}`."""
    _set_comment: ClassVar[str]
    _exact_cast: ClassVar[str]
    """Casts a `{value}` to a `{type}`, and fails if that cannot hold it."""
    _text_types: ClassVar[tuple[str, ...]]
    """How their names start."""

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
        beside = Scratch(self._session.drop_if_exists, f"{self._server.quote(self._parts[:-1])}.")
        with beside:
            filled = beside.reserve_name("result")
            if found:
                self._replace(filled, new, found)
            else:
                self._create_first(filled, query)
        return int(count)

    @abstractmethod
    def find(self) -> Found | None: ...

    @abstractmethod
    def _is_read_by(self, source: str) -> bool: ...

    @abstractmethod
    def _check_copyable(self, found: Found) -> None:
        """Refuse a table that a copy could not stand in for."""

    @abstractmethod
    def _create_copy(self, copy: str, changes: Mapping[str, str]) -> None:
        """Make an empty table with this one's definition, but for these columns' types.

        Those that it lacks are added.
        """

    @abstractmethod
    def _rename(self, table: str, name: str) -> None: ...

    @abstractmethod
    def _swap(self, filled: str, replaced: str) -> None:
        """Give `filled` the table's name, and the table the name `replaced`."""

    def _plan_changes(self, new: Rows, columns: OldColumns) -> dict[str, str]:
        """The columns that one of sqltree's tables lacks or has outgrown, with their new types."""
        changes = {}
        for name, given in new.types.items():
            spelt = columns.spelling[name]
            old = columns.types.get(spelt)
            if old is None or (self._is_text(old) and not self._is_text(given)):
                changes[spelt] = given  # anything fits in text, but should not turn into it
            elif not self._fits(new, name, old):
                nullable = self._allow_null(old)
                only_lacks_null = nullable != old and self._fits(new, name, nullable)
                changes[spelt] = nullable if only_lacks_null else given
        return changes

    def _read_counters(self, table: str) -> list[int]:
        return list(self.query(select(["count(*)"], table))[0])

    def _read_types(self, table: str) -> dict[str, str]:
        return {name: type_name for name, type_name, *_ in self.query(f"DESCRIBE {table}")}

    def _allow_null(self, type_name: str) -> str:
        """The same type, but able to hold NULL."""
        return type_name

    def _is_text(self, type_name: str) -> bool:
        return self._allow_null(type_name).startswith(self._text_types)

    def _spell_type(self, type_name: str) -> str:
        return type_name

    def _create_first(self, filled: str, query: str) -> None:
        comment = text(self._request.comment, self._server.dialect)
        self._session.execute(self._create.format(table=filled, comment=comment, query=query))
        self._rename(filled, self.name)

    def _append(self, new: Rows, found: Found) -> None:
        columns = compare_columns(self, new, is_ours=False)
        self._check_fit(new, columns)
        if found.comment == COMMENT_OF_ONE_RUN:
            self._comment_on(self.name, COMMENT_OF_MANY_RUNS)
        self._insert(self.name, new, columns.spelling)

    def _replace(self, filled: str, new: Rows, found: Found) -> None:
        self._check_copyable(found)
        state = self._read_state(self.name)
        if self.find() != found:  # the state must be that of the table which was checked
            self._refuse_changed()
        self._fill_copy(filled, new, found)
        if self._has_changed(self.name, state):
            self._refuse_changed()
        replaced = f"{filled}_replaced"  # not scratch, which any failure would drop
        self._swap(filled, replaced)
        if self._has_changed(replaced, state):
            raise EngineError(
                f"{self._request.selection.description} has the new rows, but another program "
                f"changed it as they took its name, so the earlier table is kept as {replaced}; "
                "take what is needed from that, and drop it"
            )
        self._session.drop_if_exists(replaced)

    def _fill_copy(self, copy: str, new: Rows, found: Found) -> None:
        columns = compare_columns(self, new, found.is_ours)
        if self._request.mode is Mode.DEFAULT:
            check_nothing_lost(self, self._request, new, columns)
        if not found.is_ours:
            self._check_fit(new, columns)
        changes = self._plan_changes(new, columns) if found.is_ours else {}
        try:
            self._create_copy(copy, changes)
        except EngineError as error:
            if error.sql is None:  # it is not the statement that failed
                raise
            self._refuse_changes(changes, error)
        self._comment_on(copy, self._request.comment if found.is_ours else found.comment or "")
        self._insert(copy, new, columns.spelling)

    def _read_state(self, table: str) -> _State:
        # Only the default mode answers for the old rows. "replace" gives them up, however late.
        counters = self._read_counters(table) if self._request.mode is Mode.DEFAULT else []
        return _State(self._read_definition(table), counters)

    def _read_definition(self, table: str) -> str:
        """What follows the table's name, which is on the first line."""
        [(statement,)] = self.query(f"SHOW CREATE TABLE {table}")
        return str(statement).partition("\n")[2]

    def _has_changed(self, table: str, earlier: _State) -> bool:
        now = self._read_state(table)
        if now.definition != earlier.definition:
            return True
        return any(new > old for new, old in zip(now.counters, earlier.counters, strict=True))

    def _insert(self, table: str, new: Rows, spelling: Mapping[str, str]) -> None:
        types = self._read_types(table)
        values = [self._cast(self.quote(name), types[spelt]) for name, spelt in spelling.items()]
        columns = ", ".join(map(self.quote, spelling.values()))
        self._session.execute(f"INSERT INTO {table} ({columns})\n{select(values, new.sql)}")

    def _check_fit(self, new: Rows, columns: OldColumns) -> None:
        """Refuse unless the table's columns can take the new rows as they are."""
        for name, given in new.types.items():
            spelt = columns.spelling[name]
            old = columns.types.get(spelt)
            if old is None:
                self._request.refuse(
                    f"it has no column {name!r}, only {listing(columns.types)}; add one, or leave "
                    "it out of the result"
                )
            if self._loses_null(new, name, old):
                self._request.refuse(
                    f"its column {spelt!r} is {old}, which cannot hold NULL, and some new values "
                    f"are; make it {self._allow_null(old)}, or leave those rows out"
                )
            if not self._fits(new, name, old):
                self._request.refuse(
                    f"its column {spelt!r} is {old}, which cannot hold the new values, "
                    f"of type {given}, as they are; change its type, or write to another table"
                )

    def _loses_null(self, rows: Rows, column: str, wanted: str) -> bool:
        is_null = f"{self.quote(column)} IS NULL"
        return wanted != self._allow_null(wanted) and has_rows(self, rows.sql, is_null)

    def _fits(self, rows: Rows, column: str, wanted: str) -> bool:
        value, given = self.quote(column), rows.types[column]
        if wanted == given:
            return True
        if self._loses_null(rows, column, wanted):
            return False
        back = self._cast(self._cast(value, wanted), given)
        try:
            return not has_rows(self, rows.sql, f"{back} <> {value}")
        except EngineError as error:
            if error.sql is None:  # it is not the cast that failed
                raise
            return False

    def _cast(self, value: str, type_name: str) -> str:
        return self._exact_cast.format(value=value, type=self._spell_type(type_name))

    def _refuse_swap(self, reason: str) -> NoReturn:
        self._request.refuse(
            f"{self._server.title} cannot replace the rows of this table all at once, since "
            f"{reason}; empty it and use mode='append', or write to another table"
        )

    def _refuse_changes(self, changes: Mapping[str, str], error: EngineError) -> NoReturn:
        if not changes:
            self._refuse_swap(f"its definition cannot be copied ({error})")
        needed = ", ".join(f"{name!r} as {type_name}" for name, type_name in changes.items())
        self._request.refuse(
            f"the result needs {needed}, which its definition does not allow ({error}); "
            "change the table to suit, or write to another table"
        )

    def _refuse_changed(self) -> NoReturn:
        self._request.refuse(
            "another program changed it during this call, so it is left as it is; "
            "run this again when nothing else writes to it"
        )

    def _comment_on(self, table: str, comment: str) -> None:
        quoted = text(comment, self._server.dialect)
        self._session.execute(self._set_comment.format(table=table, comment=quoted))

    def _list_literals(self) -> list[str]:
        return [text(part, self._server.dialect) for part in self._parts]
