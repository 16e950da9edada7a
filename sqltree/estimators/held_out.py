"""Marks the rows that early stopping watches: a validation table, some groups, or the latest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from sqltree.analysis.folds.fitter import Fitter
from sqltree.analysis.folds.storing import Division, Folds, add_keys, write_folds
from sqltree.errors import InputError
from sqltree.estimators.inputs import TrainingData
from sqltree.estimators.validation import ValidationTable, stack_tables
from sqltree.model.model import ESTIMATOR_NAMES, Task
from sqltree.parameters.settings import WITHOUT_EARLY_STOPPING, BoostingSettings, Settings
from sqltree.sources import Source
from sqltree.sources.changes import refuse_changes
from sqltree.storage.locations import for_backend
from sqltree.training.keys import Problem

_TRAINING, _HELD_OUT = 0, 1


@contextmanager
def rows_to_fit(
    estimator: Fitter,
    settings: Settings,
    data: TrainingData,
    problem: Problem,
    table: ValidationTable | None,
    groups: object,
    time: object,
) -> Iterator[tuple[Source, Problem]]:
    """The source and the problem for an engine. Rows held out at random are drawn in the fit."""
    has_keys = groups is not None or time is not None
    if table is not None:
        name = ESTIMATOR_NAMES[estimator._method, estimator._task]
        table = replace(table, X=for_backend(table.X, estimator.backend))
        validation = table.open(data, problem, name)
        with refuse_changes(data.source), refuse_changes(validation.source):
            yield stack_tables(data, problem, validation)
    elif has_keys and isinstance(settings, BoostingSettings) and settings.stops_early:
        division = Division(settings.seed, [1 - settings.validation_fraction])
        source, division = add_keys(data.source, division, groups, time)
        with _set_aside(estimator, source, problem, division) as parts:
            training = replace(data, source=parts.open([_TRAINING]))
            validation = replace(data, source=parts.open([_HELD_OUT]))
            source, both = stack_tables(training, problem, validation)
            yield source, replace(both, held_out=None, set_aside=both.held_out)
    else:
        yield data.source, problem


@contextmanager
def _set_aside(
    estimator: Fitter, source: Source, problem: Problem, division: Division
) -> Iterator[Folds]:
    """Without times, a classifier holds out about the same share of each label."""
    timeless = replace(division, time=None, stratify=estimator._task is Task.CLASSIFICATION)
    with ExitStack() as stack:
        if division.time:
            parts = stack.enter_context(write_folds(estimator, source, problem, division))
            source = parts.open_all()
        # Where every row or group has the same last time, none is later than another.
        if not (division.time and all(parts.sizes)):
            parts = stack.enter_context(write_folds(estimator, source, problem, timeless))
        if not all(parts.sizes):
            things = "groups" if division.groups else "rows"
            raise InputError(
                f"there are too few {things} for early stopping to hold some out; move "
                f"validation_fraction toward 0.5, or {WITHOUT_EARLY_STOPPING}"
            )
        yield parts
