"""The commands that train: `sqltree train` and `sqltree check`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Exit, Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.flag_text import flag_of
from sqltree.cli.flags import BY_CROSS_VALIDATION, AllButBackend, AllParameters
from sqltree.cli.jobs import Assessment, Requirement, job_record, noting_warnings
from sqltree.cli.options import DataOptions, DataPaths, SplitOptions, TrainingOptions
from sqltree.display.text import summary
from sqltree.errors import InputError, warn
from sqltree.estimators.task import class_weight_from_text, infer_task
from sqltree.model.model import Method, Task
from sqltree.parameters.catalog import EARLY_STOPPING_PARAMETERS, LOSS_OF_PARAMETER, PARAMETERS

if TYPE_CHECKING:
    from sqltree.model.model import Model
    from sqltree.sources import Source

_Printer: TypeAlias = Callable[[object], None]

# Not 1, so that a script can tell these verdicts from a command that could not be run.
_BACKENDS_DIFFER = 3
_REQUIREMENT_UNMET = 4
_HISTORY_TITLES = {
    "oob_score": "Out-of-bag score",
    "train_loss": "Training loss",
    "validation_loss": "Validation loss",
}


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

    requirements = list(map(Requirement.parse, require or ()))
    rows, watched = reader.source(data), None
    if validation or validation_table:
        _check_validation(goal.model, parameters, refits=holdout is not None or cv is not None)
        watched = reader.other_source(validation or data, validation_table)
    plan = _Plan(goal, holdout, cv, split, parameters, watched)
    check_destination(
        reader.at(out), reader.inputs(*(data or ()), *(validation or ())), rows, watched
    )

    def say(text: object) -> None:
        if not as_json:
            print(text, flush=True)

    with noting_warnings() as issued, _prepared(rows, goal, parameters, say, split) as prepared:
        source, task, parameters = prepared
        for requirement in requirements:
            requirement.check_applies(task)
        estimator = estimator_for(goal.model, task).set_params(**parameters)
        assessment = plan.fit(estimator, source, say, must_assess=as_json or bool(requirements))
        model = estimator.model_
        if (
            assessment
            and assessment.on == "training"
            and {r.metric for r in requirements} - {"rows"}
        ):
            warn("--require is checked on the training rows, which flatter; add --holdout 0.2")
    for requirement in requirements:
        requirement.check_class(model)
    metrics = {**(assessment.metrics if assessment else {}), "rows": model.training_rows or 0}
    outcomes = [requirement.outcome(metrics) for requirement in requirements]
    if not (unmet := [outcome for outcome in outcomes if not outcome["met"]]):
        estimator.save(reader.at(out))
    for name, values in model.history.items():
        say(f"{_HISTORY_TITLES[name]}: {values[-1]:.6g}")
    say(plan.describe_rows(model, assessment))
    say(f"{summary(model)}; {'not saved' if unmet else f'saved to {out}'}")
    if as_json and assessment:
        record = job_record(model, source.origin, assessment, outcomes, issued, out)
        print(json.dumps(record, indent=2), flush=True)
    if unmet:
        shortfalls = (
            f"{each['requirement']} is not met: it is {_figure(each['value'])}" for each in unmet
        )
        print(f"error: {'; '.join(shortfalls)}; '{out}' is left as it was", file=sys.stderr)
        raise Exit(_REQUIREMENT_UNMET)


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.10g}"


@dataclass(frozen=True)
class _Plan:
    """How the model is to be fitted, and on which rows it is assessed."""

    goal: TrainingOptions
    holdout: float | None
    cv: int | None
    split: SplitOptions
    flags: dict[str, Any]
    validation: object

    def __post_init__(self) -> None:
        from sqltree.analysis.folds.model_selection import check_fraction

        has_folds = self.chooses_alpha or self.cv is not None
        if self.holdout is not None:
            if has_folds:
                raise InputError(
                    "--holdout cannot go with --cv or --ccp-alpha cv, whose folds would use the "
                    "held-out rows; they report an out-of-sample score of their own"
                )
            check_fraction(self.holdout, "--holdout")
        if self.chooses_alpha and self.goal.model is not Method.TREE:
            raise InputError("--ccp-alpha cv needs --model tree; compare ensembles with --cv")
        if self.holdout is None and not has_folds:
            self._check_split_has_effect()

    def _check_split_has_effect(self) -> None:
        for name in self.split.given():
            flag = flag_of(name)
            if name == "stratify":
                raise InputError(f"{flag} needs --holdout, --cv or --ccp-alpha cv")
            if not self.stops_early:
                raise InputError(
                    f"{flag} needs --holdout, --cv, --ccp-alpha cv or --n-iter-no-change"
                )
            if self.validation is not None:
                raise InputError(f"--validation replaces {flag}; give one of them")

    @property
    def stops_early(self) -> bool:
        return self.flags.get("n_iter_no_change") is not None

    @property
    def refits(self) -> bool:
        """A model that lacks the latest rows is out of date. Any other holdout's is kept."""
        return self.holdout is None or self.split.time is not None

    @property
    def chooses_alpha(self) -> bool:
        return self.flags.get("ccp_alpha") == BY_CROSS_VALIDATION

    def fit(
        self, estimator: Any, source: "Source", say: _Printer, *, must_assess: bool
    ) -> Assessment | None:
        """Fit in place. With no rows set aside, it assesses only if it must."""
        from sqltree.analysis.folds.model_selection import fit_on_all_rows

        target, weight, split = self.goal.target, self.goal.sample_weight, self.split
        assessment = self._assess_first(estimator, source, say, must_assess=must_assess)
        if self.validation is not None:
            estimator.fit(source, target, weight, X_val=self.validation, sample_weight_val=weight)
        elif self.refits:
            fit_on_all_rows(estimator, source, target, weight, groups=split.groups, time=split.time)
        if assessment or not must_assess:
            return assessment
        on, data = (
            ("training", source) if self.validation is None else ("validation", self.validation)
        )
        return Assessment.of(on, estimator.evaluate(data, target, weight))

    def describe_rows(self, model: "Model", assessment: Assessment | None) -> str:
        """Which rows the final model learnt from."""
        rows = f"all {model.training_rows:,} rows"
        if assessment and not self.refits:
            rows = f"{model.training_rows:,} rows, without the {assessment.rows:,} held out"
        if self.stops_early and self.split.time is not None:
            return f"Fitted on {rows}, for the rounds that early stopping chose on the latest"
        if self.stops_early and self.validation is None:
            return f"Fitted on {rows}, of which early stopping set some aside to watch"
        return f"Fitted on {rows}"

    def _assess_first(
        self, estimator: Any, source: "Source", say: _Printer, *, must_assess: bool
    ) -> Assessment | None:
        """Run any holdout, which fits the estimator, or any folds, which may set its alpha."""
        target = self.goal.target
        rows: dict[str, Any] = self.split.given() | {
            "sample_weight": self.goal.sample_weight,
            "random_state": self.flags.get("random_state", 0),
        }
        if self.holdout is not None:
            evaluation = sqltree.holdout(estimator, source, target, fraction=self.holdout, **rows)
            say(f"On the held-out rows:\n{evaluation}")
            return Assessment.of("holdout", evaluation)
        folds: dict[str, Any] = {} if self.cv is None else {"folds": self.cv}
        if self.chooses_alpha:
            estimator.set_params(ccp_alpha=0.0)
            choice = sqltree.choose_ccp_alpha(estimator, source, target, **folds, **rows)
            estimator.set_params(ccp_alpha=choice.alpha)
            say(choice)
        cross_validates = must_assess if self.chooses_alpha else bool(folds)
        if not cross_validates:
            return None
        say(result := sqltree.cross_validate(estimator, source, target, **folds, **rows))
        return Assessment.of("cross-validation", result)


def check(
    data: DataPaths = None,
    *,
    goal: TrainingOptions,
    spark: Annotated[bool, Option("--spark", help="Compare Spark too.")] = False,
    parameters: AllButBackend,
    reader: DataOptions,
) -> None:
    """Train and score on each backend, and compare the results."""
    if parameters.get("ccp_alpha") == BY_CROSS_VALIDATION:
        raise InputError("check needs a number for --ccp-alpha; `sqltree train` can choose one")
    with _prepared(reader.source(data), goal, parameters, print) as (source, task, parameters):
        parameters |= {"model": goal.model, "task": task, "sample_weight": goal.sample_weight}
        report = sqltree.check(source, goal.target, spark=spark, **parameters)
    print(report, flush=True)
    if not report.ok:
        raise Exit(_BACKENDS_DIFFER)


@contextmanager
def _prepared(
    data: object,
    goal: TrainingOptions,
    flags: dict[str, Any],
    say: _Printer,
    split: SplitOptions | None = None,
) -> Iterator[tuple["Source", Task, dict[str, Any]]]:
    """Open the data, settle the task, and turn the flags into the estimator's parameters."""
    from sqltree.estimators.inputs import opened_once

    parameters = dict(flags)
    if goal.model is Method.TREE:
        parameters.pop("random_state", None)  # it seeds only the holdout or the folds
    _check_flags(parameters, goal.model)
    roles = (goal.target, goal.sample_weight, *((split.groups, split.time) if split else ()))
    with opened_once(data, roles, flags) as source:
        if (task := goal.task) is None:
            task = infer_task(source, goal.target, parameters)
            say(f"Task: {task} (inferred from the target; --task overrides it)")
        for name in parameters:
            if task not in PARAMETERS[name].tasks:
                remedy = "; use --sample-weight" if name == "class_weight" else ""
                raise InputError(f"a {task} takes no {flag_of(name)}{remedy}")
        if isinstance(weights := parameters.get("class_weight"), dict):
            parameters["class_weight"] = class_weight_from_text(weights, source, goal.target)
        yield source, task, parameters


def _check_validation(kind: Method, parameters: dict[str, Any], *, refits: bool) -> None:
    if kind is not Method.BOOSTING or parameters.get("n_iter_no_change") is None:
        raise InputError("--validation needs --model boosting and --n-iter-no-change")
    if "validation_fraction" in parameters:
        raise InputError("--validation replaces --validation-fraction; give one of them")
    if refits:
        raise InputError(
            "--validation cannot go with --holdout or --cv; to score the model on other rows, "
            "use `sqltree evaluate`"
        )


def _check_flags(parameters: dict[str, Any], kind: Method) -> None:
    for name, value in parameters.items():
        methods = PARAMETERS[name].methods
        if kind not in methods:
            flag = flag_of(f"no_{name}" if value is False else name)
            raise InputError(f"{flag} needs --model {' or '.join(methods)}")
    for name in EARLY_STOPPING_PARAMETERS:
        if name in parameters and "n_iter_no_change" not in parameters:
            raise InputError(f"{flag_of(name)} needs --n-iter-no-change")
    for name, loss in LOSS_OF_PARAMETER.items():
        if name in parameters and parameters.get("loss") != loss:
            raise InputError(f"{flag_of(name)} needs --loss {loss}")
