"""How each of PostgreSQL's types is selected, so that it reaches Arrow with the same values."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sqltree.model.values import INFINITE_DAYS, INFINITE_TICKS

_MAX_DIGITS = 38
# What the driver would give as bytes, as cents, with padding or with a sign that it lacks.
_CASTS = {
    "bpchar": ("{}::text", pa.string()),
    "money": ("{}::numeric::text", pa.decimal128(21, 2)),
    "oid": ("{}::bigint", pa.int64()),
    "timetz": ("({} AT TIME ZONE 'UTC')::time", pa.time64("us")),
    "record": ("{}::text", pa.string()),
    "_money": ("{}::numeric[]::text[]", pa.list_(pa.decimal128(21, 2))),
    "_oid": ("{}::bigint[]", pa.list_(pa.int64())),
}
# The items of any other array are read as their text.
_PLAIN_ITEMS = {
    *("bool", "int2", "int4", "int8", "float4", "float8", "text", "bytea", "uuid"),
    *("date", "time", "timestamp", "timestamptz", "interval"),
}
# From 1970, where Arrow counts from, to 2000, where PostgreSQL does.
_EPOCH_DAYS = 10_957
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400 * 10**6
_EARLIEST_MICROSECOND = -210_866_803_200 * 10**6
"""In 4714 BC. What seems earlier is from PostgreSQL's last thirty years, and has overflowed."""


@dataclass(frozen=True)
class Column:
    sql: str
    type: pa.DataType
    needs_measuring: bool = False
    """Whether it is a numeric, such as sum(amount), of which only the values tell the digits."""


def column_of(sql: str, stored: pa.Field) -> Column:
    """`stored` is what the driver would make of the column."""
    type_name = _type_name(stored)
    if type_name == "numeric":
        modifier = int(stored.metadata.get(b"POSTGRESQL:typmod", -1))
        declared = _as_decimal(sql, declared_decimal(modifier))
        return declared or Column(f"{sql}::float8", pa.float64(), needs_measuring=True)
    if type_name in _CASTS:
        template, arrow_type = _CASTS[type_name]
        return Column(template.format(sql), arrow_type)
    if pa.types.is_list(stored.type) and type_name.startswith("_"):
        if _type_name(stored.type.value_field) in _PLAIN_ITEMS:
            return Column(sql, stored.type)
        return Column(f"{sql}::text[]", pa.list_(pa.string()))
    if isinstance(stored.type, pa.OpaqueType) or pa.types.is_nested(stored.type):
        return Column(f"{sql}::text", pa.string())
    return Column(sql, stored.type)


def measures(sql: str) -> str:
    """The aggregates that `measured_decimal` takes."""
    return f"max(scale({sql})), max(abs(nullif({sql}, 'NaN')))::text"


def measured_decimal(sql: str, scale: int | None, largest: str | None) -> Column | None:
    """A decimal with room for rows that come later, if one can hold the values."""
    whole = (largest or "").partition(".")[0].lstrip("0")
    decimal = fit_decimal(len(whole), scale or 0, spare_digits=2)
    return None if whole == "Infinity" else _as_decimal(sql, decimal)


def declared_decimal(modifier: int) -> pa.DataType | None:
    """The type of a numeric whose declaration gives its digits, if they are not too many."""
    # The precision is in the upper 16 bits and the scale in the lower. None given is negative.
    modifier -= 4
    scale = ((modifier & 0x7FF) ^ 0x400) - 0x400  # eleven bits, with a sign
    return fit_decimal((modifier >> 16) - scale, scale) if modifier >= 0 else None


def fit_decimal(whole_digits: int, scale: int, spare_digits: int = 0) -> pa.DataType | None:
    scale = max(scale, 0)
    digits = max(max(whole_digits, 0) + scale, 1)
    if digits > _MAX_DIGITS:
        return None
    return pa.decimal128(min(digits + spare_digits, _MAX_DIGITS), scale)


def convert_fetched(values: pa.Array, target: pa.DataType) -> pa.Array:
    """What the driver gave, in the column's type."""
    if isinstance(values.type, pa.OpaqueType):  # a numeric, as its text
        values = values.storage
    if pa.types.is_list(target):
        items = convert_fetched(values.values, target.value_type)
        return pa.ListArray.from_arrays(values.offsets, items, mask=values.is_null())
    if pa.types.is_date(target) or pa.types.is_timestamp(target):
        return _with_infinities(values)
    return values.cast(target)


def _type_name(field: pa.Field) -> str:
    return str((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def _as_decimal(sql: str, decimal: pa.DataType | None) -> Column | None:
    return Column(f"nullif({sql}, 'NaN')", decimal) if decimal else None


def _with_infinities(values: pa.Array) -> pa.Array:
    """Infinity and -infinity become the values that DuckDB has for them.

    PostgreSQL stores them as the greatest and the least integer. The driver adds the epoch to
    those as to any others, so that the greatest wraps around to just below the shifted least.
    """
    if pa.types.is_date(values.type):
        integer, epoch, infinity = pa.int32(), _EPOCH_DAYS, INFINITE_DAYS
    else:
        integer, epoch, infinity = pa.int64(), _EPOCH_MICROSECONDS, INFINITE_TICKS
    shifted_least = -infinity - 1 + epoch
    ticks = values.view(integer)
    for given, meant in [(shifted_least - 1, infinity), (shifted_least, -infinity)]:
        ticks = pc.if_else(pc.equal(ticks, given), pa.scalar(meant, integer), ticks)
    is_wrapped = pc.and_(pc.less(ticks, _EARLIEST_MICROSECOND), pc.not_equal(ticks, -infinity))
    if is_wrapped.true_count:
        raise OverflowError
    return ticks.view(values.type)
