"""Opens the arguments `X`, `y` and `sample_weight` as one source whose columns have names.

Where scikit-learn has a set phrase for a mistake, the message contains it: callers match on those.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sqltree.engines.resources import Resources
from sqltree.errors import InputError
from sqltree.estimators.columns import ColumnChoice
from sqltree.matching.arguments import with_roles
from sqltree.matching.columns import ColumnsByName, Roles
from sqltree.matching.opening import with_names
from sqltree.model.matching import name_matcher
from sqltree.model.model import Model
from sqltree.sources import Source
from sqltree.sources.memory import check_dense
from sqltree.sources.spooling import read_once
from sqltree.storage.locations import for_backend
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
    model = choice.init_model
    if model and any(column.name not in source.schema.names for column in model.inputs):
        source = with_names(source, model, None)  # an array's columns are the model's, in order
    width = len(source.fields) if source.positional else None
    match = name_matcher(source.schema.names)
    choice = choice.spelt_by(match)
    asked_for = {*map(match, wanted), *choice.exclude, *choice.paired}
    source = source.without(source.declared.index - asked_for).with_text(choice.categorical)
    source, roles = with_roles(source, y, sample_weight, wanted)
    return TrainingData(source, roles, choice, width)


@contextmanager
def opened_once(
    data: object,
    roles: Sequence[str | None],
    parameters: Mapping[str, object],
    init_model: Model | None = None,
) -> Iterator[Source]:
    """Training data for a caller who passes it to several readers, such as a command.

    A CSV file's types are then found once, and all the readers of a database get the same rows.
    `roles` are the columns that are needed and are not features, starting with the target.
    """
    get = parameters.get
    choice = ColumnChoice.parse(get("features"), get("exclude"), get("categorical_features"))
    choice = replace(choice, init_model=init_model)
    resources = Resources.parse(get("memory_limit"), get("threads"), get("temp_directory"))
    named = [each for each in (*roles, get("exposure")) if isinstance(each, str)]
    source = choice.open(for_backend(data, get("backend", "auto")), *named)
    resources.impose_on(source)
    if source.is_repeatable:
        yield source
        return
    columns = ColumnsByName(source.fields)
    columns.get(named[0], "target")  # a misspelling shows before the rows are read
    match = name_matcher(source.schema.names)
    choice = choice.spelt_by(match)
    needed = set(choice.features or source.schema.names) - set(choice.exclude)
    needed.update(map(match, named))
    source = source.with_text(choice.categorical)
    with resources.scratch_directory() as directory:
        usable = [field.name for field in source.fields if field.kind or field.is_untyped]
        names = [name for name in usable if name in needed]
        yield read_once(source, names or source.schema.names[:1], Path(directory))
