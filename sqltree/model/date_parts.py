"""Computes the parts of dates and timestamps, by integer arithmetic that every engine can do.

The calendar is the Gregorian one, also before 1582. An infinite date has no parts.
"""

from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import N
from sqltree.model.columns import Kind, Part
from sqltree.model.values import INFINITE_DAYS, INFINITE_TICKS

_DAYS_IN_400_YEARS = 146_097  # after which both the calendar and the weekdays repeat
_DAYS_IN_4_YEARS = 1_461
_DAYS_IN_5_MONTHS = 153  # from March to July, and again from August to December
_JANUARY_OF_YEAR_1, _MARCH_OF_YEAR_0 = -719_162, -719_468  # their first days, counted from 1970
_HOURS_BEFORE_ANY_DATE = 24 * _DAYS_IN_400_YEARS * 2**20
_NANOSECONDS_PER_HOUR = 3_600 * 10**9


class Integers(Protocol[N]):
    """The operations that the calendar needs. It never divides a negative number."""

    def constant(self, value: int) -> N: ...

    def quotient(self, whole: N, divisor: int) -> N: ...

    def remainder(self, whole: N, modulus: int) -> N: ...


def part_of_hours(a: Integers[N], part: Part, hours: N) -> N:
    """The part of the moment that lies so many whole hours after the start of 1970."""
    hours = hours + a.constant(_HOURS_BEFORE_ANY_DATE)
    if part is Part.HOUR:
        return a.remainder(hours, 24)
    days, one = a.quotient(hours, 24), a.constant(1)
    if part is Part.WEEKDAY:  # 1970 began on a Thursday
        return a.remainder(days + a.constant(3), 7) + one
    if part is Part.DAY_OF_YEAR:
        return _days_into_year(a, days + a.constant(-_JANUARY_OF_YEAR_1)) + one
    # In a year that starts in March the leap day comes last, so no month depends on it.
    since_march = _days_into_year(a, days + a.constant(-_MARCH_OF_YEAR_0))
    fifths = since_march * a.constant(5) + a.constant(2)
    if part is Part.MONTH:
        return a.remainder(a.quotient(fifths, _DAYS_IN_5_MONTHS) + a.constant(2), 12) + one
    return a.quotient(a.remainder(fifths, _DAYS_IN_5_MONTHS), 5) + one


def _days_into_year(a: Integers[N], days: N) -> N:
    """`days` count from the start of 400 years, in which every fourth year is the long one.

    The last of four centuries has an extra day, as the last of four years has.
    """
    for period in (_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS):
        days = a.quotient(a.remainder(days * a.constant(4) + a.constant(3), period), 4)
    return days


class _PlainIntegers:
    """Python's integers, or NumPy's arrays of them."""

    def constant(self, value: int) -> Any:
        return value

    def quotient(self, whole: Any, divisor: int) -> Any:
        return whole // divisor

    def remainder(self, whole: Any, modulus: int) -> Any:
        return whole % modulus


_PLAIN = _PlainIntegers()


def infinity_of(kind: Kind) -> int:
    """The count of days or ticks that stands for an infinite date or timestamp."""
    return INFINITE_DAYS if kind is Kind.DATE else INFINITE_TICKS


def part_of_value(part: Part, value: int, kind: Kind) -> int | None:
    """The part of one date or timestamp, in the form that a model holds."""
    if abs(value) == infinity_of(kind):
        return None
    hours = value * 24 if kind is Kind.DATE else value // _NANOSECONDS_PER_HOUR
    return int(part_of_hours(_PLAIN, part, hours))


def parts_of_array(
    part: Part, counts: NDArray[np.int64], kind: Kind, scale: int
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The part of each count of days, or of `10 ** -scale` seconds, and whether it has one."""
    infinity = infinity_of(kind)
    is_finite = (counts > -infinity) & (counts < infinity)
    if part is Part.HOUR:
        return counts // (3_600 * 10**scale) % 24, is_finite
    days = counts if kind is Kind.DATE else counts // (86_400 * 10**scale)
    return _parts_by_day(part).take(days % _DAYS_IN_400_YEARS), is_finite


@cache
def _parts_by_day(part: Part) -> NDArray[np.int64]:
    """Looking a day up is several times quicker than the arithmetic."""
    hours: Any = np.arange(_DAYS_IN_400_YEARS, dtype=np.int64) * 24
    return np.asarray(part_of_hours(_PLAIN, part, hours))
