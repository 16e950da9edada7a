"""Opens the arguments `X`, `y` and `sample_weight` as one source whose columns have names.

Where scikit-learn has a set phrase for a mistake, the message contains it: callers match on those.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqltree.analysis.evaluation.totals import Labels
from sqltree.engines.resources import Resources
from sqltree.errors import InputError, listing, warn
from sqltree.estimators.columns import ColumnChoice, ColumnsByName, Roles, is_numeric
from sqltree.matching.empty_columns import warning_of_empty_columns
from sqltree.matching.scales import check_scales
from sqltree.model.columns import Field, Kind
from sqltree.model.importers.booleans import with_booleans
from sqltree.model.matching import is_compatible, name_matcher, spelt_as
from sqltree.model.model import Model
from sqltree.sources import ArrowTable, Source, open_source, with_column
from sqltree.sources.memory import check_dense, only_column
from sqltree.sources.spooling import read_once
from sqltree.training.keys import Problem


@dataclass(frozen=True)
class TrainingData:
    source: Source
    roles: Roles
    choice: ColumnChoice
    """With the names spelt as in the source."""
    array_width: int | None
    """The number of columns in `X`, if they came without names."""

    def problem(self, *, is_classifier: bool) -> Problem:
        fields, declared = self.source.fields, self.source.declared.categorical
        return self.choice.problem(fields, self.roles, declared, is_classifier=is_classifier)


def open_training_data(
    X: object, y: object, sample_weight: object, choice: ColumnChoice
) -> TrainingData:
    if y is None:
        raise InputError(
            "fit requires y to be passed, but the target y is None; "
            "pass the name of the target column, or an array of targets"
        )
    check_dense(X)
    source, wanted = choice.open(X, y, sample_weight), choice.wanted(y, sample_weight)
    width = len(source.fields) if isinstance(source, ArrowTable) and source.positional else None
    match = name_matcher(source.schema.names)
    choice = choice.spelt_by(match)
    asked_for = {*map(match, wanted), *choice.exclude, *choice.paired}
    source = source.without(source.declared.index - asked_for).with_text(choice.categorical)
    source, target = _column(source, y, "y", wanted)
    weight = None
    if sample_weight is not None:
        source, weight = _column(source, sample_weight, "sample_weight", wanted)
    roles = Roles(
        match(target), weight and match(weight), isinstance(y, str), isinstance(sample_weight, str)
    )
    return TrainingData(source, roles, choice, width)


@contextmanager
def opened_once(
    data: object, roles: Sequence[str | None], parameters: Mapping[str, object]
) -> Iterator[Source]:
    """Training data for a caller who passes it to several readers, such as a command.

    A CSV file's types are then found once, and all the readers of a database get the same rows.
    `roles` are the columns that are needed and are not features, starting with the target.
    """
    choice = ColumnChoice.parse(
        *map(parameters.get, ("features", "exclude", "categorical_features"))
    )
    resources = Resources.parse(*map(parameters.get, ("memory_limit", "threads", "temp_directory")))
    named = [each for each in (*roles, parameters.get("exposure")) if isinstance(each, str)]
    source = choice.open(data, *named)
    resources.impose_on(source)
    if source.is_repeatable:
        yield source
        return
    columns = ColumnsByName(source.fields)
    columns.get(named[0], "target")  # a misspelling shows before the rows are read
    match = name_matcher(source.schema.names)
    choice = choice.spelt_by(match)
    needed = {*(choice.features or source.schema.names)} - {*choice.exclude} | {*map(match, named)}
    source = source.with_text(choice.categorical)
    with resources.scratch_directory() as directory:
        names = [f.name for f in source.fields if f.name in needed and (f.kind or f.is_untyped)]
        yield read_once(source, names or source.schema.names[:1], Path(directory))


def open_scoring_data(
    X: object,
    model: Model,
    array_width: int | None,
    wanted: Collection[str] = (),
    copied: Collection[str] = (),
) -> tuple[Source, Model]:
    """The rows, and the model with its columns in the letter case that the rows have.

    `array_width` is that of the array on which the model was fitted, if it is known. `wanted` and
    `copied` are as in `open_source`.
    """
    check_dense(X)
    used = [model.features[index].name for index in model.used_columns]
    source = open_source(X, [*wanted, *used], model, copied=copied)
    source = with_names(source, model, array_width)
    model = spelt_as(model, source.schema.names)
    if model.imported_from:
        model = with_booleans(model, {f.name for f in source.fields if f.kind is Kind.BOOLEAN})
    # A source that is already open is a part of the training data, such as a fold.
    if isinstance(X, Source):
        return source, model
    return check_scales(warning_of_empty_columns(source, model), model), model


def only_record(table: object, model: Model, array_width: int | None) -> Mapping[str, object]:
    """The row of a frame, table or array that has just one."""
    source, _ = open_scoring_data(table, model, array_width)
    if source.rows != 1:
        raise InputError(f"expected one row, but the table has {source.rows:,}")
    usable = [field.name for field in source.fields if field.kind or field.is_untyped]
    record: Mapping[str, object] = source.batches(usable).read_all().to_pylist()[0]
    return record


def with_names(source: Source, model: Model, array_width: int | None) -> Source:
    """Give the columns of an array the names of the model's."""
    if not isinstance(source, ArrowTable) or not source.positional:
        return source
    if len(source.fields) == array_width:
        return source
    names = [feature.name for feature in model.inputs]
    if len(source.fields) != len(names):
        raise InputError(
            f"X has {len(source.fields)} features, but {model.estimator} is expecting "
            f"{array_width or len(names)} features as input"
            + ("" if array_width else f": {listing(names)}")
        )
    if names != source.schema.names and set(names) == set(source.schema.names):
        raise InputError(
            f"the model's features are {listing(names)}, so an array's columns could be meant in "
            f"either order; pass a table with named columns"
        )
    return open_source(source.table.rename_columns(names), model=model)


def open_evaluation_data(
    X: object,
    y: object,
    sample_weight: object,
    model: Model,
    array_width: int | None,
    others: Collection[object] = (),
) -> tuple[Source, Model, Labels]:
    """As `open_scoring_data`, and the columns that hold the true targets and the weights."""
    if y is None and (y := model.target.name) is None:
        raise InputError(
            "y is None, and the model was fitted on an array of targets, so it knows no column; "
            "pass the name of the target column, or an array of targets"
        )
    named = [argument for argument in (y, sample_weight, *others) if isinstance(argument, str)]
    source, model = open_scoring_data(X, model, array_width, named)
    used = [model.features[index].name for index in model.used_columns]
    # An array must not take the name of a feature that the data lacks.
    reserved = ColumnChoice(tuple(used), exclude=(), categorical=())
    data = open_training_data(source, y, sample_weight, reserved)
    columns, roles = ColumnsByName(data.source.fields), data.roles
    weight = None if roles.weight is None else columns.get(roles.weight, "sample_weight")
    if weight and not (weight.is_untyped or is_numeric(weight)):
        raise InputError(f"sample_weight is of type {weight.type_name}; weights must be numbers")
    labels = Labels(columns.get(roles.target, "target"), weight, roles.target_is_named)
    _check_target(labels, model)
    return data.source, model, labels


def key_column(source: Source, argument: object, role: str) -> tuple[Source, Field]:
    """The column by which rows are grouped or ordered, given by its name or as an array."""
    source, name = _column(source, argument, role, ())
    field = ColumnsByName(source.fields).find(name, role)
    subject = f"{role} {field.name!r}" if isinstance(argument, str) else role
    if field.is_untyped:
        raise InputError(f"{subject} has no values: there are no rows, or it is missing in all")
    if field.kind is None:
        raise InputError(f"{subject} is of type {field.type_name}; cast it to text or to a number")
    return source, field


def _check_target(labels: Labels, model: Model) -> None:
    target, trained = labels.target, model.target.kind
    if target.is_untyped:
        raise InputError(
            f"{labels.subject} has no values: there are no rows, or it is missing in all"
        )
    if not (is_compatible(trained, target.kind) if model.is_classifier else is_numeric(target)):
        wanted = "numbers" if trained.is_number else f"{trained} labels"
        raise InputError(
            f"{labels.subject} is of type {target.type_name}, but the model predicts {wanted}; "
            "convert it, or name another column"
        )


def _column(
    source: Source, argument: object, role: str, reserved: Collection[str]
) -> tuple[Source, str]:
    """The source and the column's name. An argument that is an array is added as a new column."""
    if isinstance(argument, str):
        return source, str(argument)
    taken = {name.lower() for name in (*source.schema.names, *reserved)}
    name = role
    while name in taken:
        name += "_"
    return with_column(source, name, _flattened(argument) if role == "y" else argument, role), name


def _flattened(y: Any) -> object:
    """A frame or 2-D array of one column stands for that column."""
    if tuple(getattr(y, "shape", ()))[1:] != (1,):
        return y
    from sqltree.estimators.sklearn_exceptions import DataConversionWarning

    message = "A column-vector y was passed when a 1d array was expected; its one column is used"
    warn(DataConversionWarning(message))
    return only_column(y)
