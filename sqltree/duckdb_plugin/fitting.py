"""From the options of `sqltree_fit` to a fitted model."""

import json
from typing import Any

from sqltree.analysis.folds.validation import check_fraction
from sqltree.errors import InputError, suggest
from sqltree.estimators.inputs import opened_once
from sqltree.estimators.loading import estimator_for
from sqltree.jobs.requirements import Requirement
from sqltree.jobs.training import BY_CROSS_VALIDATION, Assessment, TrainingJob
from sqltree.matching.target import class_weight_from_text, infer_task
from sqltree.model.model import Method, Model, Task
from sqltree.parameters.choices import parse_choice
from sqltree.parameters.settings import stops_early

SOURCE_OPTIONS = ("table", "query", "version", "storage_options")
"""The arguments of `sqltree.source`."""
_COLUMN_OPTIONS = ("sample_weight", "groups", "time")
_JOB_OPTIONS = (*_COLUMN_OPTIONS, "holdout", "cv", "stratify", "require")
_OWN_OPTIONS = ("model", "task", *_JOB_OPTIONS, *SOURCE_OPTIONS)
_VALIDATION_OPTIONS = ("validation", "X_val", "y_val", "sample_weight_val")
_PYTHON_OPTIONS = ("init_model", "callback", "calibrate", "calibrated", "calibration")


def parse_options(document: str | None) -> dict[str, Any]:
    """Check all that can be checked without knowing the task."""
    options = _read_json(document)
    _check_names(options)
    _check_values(options)
    return options


def _read_json(document: str | None) -> dict[str, Any]:
    """`document` is the argument as JSON: an object if that was a struct, or else a string."""
    expected = "options must be a JSON object as text, or a struct such as {max_depth: 4}"
    given = None if document is None else json.loads(document)
    # It is repeated to show the mistake, unless it may hold credentials.
    got = "" if "storage_options" in (document or "") else f"; got {given!r}"
    try:
        options = json.loads(given) if isinstance(given, str) else {} if given is None else given
    except ValueError as error:
        raise InputError(f"{expected}{got} ({error})") from None
    if not isinstance(options, dict):
        raise InputError(f"{expected}{got}")
    return options


def _check_names(options: dict[str, Any]) -> None:
    method = parse_choice("model", options.get("model", Method.TREE), Method)
    parameters = (name for task in Task for name in estimator_for(method, task).get_params())
    known = dict.fromkeys([*_OWN_OPTIONS, *parameters, "random_state"])
    for name in options:
        if name in _VALIDATION_OPTIONS:
            raise InputError(
                f"sqltree_fit reads one table, so it takes no option {name!r}; let early stopping "
                "hold out a validation_fraction, or fit in Python and register the model"
            )
        if name in _PYTHON_OPTIONS:
            raise InputError(
                f"sqltree_fit takes no option {name!r}; do that in Python, and register the model "
                "under a name of its own"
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
    if _chooses_alpha(options) and options.get("model", Method.TREE) != Method.TREE:
        raise InputError("ccp_alpha 'cv' needs model 'tree'; compare ensembles with cv")
    has_folds = options.get("cv") is not None or _chooses_alpha(options)
    if options.get("holdout") is not None:
        check_fraction(options["holdout"], "holdout")
        if has_folds:
            raise InputError("give holdout or cv, not both; ccp_alpha 'cv' has folds too")
    if options.get("holdout") is not None or has_folds:
        return
    if options.get("stratify"):
        raise InputError("stratify needs holdout or cv")
    for name in ("groups", "time"):
        if options.get(name) is not None and not stops_early(options):
            raise InputError(
                f"{name} is for holdout, cv or early stopping, which needs model 'boosting' and "
                "n_iter_no_change or n_estimators 'auto'"
            )


def _chooses_alpha(options: dict[str, Any]) -> bool:
    return options.get("ccp_alpha") == BY_CROSS_VALIDATION


def plan_job(target: str, options: dict[str, Any]) -> TrainingJob:
    given = {name: options[name] for name in _JOB_OPTIONS if options.get(name) is not None}
    bounds = given.pop("require", [])
    requirements = list(map(Requirement.parse, bounds if isinstance(bounds, list) else [bounds]))
    seed = options.get("random_state") or 0
    return TrainingJob(
        target=target,
        requirements=requirements,
        random_state=seed,
        chooses_alpha=_chooses_alpha(options),
        **given,
    )


def fit_with_options(
    data: object, job: TrainingJob, options: dict[str, Any]
) -> tuple[Model, Assessment]:
    parameters = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
    method, task = Method(options.get("model", Method.TREE)), options.get("task")
    if method is Method.TREE:
        parameters.pop("random_state", None)  # it seeds only the holdout or the folds
    with opened_once(data, job.columns, options) as source:
        weights = parameters.get("class_weight")
        if isinstance(weights, dict):
            parameters["class_weight"] = class_weight_from_text(weights, source, job.target)
        if task is None:
            task = infer_task(source, job.target, parameters)
        estimator = estimator_for(method, Task(task)).set_params(**parameters)
        assessment = job.fit(estimator, source, must_assess=True)
    assert assessment
    return estimator.model_, assessment
