"""The public functions that turn another library's fitted model into one of the estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from sqltree.errors import InputError
from sqltree.estimators.loading import AnyEstimator, estimator_for, estimator_of
from sqltree.model.classes import class_index, class_names
from sqltree.model.importers.booleans import with_booleans
from sqltree.model.importers.columns import Hints
from sqltree.model.importers.lightgbm import read_lightgbm
from sqltree.model.importers.sklearn import read_sklearn
from sqltree.model.importers.xgboost import read_xgboost
from sqltree.model.model import Model
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.declaration import Parameter
from sqltree.parameters.settings import parameters_to_json, parse_settings
from sqltree.parameters.values import Names, Nothing, Orders, Values
from sqltree.storage.model_files import local_copy


def from_lightgbm(
    x: object,
    *,
    feature_names: Sequence[str] | None = None,
    categories: Mapping[str, Sequence[object]] | None = None,
    booleans: Sequence[str] | None = None,
    pos_label: object = None,
) -> AnyEstimator:
    """Import a LightGBM model, and return a fitted estimator that predicts as it does.

    Args:
        x: A fitted `Booster`, `LGBMClassifier` or `LGBMRegressor`, or the path of a text model
            file, which is read without LightGBM.
        feature_names: The columns' names, in order. By default, those that the library recorded,
            or else "x0", "x1", ...
        categories: For a column that the library saw as codes, the values that 0, 1, ... stand
            for. The imported model then scores the values.
        booleans: The columns that are booleans, for exports. The library saw only 0 and 1.
        pos_label: A classifier's class of interest. By default, the second of two.

    Example:
        >>> import sqltree
        >>> model = sqltree.from_lightgbm("model.txt")  # doctest: +SKIP
        >>> sql = model.to_sql(dialect="postgres", output="probability")  # doctest: +SKIP
    """
    hints = _parse_hints(feature_names, categories, booleans)
    with local_copy(x) as local:
        return _make_estimator(read_lightgbm(local, hints), hints, pos_label)


def from_xgboost(
    x: object,
    *,
    feature_names: Sequence[str] | None = None,
    categories: Mapping[str, Sequence[object]] | None = None,
    booleans: Sequence[str] | None = None,
    pos_label: object = None,
    missing: float | None = None,
) -> AnyEstimator:
    """Import an XGBoost model, and return a fitted estimator that predicts as it does.

    Args:
        x: A fitted `Booster`, `XGBClassifier` or `XGBRegressor`, or the path of a model file in
            UBJSON or JSON, which is read without XGBoost.
        feature_names: The columns' names, in order. By default, those that the library recorded,
            or else "x0", "x1", ...
        categories: For a column that the library saw as codes, the values that 0, 1, ... stand
            for. The imported model then scores the values.
        booleans: The columns that are booleans, for exports. The library saw only 0 and 1.
        pos_label: A classifier's class of interest. By default, the second of two.
        missing: A number that counts as missing, besides NaN. By default, the wrapper's own
            `missing`. A `Booster` does not record it, nor does a file from release 2 on.

    Example:
        >>> import sqltree
        >>> model = sqltree.from_xgboost("model.json", missing=-999)  # doctest: +SKIP
        >>> model.predict_to("new_loans.csv", "scored.parquet")  # doctest: +SKIP
    """
    if missing is not None and not isinstance(missing, Real):
        raise InputError(f"missing must be a number, or None; got {missing!r}")
    hints = _parse_hints(feature_names, categories, booleans)
    with local_copy(x) as local:
        return _make_estimator(read_xgboost(local, hints, missing), hints, pos_label)


def from_sklearn(
    x: object,
    *,
    feature_names: Sequence[str] | None = None,
    categories: Mapping[str, Sequence[object]] | None = None,
    booleans: Sequence[str] | None = None,
    pos_label: object = None,
) -> AnyEstimator:
    """Import a scikit-learn model, and return a fitted estimator that predicts as it does.

    Args:
        x: A fitted decision tree, random forest, extra trees, gradient boosting or histogram
            gradient boosting, or a search that chose one.
        feature_names: The columns' names, in order. By default, those that the library recorded,
            or else "x0", "x1", ...
        categories: For a column that the library saw as codes, the values that 0, 1, ... stand
            for. The imported model then scores the values.
        booleans: The columns that are booleans, for exports. The library saw only 0 and 1.
        pos_label: A classifier's class of interest. By default, the second of two.

    Example:
        >>> import sklearn.tree, sqltree
        >>> theirs = sklearn.tree.DecisionTreeClassifier().fit([[20], [80]], ["bad", "good"])
        >>> model = sqltree.from_sklearn(theirs, feature_names=["income"])
        >>> model.predict([{"income": 25}, {"income": 70}]).tolist()
        ['bad', 'good']
    """
    hints = _parse_hints(feature_names, categories, booleans)
    return _make_estimator(read_sklearn(x, hints), hints, pos_label)


def _parse_hints(feature_names: object, categories: object, booleans: object) -> Hints:
    def check(name: str, value: object, accepts: Values) -> Any:
        return Parameter(name, (accepts, Nothing())).check(value)

    if isinstance(feature_names, set | frozenset):
        raise InputError(f"feature_names must be in the features' order; got {feature_names!r}")
    return Hints(
        check("feature_names", feature_names, Names()),
        check("categories", categories, Orders()) or {},
        check("booleans", booleans, Names()) or (),
    )


def _make_estimator(model: Model, hints: Hints, pos_label: object) -> AnyEstimator:
    model = _share_settings(with_booleans(model, hints.booleans))
    return estimator_of(model if pos_label is None else _name_class(model, pos_label))


def _share_settings(model: Model) -> Model:
    """Keep as parameters the library's settings that sqltree accepts, and note the others."""
    method, task = model.method, model.task
    known = estimator_for(method, task).get_params()

    def are_accepted(settings: Mapping[str, object]) -> bool:
        try:
            parse_settings(method, task, settings)
        except InputError:
            return False
        return settings.keys() <= known.keys()

    shared: dict[str, object] = {}
    unshared = list(model.unshared_settings)
    for name, value in model.parameters.items():
        if are_accepted(shared | {name: value}):
            shared[name] = PARAMETERS[name].check(value, task)
        else:
            unshared.append(f"{name}={value}")
    saved = parameters_to_json(shared, model.target)
    return replace(model, parameters=saved, unshared_settings=tuple(unshared))


def _name_class(model: Model, pos_label: object) -> Model:
    index = class_index(model.target, pos_label, "pos_label")
    parameters: dict[str, Any] = {**model.parameters, "pos_label": class_names(model.target)[index]}
    # The libraries constrain the probability of the second class, and sqltree that of pos_label.
    if index == 0 and (directions := parameters.get("monotonic_cst")):
        parameters["monotonic_cst"] = {name: -sign for name, sign in directions.items()}
    return replace(model, parameters=parameters)
