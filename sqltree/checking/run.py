"""`sqltree.check`: train on every backend, compare the models, then compare the scores."""

from pathlib import Path
from typing import Any

from sqltree.checking.models import compare_models
from sqltree.checking.report import Report
from sqltree.checking.scores import compare_scores, compared_outputs
from sqltree.display.text import summary
from sqltree.engines.selection import can_compile
from sqltree.errors import InputError, each_warning_once, warn
from sqltree.estimators.base import Estimator
from sqltree.estimators.inputs import open_training_data
from sqltree.estimators.loading import estimator_for
from sqltree.matching.columns import Roles
from sqltree.matching.target import infer_task
from sqltree.model.model import Method, Task
from sqltree.parameters.choices import needs_regression, parse_choice
from sqltree.parameters.settings import parse_settings
from sqltree.sources import spool
from sqltree.sources.source import DATABASE
from sqltree.storage.locations import for_backend, server_of


@each_warning_once()
def check(
    X: object,
    y: object,
    *,
    model: str = "tree",
    task: str | None = None,
    sample_weight: object = None,
    spark: bool = False,
    **parameters: Any,
) -> Report:
    """Train on each backend, and report whether they save the same bytes and score alike.

    Args:
        X: The rows, in any form that `fit` takes. A server's are copied out, and fitted inside too.
        y: The name of the target column or, if `X` is in memory, an array of targets.
        model: "tree", "forest" or "boosting".
        task: "classification" or "regression"; inferred from the target by default.
        sample_weight: The weight of each row, given in the same way as `y`.
        spark: Whether Spark joins DuckDB, the native engine and Polars.
        parameters: Those of the estimators, apart from `backend`.

    Example:
        >>> import pyarrow as pa, sqltree
        >>> loans = pa.table({"income": [20, 30, 60, 80], "bad": [1, 1, 0, 0]})
        >>> sqltree.check(loans, "bad", max_depth=2).ok
        True
    """
    backends = _choose_backends(spark)
    method = parse_choice("model", model, Method)
    chosen = None if task is None else parse_choice("task", task, Task)
    if "backend" in parameters:
        raise InputError("check runs on every backend, so it takes no backend; leave it out")
    if parameters.get("random_state", 0) is None:
        raise InputError("check gives every backend the same seed, so random_state cannot be None")
    # What neither task would take is refused now, before a stream is used up.
    likely = Task.REGRESSION if needs_regression(parameters) else Task.CLASSIFICATION
    given = estimator_for(method, likely).set_params(**parameters)
    choice = given._choose_columns(parse_settings(method, None, parameters))
    resources = given._resources()

    opened = open_training_data(for_backend(X, "duckdb"), y, sample_weight, choice)
    roles = opened.roles
    problem = opened.problem(is_classifier=chosen is not Task.REGRESSION)
    fields = (*problem.features, *problem.row_fields.values())
    parameters |= {"features": [field.name for field in problem.features], "exclude": None}

    with resources.scratch_directory() as scratch:
        # Every backend must see the same rows in the same order, which a stream cannot promise.
        resources.impose_on(opened.source)
        source = spool(opened.source, [field.name for field in fields], Path(scratch))
        estimator = estimator_for(method, chosen or infer_task(source, roles.target, parameters))
        estimator.set_params(**parameters)
        models = {}
        for backend in backends:
            estimator.set_params(backend=backend).fit(source, roles.target, roles.weight)
            models[backend] = estimator.model_
        in_server = None
        if server_of(X) and _fit_in_server(estimator, X, roles):
            in_server = estimator._analysis.open(X).source
            backends, models[DATABASE] = (*backends, DATABASE), estimator.model_
        heading = summary(models[backends[0]])
        if difference := compare_models(models):
            return Report(backends, heading, None, difference)
        difference = compare_scores(models, source, resources, Path(scratch), in_server)
        outputs = compared_outputs(models[backends[0]])
        return Report(backends, heading, source.rows, difference, outputs)


def _fit_in_server(estimator: Estimator, X: object, roles: Roles) -> bool:
    """False, with a warning, if this user may only read there."""
    from sqltree.sources.servers.server import MissingRightError

    try:
        estimator.set_params(backend=DATABASE).fit(X, roles.target, roles.weight)
    except MissingRightError as error:
        warn(f"backend {DATABASE!r} is left out of the check: {error}")
        return False
    return True


def _choose_backends(spark: bool) -> tuple[str, ...]:
    backends = ["duckdb", "native", "polars"] if can_compile() else ["duckdb", "polars"]
    if spark:
        backends.append("spark")
    return tuple(backends)
