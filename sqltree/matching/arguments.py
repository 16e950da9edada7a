"""Turns arguments such as `y`, which are a column's name or an array, into columns."""

from collections.abc import Collection
from typing import Any

from sqltree.errors import InputError, warn
from sqltree.expr.names import unused_name
from sqltree.matching.columns import ColumnsByName, Roles
from sqltree.model.columns import Field
from sqltree.model.matching import name_matcher
from sqltree.sources import Source, with_column
from sqltree.sources.memory import only_column


def with_roles(
    source: Source, y: object, sample_weight: object, reserved: Collection[str]
) -> tuple[Source, Roles]:
    """The source with its target and weights. An array takes none of the `reserved` names."""
    match = name_matcher(source.schema.names)
    source, target = _as_column(source, _flatten_target(y), "y", reserved)
    weight = None
    if sample_weight is not None:
        source, name = _as_column(source, sample_weight, "sample_weight", reserved)
        weight = match(name)
    return source, Roles(match(target), weight, isinstance(y, str), isinstance(sample_weight, str))


def key_column(source: Source, argument: object, role: str) -> tuple[Source, Field]:
    """The column by which rows are grouped or ordered, given by its name or as an array."""
    source, name = _as_column(source, argument, role, ())
    field = ColumnsByName(source.fields).find(name, role)
    subject = f"{role} {field.name!r}" if isinstance(argument, str) else role
    if field.is_untyped:
        raise InputError(f"{subject} has no values: there are no rows, or it is missing in all")
    if field.kind is None:
        raise InputError(f"{subject} is of type {field.type_name}; cast it to text or to a number")
    return source, field


def _as_column(
    source: Source, argument: object, role: str, reserved: Collection[str]
) -> tuple[Source, str]:
    """The source and the column's name. An argument that is an array is added as a new column."""
    if isinstance(argument, str):
        return source, str(argument)
    name = unused_name(role, [*source.schema.names, *reserved])
    return with_column(source, name, argument, role), name


def _flatten_target(y: Any) -> object:
    """A frame or 2-D array of one column stands for that column."""
    if tuple(getattr(y, "shape", ()))[1:] != (1,):
        return y
    from sqltree.matching.conversion_warning import DataConversionWarning

    message = "A column-vector y was passed when a 1d array was expected; its one column is used"
    warn(DataConversionWarning(message))
    return only_column(y)
