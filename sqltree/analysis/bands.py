"""Divides ordered values into bands of about equal size, for a gains table and for drift.

The rows that share a value are a *tie*, which is never divided. A common value, such as the zero
of a column that is mostly zero, would use up most of the bands and leave all other values in one.
So it gets a band to itself, and the other values share the remaining bands equally.

The formulas take an engine's algebra, or one over arrays.
"""

from typing import Any

from sqltree.expr.relation import overall, running

COMMON, ORDINARY = "common", "ordinary"

_ROUNDING = 1e-9  # a tie that is on an edge must go one way on every engine


def common_terms(a: Any, size: Any, whole: Any, share: float) -> dict[str, Any]:
    """`COMMON` counts a tie that has over this share of the whole. `ORDINARY` sums the others."""
    zero, is_common = a.constant(0.0), size > whole * a.constant(share + _ROUNDING)
    return {
        COMMON: a.where(is_common, a.constant(1.0), zero),
        ORDINARY: a.where(is_common, zero, size),
    }


def band_number(a: Any, bands: int) -> Any:
    """A number for each band, from the `common_terms` and their running and overall sums.

    A common tie may cut a band of the others in two, which then counts as two.
    """
    one, count = a.constant(1.0), a.constant(float(bands))
    remaining = count - a.column(overall(COMMON))
    place = ratio(a, midway(a, ORDINARY), a.column(overall(ORDINARY)))
    # Even between common ties, and odd at one.
    stretch = a.column(running(COMMON)) * a.constant(2.0) - a.column(COMMON)
    return a.whole(stretch * count + cell(a, place, a.where(remaining > one, remaining, one)))


def cell(a: Any, place: Any, cells: Any) -> Any:
    """Which of so many equal parts of the range from 0 to 1 holds the place, as a double."""
    index, last = a.floor(place * cells + a.constant(_ROUNDING)), cells - a.constant(1.0)
    return a.where(index < last, index, last)


def midway(a: Any, name: str) -> Any:
    """A column's running sum up to the middle of the tie."""
    return a.column(running(name)) - a.column(name) * a.constant(0.5)


def ratio(a: Any, part: Any, whole: Any) -> Any:
    return part / a.where(whole > a.constant(0.0), whole, a.constant(1.0))
