"""How each Arrow column is sent to PostgreSQL, so that its values arrive as they are."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.values import INFINITE_DAYS, INFINITE_TICKS
from sqltree.sources.arrow_types import plain_type

_MICROSECONDS_A_DAY = 86_400 * 10**6
_TYPE_NAMES = {
    pa.bool_(): "boolean",
    **dict.fromkeys((pa.int8(), pa.uint8(), pa.int16()), "smallint"),
    **dict.fromkeys((pa.uint16(), pa.int32()), "integer"),
    **dict.fromkeys((pa.uint32(), pa.int64()), "bigint"),
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.string(): "text",
    pa.binary(): "bytea",
    pa.time64("us"): "time without time zone",
    pa.uuid(): "uuid",
}
# The driver would wrap the first around, and cut the nanoseconds off the others without a word.
_READ_AS = {
    pa.uint64(): pa.decimal128(20, 0),
    pa.time64("ns"): pa.time64("us"),
    pa.timestamp("ns"): pa.timestamp("us"),
    pa.timestamp("ns", "UTC"): pa.timestamp("us", "UTC"),
    pa.null(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def _unchanged(sql: str) -> str:
    return sql


@dataclass(frozen=True)
class Transfer:
    """A column is read as one Arrow type, sent as another, and then restored in the server."""

    read_as: pa.DataType
    type_name: str
    """The type of the table's column, as `format_type` spells it."""
    sent_as: pa.DataType
    sent_type_name: str
    restore: Callable[[str], str] = _unchanged
    """From the SQL of what was sent, the SQL of the value."""


def plan_transfer(field: pa.Field) -> Transfer:
    is_list = pa.types.is_list(field.type) or pa.types.is_large_list(field.type)
    item = _scalar_transfer(field.type.value_type if is_list else field.type)
    if item is None:
        raise InputError(
            f"cannot write column {field.name!r}, of type {field.type}, to PostgreSQL; "
            "leave it out of keep, or, if the rows are in that server, use backend 'database'"
        )
    if not is_list:
        return item

    def restore(array: str) -> str:
        items = f"unnest({array}) WITH ORDINALITY AS items(item, place) ORDER BY place"
        restored = f"ARRAY(SELECT {item.restore('item')} FROM {items})"
        return f"CASE WHEN {array} IS NOT NULL THEN {restored} END"

    return Transfer(
        pa.list_(item.read_as),
        f"{item.type_name}[]",
        pa.list_(item.sent_as),
        f"{item.sent_type_name}[]",
        restore if item.sent_as != item.read_as else _unchanged,
    )


def _scalar_transfer(stored: pa.DataType) -> Transfer | None:
    """Dates and timestamps go as integers, since the driver knows no infinite ones."""
    plain = plain_type(stored)
    plain = _READ_AS.get(plain, plain)
    if pa.types.is_date(plain):
        return Transfer(plain, "date", pa.int32(), "integer", _date)
    if pa.types.is_timestamp(plain) and plain.tz:
        return Transfer(plain, "timestamp with time zone", pa.int64(), "bigint", _instant)
    if pa.types.is_timestamp(plain):
        return Transfer(plain, "timestamp without time zone", pa.int64(), "bigint", _timestamp)
    # A numeric with no precision is never outgrown, and its values keep their decimals.
    name = "numeric" if pa.types.is_decimal(plain) else _TYPE_NAMES.get(plain)
    return Transfer(plain, name, plain, name) if name else None


def _date(days: str) -> str:
    return _or_infinite(days, INFINITE_DAYS, f"date 'epoch' + {days}")


def _timestamp(ticks: str) -> str:
    # In two parts, since an interval is multiplied as a double.
    days = f"{ticks} / {_MICROSECONDS_A_DAY} * interval '1 day'"
    rest = f"{ticks} % {_MICROSECONDS_A_DAY} * interval '1 microsecond'"
    return _or_infinite(ticks, INFINITE_TICKS, f"timestamp 'epoch' + {days} + {rest}")


def _instant(ticks: str) -> str:
    return f"({_timestamp(ticks)}) AT TIME ZONE 'UTC'"


def _or_infinite(ticks: str, greatest: int, finite: str) -> str:
    return (
        f"CASE {ticks} WHEN {greatest} THEN 'infinity' WHEN {-greatest} THEN '-infinity' "
        f"ELSE {finite} END"
    )
