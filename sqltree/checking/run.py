"""`sqltree.check`: train on every backend, compare the models, then compare the scores."""

from pathlib import Path
from typing import Any

from sqltree.backends.resources import Resources
from sqltree.checking.models import compare_models
from sqltree.checking.report import Report
from sqltree.display.text import summary
from sqltree.errors import InputError, suggest
from sqltree.estimators.columns import ColumnChoice
from sqltree.estimators.parameters import parse_settings
from sqltree.estimators.task import Task, infer_task
from sqltree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor

BACKENDS = ("duckdb", "polars")


def check(
    data: object,
    target: object,
    *,
    task: str | None = None,
    sample_weight: object = None,
    spark: bool = False,
    **parameters: Any,
) -> Report:
    """Train on each backend, and report whether they save the same bytes and score alike.

    Args:
        data, target, sample_weight: As `X`, `y` and `sample_weight` of `fit`.
        task: "classification" or "regression"; inferred from the target by default.
        spark: Whether Spark joins DuckDB and Polars.
        parameters: Those of the estimators, apart from `backend`.
    """
    from sqltree.backends.sources import spool
    from sqltree.checking.scores import compare_scores
    from sqltree.estimators.inputs import open_training_data

    backends = (*BACKENDS, "spark") if spark else BACKENDS
    chosen = None if task is None else _task(task)
    choice, resources = _parse(parameters)
    opened = open_training_data(data, target, sample_weight, choice)
    roles = opened.roles
    problem = choice.problem(
        opened.source.fields, roles, is_classifier=chosen is not Task.REGRESSION
    )
    fields = (*problem.features, problem.target, problem.weight)
    parameters |= {"features": [field.name for field in problem.features], "exclude": None}

    with resources.scratch_directory() as scratch:
        # Every backend must see the same rows in the same order, which a stream cannot promise.
        source = spool(opened.source, [field.name for field in fields if field], Path(scratch))
        regress = (chosen or infer_task(source, roles.target)) is Task.REGRESSION
        estimator = DecisionTreeRegressor() if regress else DecisionTreeClassifier()
        estimator.set_params(**parameters)
        models = {
            backend: estimator.set_params(backend=backend)
            .fit(source, roles.target, roles.weight)
            .model_
            for backend in backends
        }
        heading = summary(models[backends[0]])
        if difference := compare_models(models):
            return Report(backends, heading, None, difference)
        difference = compare_scores(models, source, resources, Path(scratch))
        return Report(backends, heading, source.rows, difference)


def _task(name: object) -> Task:
    names = [task.value for task in Task]
    if not isinstance(name, str) or name not in names:
        raise InputError(f"task {name!r} is not known; {suggest(name, names)}")
    return Task(name)


def _parse(parameters: dict[str, Any]) -> tuple[ColumnChoice, Resources]:
    """Refuse what neither task would take, before a stream is used up."""
    if "backend" in parameters:
        raise InputError("check runs on every backend, so it takes no backend; leave it out")
    given = DecisionTreeClassifier().set_params(**parameters)
    criteria = (*DecisionTreeClassifier._criteria, *DecisionTreeRegressor._criteria)
    parse_settings(given.get_params(), criteria)
    return (
        ColumnChoice.parse(given.features, given.exclude, given.categorical_features),
        Resources.parse(given.memory_limit, given.threads, given.temp_directory),
    )
