"""From a model file to a fitted estimator."""

import os

from sqltree.errors import InputError, suggest
from sqltree.estimators.kinds import ESTIMATORS, AnyEstimator
from sqltree.estimators.stored import restored_parameters
from sqltree.model import format as model_format
from sqltree.model.model import Model

_ESTIMATORS = {estimator.__name__: estimator for estimator in ESTIMATORS.values()}


def load(path: str | os.PathLike[str]) -> AnyEstimator:
    """The fitted estimator that `save` wrote to this file."""
    model = model_format.load(path)
    try:
        return estimator_of(model)
    except InputError as error:
        raise InputError(
            f"model file {os.fspath(path)!r} is damaged, or from a newer sqltree: {error}"
        ) from None


def estimator_of(model: Model) -> AnyEstimator:
    """The fitted estimator that holds this model, with the parameters that would fit it again."""
    if model.estimator not in _ESTIMATORS:
        raise InputError(
            f"estimator {model.estimator!r} is not known; {suggest(model.estimator, _ESTIMATORS)}"
        )
    estimator = _ESTIMATORS[model.estimator]()
    estimator.set_params(**restored_parameters(model, estimator._settings_type))
    estimator._adopt(model)
    return estimator
