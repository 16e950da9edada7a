"""A split as a SQL condition on one column.

A condition is true for exactly the rows that go to one side. For the others it is false or NULL,
which a CASE treats alike. Constants are moved onto the values that the column can hold, and not
the column onto the constants' type, because that cast could overflow.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

from sqltree.model.columns import DOUBLE_DIGITS, Feature, Field, Kind, Value
from sqltree.model.tree import CategorySplit, MissingSplit, Split, ThresholdSplit
from sqltree.model.values import from_python, to_text
from sqltree.sql import limits
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import can_hold, fill_temporal, literal, text

_NANOSECOND_LIMIT = 2**63 - 2  # the next count on each side stands for an infinity


@dataclass(frozen=True)
class ScoredColumn:
    """Where a feature's values come from."""

    sql: str
    """A quoted name, or another expression that needs no parentheses."""
    field: Field | None = None
    """The actual column, if it is known. Otherwise it is taken to be of the kind that it had in
    training, though any number may arrive as a float."""
    may_be_nan: bool = True

    def kind(self, trained: Kind) -> Kind:
        """The kind of the actual column if that is known, and otherwise `trained`."""
        return self.field.kind if self.field and self.field.kind else trained

    @property
    def is_untyped(self) -> bool:
        """Whether the column is known to have no values, and so no type."""
        return self.field is not None and self.field.is_untyped


ScoredColumns: TypeAlias = Mapping[int, ScoredColumn]
"""Each column that a model uses, by its index among the features."""


class Conditions:
    """Writes the conditions on one feature."""

    def __init__(self, trained: Kind, column: ScoredColumn, dialect: Dialect) -> None:
        self._sql = column.sql
        self._field = column.field
        self._dialect = dialect
        self._stored = column.kind(trained)
        # Beside a double, a number is compared as a double.
        self._kind = Kind.FLOAT if trained is Kind.FLOAT else self._stored
        self._operand = self._comparable_column()
        as_category = dialect.category_operands.get(self._kind)
        self.category_operand = as_category.format(self._sql) if as_category else self._operand
        may_be_float = self._stored is Kind.FLOAT if column.field else trained.is_number
        self.has_nan = may_be_float and column.may_be_nan and dialect.has_nan

    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        """The condition for one side. It guards against missing values only if there may be any."""
        takes_missing = split.missing_left == left
        if self._field and self._field.is_untyped:
            return self._dialect.constant_conditions[takes_missing]
        test = self._test(split, left)
        if isinstance(test, bool):
            if test == takes_missing:  # so all rows have the same answer
                return self._dialect.constant_conditions[test]
            return self._is_missing() if takes_missing else self._is_present()
        if may_be_missing and takes_missing:
            return f"{test} OR {self._is_missing()}"
        if may_be_missing and self._missing_may_pass(split, left):
            return f"{test} AND {self._is_present()}"
        return test

    def without_nan(self) -> str:
        """The column with NULL for NaN, and as a double if it is compared as one."""
        value = self._sql
        if self._kind is Kind.FLOAT:
            double = self._dialect.type_names[Kind.FLOAT]
            value = self._dialect.to_double.format(self._operand, double=double)
        return f"CASE WHEN {self._is_present()} THEN {value} END" if self.has_nan else value

    def _missing_may_pass(self, split: Split, left: bool) -> bool:
        """NaN may pass any comparison, and NULL some tests for being outside a list."""
        if self.has_nan:
            return True
        if not isinstance(split, CategorySplit) or split.categories_left == left:
            return False
        dialect = self._dialect
        return dialect.null_passes_not_in or len(split.categories) in dialect.slow_in_lengths

    def _is_missing(self) -> str:
        if self.has_nan:
            return f"{self._sql} IS NULL OR {self._dialect.is_nan.format(self._sql)}"
        return f"{self._sql} IS NULL"

    def _is_present(self) -> str:
        if self.has_nan:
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
        if bound is None:  # every value that the column can hold is above the threshold
            return not left
        return f"{self._operand} {'<=' if left else '>'} {bound}"

    def _membership(self, categories: tuple[Value, ...], is_member: bool) -> str | bool:
        held = [constant for category in categories for constant in self.equals(category)]
        if not held:
            return not is_member
        if len(held) == 1:
            return f"{self.category_operand} {'=' if is_member else '<>'} {held[0]}"
        if len(categories) in self._dialect.slow_in_lengths:
            values = ", ".join(held)
            position = self._dialect.list_position.format(
                values=values, column=self.category_operand
            )
            return f"{position} {'IS NOT NULL' if is_member else 'IS NULL'}"
        return self._in_lists(held, is_member)

    def _in_lists(self, constants: list[str], is_member: bool) -> str:
        operator, joiner = ("IN", " OR ") if is_member else ("NOT IN", " AND ")
        operand = self.category_operand
        if self._dialect.in_tells_zeros_apart:  # adding 0 makes 0 of -0
            if self._kind is Kind.FLOAT:
                operand = f"({operand} + 0e0)"
            elif self._field is None and "0" in constants:
                operand = f"({operand} + 0)"
        size = self._dialect.limits.list_values or len(constants)
        tests = [
            f"{operand} {operator} ({', '.join(constants[at : at + size])})"
            for at in range(0, len(constants), size)
        ]
        return tests[0] if len(tests) == 1 else f"({joiner.join(tests)})"

    def equals(self, category: Value) -> list[str]:
        """The constants that stand for a category: none, if the column cannot hold it."""
        if self._kind is Kind.STRING:
            ended = f"{category}{self._dialect.text_end}"
            return [text(ended, self._dialect)] if can_hold(ended, self._dialect) else []
        if self._kind is Kind.FLOAT:
            category = float(from_python(category, Kind.FLOAT)) + 0.0
        held = self._floor(category)
        if held is None or held != category:
            return []
        if self._kind in self._dialect.category_operands:
            return [fill_temporal("'{trimmed}'", held, self._kind)]
        return self._constants(held)

    def _comparable_column(self) -> str:
        if self._kind in self._dialect.operands:
            return self._dialect.operands[self._kind].format(self._sql)
        if self._kind is not self._stored and self._field and self._field.digits > DOUBLE_DIGITS:
            # The direct cast of a long number rounds twice, and can miss the nearest double.
            names = self._dialect.type_names
            return f"CAST(CAST({self._sql} AS {names[Kind.STRING]}) AS {names[Kind.FLOAT]})"
        return self._sql

    def _bound(self, threshold: Value) -> str | None:
        """The constant to compare the column with, or None if it has no value that low."""
        value = self._floor(threshold)
        if value is None:
            return text("-infinity", self._dialect) if self._kind.has_clock else None
        if self._needs_double(value):
            return literal(value, Kind.FLOAT, self._dialect)
        return self._constants(value)[-1]

    def _needs_double(self, bound: Value) -> bool:
        """Whether a 32-bit column would round this integer, which a double holds exactly."""
        if self._field or self._kind is not Kind.INTEGER:
            return False
        return self._dialect.rounds_integers_to_float and 2**24 < abs(int(bound)) < 2**53

    def _floor(self, value: Value) -> Value | None:
        """The value as the column holds it: the nearest double, or else the greatest one up to it.

        None if the column has no finite value that low.
        """
        if self._kind is Kind.FLOAT:
            return limits.nearest_double_below(float(from_python(value, Kind.FLOAT)), self._dialect)
        if self._kind.has_clock:
            value = int(value) - int(value) % limits.clock_step(self._dialect)
        if self._field is None:
            return value
        if self._kind.is_number:
            return _floor_number(Fraction(value), self._field)
        if not self._kind.has_clock:
            return value
        if self._field.scale < 9:
            return int(value) // 1000 * 1000  # whole microseconds
        return min(int(value), _NANOSECOND_LIMIT) if int(value) >= -_NANOSECOND_LIMIT else None

    def _constants(self, value: Value) -> list[str]:
        """Whatever the column may have stored for this value, in ascending order."""
        if self._kind is not Kind.DECIMAL or self._dialect.decimal:
            return [self._constant(value)]
        # Whoever loaded the decimal may have missed the nearest double by one. No other decimal
        # within the engine's digits lies that close.
        limits.check_digits(Decimal(value), self._dialect)
        nearest = float(value)
        around = (math.nextafter(nearest, -math.inf), nearest, math.nextafter(nearest, math.inf))
        return [literal(each, Kind.FLOAT, self._dialect) for each in around]

    def _constant(self, value: Value) -> str:
        if self._kind in self._dialect.bounds:
            return fill_temporal(self._dialect.bounds[self._kind], value, self._kind)
        if self._kind is Kind.TIMESTAMPTZ and self._field and self._field.scale == 9:
            # Some sources drop the zone and leave UTC. Bare text takes the type of either column.
            return text(to_text(value, self._kind), self._dialect)
        return literal(value, self._kind, self._dialect, nanoseconds=self._kind is Kind.TIME)


def with_missing_range(feature: Feature, column: ScoredColumn, dialect: Dialect) -> ScoredColumn:
    """The column with NULL in place of the numbers that its feature counts as missing."""
    if not feature.missing_range or column.is_untyped:
        return column
    conditions = Conditions(feature.kind, column, dialect)
    low, high = feature.missing_range
    below = ThresholdSplit(0, math.nextafter(low, -math.inf), missing_left=False)
    above = ThresholdSplit(0, high, missing_left=True)
    is_below = conditions.goes(below, left=True, may_be_missing=False)
    is_above = conditions.goes(above, left=False, may_be_missing=False)
    return replace(column, sql=f"(CASE WHEN {is_below} OR {is_above} THEN {column.sql} END)")


def _floor_number(value: Fraction, field: Field) -> Value | None:
    """The greatest number up to `value` that an integer or decimal column holds, if any."""
    if field.kind is Kind.INTEGER:
        return math.floor(value)
    units, largest = math.floor(value * 10**field.scale), 10**field.digits - 1
    return Decimal(f"{min(units, largest)}e{-field.scale}") if units >= -largest else None
