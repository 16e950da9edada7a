"""The arguments `X`, `y` and `sample_weight`, as one source whose columns have names."""

from collections.abc import Collection
from dataclasses import dataclass

from sqltree.backends.sources import ArrowTable, Source, open_source, with_column
from sqltree.errors import InputError, listing
from sqltree.estimators.columns import ColumnChoice, Roles
from sqltree.model.model import Model


@dataclass(frozen=True)
class TrainingData:
    source: Source
    roles: Roles
    array_width: int | None
    """The number of columns in `X`, if they came without names."""


def open_training_data(
    X: object, y: object, sample_weight: object, choice: ColumnChoice
) -> TrainingData:
    if y is None:
        raise InputError("y is None; pass the name of the target column, or an array of targets")
    named = [argument for argument in (y, sample_weight) if isinstance(argument, str)]
    wanted = {*named, *(choice.features or ()), *choice.categorical}
    source = open_source(X, wanted)
    width = len(source.fields) if isinstance(source, ArrowTable) and source.positional else None
    source, target = _column(source, y, "y", wanted)
    weight = None
    if sample_weight is not None:
        source, weight = _column(source, sample_weight, "sample_weight", wanted)
    return TrainingData(source, Roles(target, weight, isinstance(y, str)), width)


def open_scoring_data(X: object, model: Model, array_width: int | None) -> Source:
    """`array_width` is that of the array on which the model was fitted, if it is known."""
    source = open_source(X, [model.features[index].name for index in model.used_features])
    if not isinstance(source, ArrowTable) or not source.positional:
        return source
    if len(source.fields) == array_width:
        return source
    names = [feature.name for feature in model.features]
    if len(source.fields) != len(names):
        expected = f"{array_width:,}" if array_width else f"{len(names):,}: {listing(names)}"
        raise InputError(
            f"the array has {len(source.fields):,} columns, but the model was trained on {expected}"
        )
    if names != source.schema.names and set(names) == set(source.schema.names):
        raise InputError(
            f"the model's features are {listing(names)}, so an array's columns could be meant in "
            f"either order; pass a table with named columns"
        )
    return open_source(source.table.rename_columns(names))


def _column(
    source: Source, argument: object, role: str, reserved: Collection[str]
) -> tuple[Source, str]:
    """The column that an argument names, or else holds."""
    if isinstance(argument, str):
        return source, str(argument)
    taken = {name.lower() for name in (*source.schema.names, *reserved)}
    name = role
    while name in taken:
        name += "_"
    return with_column(source, name, argument, role), name
