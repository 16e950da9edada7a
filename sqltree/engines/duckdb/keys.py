"""DuckDB's columns as keys; see `sqltree.training.keys`."""

from sqltree.model.columns import Field, Kind
from sqltree.model.values import INFINITE_TICKS
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.training.keys import key_type


def key_of(column: str, field: Field, *, is_raw: bool = False) -> str:
    """A column of `scan` as a key. In a raw float, NaN and -0.0 stay as they are."""
    match field.kind:
        case Kind.STRING:
            return column
        case Kind.FLOAT if is_raw:
            return f"CAST({column} AS DOUBLE)"
        case Kind.FLOAT:  # adding zero turns -0.0 into 0.0
            return f"nullif(CAST({column} AS DOUBLE) + 0e0, CAST('nan' AS DOUBLE))"
        case Kind.DATE:
            return f"{column} - DATE '1970-01-01'"
        case Kind.TIME:
            return _count_ticks(column, field)
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            # An infinite timestamp has no epoch, but is an ordered value and not a missing one.
            sign = f"CASE {column} WHEN 'infinity' THEN 1 WHEN '-infinity' THEN -1 END"
            return f"coalesce({_count_ticks(column, field)}, {sign} * {INFINITE_TICKS})"
        case Kind.DECIMAL if field.digits + field.scale < 18:
            integer = f"{column} * {10**field.scale}"
        case Kind.DECIMAL:  # multiplying would overflow the decimal
            integer = f"replace(CAST({column} AS VARCHAR), '.', '')"
        case _:
            integer = column
    return f"CAST({integer} AS {key_type(field, DUCKDB)})"


def _count_ticks(column: str, field: Field) -> str:
    return f"epoch_ns({column})" if field.scale == 9 else f"epoch_us({column})"
