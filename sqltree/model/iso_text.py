"""Reads a record's dates, times and timestamps from ISO 8601 text, as JSON holds them."""

import re
import reprlib
from datetime import time, timedelta

from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.values import from_text

# `datetime.fromisoformat` alone drops nanoseconds, and reads "2024-01-31+01:00" as one o'clock.
_DATE = r"(?P<date>\d{4}-\d\d-\d\d)"
_CLOCK = r"(?P<minute>\d\d:\d\d)(?P<second>:\d\d(?:[.,]\d{1,9})?)?"
_OFFSET = r"(?P<offset>[Zz]|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d){0,2})?"
_TIMESTAMP = re.compile(f"{_DATE}(?:[Tt ]{_CLOCK}{_OFFSET})?", re.ASCII)
_FORMS = {
    Kind.DATE: (re.compile(_DATE, re.ASCII), "2024-01-31"),
    Kind.TIME: (re.compile(_CLOCK + _OFFSET, re.ASCII), "10:00:00"),
    Kind.TIMESTAMP: (_TIMESTAMP, "2024-01-31T10:00:00"),
    Kind.TIMESTAMPTZ: (_TIMESTAMP, "2024-01-31T10:00:00Z"),
}
_QUOTING = reprlib.Repr()
_QUOTING.maxstring = 60  # the default would cut a timestamp short


def read_iso_text(text: str, feature: Feature) -> int:
    """The value that the text stands for in a column of dates, times or timestamps."""
    pattern, _ = _FORMS[feature.kind]
    if not (found := pattern.fullmatch(text)):
        raise _refuse(text, feature, "is not in the ISO 8601 form of that kind")
    parts = found.groupdict("")
    offset, is_zoned = parts.get("offset"), feature.kind is Kind.TIMESTAMPTZ
    if offset and not is_zoned:
        raise _refuse(text, feature, "has a time zone, and they had none")
    if is_zoned and not offset:
        raise _refuse(text, feature, "has no time zone, and they had one")
    try:
        return _count_units(parts, feature.kind)
    except (InputError, ValueError):
        raise _refuse(text, feature, "names no real date or time") from None


def _count_units(parts: dict[str, str], kind: Kind) -> int:
    if kind is Kind.DATE:
        return int(from_text(parts["date"], kind))
    clock = (parts["minute"] or "00:00") + (parts["second"] or ":00").replace(",", ".")
    if kind is Kind.TIME:
        return int(from_text(clock, kind))
    local = int(from_text(f"{parts['date']} {clock}", Kind.TIMESTAMP))
    offset = time.fromisoformat("00:00" + parts["offset"].upper()).utcoffset() or timedelta()
    return local - offset // timedelta(microseconds=1) * 1000


def _refuse(text: str, feature: Feature, fault: str) -> InputError:
    _, example = _FORMS[feature.kind]
    return InputError(
        f"column {feature.name!r} is {_QUOTING.repr(text)}, but the model was trained on "
        f"{feature.kind} values; this text {fault}; write it like {example!r}"
    )
