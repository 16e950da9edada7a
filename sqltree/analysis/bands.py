"""Divides ordered values into bands of about equal size, for a gains table and for drift.

The rows that share a value are a *tie*, which is never divided. A *common* tie, such as the zero of
a column that is mostly zero, would use up most of the bands and leave all other values in one. So
it gets a band to itself, and the *ordinary* ties share the remaining bands equally.

The formulas are over a table with a row for each tie, whose sizes are accumulated in order.
"""

from sqltree.expr.algebra import Algebra, T
from sqltree.expr.relation import overall, running

COMMON, ORDINARY = "common", "ordinary"

_ROUNDING = 1e-9  # a tie that is on an edge must go one way on every engine


def common_terms(a: Algebra[T], size: T, whole: T, share: float) -> dict[str, T]:
    """`COMMON` is 1 for a tie with over this share of the whole. `ORDINARY` is any other's size."""
    zero = a.constant(0.0)
    is_common = size > whole * a.constant(share + _ROUNDING)
    return {
        COMMON: a.where(is_common, a.constant(1.0), zero),
        ORDINARY: a.where(is_common, zero, size),
    }


def band_number(a: Algebra[T], bands: int) -> T:
    """A number that the ties of one band share, from the accumulated `common_terms`.

    A common tie may cut a band of ordinary ones in two, which then counts as two.
    """
    one, count = a.constant(1.0), a.constant(float(bands))
    remaining = count - a.column(overall(COMMON))
    place = ratio(a, midway(a, ORDINARY), a.column(overall(ORDINARY)))
    ordinary_band = part_index(a, place, a.where(remaining > one, remaining, one))
    # This rises by one on reaching a common tie and again on leaving it, which sets it apart.
    stretch = a.column(running(COMMON)) * a.constant(2.0) - a.column(COMMON)
    return a.whole(stretch * count + ordinary_band)


def part_index(a: Algebra[T], place: T, parts: T) -> T:
    """Which of so many equal parts of the range from 0 to 1 holds the place, as a double."""
    index = a.floor(place * parts + a.constant(_ROUNDING))
    last = parts - a.constant(1.0)
    return a.where(index < last, index, last)


def midway(a: Algebra[T], name: str) -> T:
    """A column's running sum up to the middle of the tie."""
    return a.column(running(name)) - a.column(name) * a.constant(0.5)


def ratio(a: Algebra[T], part: T, whole: T) -> T:
    """`part / whole`, where 0 / 0 is 0."""
    return part / a.where(whole > a.constant(0.0), whole, a.constant(1.0))
