"""Finds the estimator for a method and a task, and rebuilds one from a model file."""

import os
from collections.abc import Mapping
from typing import TypeAlias, get_args

from sqltree.errors import InputError, listing
from sqltree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from sqltree.estimators.forests import RandomForestClassifier, RandomForestRegressor
from sqltree.estimators.ordinals import order_values
from sqltree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from sqltree.model.columns import Kind
from sqltree.model.model import Method, Model, Task
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.settings import Settings, parse_settings
from sqltree.storage.model_files import load_model

AnyEstimator: TypeAlias = (
    DecisionTreeClassifier
    | DecisionTreeRegressor
    | RandomForestClassifier
    | RandomForestRegressor
    | GradientBoostingClassifier
    | GradientBoostingRegressor
)
_ESTIMATORS: tuple[type[AnyEstimator], ...] = get_args(AnyEstimator)


def load(path: str | os.PathLike[str]) -> AnyEstimator:
    """Read a model file, and return the fitted estimator.

    The file is JSON and is checked in full. Reading it runs no code.

    Args:
        path: A file that an estimator's `save` or the command `sqltree train` wrote. It may
            be a URL, or a `sqltree.source` that gives the credentials for one.

    Example:
        >>> import sqltree
        >>> sqltree.DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"]).save("model.json")
        >>> sqltree.load("model.json").predict([[2]]).tolist()
        ['yes']
    """
    model = load_model(path)
    try:
        return estimator_of(model)
    except InputError as error:
        raise InputError(
            f"model file {os.fspath(path)!r} is damaged, or from a newer sqltree: {error}"
        ) from None


def estimator_for(method: Method, task: Task) -> AnyEstimator:
    """A new estimator with the default parameters."""
    return next(cls for cls in _ESTIMATORS if cls._method is method and cls._task is task)()


def estimator_of(model: Model) -> AnyEstimator:
    """The fitted estimator that holds this model, with the parameters that would fit it again."""
    estimator = estimator_for(model.method, model.task)
    known = (name for name in estimator.get_params() if PARAMETERS[name].saved)
    if unknown := sorted(model.parameters.keys() - known):
        raise InputError(f"it has unknown parameters: {listing(unknown)}")
    saved = {
        name: PARAMETERS[name].from_json(value, model.target)
        for name, value in model.parameters.items()
    }
    settings = parse_settings(model.method, model.task, saved)
    saved |= dict.fromkeys(model.automatic, "auto")
    _check_names_and_values(model, settings)
    # Strings are categorical without being named.
    declared = [
        each.name for each in model.columns if each.categorical and each.kind is not Kind.STRING
    ]
    names = [column.name for column in model.columns]
    estimator.set_params(**saved, features=names, categorical_features=declared or None)
    estimator.model_ = model
    return estimator


def _check_names_and_values(model: Model, settings: Settings) -> None:
    """Check the parameters that only the columns can tell right from wrong."""
    kinds = {column.name: column.kind for column in model.columns}
    orders, directions = settings.ordinal_features or {}, settings.monotonic_cst or {}
    if not isinstance(directions, Mapping):
        raise InputError(f"its monotonic_cst must be by name; got {directions!r}")
    dates = () if isinstance(settings.date_parts, bool | str) else settings.date_parts
    if unknown := [name for name in (*orders, *directions, *dates) if name not in kinds]:
        raise InputError(f"its parameters name columns that it lacks: {listing(unknown)}")
    for name, order in orders.items():
        order_values(name, kinds[name], order)
