"""Key columns in SQL; see `sqltree.training.keys`. Each engine writes those of its own types."""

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
