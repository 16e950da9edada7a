"""Opens early stopping's validation table, and adds its rows to those of the training data."""

from dataclasses import dataclass, replace

import pyarrow as pa

from sqltree.errors import InputError, warn
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.inputs import TrainingData, open_training_data
from sqltree.matching.columns import ColumnsByName, is_numeric
from sqltree.matching.opening import with_names
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.model import Model, Target
from sqltree.sources import Source, open_source
from sqltree.sources.arrow_types import common_type
from sqltree.sources.memory import check_dense
from sqltree.sources.stacking import Part, stacked
from sqltree.training.keys import Problem, key_fields

_FLAG = "held_out"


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


def stack_tables(
    training: TrainingData, problem: Problem, validation: TrainingData
) -> tuple[Source, Problem]:
    """Both tables as one source, and the problem in terms of that source's columns."""
    roles, theirs = validation.roles, ColumnsByName(validation.source.fields)
    above: dict[str, str | float | None] = {}
    below: dict[str, str | float | None] = {}
    types: dict[str, pa.DataType] = {}
    for field in (*_inputs(problem), problem.target):
        if field is problem.target:
            other = theirs.find(roles.target, "in the validation table, target")
        else:
            role = "exposure" if field is problem.exposure else "feature"
            other = theirs.find(field.name, f"in the validation table, {role}")
        # No split tests a column that has no values in training.
        above[field.name], below[field.name] = field.name, None if field.is_untyped else other.name
        stored = pa.null() if field.is_untyped else validation.source.schema.field(other.name).type
        types[field.name] = common_type(training.source.schema.field(field.name).type, stored)
        if types[field.name] is None:
            raise InputError(
                f"column {other.name!r} is of type {other.type_name} in the validation table, but "
                f"{field.type_name} in training; convert it"
            )

    taken = {field.name.casefold() for field in key_fields(problem).values()}
    flag, weight = _unused(_FLAG, taken), training.roles.weight
    above[flag], below[flag], types[flag] = 0.0, 1.0, pa.float64()
    if weight or roles.weight:
        weight = weight or _unused("weight", taken)
        if roles.weight and not is_numeric(theirs.find(roles.weight, "sample_weight_val")):
            raise InputError("sample_weight_val must hold numbers")
        above[weight], below[weight] = training.roles.weight or 1.0, roles.weight or 1.0
        types[weight] = pa.float64()
    parts = [Part(training.source, above), Part(validation.source, below)]
    source = stacked(parts, pa.schema(types), "the training data and the validation table")
    source = source.with_text(problem.categorical)

    fields = {f.name: f if f.kind else Field(f.name, Kind.FLOAT, "null") for f in source.fields}
    columns = [fields[field.name] for field in problem.columns]
    return source, replace(
        problem,
        features=(*columns, *problem.features[len(columns) :]),
        target=fields[problem.target.name],
        weight=fields[weight] if weight else None,
        held_out=fields[flag],
        exposure=problem.exposure and fields[problem.exposure.name],
    )


def _inputs(problem: Problem) -> list[Field]:
    return [*problem.columns, *filter(None, [problem.exposure])]


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name
