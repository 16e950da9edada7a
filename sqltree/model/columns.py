"""Describes columns: their kinds, how a source stores them, and the values that a model holds."""

import math
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Literal, TypeAlias

from sqltree.expr.algebra import N

DOUBLE_DIGITS = 15
"""A double holds every integer of up to this many digits exactly."""


class Kind(StrEnum):
    """What a column holds, apart from its width, unit and encoding."""

    INTEGER = "integer"  # decimals of scale 0 too: engines use them for their widest integers
    FLOAT = "float"
    DECIMAL = "decimal"
    BOOLEAN = "boolean"
    STRING = "string"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"

    @property
    def is_number(self) -> bool:
        return self in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)

    @property
    def has_clock(self) -> bool:
        return self in (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)


Value: TypeAlias = int | float | Decimal | bool | str
"""A threshold, category or label.

Dates are days since 1970-01-01; times are nanoseconds since midnight; timestamps are nanoseconds
since 1970-01-01 (UTC, if zoned). They are integers because `datetime` has no nanoseconds.
"""


Operator: TypeAlias = Literal["+", "-"]
OPERATORS: tuple[Operator, ...] = ("+", "-")


@dataclass(frozen=True)
class Pair:
    """The sum or difference of two number columns, by their positions among the features.

    Each side is first rounded to the nearest double. A pair is missing where either side is, and
    where the result is NaN. One that overflows is infinite.
    """

    left: int
    operator: Operator
    right: int

    @property
    def columns(self) -> tuple[int, int]:
        return self.left, self.right

    def combine(self, left: N, right: N) -> N:
        """The operator on two doubles, or on two expressions of any engine."""
        return left + right if self.operator == "+" else left - right


_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip


class Part(StrEnum):
    """A number that the calendar or the clock shows. Hours count from 0, and the others from 1."""

    WEEKDAY = "weekday"
    MONTH = "month"
    DAY = "day"
    DAY_OF_YEAR = "day_of_year"
    HOUR = "hour"

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of its values, if they have any."""
        return {Part.WEEKDAY: _WEEKDAYS, Part.MONTH: _MONTHS}.get(self, ())

    @property
    def is_categorical(self) -> bool:
        return bool(self.labels)


def parts_of(kind: Kind) -> tuple[Part, ...]:
    if kind is Kind.DATE:
        return tuple(part for part in Part if part is not Part.HOUR)
    return tuple(Part) if kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ) else ()


@dataclass(frozen=True)
class DatePart:
    """A part of a date or timestamp column, which is given by its position among the features.

    A zoned timestamp's parts are those in UTC. A missing or infinite value's are missing.
    """

    column: int
    part: Part

    @property
    def columns(self) -> tuple[int]:
        return (self.column,)


Derivation: TypeAlias = Pair | DatePart
"""How a feature is computed from its `columns`."""


@dataclass(frozen=True)
class Feature:
    """A column that a model was trained on, or a feature that is derived from such columns."""

    name: str
    kind: Kind
    categorical: bool = False
    pair: Pair | None = None
    missing_range: tuple[float, float] | None = None
    """The least and the greatest number that an imported model counts as missing."""
    is_exposure: bool = False
    """Whether the column multiplies the prediction. No split tests it."""
    date_part: DatePart | None = None

    @property
    def derivation(self) -> Derivation | None:
        return self.pair or self.date_part

    @property
    def has_categories(self) -> bool:
        """Whether its values are counted one by one, and not in bands."""
        return self.categorical or self.kind in (Kind.STRING, Kind.BOOLEAN)

    def counts_as_missing(self, number: float) -> bool:
        low, high = self.missing_range or (math.inf, -math.inf)
        return low <= number <= high


@dataclass(frozen=True)
class Field:
    """A column as one source stores it."""

    name: str
    kind: Kind | None
    """None for a type that trees cannot use, and for the null type."""
    type_name: str
    """The source's name for the type, for messages. "null" means no values, and so no type."""
    scale: int = 0
    """Digits after the point: a decimal's scale, or 6 or 9 for a time's or timestamp's seconds."""
    digits: int = 0
    """A decimal type's precision; 20 for an unsigned 64-bit integer; otherwise 0."""

    @property
    def usable_kind(self) -> Kind:
        """The kind of a column that has been accepted for training or scoring."""
        assert self.kind is not None
        return self.kind

    @property
    def is_untyped(self) -> bool:
        return self.type_name == "null"

    @property
    def is_wide(self) -> bool:
        """Whether a value, without its decimal point, may overflow a signed 64-bit integer."""
        return self.digits > 18
