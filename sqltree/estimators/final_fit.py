"""Fits the model that a command keeps, after any holdout or folds have judged its settings."""

import copy

from sqltree.analysis.folds.fitter import adopt_model
from sqltree.errors import each_warning_once
from sqltree.estimators.base import Estimator
from sqltree.estimators.boosting import GradientBoosting
from sqltree.parameters.catalog import EARLY_STOPPING_PARAMETERS, PARAMETERS


@each_warning_once()
def fit_on_all_rows(
    estimator: Estimator,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    groups: object = None,
    time: object = None,
    init_model: object = None,
) -> None:
    """Fit in place, as the model of a fold is fitted. `X` may be read twice.

    Early stopping by `time` learns nothing from the latest rows, so it only chooses the rounds.
    """
    fitted = copy.copy(estimator)._fit(
        X, y, sample_weight, groups=groups, time=time, init_model=init_model
    )
    if isinstance(fitted, GradientBoosting) and time is not None and _left_rows_out(fitted):
        defaults = {name: PARAMETERS[name].default for name in EARLY_STOPPING_PARAMETERS}
        added = len(fitted.train_loss_)  # `n_estimators_` also counts those of an `init_model`
        fitted.set_params(n_estimators=added, n_iter_no_change=None, **defaults)
        fitted.set_params(learning_rate=fitted.learning_rate_)
        fitted._fit(X, y, sample_weight, groups=groups, init_model=init_model)
    adopt_model(estimator, fitted)


def _left_rows_out(fitted: GradientBoosting) -> bool:
    """Early stopping does, unless `n_estimators="auto"` has made it refit."""
    return fitted.n_iter_no_change is not None and fitted.n_estimators != "auto"
