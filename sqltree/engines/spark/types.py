"""The type in which Spark holds each Arrow type."""

import pyarrow as pa
from pyarrow import types
from pyspark.errors import PySparkTypeError
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType

from sqltree.errors import InputError
from sqltree.sources.arrow_types import plain_type

# Types that Spark lacks, each with one that holds all of its values.
_STAND_INS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.null(): pa.float64(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def carrier_type(field: pa.Field) -> pa.DataType:
    """An Arrow type that Spark has, and that holds every value of the column."""
    plain = plain_type(field.type)
    if isinstance(plain, pa.BaseExtensionType):
        return carrier_type(field.with_type(plain.storage_type))
    if (types.is_timestamp(plain) or types.is_time(plain)) and plain.unit == "ns":
        raise _refusal(field, "cast it to microseconds")
    if types.is_duration(plain):
        return pa.int64()  # counts of its unit, as in Parquet files
    if types.is_decimal256(plain):
        return pa.string()
    if types.is_fixed_size_binary(plain):
        return pa.binary()
    return _STAND_INS.get(plain, plain)


def spark_type(field: pa.Field) -> DataType:
    try:
        return from_arrow_type(carrier_type(field), prefer_timestamp_ntz=True)
    except PySparkTypeError:
        raise _refusal(field, "convert it") from None


def is_read_natively(stored: pa.DataType) -> bool:
    """Whether Spark's own Parquet reader gives a column of this type as its `spark_type`."""
    values = stored.value_type if types.is_dictionary(stored) else stored
    return not (
        isinstance(values, pa.BaseExtensionType)
        or types.is_float16(values)
        or types.is_time(values)
        or types.is_decimal256(values)
        or types.is_fixed_size_binary(values)
    )


def _refusal(field: pa.Field, remedy: str) -> InputError:
    return InputError(
        f"column {field.name!r} is of type {field.type}, which Spark cannot read; "
        f"{remedy}, drop it, or use backend 'duckdb'"
    )
