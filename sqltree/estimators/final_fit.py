"""Fits the model that a command keeps, after any holdout or folds have judged its settings."""

import copy

from sqltree.analysis.folds.fitter import adopt_model
from sqltree.errors import each_warning_once
from sqltree.estimators.base import Estimator
from sqltree.estimators.boosting import GradientBoosting
from sqltree.parameters.catalog import PARAMETERS

_EARLY_STOPPING = ("n_iter_no_change", "validation_fraction", "tol")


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
    adopt_model(estimator, fitted)
