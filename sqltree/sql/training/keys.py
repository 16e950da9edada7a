"""Key columns in SQL; see `sqltree.training.keys`."""

from collections.abc import Iterable

from sqltree.model.columns import Field, Kind
from sqltree.sql.dialects import Dialect


def input_names(names: Iterable[str]) -> dict[str, str]:
    """The name that a scan gives each column. Users' own names never reach a fit's SQL."""
    return {name: f"in{position}" for position, name in enumerate(names)}


def key_type(field: Field, dialect: Dialect) -> str:
    """The SQL type of a column's keys."""
    assert dialect.training
    if field.kind in (Kind.FLOAT, Kind.STRING):
        return dialect.type_names[field.usable_kind]
    return dialect.training.wide_integer if field.is_wide else dialect.type_names[Kind.INTEGER]


def write_key(column: str, field: Field, dialect: Dialect) -> str:
    """A server's column as a key. It does not depend on the session's settings."""
    assert dialect.training
    templates = dialect.training.keys
    template = templates.get(field.usable_kind, "CAST({0} AS {type})")
    type_name = key_type(field, dialect)
    return template.format(column, type=type_name, scale=field.scale, unit=10**field.scale)
