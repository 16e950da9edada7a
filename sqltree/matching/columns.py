"""Finds the columns that a caller names, in any letter case."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqltree.errors import InputError, listing, suggest
from sqltree.model.columns import Field, Kind
from sqltree.model.matching import name_matcher


@dataclass(frozen=True)
class Roles:
    """The names of the columns that are not features."""

    target: str
    weight: str | None
    target_is_named: bool
    weight_is_named: bool


class ColumnsByName:
    """A source's columns, by name."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields
        self._by_name = {field.name: field for field in fields}
        self._match = name_matcher(self._by_name)
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for field in fields:
            self._spellings[field.name.lower()].append(field.name)

    def get(self, name: str, role: str) -> Field:
        """The column of this name, in any letter case. `role` is its purpose, for the error."""
        if (name := self._match(name)) not in self._by_name:
            raise InputError(f"{role} {name!r} is not a column; {suggest(name, self._by_name)}")
        return self._by_name[name]

    def find(self, name: str, role: str) -> Field:
        """A column that the fit will read, which SQL must be able to tell from the others."""
        field = self.get(name, role)
        spellings = self._spellings[name.lower()]
        if spellings.count(field.name) > 1:
            raise InputError(f"more than one column is named {name!r}; rename all but one")
        if len(spellings) > 1:
            raise InputError(
                f"the names of columns {listing(spellings)} differ only in case, so SQL cannot "
                f"tell them apart; rename one"
            )
        return field


def is_numeric(field: Field) -> bool:
    return field.kind is not None and (field.kind.is_number or field.kind is Kind.BOOLEAN)
