"""A split as a SQL condition on one column.

A condition is true for exactly the rows that go to one side. For the others it is false or NULL,
which a CASE treats alike. Constants are moved onto the values that the column can hold, and not
the column onto the constants' type, because that cast could overflow.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from sqltree.model.columns import Field, Kind, Value
from sqltree.model.tree import CategorySplit, MissingSplit, Split, ThresholdSplit
from sqltree.model.values import from_python, to_text
from sqltree.sqlgen.dialects import Dialect
from sqltree.sqlgen.quoting import literal, text

_NANOSECOND_LIMIT = 2**63 - 2  # the next count on each side stands for an infinity
_DOUBLE_DIGITS = 15


@dataclass(frozen=True)
class ScoredColumn:
    """Where a feature's values come from."""

    sql: str
    """A quoted name, or another expression that needs no parentheses."""
    field: Field | None = None
    """The actual column, if it is known. Otherwise it is taken to be as it was in training."""


class Conditions:
    """Writes the conditions on one feature."""

    def __init__(self, trained: Kind, column: ScoredColumn, dialect: Dialect) -> None:
        self._sql = column.sql
        self._field = column.field
        self._dialect = dialect
        self._stored = (column.field and column.field.kind) or trained
        # Beside a double, a number is compared as a double.
        self._kind = Kind.FLOAT if trained is Kind.FLOAT else self._stored
        self._operand = self._comparable_column()

    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        """The condition for one side. Unless a value `may_be_missing`, it has no guard for that."""
        takes_missing = split.missing_left == left
        if self._field and self._field.is_untyped:
            return self._dialect.booleans[takes_missing]
        test = self._test(split, left)
        if isinstance(test, bool):
            if test == takes_missing:
                return self._dialect.booleans[test]
            return self._is_missing() if takes_missing else self._is_present()
        if may_be_missing and takes_missing:
            return f"{test} OR {self._is_missing()}"
        if may_be_missing and self._missing_may_pass(split, left):
            return f"{test} AND {self._is_present()}"
        return test

    def _missing_may_pass(self, split: Split, left: bool) -> bool:
        """NaN may pass any comparison, and NULL has no position in a list."""
        return self._stored is Kind.FLOAT or (
            isinstance(split, CategorySplit)
            and split.categories_left != left
            and len(split.categories) in self._dialect.slow_in_lengths
        )

    def _is_missing(self) -> str:
        if self._stored is Kind.FLOAT:
            return f"{self._sql} IS NULL OR NOT {self._is_present()}"
        return f"{self._sql} IS NULL"

    def _is_present(self) -> str:
        if self._stored is Kind.FLOAT:
            return self._dialect.not_nan.format(self._sql)
        return f"{self._sql} IS NOT NULL"

    def _test(self, split: Split, left: bool) -> str | bool:
        """The condition on present values, or the answer if they all have the same one."""
        match split:
            case MissingSplit():
                return left
            case CategorySplit():
                return self._membership(split.categories, split.categories_left == left)
            case ThresholdSplit() if self._kind is Kind.BOOLEAN:
                return f"{self._operand} = {self._dialect.booleans[not left]}"
        bound = self._bound(split.threshold)
        return f"{self._operand} {'<=' if left else '>'} {bound}" if bound else not left

    def _membership(self, categories: tuple[Value, ...], is_member: bool) -> str | bool:
        held = [
            self._constant(value)
            for category in categories
            if (value := self._floor(category)) is not None
            and (self._kind is Kind.FLOAT or value == category)
        ]
        if not held:
            return not is_member
        if len(held) == 1:
            return f"{self._operand} {'=' if is_member else '<>'} {held[0]}"
        values = ", ".join(held)
        if len(categories) in self._dialect.slow_in_lengths:
            position = self._dialect.list_position.format(values=values, column=self._operand)
            return f"{position} {'IS NOT NULL' if is_member else 'IS NULL'}"
        return f"{self._operand} {'IN' if is_member else 'NOT IN'} ({values})"

    def _comparable_column(self) -> str:
        if self._kind is Kind.STRING:
            return self._dialect.exact_text.format(self._sql)
        if self._kind is Kind.TIME:
            return self._dialect.exact_time.format(self._sql)
        if self._kind is not self._stored and self._field and self._field.digits > _DOUBLE_DIGITS:
            # The direct cast of a long number rounds twice, and can miss the nearest double.
            names = self._dialect.type_names
            return f"CAST(CAST({self._sql} AS {names[Kind.STRING]}) AS {names[Kind.FLOAT]})"
        return self._sql

    def _bound(self, threshold: Value) -> str | None:
        if (value := self._floor(threshold)) is not None:
            return self._constant(value)
        return text("-infinity", self._dialect) if self._kind.has_clock else None

    def _floor(self, value: Value) -> Value | None:
        """The value as the column holds it: the nearest double, or else the greatest one up to it.

        None if the column has no finite value that low.
        """
        if self._kind is Kind.FLOAT:
            return from_python(value, Kind.FLOAT)
        if self._field is None:
            return value
        if self._kind.is_number:
            return _floor_number(Fraction(value), self._field)
        if not self._kind.has_clock:
            return value
        if self._field.scale < 9:
            return int(value) // 1000 * 1000
        return min(int(value), _NANOSECOND_LIMIT) if int(value) >= -_NANOSECOND_LIMIT else None

    def _constant(self, value: Value) -> str:
        if self._kind is Kind.TIMESTAMPTZ and self._field and self._field.scale == 9:
            # Some sources drop the zone and leave UTC. Bare text takes the type of either column.
            return text(to_text(value, self._kind), self._dialect)
        return literal(value, self._kind, self._dialect, nanoseconds=self._kind is Kind.TIME)


def _floor_number(value: Fraction, field: Field) -> Value | None:
    if field.kind is Kind.INTEGER:
        return math.floor(value)
    units, largest = math.floor(value * 10**field.scale), 10**field.digits - 1
    return Decimal(f"{min(units, largest)}e{-field.scale}") if units >= -largest else None
