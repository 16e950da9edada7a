"""Scores a model on rows that it was not fitted on, by a holdout or by cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from statistics import fmean
from typing import Any

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.folds.fitter import Fitter, adopt_model
from sqltree.analysis.folds.splitting import Scheme, split_rows
from sqltree.analysis.json_values import as_json
from sqltree.analysis.metrics.diagnostics import warn_of_overfitting
from sqltree.analysis.metrics.evaluate import evaluate
from sqltree.analysis.metrics.evaluation import Evaluation
from sqltree.analysis.metrics.tables import TITLES, metrics_of, subject_note, weighting
from sqltree.display.phrases import number_text
from sqltree.display.tables import plain_table
from sqltree.errors import InputError, each_warning_once
from sqltree.model.model import Holdout

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class CrossValidation:
    """The result of `sqltree.cross_validate`. `print` shows each metric's mean and spread.

    Attributes:
        folds: For each fold, the `Evaluation` of the model that was fitted on the others.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeRegressor()
        >>> result = sqltree.cross_validate(tree, [[1], [2]] * 20, [10, 20] * 20, folds=2)
        >>> result.rows, result.mean["rmse"]
        (40, 0.0)
    """

    folds: tuple[Evaluation, ...]

    @property
    def rows(self) -> int:
        """The number of rows in all the folds."""
        return sum(fold.rows for fold in self.folds)

    @property
    def label(self) -> Any:
        """The class of interest, which AUC, precision and recall are about, or None."""
        return self.folds[0].label

    @property
    def scores(self) -> tuple[float, ...]:
        """Each fold's accuracy or R²."""
        return tuple(fold.score for fold in self.folds)

    @property
    def score(self) -> float:
        """The mean accuracy or R² over the folds."""
        return fmean(self.scores)

    @property
    def mean(self) -> dict[str, float]:
        """Each metric's mean over the folds."""
        return {name: fmean(values) for name, values in self._by_metric().items()}

    @property
    def std(self) -> dict[str, float]:
        """Each metric's standard deviation over the folds, as NumPy's `std`."""
        return {name: _deviation(values) for name, values in self._by_metric().items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the summary and each fold as JSON values. An undefined metric is None."""
        summary = {"rows": self.rows, "score": self.score, "mean": self.mean, "std": self.std}
        if self.label is not None:
            summary["label"] = self.label
        return {**as_json(summary), "folds": [fold.to_dict() for fold in self.folds]}

    def __str__(self) -> str:
        mean, std = self.mean, self.std
        baseline = CrossValidation(tuple(fold.baseline or fold for fold in self.folds)).mean
        rows = [
            [TITLES[name], *map(number_text, (mean[name], std[name], baseline[name]))]
            for name in mean
        ]
        heading = (
            f"{len(self.folds)} folds of {self.rows:,} rows in all, {weighting(self.folds[0])}"
        )
        table = plain_table([["", "mean", "std", "constant"], *rows])
        return f"{heading}\n{table}\n{subject_note(self.folds[0])}"

    def _by_metric(self) -> dict[str, list[float]]:
        names = metrics_of(self.folds[0])
        return {name: [getattr(fold, name) for fold in self.folds] for name in names}


@each_warning_once()
def holdout(
    estimator: Fitter,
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
    scheme = Scheme(random_state, groups, stratify, time)
    return hold_out(estimator, X, y, sample_weight, scheme, fraction)[0]


@each_warning_once()
def cross_validate(
    estimator: Fitter,
    X: object,
    y: object,
    *,
    folds: int = DEFAULT_FOLDS,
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
    scheme = Scheme(random_state, groups, stratify, time)
    return validate_on_folds(estimator, X, y, sample_weight, scheme, folds)[0]


def hold_out(
    estimator: Fitter,
    X: object,
    y: object,
    sample_weight: object,
    scheme: Scheme,
    fraction: float,
    rival: Fitter | None = None,
) -> tuple[Evaluation, Evaluation | None]:
    """As `holdout`. A `rival`, which is fitted already, is evaluated on the same rows."""
    check_fraction(fraction)
    # The held-out rows are the first of two parts, but by time they are the last.
    ends = [float(fraction) if scheme.time is None else 1 - float(fraction)]
    with split_rows(estimator, X, y, sample_weight, scheme, ends, _read_by(rival)) as split:
        fitted, rows = next(split.fit_each(estimator))
        own = evaluate(fitted._analysis, *rows)
        theirs = evaluate_rival(rival, rows, own, fitted._analysis) if rival else None
    warn_of_overfitting([(fitted.model_, own)])
    by = split.division
    record = Holdout(float(fraction), by.seed, by.stratify, by.groups, by.time)
    fitted.model_ = replace(fitted.model_, holdout=record)
    adopt_model(estimator, fitted)
    return own, theirs


def validate_on_folds(
    estimator: Fitter,
    X: object,
    y: object,
    sample_weight: object,
    scheme: Scheme,
    folds: int,
    rival: Fitter | None = None,
) -> tuple[CrossValidation, CrossValidation | None]:
    """As `cross_validate`, and with a `rival` as `hold_out`."""
    results, theirs, ends = [], [], scheme.equal_ends(folds)
    with split_rows(estimator, X, y, sample_weight, scheme, ends, _read_by(rival)) as split:
        for fitted, rows in split.fit_each(estimator):
            own = evaluate(fitted._analysis, *rows)
            results.append((fitted.model_, own))
            if rival:
                theirs.append(evaluate_rival(rival, rows, own, fitted._analysis))
    warn_of_overfitting(results)
    ours = CrossValidation(tuple(evaluation for _, evaluation in results))
    return ours, CrossValidation(tuple(theirs)) if rival else None


def evaluate_rival(
    rival: Fitter, rows: tuple[object, object, object], own: Evaluation, context: AnalysisContext
) -> Evaluation:
    """Another model's metrics, about the same class as `own`, in the same engine.

    `rows` are the arguments `X`, `y` and `sample_weight` that gave `own` in this `context`.
    """
    theirs = replace(context, model=rival._analysis.model)
    try:
        return evaluate(theirs, *rows, label=own.label, threshold=own.threshold)
    except InputError as error:
        raise InputError(f"cannot evaluate the model to compare with: {error}") from None


def _read_by(rival: Fitter | None) -> list[str]:
    if rival is None:
        return []
    return [rival.model_.features[index].name for index in rival.model_.used_columns]


def check_fraction(fraction: object, name: str = "fraction") -> None:
    if not isinstance(fraction, Real) or not 0 < float(fraction) < 1:
        raise InputError(
            f"{name} must be a share of the rows above 0 and below 1, such as 0.2; got {fraction!r}"
        )


def _deviation(values: Sequence[float]) -> float:
    """The standard deviation. `statistics.pstdev` fails on NaN, which an undefined metric is."""
    return math.dist(values, [fmean(values)] * len(values)) / math.sqrt(len(values))
