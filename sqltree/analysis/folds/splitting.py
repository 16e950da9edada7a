"""Divides a fit's rows into folds, and fits a model for each on the rest.

The engine reads the data once, and stores each fold. Every fit and evaluation after that is an
ordinary one, on some of those folds.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sqltree.analysis.folds.fitter import Fitter, OpenedData, is_fitter
from sqltree.engines.folds import MIN_ROWS
from sqltree.errors import InputError
from sqltree.model.model import Task
from sqltree.parameters.values import is_whole

if TYPE_CHECKING:
    from sqltree.analysis.folds.storing import Division, Folds
    from sqltree.sources import Source

MAX_FOLDS = 100


@dataclass(frozen=True)
class Scheme:
    """The caller's arguments that say how to divide the rows, not yet checked."""

    seed: Any
    groups: object
    stratify: object
    time: object

    def check(self, task: Task) -> None:
        if not is_whole(self.seed):
            raise InputError(f"random_state must be a whole number; got {self.seed!r}")
        if not isinstance(self.stratify, bool | np.bool_):
            raise InputError(
                "stratify must be True, which stratifies by the target, or False; "
                f"got a value of type {type(self.stratify).__name__}"
            )
        if self.stratify and task is not Task.CLASSIFICATION:
            raise InputError("stratify keeps each label's share, so it is only for a classifier")
        if self.stratify and self.time is not None:
            raise InputError("stratify cannot go with time, which alone decides a row's place")

    def equal_ends(self, folds: object) -> list[float]:
        """The `ends` that give so many folds of one size."""
        if not is_whole(folds) or not 2 <= int(folds) <= MAX_FOLDS:
            raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS}; got {folds!r}")
        parts = int(folds)
        if self.time is not None:
            parts += 1  # the earliest rows have nothing before them to fit a model on
        return [part / parts for part in range(1, parts)]


class HeldOutRows(NamedTuple):
    """One fold, as the arguments of an evaluation."""

    X: "Source"
    y: str
    sample_weight: str | None


@dataclass(frozen=True)
class Split:
    """The rows of a table, divided among stored folds."""

    data: OpenedData
    features: Sequence[str]
    division: "Division"
    folds: "Folds"

    def fit_each(self, estimator: Fitter) -> Iterator[tuple[Fitter, HeldOutRows]]:
        """For each fold, a model of the others or of the earlier ones, and the fold's own rows."""
        roles = self.data.roles
        folds = range(len(self.folds.sizes))
        is_by_time = self.division.time is not None
        tested = folds[1:] if is_by_time else folds
        for fold in tested:
            others = folds[:fold] if is_by_time else [other for other in folds if other != fold]
            rows = HeldOutRows(self.folds.open([fold]), roles.target, roles.weight)
            yield self._fit_copy(estimator, self.folds.open(others)), rows

    def _fit_copy(self, estimator: Fitter, source: "Source") -> Fitter:
        """A copy of the estimator, fitted as if the caller had passed only those rows."""
        roles, division = self.data.roles, self.division
        # The folds lack the columns that were left out, and have any arrays as columns.
        fitted = copy.copy(estimator).set_params(features=self.features, exclude=None)
        fitted._fit(source, roles.target, roles.weight, groups=division.groups, time=division.time)
        if not roles.target_is_named:
            fitted.model_ = replace(fitted.model_, target=replace(fitted.model_.target, name=None))
        if not roles.weight_is_named:
            fitted.model_ = replace(fitted.model_, weight_column=None)
        fitted._array_width = self.data.array_width
        return fitted


@contextmanager
def split_rows(
    estimator: Fitter,
    X: object,
    y: object,
    sample_weight: object,
    scheme: Scheme,
    ends: Sequence[float],
    carried: Sequence[str] = (),
) -> Iterator[Split]:
    """Write the folds. `ends` has the cumulative share of the rows at each fold but the last.

    The folds also get the `carried` columns, which have no say in a row's place.
    """
    from sqltree.analysis.folds.storing import Division, add_keys, write_folds

    if not is_fitter(estimator):
        raise InputError(f"estimator must be one of sqltree's; got {estimator!r}")
    scheme.check(estimator._task)
    _, data, problem = estimator._open_problem(X, y, sample_weight, scheme.groups)
    division = Division(int(scheme.seed), ends, stratify=bool(scheme.stratify), carried=carried)
    source, division = add_keys(data.source, division, scheme.groups, scheme.time)
    with write_folds(estimator, source, problem, division) as folds:
        _check_sizes(folds.sizes, division)
        yield Split(data, [field.name for field in problem.columns], division, folds)


def _check_sizes(rows: Sequence[int], division: "Division") -> None:
    if min(rows) >= MIN_ROWS:
        return
    if division.time and division.groups:
        cause = "each group goes by its last time, and too few of those differ"
    elif division.time:
        cause = "there are too few times"
    elif division.groups:
        cause = "there are too few groups"
    else:
        cause = "there are too few rows"
    raise InputError(
        f"the {sum(rows):,} rows were divided into {len(rows)} parts, of which one got "
        f"{min(rows)}, and each needs {MIN_ROWS}; {cause}; "
        "use fewer folds, or a fraction nearer 0.5"
    )
