"""Converts a model's values to and from text and Python's types, never rounding a decimal.

Times of day are parsed and written by hand, because `datetime` has no nanoseconds and no 24:00.
"""

import math
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.errors import InputError
from sqltree.model.columns import Kind, Value
from sqltree.model.model import Target

INFINITE_DAYS, INFINITE_TICKS = 2**31 - 1, 2**63 - 1
"""What Arrow holds for an infinite date and an infinite timestamp, by DuckDB's convention.

The negative of each stands for minus infinity.
"""

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_UTC_OFFSET = "+00:00"
_CLOCK = re.compile(r"(\d\d):([0-5]\d):([0-5]\d)(?:\.(\d{1,9}))?")
_PLAIN_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_NUMPY_DATE_UNITS = ("Y", "M", "W", "D")


def has_nanoseconds(value: Value, kind: Kind) -> bool:
    """Whether the value is a time or timestamp that microseconds cannot hold."""
    return kind.has_clock and int(value) % 1000 != 0


def to_text(value: Value, kind: Kind) -> str:
    """The exact value as text. Dates and times are ISO 8601, and zoned timestamps are in UTC."""
    match kind:
        case Kind.BOOLEAN:
            return "true" if value else "false"
        case Kind.DECIMAL:
            return format(Decimal(value), "f")
        case Kind.DATE:
            return _date(int(value)).isoformat()
        case Kind.TIME:
            return _clock_text(int(value))
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            days, clock = divmod(int(value), _DAY)
            offset = _UTC_OFFSET if kind is Kind.TIMESTAMPTZ else ""
            return f"{_date(days).isoformat()} {_clock_text(clock)}{offset}"
    return str(value)


def from_text(text: str, kind: Kind) -> Value:
    """The inverse of `to_text`."""
    try:
        return _parse(text, kind)
    except ValueError:
        raise InputError(f"{text!r} cannot be read as a value of kind {kind}") from None


def kind_of(obj: object) -> Kind | None:
    """The kind of a Python, NumPy or pandas scalar; None if it has none."""
    match obj:
        case str():
            return Kind.STRING
        case float() | np.floating():
            return Kind.FLOAT
        case bool() | np.bool_():
            return Kind.BOOLEAN
        case np.timedelta64():  # NumPy counts it among the integers
            return None
        case int() | np.integer():
            return Kind.INTEGER
        case Decimal():
            return Kind.DECIMAL
        case datetime():
            return Kind.TIMESTAMP if obj.tzinfo is None else Kind.TIMESTAMPTZ
        case date():
            return Kind.DATE
        case time(tzinfo=None):
            return Kind.TIME
        case np.datetime64():
            is_date = np.datetime_data(obj.dtype)[0] in _NUMPY_DATE_UNITS
            return Kind.DATE if is_date else Kind.TIMESTAMP
    return None


def from_python(obj: Any, kind: Kind) -> Value:
    """A scalar that is not missing, as a value of `kind`.

    A number of another kind is accepted, but only a whole one as an integer.
    """
    found = kind_of(obj)
    if found and found.is_number and kind.is_number:
        return _number(obj, found, kind)
    if found is not kind:
        raise InputError(f"expected a value of kind {kind}, not {obj!r} ({type(obj).__name__})")
    match obj:
        case str():
            return str.__str__(obj)  # the text itself, also for a member of an enum
        case np.datetime64():
            return _numpy_instant(obj, kind)
        case datetime():
            return _instant(obj)
        case date():
            return (obj - _EPOCH.date()).days
        case time():
            return _instant(datetime.combine(_EPOCH, obj))
    return bool(obj)


def to_python(value: Value, kind: Kind) -> object:
    """The value in the standard library's type, or in NumPy's for a time that it cannot hold."""
    if kind is Kind.DATE:
        return _date(int(value))
    if not kind.has_clock:
        return value
    nanoseconds = int(value)
    if kind is Kind.TIME and (has_nanoseconds(value, kind) or nanoseconds == _DAY):
        return np.timedelta64(nanoseconds, "ns")
    if has_nanoseconds(value, kind):
        return np.datetime64(nanoseconds, "ns")
    days, clock = divmod(nanoseconds, _DAY)
    moment = datetime.combine(_date(days), time()) + clock // 1000 * _MICROSECOND
    if kind is Kind.TIME:
        return moment.time()
    return moment.replace(tzinfo=UTC) if kind is Kind.TIMESTAMPTZ else moment


def from_label(label: Any, kind: Kind) -> Value:
    """Like `from_python`, but it also takes back the NumPy values that `to_python` gives."""
    if isinstance(label, np.datetime64) and kind is Kind.TIMESTAMPTZ:
        return from_python(label, Kind.TIMESTAMP)  # NumPy has no zones, so this one is in UTC
    if isinstance(label, np.timedelta64) and kind is Kind.TIME:
        return int(label.astype("timedelta64[ns]").astype(np.int64))
    return from_python(label, kind)


def label_array(target: Target) -> NDArray[Any]:
    """The classes in order, in NumPy's own type where one holds them all, else as objects."""
    labels = [to_python(label, target.kind) for label in target.classes]
    return np.array(labels, dtype=_label_dtype(target))


def _label_dtype(target: Target) -> str:
    labels = target.classes
    match target.kind:
        case Kind.BOOLEAN:
            return "bool"
        case Kind.FLOAT:
            return "float64"
        case Kind.INTEGER if all(-(2**63) <= int(label) < 2**63 for label in labels):
            return "int64"
        case Kind.INTEGER if all(0 <= int(label) < 2**64 for label in labels):
            return "uint64"
        case Kind.DATE:
            return "datetime64[D]"
        case Kind.TIMESTAMP:
            is_fine = any(has_nanoseconds(label, target.kind) for label in labels)
            return "datetime64[ns]" if is_fine else "datetime64[us]"
    return "object"


def _number(obj: Any, found: Kind, kind: Kind) -> Value:
    if kind is Kind.FLOAT:
        # By way of a decimal, an integer beyond every double is infinite and not an error.
        return float(Decimal(int(obj)) if found is Kind.INTEGER else obj)
    if kind is Kind.DECIMAL:
        return Decimal(str(obj))
    if found is not Kind.INTEGER and not (math.isfinite(obj) and obj == int(obj)):
        raise InputError(f"expected a whole number, not {obj!r}")
    return int(obj)


def _instant(moment: datetime) -> int:
    wall_clock = datetime.combine(moment.date(), moment.time())
    elapsed = wall_clock - _EPOCH - (moment.utcoffset() or timedelta())
    return elapsed // _MICROSECOND * 1000 + getattr(moment, "nanosecond", 0)


def _numpy_instant(moment: np.datetime64, kind: Kind) -> int:
    if kind is Kind.DATE:
        return int(moment.astype("datetime64[D]").astype(np.int64))
    # In two parts, because NumPy's nanoseconds wrap around outside the years 1678 to 2261.
    seconds = moment.astype("datetime64[s]")
    rest = (moment - seconds).astype("timedelta64[ns]")
    return int(seconds.astype(np.int64)) * _SECOND + int(rest.astype(np.int64))


def _date(days: int) -> date:
    try:
        return _EPOCH.date() + timedelta(days=days)
    except OverflowError:
        raise InputError(
            f"the date {days:,} days from 1970-01-01 is outside the years 1 to 9999"
        ) from None


def _clock_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, _SECOND)
    whole = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{whole}.{fraction:09}".rstrip("0") if fraction else whole


def _parse(text: str, kind: Kind) -> Value:
    match kind:
        case Kind.STRING:
            return text
        case Kind.INTEGER:
            return int(text)
        case Kind.FLOAT:
            return float(text)
        case Kind.DECIMAL if _PLAIN_DECIMAL.fullmatch(text):
            return Decimal(text)
        case Kind.BOOLEAN if text.lower() in ("false", "true"):
            return text.lower() == "true"
        case Kind.DATE:
            return (date.fromisoformat(text) - _EPOCH.date()).days
        case Kind.TIME:
            return _parse_clock(text, latest=_DAY)
        case Kind.TIMESTAMP:
            day, _, clock = text.replace("T", " ").partition(" ")
            return int(_parse(day, Kind.DATE)) * _DAY + _parse_clock(clock, latest=_DAY - 1)
        case Kind.TIMESTAMPTZ if text.endswith(_UTC_OFFSET):
            return _parse(text.removesuffix(_UTC_OFFSET), Kind.TIMESTAMP)
    raise ValueError(text)


def _parse_clock(text: str, latest: int) -> int:
    if not (clock := _CLOCK.fullmatch(text)):
        raise ValueError(text)
    hours, minutes, seconds, fraction = clock.groups("")
    whole = (int(hours) * 60 + int(minutes)) * 60 + int(seconds)
    nanoseconds = whole * _SECOND + int(fraction.ljust(9, "0"))
    if nanoseconds > latest:
        raise ValueError(text)
    return nanoseconds
