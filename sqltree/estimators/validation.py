"""Opens early stopping's validation table, and adds its rows to those of the training data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from sqltree.errors import InputError, warn
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.inputs import TrainingData, open_training_data
from sqltree.expr.names import unused_name
from sqltree.matching.columns import ColumnsByName, is_numeric
from sqltree.matching.opening import with_names
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.model import Model, Target
from sqltree.sources import Source, open_source
from sqltree.sources.arrow_types import common_type
from sqltree.sources.memory import check_dense
from sqltree.sources.stacking import Part, stack
from sqltree.training.keys import Problem, key_fields


@dataclass(frozen=True)
class ValidationTable:
    """The arguments `X_val`, `y_val` and `sample_weight_val`."""

    X: object
    y: object
    sample_weight: object

    def open(self, training: TrainingData, problem: Problem, estimator: str) -> TrainingData:
        """Its columns are read as a model of the training data would read them."""
        y, roles = self.y, training.roles
        if y is None and not roles.target_is_named:
            raise InputError("y_val is None; since y is an array, pass the targets of X_val too")
        y = roles.target if y is None else y
        features = tuple(Feature(field.name, field.usable_kind) for field in _inputs(problem))
        name = y if isinstance(y, str) else None
        model = Model(estimator, {}, Target(name, problem.target.usable_kind), features, trees=())
        choice = ColumnChoice(tuple(f.name for f in features), exclude=(), categorical=())
        try:
            check_dense(self.X)
            source = open_source(self.X, choice.wanted(y, self.sample_weight), model)
            source = with_names(source, model, training.array_width)
            opened = open_training_data(source, y, self.sample_weight, choice)
        except InputError as error:
            raise type(error)(f"in the validation table, {error}") from None
        names = {name.casefold() for name in source.schema.names}
        if roles.weight and self.sample_weight is None and roles.weight.casefold() in names:
            warn(
                f"the validation rows are unweighted, although column {roles.weight!r} weighs the "
                "training rows; to weigh them too, name it as sample_weight_val"
            )
        return opened


class _Column(NamedTuple):
    """A column of the stacked table. Each part gives it a column by name, a constant, or NULL."""

    in_training: str | float
    in_validation: str | float | None
    type: pa.DataType


def stack_tables(
    training: TrainingData, problem: Problem, validation: TrainingData
) -> tuple[Source, Problem]:
    """Both tables as one source, and the problem in terms of that source's columns."""
    theirs = ColumnsByName(validation.source.fields)
    columns: dict[str, _Column] = {}
    for field in _inputs(problem):
        role = "exposure" if field is problem.exposure else "feature"
        other = theirs.find(field.name, f"in the validation table, {role}")
        columns[field.name] = _stack_column(field, training.source, other, validation.source)
    other = theirs.find(validation.roles.target, "in the validation table, target")
    target = problem.target.name
    columns[target] = _stack_column(problem.target, training.source, other, validation.source)

    taken = [field.name for field in key_fields(problem).values()]
    flag = unused_name("held_out", taken)
    columns[flag] = _Column(0.0, 1.0, pa.float64())

    our_weight, their_weight = training.roles.weight, validation.roles.weight
    if their_weight and not is_numeric(theirs.find(their_weight, "sample_weight_val")):
        raise InputError("sample_weight_val must hold numbers")
    weight = None
    if our_weight or their_weight:
        weight = our_weight or unused_name("weight", taken)
        columns[weight] = _Column(our_weight or 1.0, their_weight or 1.0, pa.float64())

    parts = [
        Part(training.source, {name: each.in_training for name, each in columns.items()}),
        Part(validation.source, {name: each.in_validation for name, each in columns.items()}),
    ]
    schema = pa.schema({name: each.type for name, each in columns.items()})
    source = stack(parts, schema, "the training data and the validation table")
    source = source.with_text(problem.categorical)

    fields = {
        field.name: field if field.kind else Field(field.name, Kind.FLOAT, "null")
        for field in source.fields
    }
    features = [fields[field.name] for field in problem.columns]
    derived = problem.features[len(features) :]
    return source, replace(
        problem,
        features=(*features, *derived),
        target=fields[target],
        weight=fields[weight] if weight else None,
        held_out=fields[flag],
        exposure=fields[problem.exposure.name] if problem.exposure else None,
    )


def _stack_column(ours: Field, training: Source, theirs: Field, validation: Source) -> _Column:
    if ours.is_untyped:  # no split tests a column that has no values in training
        their_name, their_type = None, pa.null()
    else:
        their_name, their_type = theirs.name, validation.schema.field(theirs.name).type
    common = common_type(training.schema.field(ours.name).type, their_type)
    if common is None:
        raise InputError(
            f"column {theirs.name!r} is of type {theirs.type_name} in the validation table, but "
            f"{ours.type_name} in training; convert it"
        )
    return _Column(ours.name, their_name, common)


def _inputs(problem: Problem) -> list[Field]:
    return [*problem.columns, problem.exposure] if problem.exposure else [*problem.columns]
