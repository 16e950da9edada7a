"""Ways to turn a category into its code that are quicker than a join, each in some engine."""

from collections.abc import Callable
from typing import Protocol, TypeGuard

from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.query import SmallTable, Supply, select, subquery
from sqltree.training.binning.codings import MISSING, Coding, Listed
from sqltree.training.keys import key_name


class CategoryLookup(Protocol):
    def handles(self, coding: Coding) -> TypeGuard[Listed]:
        """Whether to look this feature up. Otherwise it is joined to a table of its codes."""

    def prepare(self, a: SqlAlgebra, feature: int, coding: Listed, supply: Supply) -> None:
        """Run any statement that must come before `code` is used."""
        return None

    def code(self, a: SqlAlgebra, feature: int, coding: Listed, key_type: str) -> Sql: ...


class EnumCast(CategoryLookup):
    """Casts to an enum, which is a thousand times slower for a value that the enum lacks."""

    def __init__(self, create_enum: Callable[[str], str]) -> None:
        """`create_enum` makes a type from a query for its values, and returns the type's name."""
        self._create_enum = create_enum
        self._types: dict[int, str] = {}

    def handles(self, coding: Coding) -> TypeGuard[Listed]:
        if not (isinstance(coding, Listed) and coding.lists_all):
            return False
        return any(isinstance(key, str) for key in coding.keys)

    def prepare(self, a: SqlAlgebra, feature: int, coding: Listed, supply: Supply) -> None:
        listed = subquery(supply(category_codes(coding, a.text_type, a.int32_type)), "listed")
        self._types[feature] = self._create_enum(select(["value"], listed, "ORDER BY code"))

    def code(self, a: SqlAlgebra, feature: int, coding: Listed, key_type: str) -> Sql:
        # Only a cast that cannot raise is run once for a page's dictionary, not for each row.
        index = Sql(a.syntax.enum_code.format(key=key_name(feature), type=self._types[feature]))
        return a.or_else(index + a.constant(1), a.constant(MISSING))


class MapLookup(CategoryLookup):
    """Looks the value up in a constant map."""

    def handles(self, coding: Coding) -> TypeGuard[Listed]:
        return isinstance(coding, Listed)

    def code(self, a: SqlAlgebra, feature: int, coding: Listed, key_type: str) -> Sql:
        key = a.column(key_name(feature))
        if not coding.keys:
            return unlisted_code(a, key, coding)
        keys = a.cast(a.array(map(a.constant, coding.keys)), a.syntax.array_type.format(key_type))
        place = Sql(a.syntax.map_lookup.format(array=keys, size=len(coding.keys), key=key))
        return a.or_else(place, unlisted_code(a, key, coding))


def category_codes(coding: Listed, value_type: str, code_type: str) -> SmallTable:
    keys = coding.keys or (None,)  # a table needs a row, and NULL matches nothing
    return {"value": (value_type, keys), "code": (code_type, range(1, len(keys) + 1))}


def unlisted_code(a: SqlAlgebra, key: Sql, coding: Listed) -> Sql:
    """The code of a key that the coding does not list: the pool of rare ones, or missing."""
    return a.where(a.is_present(key), a.constant(coding.last_code), a.constant(MISSING))
