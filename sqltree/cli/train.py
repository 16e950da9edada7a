"""`sqltree train`: fit a model, assess it, and save it if it meets the requirements."""

import json
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.flags import AllParameters
from sqltree.cli.jobs import Assessment, job_record, noting_warnings
from sqltree.cli.opening import open_training
from sqltree.cli.options import DataOptions, DataPaths, SplitOptions, TrainingOptions
from sqltree.cli.plan import Plan
from sqltree.cli.requirements import Outcome, Requirement
from sqltree.display.text import summary
from sqltree.errors import InputError, warn
from sqltree.model import history
from sqltree.model.model import Method
from sqltree.parameters.settings import stops_early

if TYPE_CHECKING:
    from sqltree.model.model import Model

# Not 1, so that a script can tell this verdict from a command that could not be run.
_REQUIREMENT_UNMET = 4


def train(
    data: DataPaths = None,
    *,
    out: Annotated[str, Option(metavar="FILE", help="Where to save the model, as JSON.")],
    goal: TrainingOptions,
    holdout: Annotated[
        float | None,
        Option(metavar="SHARE", help="Evaluate on these rows. With --time, then fit on all."),
    ] = None,
    cv: Annotated[
        int | None, Option(metavar="FOLDS", help="Cross-validate, then fit on all rows.")
    ] = None,
    split: SplitOptions,
    validation: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Boosting: the rows that early stopping watches. Repeatable."),
    ] = None,
    validation_table: Annotated[
        str | None,
        Option(metavar="NAME", help="Boosting: that table, in --validation's or DATA's database."),
    ] = None,
    init_model: Annotated[
        str | None, Option(metavar="FILE", help="Boosting: add the rounds to this saved model.")
    ] = None,
    require: Annotated[
        list[str] | None,
        Option(metavar="BOUND", help="Save only if this holds, such as 'auc>=0.85'. Repeatable."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, for a job.")] = False,
    parameters: AllParameters,
    reader: DataOptions,
) -> None:
    """Fit a tree or an ensemble, and save it."""
    from sqltree.estimators.loading import estimator_for

    requirements = [Requirement.parse(text) for text in require or ()]
    rows, watched = reader.source(data), None
    if validation or validation_table:
        _check_validation(goal.model, parameters, refits=holdout is not None or cv is not None)
        watched = reader.other_source(validation or data, validation_table)
    earlier = None if init_model is None else sqltree.load(reader.at(init_model))
    if earlier and goal.task is None:
        goal = replace(goal, task=earlier.model_.task)
    plan = Plan(goal, holdout, cv, split, parameters, watched, earlier)
    plan.check()
    inputs = reader.inputs(*(data or ()), *(validation or ()))
    check_destination(reader.at(out), inputs, rows, watched)

    def say(text: object) -> None:
        if not as_json:
            print(text, flush=True)

    training = open_training(
        rows, goal, parameters, say, split, earlier.model_ if earlier else None
    )
    with noting_warnings() as issued, training as opened:
        source, task, parameters = opened
        for requirement in requirements:
            requirement.check_applies(task)
        estimator = estimator_for(goal.model, task).set_params(**parameters)
        assessment = plan.fit(estimator, source, say, must_assess=as_json or bool(requirements))
        bounds_a_metric = any(requirement.metric != "rows" for requirement in requirements)
        if bounds_a_metric and assessment and assessment.on == "training":
            warn("--require is checked on the training rows, which flatter; add --holdout 0.2")

    model = estimator.model_
    outcomes = _judge(requirements, model, assessment)
    shortfalls = [outcome.describe_shortfall() for outcome in outcomes if not outcome.is_met]
    if not shortfalls:
        estimator.save(reader.at(out))

    for name, by_round in history.kept_history(model).items():
        say(f"{history.TITLES[name]}: {by_round[-1]:.6g}")
    say(plan.describe_rows(model, assessment))
    say(f"{summary(model)}; not saved" if shortfalls else f"{summary(model)}; saved to {out}")
    if as_json and assessment:
        record = job_record(model, source.origin, assessment, outcomes, issued, out)
        print(json.dumps(record, indent=2), flush=True)
    if shortfalls:
        print(f"error: {'; '.join(shortfalls)}; '{out}' is left as it was", file=sys.stderr)
        raise Exit(_REQUIREMENT_UNMET)


def _judge(
    requirements: list[Requirement], model: "Model", assessment: Assessment | None
) -> list[Outcome]:
    for requirement in requirements:
        requirement.check_class(model)
    metrics = dict(assessment.metrics) if assessment else {}
    metrics["rows"] = model.training_rows
    return [requirement.judge(metrics) for requirement in requirements]


def _check_validation(method: Method, parameters: dict[str, Any], *, refits: bool) -> None:
    if method is not Method.BOOSTING or not stops_early(parameters):
        raise InputError(
            "--validation needs --model boosting and --n-iter-no-change or --n-estimators auto"
        )
    if "validation_fraction" in parameters:
        raise InputError("--validation replaces --validation-fraction; give one of them")
    if refits:
        raise InputError(
            "--validation cannot go with --holdout or --cv; to score the model on other rows, "
            "use `sqltree evaluate`"
        )
