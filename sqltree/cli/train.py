"""`sqltree train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.options import ColumnOptions, CsvOptions, DataPaths, EngineOptions, TreeOptions
from sqltree.display.text import summary
from sqltree.errors import InputError
from sqltree.estimators.task import Task, infer_task, target_field
from sqltree.model.columns import Kind


def train(
    data: DataPaths,
    *,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model, as JSON.")],
    task: Annotated[Task | None, Option(help="Inferred from the target by default.")] = None,
    criterion: Annotated[
        str | None,
        Option(metavar="NAME", help="entropy (the default) or gini; squared_error to regress."),
    ] = None,
    tree: TreeOptions,
    columns: ColumnOptions,
    sample_weight: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that holds each row's weight.")
    ] = None,
    class_weight: Annotated[
        list[str] | None,
        Option(metavar="balanced|LABEL=WEIGHT", help="Repeat LABEL=WEIGHT for each class."),
    ] = None,
    engine: EngineOptions,
    progress: Annotated[
        bool | None,
        Option("--progress/--no-progress", help="By default, a bar for long fits in a terminal."),
    ] = None,
    csv: CsvOptions,
) -> None:
    """Fit a tree and save it."""
    from sqltree.backends.sources import open_source

    check_destination(out, data)
    # Opened once for both readers, since detecting the types of a CSV file takes a pass over it.
    wanted = [name for name in (target, sample_weight, *columns.named()) if name is not None]
    source = open_source(csv.source(data), wanted)
    if task is None:
        task = infer_task(source, target)
        print(f"Task: {task} (inferred from the target; --task overrides it)", flush=True)

    parameters = asdict(tree) | asdict(columns) | asdict(engine) | {"progress": progress}
    if criterion is not None:
        parameters["criterion"] = criterion
    if class_weight:
        if task is Task.REGRESSION:
            raise InputError("a regression takes no --class-weight; use --sample-weight")
        parameters["class_weight"] = _class_weight(class_weight, target_field(source, target).kind)

    estimator = _estimator(task, parameters).fit(source, target, sample_weight=sample_weight)
    estimator.save(out)
    print(f"{summary(estimator.model_)}; saved to {out}", flush=True)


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
