"""What each Arrow type means to a tree, and which type holds the values of two others."""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import types

from sqltree.model.columns import Field, Kind

_MAX_DIGITS = 38
_INTEGER_DIGITS = {8: 3, 16: 5, 32: 10, 64: 19}
_UINT64_DIGITS = 20
_SIGNED = {16: pa.int16(), 32: pa.int32(), 64: pa.int64(), 128: pa.decimal128(_UINT64_DIGITS, 0)}
_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time64("us"),
    pa.time32("ms"): pa.time64("us"),
}


def plain_type(stored: pa.DataType) -> pa.DataType:
    """The type that a backend presents for a stored one: no encoding, and clocks in µs or ns."""
    if types.is_dictionary(stored) or types.is_run_end_encoded(stored):
        return plain_type(stored.value_type)
    if isinstance(stored, pa.BaseExtensionType):
        known = {"arrow.json": pa.string(), "arrow.bool8": pa.bool_()}
        return known.get(stored.extension_name, stored)
    if types.is_timestamp(stored):
        return pa.timestamp("ns" if stored.unit == "ns" else "us", "UTC" if stored.tz else None)
    if types.is_decimal(stored):
        return _decimal(_whole_digits(stored), max(stored.scale, 0)) or stored
    return _PLAIN.get(stored, stored)


def readable_type(stored: pa.DataType) -> pa.DataType:
    """The stored type, unless it is one that engines cannot take from Arrow memory."""
    plain = plain_type(stored)
    if types.is_dictionary(stored) and plain == pa.string():
        return stored
    values = stored.value_type if types.is_dictionary(stored) else stored
    if types.is_run_end_encoded(values) or types.is_float16(values) or types.is_decimal(values):
        return plain
    return stored


def is_binary(stored: pa.DataType) -> bool:
    """Whether a column holds bytes with no stated meaning, as old writers stored text."""
    plain = plain_type(stored)
    is_varying = plain in (pa.binary(), pa.large_binary(), pa.binary_view())
    return is_varying or bool(types.is_fixed_size_binary(plain))


def holds(stored: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    """Whether the type, or any type nested in it, passes the test."""
    children = (stored.field(position).type for position in range(stored.num_fields))
    return test(stored) or any(holds(child, test) for child in children)


def is_interval(stored: pa.DataType) -> bool:
    """pyarrow reads Parquet's INTERVAL as 12 bytes."""
    return stored in (pa.month_day_nano_interval(), pa.binary(12))


def convert(column: pa.Array, target: pa.DataType) -> pa.Array:
    """A column, chunked or not, in a type that was found to hold its values."""
    if column.type == target:
        return column
    if types.is_null(target):
        return pa.nulls(len(column))
    if types.is_run_end_encoded(column.type):
        import pyarrow.compute

        column = pyarrow.compute.run_end_decode(column)
    # Arrow calls it unsafe to round a large integer to a double, which is what is asked for here.
    return column.cast(target, safe=not types.is_floating(target))


def field_of(name: str, stored: pa.DataType) -> Field:
    """Describe a column without reference to Arrow."""
    plain = plain_type(stored)
    kind = _kind(plain)
    type_name = "null" if types.is_null(plain) else str(stored)
    if kind is not None and kind.has_clock:
        return Field(name, kind, type_name, scale=9 if plain.unit == "ns" else 6)
    if kind is not None and types.is_decimal(plain):
        return Field(name, kind, type_name, scale=plain.scale, digits=plain.precision)
    return Field(name, kind, type_name, digits=_UINT64_DIGITS if types.is_uint64(plain) else 0)


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """The narrowest type that holds the values of both, or None if they are incompatible.

    Arrow's own promotion would lose values: it makes int64 of uint64 and int64, for example.
    """
    if first == second or types.is_null(plain_type(second)):
        return first
    if types.is_null(plain_type(first)):
        return second
    first, second = plain_type(first), plain_type(second)
    first_kind, second_kind = _kind(first), _kind(second)
    if first == second:
        return first
    if first_kind is None or second_kind is None:
        return _common_unusable(first, second) if first_kind is second_kind else None
    if first_kind.is_number and second_kind.is_number:
        return _common_number(first, second)
    if first_kind is second_kind:  # clocks, of which one counts nanoseconds
        return first if first.unit == "ns" else second
    return None


def _kind(plain: pa.DataType) -> Kind | None:
    if types.is_decimal128(plain) and 0 <= plain.scale <= plain.precision:
        return Kind.DECIMAL if plain.scale else Kind.INTEGER
    if types.is_timestamp(plain):
        return Kind.TIMESTAMPTZ if plain.tz else Kind.TIMESTAMP
    tests = (
        (types.is_integer, Kind.INTEGER),
        (types.is_floating, Kind.FLOAT),
        (types.is_boolean, Kind.BOOLEAN),
        (types.is_string, Kind.STRING),
        (types.is_date, Kind.DATE),
        (types.is_time, Kind.TIME),
    )
    return next((kind for test, kind in tests if test(plain)), None)


def _common_number(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    both = (first, second)
    if any(map(types.is_floating, both)):
        return pa.float64()
    if any(map(types.is_decimal, both)):
        scale = max(each.scale for each in both if types.is_decimal(each))
        return _decimal(max(map(_whole_digits, both)), scale)
    if types.is_signed_integer(first) == types.is_signed_integer(second):
        return first if first.bit_width > second.bit_width else second
    signed, unsigned = both if types.is_signed_integer(first) else (second, first)
    return _SIGNED[max(signed.bit_width, 2 * unsigned.bit_width)]


def _common_unusable(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Such as a list and a large list, or a struct that gained a field."""
    schemas = [pa.schema({"column": first}), pa.schema({"column": second})]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _whole_digits(number: pa.DataType) -> int:
    if types.is_decimal(number):
        return max(int(number.precision - number.scale), 0)
    return _UINT64_DIGITS if types.is_uint64(number) else _INTEGER_DIGITS[number.bit_width]


def _decimal(whole_digits: int, scale: int) -> pa.DataType | None:
    precision = whole_digits + scale
    return pa.decimal128(precision, scale) if precision <= _MAX_DIGITS else None
