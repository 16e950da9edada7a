"""Scores a model on rows that it was not fitted on: holdouts, cross-validation, choosing alpha.

The engine reads the data once, and writes each fold to scratch Parquet files. Every fit and
evaluation after that is an ordinary one, on some of those files.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sqltree.analysis.diagnostics import warn_of_overfitting
from sqltree.analysis.evaluation.result import AlphaChoice, CrossValidation, Evaluation
from sqltree.analysis.folds.pruning_curve import PruningCurve, candidate_alphas
from sqltree.engines.folds import MIN_ROWS
from sqltree.errors import InputError, each_warning_once
from sqltree.estimators.base import Classifier, Estimator
from sqltree.estimators.boosting import GradientBoosting
from sqltree.estimators.trees import DecisionTree
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.values import is_whole

if TYPE_CHECKING:
    from sqltree.analysis.folds.files import Division, FoldFiles
    from sqltree.estimators.inputs import TrainingData
    from sqltree.sources import Source

_Rows: TypeAlias = tuple["Source", str, str | None]
"""The arguments `X`, `y` and `sample_weight`."""

MAX_FOLDS = 100
_EARLY_STOPPING = ("n_iter_no_change", "validation_fraction", "tol")
_TIED = 1e-9  # engines' sums of doubles differ in the last bits


@each_warning_once()
def holdout(
    estimator: Estimator,
    X: object,
    y: object,
    *,
    fraction: float = 0.2,
    sample_weight: object = None,
    random_state: int = 0,
    groups: object = None,
    stratify: bool = False,
    time: object = None,
) -> Evaluation:
    """Hold out some rows, fit the estimator on the rest, and evaluate it on those held out.

    Args:
        estimator: One of sqltree's estimators. It is fitted in place, unless the call fails.
        X: The rows, in any form that `fit` takes.
        y: The name of the target column or, if `X` is in memory, an array of targets.
        fraction: The chance that a row is held out.
        sample_weight: The weight of each row, given in the same way as `y`.
        random_state: The seed. A row's place depends on it and on the row's values, not its order.
        groups: A column, or an array, whose rows stay together if they have the same value.
            The column is no feature, unless `features` names it.
        stratify: Whether to give each part the same share of each label.
        time: A column, or an array, of dates or numbers. The latest rows are then held out.

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"grade": [1, 2] * 50, "bad": ["no", "yes"] * 50})
        >>> sqltree.holdout(sqltree.DecisionTreeClassifier(), loans, "bad").accuracy
        1.0
    """
    check_fraction(fraction)
    scheme = _Scheme(random_state, groups, stratify, time)
    ends = [float(fraction) if time is None else 1 - float(fraction)]
    with _split(estimator, X, y, sample_weight, scheme, ends) as split:
        fitted, rows = next(split.fits(estimator))
        evaluation = fitted.evaluate(*rows)
    _adopt(estimator, fitted)
    return evaluation


@each_warning_once()
def cross_validate(
    estimator: Estimator,
    X: object,
    y: object,
    *,
    folds: int = 5,
    sample_weight: object = None,
    random_state: int = 0,
    groups: object = None,
    stratify: bool = False,
    time: object = None,
) -> CrossValidation:
    """Divide the rows into folds, and evaluate on each fold a model fitted on the others.

    Args:
        estimator: One of sqltree's estimators. It is left as it was.
        X: The rows, in any form that `fit` takes.
        y: The name of the target column or, if `X` is in memory, an array of targets.
        folds: The number of folds, from 2 to 100.
        sample_weight: The weight of each row, given in the same way as `y`.
        random_state: The seed. A row's place depends on it and on the row's values, not its order.
        groups: A column, or an array, whose rows stay together if they have the same value.
            The column is no feature, unless `features` names it.
        stratify: Whether to give each part the same share of each label.
        time: A column, or an array, of dates or numbers. Each fold then follows all
            the rows that its model is fitted on.

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"grade": [1, 2] * 50, "bad": ["no", "yes"] * 50})
        >>> sqltree.cross_validate(sqltree.DecisionTreeClassifier(), loans, "bad", folds=2).scores
        (1.0, 1.0)
    """
    scheme = _Scheme(random_state, groups, stratify, time)
    with _split(estimator, X, y, sample_weight, scheme, scheme.equal_ends(folds)) as split:
        results = [(m.model_, m._analysis.evaluate(*rows)) for m, rows in split.fits(estimator)]
    warn_of_overfitting(results)
    return CrossValidation(tuple(evaluation for _, evaluation in results))


@each_warning_once()
def choose_ccp_alpha(
    estimator: DecisionTree,
    X: object,
    y: object,
    *,
    folds: int = 5,
    sample_weight: object = None,
    random_state: int = 0,
    groups: object = None,
    stratify: bool = False,
    time: object = None,
) -> AlphaChoice:
    """Find the `ccp_alpha` that scores best on held-out folds. Of alphas that tie, the greatest.

    The score is R², or for a classifier the Brier skill of its probabilities. Only one tree is
    grown for each fold, since pruning it gives the tree of every alpha.

    Args:
        estimator: A `DecisionTreeClassifier` or `DecisionTreeRegressor`. It is left as it was.
        X: The rows, in any form that `fit` takes.
        y: The name of the target column or, if `X` is in memory, an array of targets.
        folds: The number of folds, from 2 to 100.
        sample_weight: The weight of each row, given in the same way as `y`.
        random_state: The seed. A row's place depends on it and on the row's values, not its order.
        groups: A column, or an array, whose rows stay together if they have the same value.
            The column is no feature, unless `features` names it.
        stratify: Whether to give each part the same share of each label.
        time: A column, or an array, of dates or numbers. Each fold then follows all
            the rows that its model is fitted on.

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"grade": [1, 2] * 50, "bad": ["no", "yes"] * 50})
        >>> tree = sqltree.DecisionTreeClassifier()
        >>> choice = sqltree.choose_ccp_alpha(tree, loans, "bad", folds=2)
        >>> tree.set_params(ccp_alpha=choice.alpha).fit(loans, "bad").get_n_leaves()
        2
    """
    if not isinstance(estimator, DecisionTree):
        raise InputError(f"estimator must be one of sqltree's single trees; got {estimator!r}")
    scheme = _Scheme(random_state, groups, stratify, time)
    with _split(estimator, X, y, sample_weight, scheme, scheme.equal_ends(folds)) as split:
        unpruned = copy.copy(estimator).set_params(ccp_alpha=0.0)
        curves = [PruningCurve(m._totals(*rows)) for m, rows in split.fits(unpruned)]
    alphas = candidate_alphas(curves)
    scores = np.array([curve.at(alphas) for curve in curves])
    means = scores.mean(axis=0)
    best = np.flatnonzero(np.isclose(means, means.max(), rtol=0, atol=_TIED))[-1]
    return AlphaChoice(
        alpha=float(alphas[best]),
        metric="brier_skill" if isinstance(estimator, Classifier) else "r2",
        alphas=tuple(alphas.tolist()),
        scores=tuple(means.tolist()),
        stds=tuple(scores.std(axis=0).tolist()),
        leaves=tuple(np.mean([curve.leaves_at(alphas) for curve in curves], axis=0).tolist()),
    )


@each_warning_once()
def fit_on_all_rows(
    estimator: Estimator,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    groups: object = None,
    time: object = None,
) -> None:
    """Fit in place, as the model of a fold is fitted. `X` may be read twice.

    Early stopping by `time` learns nothing from the latest rows, so it only chooses the rounds.
    """
    fitted = copy.copy(estimator)._fit(X, y, sample_weight, groups=groups, time=time)
    if time is not None and isinstance(fitted, GradientBoosting) and fitted.n_iter_no_change:
        defaults = {name: PARAMETERS[name].default for name in _EARLY_STOPPING}
        fitted.set_params(n_estimators=fitted.n_estimators_, **defaults)
        fitted._fit(X, y, sample_weight, groups=groups)
    _adopt(estimator, fitted)


def _adopt(estimator: Estimator, fitted: Estimator) -> None:
    """Give the estimator what its copy learnt, and leave its parameters as they are."""
    estimator.model_, estimator._array_width = fitted.model_, fitted._array_width


@dataclass(frozen=True)
class _Scheme:
    """The arguments that say how to divide the rows."""

    seed: Any
    groups: object
    stratify: object
    time: object

    def check(self, estimator: Estimator) -> None:
        if not is_whole(self.seed):
            raise InputError(f"random_state must be a whole number; got {self.seed!r}")
        if not isinstance(self.stratify, bool | np.bool_):
            raise InputError(
                "stratify must be True, which stratifies by the target, or False; "
                f"got a value of type {type(self.stratify).__name__}"
            )
        if self.stratify and not isinstance(estimator, Classifier):
            raise InputError("stratify keeps each label's share, so it is only for a classifier")
        if self.stratify and self.time is not None:
            raise InputError("stratify cannot go with time, which alone decides a row's place")

    def equal_ends(self, folds: object) -> list[float]:
        """With `time` there is one part more, since the first has nothing to be fitted on."""
        if not is_whole(folds) or not 2 <= int(folds) <= MAX_FOLDS:
            raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS}; got {folds!r}")
        parts = int(folds) + (self.time is not None)
        return [part / parts for part in range(1, parts)]


@dataclass(frozen=True)
class _Folds:
    """The rows of a table, divided among scratch files."""

    data: "TrainingData"
    features: Sequence[str]
    division: "Division"
    files: "FoldFiles"

    def fits(self, estimator: Estimator) -> Iterator[tuple[Estimator, _Rows]]:
        """For each fold, a model of the others or of the earlier ones, and the fold's own rows."""
        roles, folds = self.data.roles, range(len(self.files.paths))
        in_time = self.division.time is not None
        for fold in folds[1:] if in_time else folds:
            others = folds[:fold] if in_time else [other for other in folds if other != fold]
            rows = self.files.open([fold]), roles.target, roles.weight
            yield self._fit(estimator, self.files.open(others)), rows

    def _fit(self, estimator: Estimator, source: "Source") -> Estimator:
        """A copy of the estimator, fitted as if the caller had passed only those rows."""
        roles, groups, time = self.data.roles, self.division.groups, self.division.time
        # The files lack the columns that were left out, and have any arrays as columns.
        fitted = copy.copy(estimator).set_params(features=self.features, exclude=None)
        fitted._fit(source, roles.target, roles.weight, groups=groups, time=time)
        if not roles.target_is_named:
            fitted.model_ = replace(fitted.model_, target=replace(fitted.model_.target, name=None))
        if not roles.weight_is_named:
            fitted.model_ = replace(fitted.model_, weight_column=None)
        fitted._array_width = self.data.array_width
        return fitted


@contextmanager
def _split(
    estimator: Estimator,
    X: object,
    y: object,
    sample_weight: object,
    scheme: _Scheme,
    ends: Sequence[float],
) -> Iterator[_Folds]:
    """Write the folds. `ends` has the cumulative share of the rows at each fold but the last."""
    from sqltree.analysis.folds.files import Division, add_keys, write_folds

    if not isinstance(estimator, Estimator):
        raise InputError(f"estimator must be one of sqltree's; got {estimator!r}")
    scheme.check(estimator)
    _, data, problem = estimator._open_problem(X, y, sample_weight, scheme.groups)
    division = Division(int(scheme.seed), ends, stratify=bool(scheme.stratify))
    data, division = add_keys(data, division, scheme.groups, scheme.time)
    with write_folds(estimator, data.source, problem, division) as files:
        _check_sizes(files.sizes, division)
        yield _Folds(data, [field.name for field in problem.columns], division, files)


def check_fraction(fraction: object, name: str = "fraction") -> None:
    if not isinstance(fraction, Real) or not 0 < float(fraction) < 1:
        raise InputError(
            f"{name} must be a share of the rows above 0 and below 1, such as 0.2; got {fraction!r}"
        )


def _check_sizes(rows: Sequence[int], division: "Division") -> None:
    if min(rows) >= MIN_ROWS:
        return
    if division.time and division.groups:
        cause = "each group goes by its last time, and too few of those differ"
    elif division.time or division.groups:
        cause = f"there are too few {'times' if division.time else 'groups'}"
    else:
        cause = "there are too few rows"
    raise InputError(
        f"the {sum(rows):,} rows were divided into {len(rows)} parts, of which one got "
        f"{min(rows)}, and each needs {MIN_ROWS}; {cause}; "
        "use fewer folds, or a fraction nearer 0.5"
    )
