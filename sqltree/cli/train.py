"""The commands that train: `sqltree train` and `sqltree check`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.options import (
    ColumnOptions,
    CsvOptions,
    DataPaths,
    EngineOptions,
    Progress,
    ResourceOptions,
    TargetOptions,
    TreeOptions,
)
from sqltree.display.text import summary
from sqltree.errors import InputError
from sqltree.estimators.task import Task, infer_task, target_field
from sqltree.model.columns import Kind

if TYPE_CHECKING:
    from sqltree.backends.sources import Source

# Not 1, so that a script can tell a disagreement from a check that could not be run.
_BACKENDS_DIFFER = 3


def train(
    data: DataPaths,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model, as JSON.")],
    goal: TargetOptions,
    tree: TreeOptions,
    columns: ColumnOptions,
    engine: EngineOptions,
    progress: Progress = None,
    csv: CsvOptions,
) -> None:
    """Fit a tree and save it."""
    check_destination(out, data)
    source, task, parameters = _prepare(csv.source(data), goal, tree, columns)
    estimator = _estimator(task, parameters | asdict(engine) | {"progress": progress})
    estimator.fit(source, goal.target, sample_weight=goal.sample_weight)
    estimator.save(out)
    print(f"{summary(estimator.model_)}; saved to {out}", flush=True)


def check(
    data: DataPaths,
    *,
    goal: TargetOptions,
    tree: TreeOptions,
    columns: ColumnOptions,
    resources: ResourceOptions,
    progress: Progress = None,
    csv: CsvOptions,
) -> None:
    """Train and score on every backend, and compare the results."""
    source, task, parameters = _prepare(csv.source(data), goal, tree, columns)
    parameters |= asdict(resources) | {"progress": progress}
    report = sqltree.check(
        source, goal.target, task=task, sample_weight=goal.sample_weight, **parameters
    )
    print(report, flush=True)
    if not report.ok:
        raise Exit(_BACKENDS_DIFFER)


def _prepare(
    data: object, goal: TargetOptions, tree: TreeOptions, columns: ColumnOptions
) -> tuple["Source", Task, dict[str, Any]]:
    """The opened data, the task, and the parameters that shape the tree."""
    from sqltree.backends.sources import open_source

    # Opened once for all readers, since detecting the types of a CSV file takes a pass over it.
    named = (goal.target, goal.sample_weight, *columns.named())
    source = open_source(data, [name for name in named if name is not None])
    if (task := goal.task) is None:
        task = infer_task(source, goal.target)
        print(f"Task: {task} (inferred from the target; --task overrides it)", flush=True)

    parameters = asdict(tree) | asdict(columns)
    if goal.criterion is not None:
        parameters["criterion"] = goal.criterion
    if goal.class_weight:
        if task is Task.REGRESSION:
            raise InputError("a regression takes no --class-weight; use --sample-weight")
        kind = target_field(source, goal.target).kind
        parameters["class_weight"] = _class_weight(goal.class_weight, kind)
    return source, task, parameters


def _estimator(task: Task, parameters: dict[str, Any]) -> Any:
    if task is Task.REGRESSION:
        return sqltree.DecisionTreeRegressor(**parameters)
    return sqltree.DecisionTreeClassifier(**parameters)


def _class_weight(flags: list[str], kind: Kind | None) -> str | dict[object, float]:
    """The flags as the estimator's parameter, with each label in the target's own type."""
    from sqltree.model.values import from_text, to_python

    if flags == ["balanced"]:
        return "balanced"
    kind = kind or Kind.STRING  # the fit refuses a target that has no kind, and says why
    weights = {}
    for flag in flags:
        try:
            label, weight = flag.rsplit("=", 1)
            weights[to_python(from_text(label, kind), kind)] = float(weight)
        except ValueError:
            raise InputError(
                f"--class-weight must be 'balanced' alone, or LABEL=WEIGHT with a label of "
                f"kind {kind}; got {flag!r}"
            ) from None
    return weights
