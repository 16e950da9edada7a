"""Restates the settings with which a library trained, so that another fit can follow them.

A setting that sqltree shares is given under sqltree's name. Any other keeps its own name, and is
given only if it is not the library's default. The caller tells the two kinds apart.
"""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from sqltree.model.importers import float32
from sqltree.model.model import Method, Model

Settings: TypeAlias = dict[str, object]

_LOSSES = {
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    "reg:squarederror": "squared_error",
    "reg:linear": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
}
_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}

_LIGHTGBM_NAMES = {
    "learning_rate": "learning_rate",
    "max_depth": "max_depth",
    "num_leaves": "max_leaf_nodes",
    "min_data_in_leaf": "min_samples_leaf",
    "lambda_l2": "l2_regularization",
    "feature_fraction_bynode": "max_features",
    "max_bin": "max_bins",
    "seed": "random_state",
}
_LIGHTGBM_DEFAULTS = {
    "boosting": "gbdt",
    "data_sample_strategy": "bagging",
    "min_sum_hessian_in_leaf": 0.001,
    "pos_bagging_fraction": 1,
    "neg_bagging_fraction": 1,
    "feature_fraction": 1,
    "extra_trees": 0,
    "max_delta_step": 0,
    "lambda_l1": 0,
    "min_gain_to_split": 0,
    "min_data_per_group": 100,
    "max_cat_threshold": 32,
    "max_cat_to_onehot": 4,
    "cat_l2": 10,
    "cat_smooth": 10,
    "monotone_penalty": 0,
    "feature_contri": "",
    "forcedsplits_filename": "",
    "forcedbins_filename": "",
    "max_bin_by_feature": "",
    "cegb_penalty_split": 0,
    "path_smooth": 0,
    "interaction_constraints": "",
    "use_missing": 1,
    "zero_as_missing": 0,
    "sigmoid": 1,
}

_XGBOOST_NAMES = {
    "learning_rate": "learning_rate",
    "max_depth": "max_depth",
    "max_leaves": "max_leaf_nodes",
    "reg_lambda": "l2_regularization",
    "subsample": "subsample",
    "colsample_bynode": "max_features",
    "max_bin": "max_bins",
    "random_state": "random_state",
}
_XGBOOST_SHARED_DEFAULTS = {"learning_rate": 0.3, "max_depth": 6, "reg_lambda": 1}
_XGBOOST_DEFAULTS = {
    "reg_alpha": 0,
    "gamma": 0,
    "min_child_weight": 1,
    "max_delta_step": 0,
    "colsample_bytree": 1,
    "colsample_bylevel": 1,
    "sampling_method": "uniform",
    "interaction_constraints": "",
    "max_cat_threshold": 64,
    "max_cat_to_onehot": 4,
    "num_parallel_tree": 1,
    "rate_drop": 0,
}

# Given even at scikit-learn's default, which is not sqltree's.
_SKLEARN_TREE = {"max_depth", "max_leaf_nodes", "min_samples_leaf"}
_SKLEARN_ALWAYS = {
    Method.TREE: {*_SKLEARN_TREE, "criterion"},
    Method.FOREST: {*_SKLEARN_TREE, "criterion", "max_features", "bootstrap"},
    Method.BOOSTING: {*_SKLEARN_TREE, "max_features", "max_bins", "l2_regularization"},
}
_SKLEARN_STOPPING = ("n_iter_no_change", "validation_fraction", "tol")
# These do not shape the model, or are restated one by one.
_SKLEARN_SKIPPED = {
    *("n_jobs", "verbose", "warm_start", "categorical_features", "n_estimators", "max_iter"),
    *("loss", "alpha", "quantile", "monotonic_cst", "early_stopping", *_SKLEARN_STOPPING),
}


def read_lightgbm_settings(footer: str, objective: str, model: Model) -> Settings:
    """`footer` is what follows the trees in the model's text."""
    lines = re.findall(r"^\[(\w+): (.*)\]$", footer, re.MULTILINE)
    recorded: dict[str, Any] = {name: _parse(value) for name, value in lines}
    settings = _count_trees(model)
    settings |= _name_loss(
        model, objective, recorded.get("alpha"), recorded.get("tweedie_variance_power")
    )
    settings |= _rename(recorded, _LIGHTGBM_NAMES) | _keep_changed(recorded, _LIGHTGBM_DEFAULTS)
    settings |= _name_directions(model, recorded.get("monotone_constraints"))
    if recorded.get("bagging_freq"):
        settings["subsample"] = recorded["bagging_fraction"]
    if objective == "binary":  # the others ignore both settings
        settings |= _weigh_second_class(model, recorded.get("scale_pos_weight", 1))
        if recorded.get("is_unbalance"):
            settings["class_weight"] = "balanced"
    return settings


def read_xgboost_settings(
    sections: Iterable[Any], objective: str, model: Model, recorded_names: Sequence[str]
) -> Settings:
    """`sections` are the JSON objects that hold settings, at any depth. Later ones prevail."""
    recorded: dict[str, Any] = {}
    for section in sections:
        recorded |= _flatten(section)
    settings = _count_trees(model)
    settings |= _name_loss(
        model, objective, recorded.get("quantile_alpha"), recorded.get("tweedie_variance_power")
    )
    if "n_estimators" in recorded:  # a wrapper's parameters, which leave out the defaults
        recorded = _XGBOOST_SHARED_DEFAULTS | recorded
    settings |= _rename(recorded, _XGBOOST_NAMES)
    settings |= _keep_changed(recorded, _XGBOOST_DEFAULTS)
    settings |= _name_directions(model, recorded.get("monotone_constraints"), recorded_names)
    return settings | _weigh_second_class(model, recorded.get("scale_pos_weight", 1))


def read_sklearn_settings(x: Any, model: Model) -> Settings:
    given, declared = x.get_params(deep=False), inspect.signature(type(x)).parameters
    settings = {} if model.method is Method.TREE else _count_trees(model)
    if given.get("loss", "log_loss") != "log_loss":
        quantile = given.get("quantile", given.get("alpha"))
        settings |= _name_loss(model, given["loss"], quantile, None)
    for name, value in given.items():
        is_changed = str(value) != str(declared[name].default)
        if name in _SKLEARN_ALWAYS[model.method] or (is_changed and name not in _SKLEARN_SKIPPED):
            settings[name] = _CRITERIA.get(value, value) if name == "criterion" else value
    if getattr(x, "do_early_stopping_", given.get("n_iter_no_change")):
        settings |= {name: getattr(x, name) for name in _SKLEARN_STOPPING}
    if getattr(getattr(x, "estimator_", x), "splitter", None) == "random":
        settings["splitter"] = "random"
    if model.method is Method.BOOSTING and isinstance(weights := given.get("class_weight"), dict):
        # Histogram boosting looks a weight up by the class's position, and not by its label.
        classes = enumerate(model.target.classes)
        settings["class_weight"] = {label: weights.get(at, 1) for at, label in classes}
    recorded_names = getattr(x, "feature_names_in_", ())
    return settings | _name_directions(model, given.get("monotonic_cst"), recorded_names)


def _count_trees(model: Model) -> Settings:
    return {"n_estimators": len(model.trees) // (len(model.baselines) or 1)}


def _name_loss(model: Model, objective: str, quantile: object, power: object) -> Settings:
    if model.is_classifier and objective != "exponential":
        return {}
    loss = _LOSSES.get(objective, objective)
    if loss == "quantile" and quantile is not None:
        return {"loss": loss, "quantile": quantile}
    if loss == "tweedie" and power is not None:
        return {"loss": loss, "tweedie_power": power}
    return {"loss": loss}


def _name_directions(model: Model, given: Any, recorded_names: Iterable[str] = ()) -> Settings:
    """They come by position, as text such as "(1,0,-1)", or by the library's name for a feature."""
    if isinstance(given, str | int):
        given = re.findall(r"-?\d+", str(given))
    elif isinstance(given, Mapping):
        given = [given.get(name, 0) for name in recorded_names]
    elif given is None:
        return {}
    names = [feature.name for feature in model.features]
    pairs = zip(names, given, strict=False)
    directions = {name: int(direction) for name, direction in pairs if int(direction)}
    return {"monotonic_cst": directions} if directions else {}


def _weigh_second_class(model: Model, weight: float) -> Settings:
    if weight == 1:
        return {}
    if len(model.target.classes) != 2:
        return {"scale_pos_weight": weight}
    return {"class_weight": {model.target.classes[1]: weight}}


def _rename(recorded: Mapping[str, Any], names: Mapping[str, str]) -> Settings:
    settings = {ours: recorded[theirs] for theirs, ours in names.items() if theirs in recorded}
    for limit in ("max_depth", "max_leaf_nodes"):
        if settings.get(limit, 1) <= 0:
            settings[limit] = None
    if "max_features" in settings:
        settings["max_features"] = float(settings["max_features"])  # 1 is all, and no count
    return settings


def _keep_changed(recorded: Mapping[str, Any], defaults: Mapping[str, object]) -> Settings:
    return {
        n: recorded[n] for n, default in defaults.items() if recorded.get(n, default) != default
    }


def _flatten(section: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in section.items():
        if isinstance(value, Mapping) and name != "monotone_constraints":
            flat |= _flatten(value)
        elif value is not None:
            value = _parse(value) if isinstance(value, str) else value
            flat[name] = float32.shortest(value) if isinstance(value, float) else value
    return flat


def _parse(text: str) -> object:
    """A number, which XGBoost may put in a list of one, or else the text."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    number = re.fullmatch(r"\[?(-?\d+\.?\d*([eE][-+]?\d+)?)\]?", text)
    return float(number[1]) if number else text
