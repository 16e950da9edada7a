"""The types in which Polars holds a user's columns, in an exported expression and in the engine."""

from functools import cache

import polars as pl
import pyarrow as pa

from sqltree.model.columns import Field, Kind
from sqltree.sources.arrow_types import field_of, plain_type


def importable_type(stored: pa.DataType) -> pa.DataType:
    """The Arrow type to convert a column to before Polars takes it.

    Durations become counts of their unit and the longest decimals text, as they do in DuckDB.
    """
    plain = plain_type(stored)
    if isinstance(plain, pa.BaseExtensionType):
        return plain.storage_type
    if pa.types.is_duration(plain):
        return pa.int64()
    if pa.types.is_string(plain) or pa.types.is_decimal256(plain):
        return stored if pa.types.is_string_view(stored) else pa.large_string()
    return plain


@cache
def polars_type(stored: pa.DataType) -> pl.DataType:
    return pl.Series(pa.nulls(0, importable_type(stored))).dtype


def conform_column(name: str, column: pl.Expr, dtype: pl.DataType) -> tuple[pl.Expr, Field]:
    """Cast a column of the user's own query to its `polars_type`, and describe it."""
    held = pl.Decimal(38, 0) if dtype in (pl.Int128, pl.UInt128) else dtype
    stored = pl.Series(dtype=held).to_arrow().type
    if isinstance(stored, pa.BaseExtensionType):
        column = column.ext.storage()
    return column.cast(polars_type(stored)), field_of(name, stored)


def key_type(field: Field) -> type[pl.DataType]:
    if field.kind is Kind.FLOAT:
        return pl.Float64
    if field.kind is Kind.STRING:
        return pl.String
    return pl.Int128 if field.is_wide else pl.Int64


def key_of(column: pl.Expr, field: Field) -> pl.Expr:
    """Convert a column to its key: a double, an integer or a string that sorts as it does."""
    match field.kind:
        case Kind.FLOAT:
            # Adding 0.0 would turn -0.0 into 0.0, but Polars optimizes the addition away.
            column = pl.when(column == 0).then(0).when(column.is_not_nan()).then(column)
        case Kind.TIME:
            column = column.to_physical() // 10 ** (9 - field.scale)
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            column = column.dt.epoch("ns" if field.scale == 9 else "us")
        case Kind.INTEGER | Kind.DECIMAL | Kind.DATE:
            column = column.to_physical()
    return column.cast(key_type(field))
