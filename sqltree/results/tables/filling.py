"""What each mode does to a table's rows and columns. All runs in the caller's transaction."""

import re
from collections.abc import Sequence
from typing import Protocol

from sqltree.errors import listing
from sqltree.results.modes import Mode
from sqltree.results.tables.checking import (
    DETAILS,
    OldColumns,
    ReadTable,
    Request,
    Rows,
    check_nothing_lost,
    check_table,
    compare_columns,
    find_with_values,
    has_rows,
)
from sqltree.sources.databases.selection import quote_name

# The types that spell a value otherwise than its text may: 1 as 1.0, or a day with a clock.
_RESPELLING = re.compile(r"double|float|real|decimal|numeric|time", re.IGNORECASE)


class Table(ReadTable, Protocol):
    """One that can be changed in a transaction, and what its database does in its own way."""

    text_type: str

    def change(self, sql: str) -> int:
        """Run a statement, and count the rows that it changed."""

    def cast(self, column: str, given: str, wanted: str) -> str: ...

    def fits(self, rows: Rows, column: str, wanted: str) -> bool:
        """Whether each of the column's values would come back from that type as it is."""

    def add_column(self, column: str, wanted: str) -> None: ...

    def wider_type(self, old: str, new: str) -> str:
        """The type for a column that has been outgrown."""

    def retype(self, column: str, wanted: str, value: str) -> bool:
        """Change a column's type, unless something that relies on the table prevents it."""

    def set_comment(self, comment: str) -> None:
        """Set the table's comment, if this user may."""

    def check_deletable(self) -> None:
        """Refuse if deleting the table's rows would change another table."""


def fill_table(table: Table, request: Request, new: Rows) -> int:
    """Write the new rows by column name, and count them."""
    found = check_table(table, request)
    if found and not request.replaces_all and not table.query(f"SELECT 1 FROM {new.sql} LIMIT 1"):
        return 0
    if found is None:
        declared = ", ".join(f"{quote_name(name)} {each}" for name, each in new.types.items())
        table.change(f"CREATE TABLE {table.name} ({declared})")
    is_ours = found is None or found.is_ours
    if is_ours and (found is None or found.comment != request.comment):
        table.set_comment(request.comment)
    columns = compare_columns(table, new, is_ours)
    if request.mode is Mode.DEFAULT:
        check_nothing_lost(table, request, new, columns)
    filling = _Filling(table, request, new, columns, is_ours)
    new_rows = filling.fit_columns()  # first, since DuckDB 1.5 cannot alter a table after its rows
    if request.mode is Mode.UPDATE:
        return filling.update(new_rows)
    if request.replaces_all:
        filling.delete()
    return filling.insert(new_rows)


class _Filling:
    """In its statements the table is `old_rows`, and the result is `new_rows`."""

    def __init__(
        self, table: Table, request: Request, new: Rows, columns: OldColumns, is_ours: bool
    ) -> None:
        self._table = table
        self._request = request
        self._new = new
        self._is_ours = is_ours
        self._old_rows = f"{table.name} AS old_rows"
        self._types = columns.types
        self._spelling = columns.spelling
        self._superseded = columns.superseded
        self._unwritten = columns.unwritten

    def update(self, new_rows: str) -> int:
        """A row is changed in place if its key names just one, so that its other columns stay."""
        key = [quote_name(self._spelling[name]) for name in self._request.key]
        key_text = listing(self._request.key)
        if self._has_rows(new_rows, " OR ".join(f"{name} IS NULL" for name in key)):
            self._request.refuse(
                f"some new rows have no value in the key {key_text}, so they can replace none; "
                "leave those rows out, or choose another key"
            )
        same_key = " AND ".join(f"old_rows.{name} = new_rows.{name}" for name in key)
        is_replaced = f"EXISTS (SELECT 1 FROM {new_rows} WHERE {same_key})"
        is_added = f"NOT EXISTS (SELECT 1 FROM {self._old_rows} WHERE {same_key})"
        if self._has_repeated_key(key, new_rows) or self._has_repeated_key(
            key, self._old_rows, is_replaced
        ):
            if lost := self._with_values(self._unwritten, is_replaced):
                self._request.refuse(
                    f"the values of {listing(lost)} would be lost, since rows that share a value "
                    f"of the key {key_text} are replaced together; choose a key that is unique"
                )
            self.delete(is_replaced)
            return self.insert(new_rows)
        if stale := self._with_values(self._find_outdated(), is_replaced):
            self._request.refuse(
                f"{listing(stale)} would still describe the earlier predictions; ask for those "
                "columns again, or else empty or drop them"
            )
        # If the key is all that there is, it is set to what it was.
        names = [
            name for name in map(quote_name, self._spelling.values()) if name not in key
        ] or key
        assignments = [f"{name} = new_rows.{name}" for name in names]
        assignments += [f"{quote_name(name)} = NULL" for name in self._superseded]
        updated = self._table.change(
            f"UPDATE {self._old_rows} SET {', '.join(assignments)} FROM {new_rows} WHERE {same_key}"
        )
        return updated + self.insert(new_rows, is_added)

    def _find_outdated(self) -> list[str]:
        """The details that an update would leave beside predictions which they do not describe."""
        has_details = any(map(DETAILS.fullmatch, self._new.types))
        is_second_model = "prediction" in self._unwritten and not has_details
        if is_second_model or not self._is_ours:
            return []
        return list(filter(DETAILS.fullmatch, self._unwritten))

    def delete(self, condition: str = "true") -> None:
        """TRUNCATE would show no rows to a reader whose snapshot is older."""
        if not self._has_rows(self._old_rows, condition):
            return
        self._table.check_deletable()
        self._table.change(f"DELETE FROM {self._old_rows} WHERE {condition}")
        if self._has_rows(self._old_rows, condition):
            self._request.refuse(
                "a trigger or a rule keeps its rows from being deleted; use mode='append', or "
                "mode='update' with a key that is unique"
            )

    def insert(self, new_rows: str, condition: str = "true") -> int:
        [(count,)] = self._table.query(f"SELECT count(*) FROM {new_rows} WHERE {condition}")
        names = ", ".join(map(quote_name, self._spelling.values()))
        inserted = self._table.change(
            f"INSERT INTO {self._table.name} ({names}) "
            f"SELECT {names} FROM {new_rows} WHERE {condition}"
        )
        if inserted != count:
            self._request.refuse(
                f"it took {inserted:,} of {count:,} rows, because of a trigger or a rule; "
                "write to a table that has none"
            )
        return inserted

    def fit_columns(self) -> str:
        """Make the table ready for the new rows, and give those with its names and types."""
        for name in self._new.types:
            self._fit_column(name)
        types = self._table.types()
        columns = []
        for name, spelt in self._spelling.items():
            given, wanted = self._new.types[name], types[spelt]
            value = quote_name(name)
            if given != wanted:
                value = self._table.cast(value, given, wanted)
            columns.append(f"{value} AS {quote_name(spelt)}")
        return f"(SELECT {', '.join(columns)} FROM {self._new.sql}) AS new_rows"

    def _fit_column(self, name: str) -> None:
        table, spelt, new_type = self._table, self._spelling[name], self._new.types[name]
        if spelt not in self._types:
            if not self._is_ours:
                self._request.refuse(
                    f"it has no column {name!r} that can be written, only {listing(self._types)}; "
                    "add one, or leave it out of the result"
                )
            table.add_column(spelt, new_type)
            return
        old_type = self._types[spelt]
        if old_type == new_type or not self._has_rows(
            self._new.sql, f"{quote_name(name)} IS NOT NULL"
        ):
            return
        if name in self._request.key:
            self._check_key_matches(name)
        fits = table.fits(self._new, name, old_type)
        # Anything fits in text, but a number should not turn into text.
        is_outgrown = not fits or old_type == table.text_type
        is_retyped = self._is_ours and is_outgrown and self._retype(spelt, new_type)
        if not (fits or is_retyped):
            self._request.refuse(
                f"its column {spelt!r} is {old_type}, which cannot hold the new values, of type "
                f"{new_type}, as they are; change the column's type, which may mean making its "
                "indexes or views again, or write to another table"
            )

    def _check_key_matches(self, name: str) -> None:
        """Refuse to compare a key as text, if the same key could have two spellings."""
        table, spelt = self._table, self._spelling[name]
        old_type, new_type = self._types[spelt], self._new.types[name]
        if old_type == table.text_type:
            texts, column, other_type = Rows(table.name, self._types), spelt, new_type
        elif new_type == table.text_type and self._has_rows(self._old_rows):
            texts, column, other_type = self._new, name, old_type
        else:
            return
        if _RESPELLING.match(other_type) and not table.fits(texts, column, other_type):
            self._request.refuse(
                f"its key {spelt!r} is {old_type} and the new rows' is {new_type}, so a row might "
                "not be matched with its earlier one; give the key the type that it had before"
            )

    def _retype(self, column: str, new_type: str) -> bool:
        """Widen a column, unless that would change the rows that stay. Say whether it was done."""
        table, old_type = self._table, self._types[column]
        wider = table.wider_type(old_type, new_type)
        if table.fits(Rows(table.name, self._types), column, wider):
            return table.retype(column, wider, table.cast(quote_name(column), old_type, wider))
        return self._request.replaces_all and table.retype(column, new_type, "NULL")

    def _has_rows(self, rows: str, condition: str = "true") -> bool:
        return has_rows(self._table, rows, condition)

    def _has_repeated_key(self, key: Sequence[str], rows: str, condition: str = "true") -> bool:
        return self._has_rows(rows, f"{condition} GROUP BY {', '.join(key)} HAVING count(*) > 1")

    def _with_values(self, names: Sequence[str], condition: str) -> list[str]:
        return find_with_values(self._table, names, condition)
