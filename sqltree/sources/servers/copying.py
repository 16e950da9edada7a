"""Taking columns out of a server.

Dates, clocks and decimals travel as their keys, which no client rounds, and no time zone shifts.
"""

import pyarrow as pa

from sqltree.model.columns import Kind
from sqltree.sources.arrow_types import field_of
from sqltree.sources.servers.server import Column
from sqltree.sql.dialects import Dialect
from sqltree.sql.training.keys import write_key


def write_for_copying(column: Column, dialect: Dialect) -> str:
    field = field_of("", column.type)
    if field.kind is Kind.FLOAT:  # as a key, it would lose NaN
        return f"CAST({column.plain} AS {dialect.type_names[Kind.FLOAT]})"
    return write_key(column.plain, field, dialect) if field.kind else column.plain


def restore(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The column again, from what `write_for_copying` selected."""
    if pa.types.is_null(values.type):
        return pa.nulls(len(values), wanted)
    if pa.types.is_decimal(wanted):
        whole = values.cast(pa.decimal128(38, 0))
        return pa.Array.from_buffers(wanted, len(whole), whole.buffers(), offset=whole.offset)
    if pa.types.is_temporal(wanted):
        return values.cast(pa.int32() if pa.types.is_date(wanted) else pa.int64()).view(wanted)
    return values.cast(wanted)
