"""From the options of `sqltree_fit` to a fitted model."""

import json
from typing import Any

from sqltree.errors import InputError, suggest
from sqltree.estimators.final_fit import fit_on_all_rows
from sqltree.estimators.inputs import opened_once
from sqltree.estimators.loading import estimator_for
from sqltree.matching.target import class_weight_from_text, infer_task
from sqltree.model.model import Method, Model, Task
from sqltree.parameters.choices import parse_choice
from sqltree.parameters.settings import stops_early

SOURCE_OPTIONS = ("table", "query", "version", "storage_options")
"""The arguments of `sqltree.source`."""
_COLUMN_OPTIONS = ("sample_weight", "groups", "time")
_VALIDATION_OPTIONS = ("validation", "X_val", "y_val", "sample_weight_val")
_PYTHON_OPTIONS = ("init_model", "callback", "calibrate", "calibrated", "calibration")


def parse_options(document: str | None) -> dict[str, Any]:
    """Check all that can be checked without knowing the task."""
    options = _read_json(document)
    _check_names(options)
    _check_values(options)
    return options


def _read_json(document: str | None) -> dict[str, Any]:
    expected = """options must be a JSON object such as '{"max_depth": 4}'"""
    # The text is repeated to show the mistake, unless it may hold credentials.
    got = "" if "storage_options" in (document or "") else f"; got {document!r}"
    try:
        options = {} if document is None else json.loads(document)
    except ValueError as error:
        raise InputError(f"{expected}{got} ({error})") from None
    if not isinstance(options, dict):
        raise InputError(f"{expected}{got}")
    return options


def _check_names(options: dict[str, Any]) -> None:
    method = parse_choice("model", options.get("model", Method.TREE), Method)
    parameters = (name for task in Task for name in estimator_for(method, task).get_params())
    known = dict.fromkeys(["model", "task", *_COLUMN_OPTIONS, *SOURCE_OPTIONS, *parameters])
    for name in options:
        if name in _VALIDATION_OPTIONS:
            raise InputError(
                f"sqltree_fit reads one table, so it takes no option {name!r}; let early stopping "
                "hold out a validation_fraction, or fit in Python and register the model"
            )
        if name in _PYTHON_OPTIONS:
            raise InputError(
                f"sqltree_fit takes no option {name!r}; do that in Python, and register the model"
            )
        if name not in known:
            raise InputError(
                f"option {name!r} is not known for model '{method}'; {suggest(name, known)}"
            )


def _check_values(options: dict[str, Any]) -> None:
    """The estimator checks its own parameters."""
    if options.get("task") is not None:
        parse_choice("task", options["task"], Task)
    for name in _COLUMN_OPTIONS:
        column = options.get(name)
        if not isinstance(column, str | None):
            raise InputError(f"{name} must be the name of a column; got {column!r}")
    for name in ("groups", "time"):
        if options.get(name) is not None and not stops_early(options):
            raise InputError(
                f"{name} is for early stopping, which needs model 'boosting' and n_iter_no_change "
                "or n_estimators 'auto'"
            )


def fit_with_options(data: object, target: str, options: dict[str, Any]) -> Model:
    parameters = {name: value for name, value in options.items() if name not in SOURCE_OPTIONS}
    method = Method(parameters.pop("model", Method.TREE))
    task = parameters.pop("task", None)
    weight, groups, time = (parameters.pop(name, None) for name in _COLUMN_OPTIONS)
    with opened_once(data, (target, weight, groups, time), options) as source:
        weights = parameters.get("class_weight")
        if isinstance(weights, dict):
            parameters["class_weight"] = class_weight_from_text(weights, source, target)
        if task is None:
            task = infer_task(source, target, parameters)
        estimator = estimator_for(method, Task(task)).set_params(**parameters)
        fit_on_all_rows(estimator, source, target, weight, groups=groups, time=time)
        return estimator.model_
