"""`sqltree train`: fit a model, assess it, and save it if it meets the requirements."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.flags import AllParameters
from sqltree.cli.jobs import (
    exit_if_unmet,
    noting_warnings,
    print_json,
    read_requirements,
    training_record,
)
from sqltree.cli.models import StoredModel
from sqltree.cli.opening import Printer, open_training
from sqltree.cli.options import DataOptions, DataPaths, SplitOptions, TrainingOptions
from sqltree.cli.plan import Plan
from sqltree.display.text import summary
from sqltree.errors import InputError, PathNotFoundError
from sqltree.jobs.requirements import MODEL_METRICS
from sqltree.model import history
from sqltree.model.model import Method
from sqltree.parameters.settings import stops_early
from sqltree.storage.locations import Location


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
        Option(
            metavar="BOUND",
            help="Save only if this holds, such as 'auc>=0.85', or 'auc>=current' "
            "against the model now at --out. Repeatable.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, for a job.")] = False,
    stored: StoredModel,
    parameters: AllParameters,
    reader: DataOptions,
) -> None:
    """Fit a tree or an ensemble, and save it."""
    from sqltree.estimators.loading import estimator_for

    requirements = read_requirements(require, MODEL_METRICS, has_current=True)
    rows, watched = reader.source(data), None
    if validation or validation_table:
        _check_validation(goal.model, parameters, refits=holdout is not None or cv is not None)
        watched = reader.other_source(validation or data, validation_table)
    if init_model is None and stored != StoredModel():
        raise InputError("--model-name is for --init-model; sqltree_fit stores a new model")
    earlier = None if init_model is None else stored.load(reader.at(init_model))
    if earlier and goal.task is None:
        goal = replace(goal, task=earlier.model_.task)
    plan = Plan(goal, holdout, cv, split, parameters, watched, earlier)
    plan.check()
    inputs = reader.inputs(*(data or ()), *(validation or ()))
    check_destination(reader.at(out), inputs, rows, watched)

    def say(text: object) -> None:
        if not as_json:
            print(text, flush=True)

    is_relative = any(requirement.is_relative for requirement in requirements)
    job = plan.job(requirements, _load_current(reader.at(out), say) if is_relative else None, say)
    training = open_training(rows, goal, parameters, say, job.columns, earlier and earlier.model_)
    with noting_warnings() as issued, training as (source, task, parameters):
        estimator = estimator_for(goal.model, task).set_params(**parameters)
        assessment = job.fit(estimator, source, must_assess=as_json)

    model = estimator.model_
    outcomes = job.judge(model, assessment)
    is_saved = all(outcome.is_met for outcome in outcomes)
    if is_saved:
        estimator.save(reader.at(out))

    for name, by_round in history.kept_history(model).items():
        say(f"{history.TITLES[name]}: {by_round[-1]:.6g}")
    for outcome in outcomes:
        if outcome.is_met and outcome.current is not None:
            say(outcome.describe())
    say(plan.describe_rows(model, assessment.rows if assessment and not job.refits else 0))
    say(f"{summary(model)}; saved to {out}" if is_saved else f"{summary(model)}; not saved")
    if as_json and assessment:
        print_json(training_record(model, source.origin, assessment, outcomes, issued, out))
    exit_if_unmet(outcomes, f"'{out}' is left as it was")


def _load_current(out: Location, say: Printer) -> object:
    try:
        return sqltree.load(out)
    except PathNotFoundError:
        say(f"There is no model at {out} yet, so there is none to beat")
        return None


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
