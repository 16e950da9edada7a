"""Spark's columns as keys; see `sqltree.training.keys`."""

from sqltree.model.columns import Field, Kind
from sqltree.sql.dialects import SPARK
from sqltree.sql.training.keys import key_type

_MAX_DIGITS = 38
_ZEROS = {Kind.TIME: "TIME '00:00:00'", Kind.TIMESTAMP: "TIMESTAMP_NTZ '1970-01-01 00:00:00'"}


def key_of(column: str, field: Field) -> str:
    """A column of `scan` as a key. No key depends on the session's time zone."""
    match field.kind:
        case Kind.STRING:
            return column
        case Kind.FLOAT:  # adding zero turns -0.0 into 0.0
            return f"nanvl(CAST({column} AS DOUBLE) + 0e0, NULL)"
        case Kind.DATE:
            integer = f"unix_date({column})"
        case Kind.TIMESTAMPTZ:
            return f"unix_micros({column})"
        case Kind.TIME | Kind.TIMESTAMP:
            integer = f"CAST({column} - {_ZEROS[field.kind]} AS DECIMAL(19, 6)) * {10**6}"
        case Kind.DECIMAL if field.digits + field.scale + 2 <= _MAX_DIGITS:
            integer = f"{column} * {10**field.scale}BD"
        case Kind.DECIMAL:  # the type of a product could not hold it
            integer = f"replace(CAST({column} AS STRING), '.', '')"
        case _:
            integer = column
    return f"CAST({integer} AS {key_type(field, SPARK)})"
