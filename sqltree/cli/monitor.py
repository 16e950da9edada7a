"""The commands that can fail a job once a model is in use: `evaluate`, `drift` and `compare`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import sqltree
from sqltree.cli.flag_text import NAMES, read_repeated
from sqltree.cli.flags import EngineParameters
from sqltree.cli.jobs import (
    exit_if_unmet,
    noting_warnings,
    print_json,
    read_requirements,
    verdict_record,
)
from sqltree.cli.models import StoredModel, is_database
from sqltree.cli.options import (
    AsJson,
    By,
    DataOptions,
    DataPaths,
    Label,
    ModelPath,
    ReferenceOptions,
    SampleWeight,
    Target,
    Threshold,
)
from sqltree.errors import InputError, suggest
from sqltree.jobs.requirements import DRIFT_METRICS, MODEL_METRICS, Requirement
from sqltree.jobs.training import named_metrics
from sqltree.model.model import Model

if TYPE_CHECKING:
    from sqltree.analysis.drift.shifts import Shift


def _bounds(example: str) -> object:
    return Option(metavar="BOUND", help=f"Exit with 4 unless it holds: '{example}'. Repeatable.")


def evaluate(
    model: ModelPath,
    data: DataPaths = None,
    *,
    target: Target = None,
    sample_weight: SampleWeight = None,
    label: Label = None,
    threshold: Threshold = None,
    by: By = None,
    bands: Annotated[int, Option(metavar="N", help="How many bands of predicted value.")] = 10,
    require: Annotated[list[str] | None, _bounds("auc>=0.85")] = None,
    as_json: AsJson = False,
    stored: StoredModel,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Compare the model's predictions with the target."""
    requirements = read_requirements(require, MODEL_METRICS)
    estimator = stored.load(reader.at(model)).set_params(**engine)
    _check_requirements(requirements, estimator.model_, label)
    with noting_warnings() as issued:
        evaluation = estimator.evaluate(
            reader.source(data),
            target,
            sample_weight,
            label=label,
            threshold=threshold,
            by=by,
            bands=bands,
        )
    metrics = named_metrics(evaluation)
    outcomes = [each.judge(metrics | {"rows": evaluation.rows}) for each in requirements]
    if not as_json:
        print(evaluation, flush=True)
    elif requirements:
        verdict = verdict_record(estimator.model_, model, metrics, outcomes, issued)
        print_json(evaluation.to_dict() | verdict)
    else:
        print_json(evaluation.to_dict())
    exit_if_unmet(outcomes)


def compare(
    old: Annotated[str, Argument(metavar="OLD", help="The model in use, as MODEL elsewhere.")],
    new: Annotated[str, Argument(metavar="NEW", help="The model that might replace it.")],
    data: DataPaths = None,
    *,
    target: Target = None,
    sample_weight: SampleWeight = None,
    label: Label = None,
    threshold: Threshold = None,
    require: Annotated[list[str] | None, _bounds("auc>=current-0.01")] = None,
    as_json: AsJson = False,
    model_name: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The stored model in a database. Twice, if the two differ."),
    ] = None,
    old_version: Annotated[int | None, Option(metavar="N", help="Of a stored OLD.")] = None,
    new_version: Annotated[int | None, Option(metavar="N", help="Of a stored NEW.")] = None,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Show two models' metrics on the same rows, and which predictions and importances change."""
    requirements = read_requirements(require, MODEL_METRICS, has_current=True)
    names = _share_out_names(model_name or [], [is_database(old), is_database(new)])
    before = StoredModel(names[0], old_version).load(reader.at(old))
    after = StoredModel(names[1], new_version).load(reader.at(new)).set_params(**engine)
    _check_requirements(requirements, after.model_, label)
    if requirements and target is None:
        target = after.model_.target.name  # so that its absence is an error
    with noting_warnings() as issued:
        found = sqltree.compare(
            before,
            after,
            reader.source(data),
            target,
            sample_weight,
            label=label,
            threshold=threshold,
        )
    ours, theirs = (
        named_metrics(each) | {"rows": each.rows} if each else {} for each in (found.new, found.old)
    )
    outcomes = [requirement.judge(ours, theirs) for requirement in requirements]
    if as_json:
        print_json(found.to_dict() | verdict_record(after.model_, new, ours, outcomes, issued))
    else:
        print(found, flush=True)
    exit_if_unmet(outcomes)


def drift(
    model: ModelPath,
    data: DataPaths = None,
    *,
    reference: ReferenceOptions,
    require: Annotated[list[str] | None, _bounds("psi<0.25")] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns that --require does not look at.")
    ] = None,
    as_json: AsJson = False,
    stored: StoredModel,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Compare each feature with the model's training rows, or with a reference."""
    from sqltree.analysis.drift import compare as measuring
    from sqltree.analysis.drift.wording import shift_table
    from sqltree.analysis.json_values import as_json as json_values
    from sqltree.display.phrases import label_text
    from sqltree.display.tables import plain_table

    requirements = read_requirements(require, DRIFT_METRICS)
    estimator = stored.load(reader.at(model)).set_params(**engine)
    excluded = _read_excluded(exclude, estimator.model_, requirements)
    context, old, new = estimator._analysis, reference.source(reader), reader.source(data)
    with noting_warnings() as issued:
        if old is None:
            shifts = measuring.measure_drift_from_training(context, new)
        else:
            shifts = measuring.measure_drift(context, old, new)
    table = measuring.shifts_to_arrow(shifts, None if old is None else estimator.model_)
    worst = _find_worst([shift for shift in shifts if shift.feature not in excluded])
    metrics = {name: value for name, (value, _) in worst.items()}
    outcomes = [requirement.judge(metrics) for requirement in requirements]
    if not as_json:
        print(plain_table(shift_table(shifts)), flush=True)
        if "label" in table.column_names:
            label = label_text(table["label"][-1])
            print(f"The prediction is the probability of label {label}.", flush=True)
    elif requirements:
        verdict = verdict_record(estimator.model_, model, metrics, outcomes, issued)
        print_json({"drift": json_values(table.to_pylist()), **verdict})
    else:
        print_json(json_values(table.to_pylist()))
    culprits = (worst[each.requirement.metric] for each in outcomes if not each.is_met)
    remarks = (_point_at(column, value) for value, column in culprits if column is not None)
    exit_if_unmet(outcomes, *dict.fromkeys(remarks))


def _point_at(column: str, value: float) -> str:
    if math.isnan(value):
        return f"{column!r} has too many categories to check; --exclude it, or give a --reference"
    return f"see {column!r}"


def _check_requirements(requirements: Sequence[Requirement], model: Model, label: object) -> None:
    for requirement in requirements:
        requirement.check_applies(model.task)
        requirement.check_class(model, label)


def _share_out_names(names: list[str], are_stored: list[bool]) -> Sequence[str | None]:
    """The name for OLD and for NEW. One name serves each of them that is a database."""
    if len(names) > sum(are_stored):
        raise InputError(
            "give --model-name at most once for each of OLD and NEW that is a database"
        )
    if len(names) == 2:
        return names
    return [names[0] if names and is_stored else None for is_stored in are_stored]


def _read_excluded(
    given: list[str] | None, model: Model, requirements: Sequence[Requirement]
) -> list[str]:
    names = read_repeated(given, NAMES, "--exclude") or []
    if names and not requirements:
        raise InputError("--exclude needs --require")
    known = [*(column.name for column in model.columns), "prediction"]
    for name in names:
        if name not in known:
            raise InputError(
                f"--exclude names {name!r}, which is no feature; {suggest(name, known)}"
            )
    return names


def _find_worst(shifts: Sequence["Shift"]) -> dict[str, tuple[float, str | None]]:
    """Each of the `DRIFT_METRICS`, and the column that has it or that leaves it undefined."""
    by_column: dict[str, list[tuple[float | None, str | None]]] = {
        "psi": [(shift.psi, shift.feature) for shift in shifts if not shift.too_few_rows],
        "unseen": [(shift.unseen, shift.feature) for shift in shifts],
        "missing": [(abs(s.missing_after - s.missing_before), s.feature) for s in shifts],
        "rows": [(shift.rows, None) for shift in shifts],
    }
    worst = {}
    for name, pairs in by_column.items():
        value, column = max(
            pairs, key=lambda pair: math.inf if pair[0] is None else pair[0], default=(None, None)
        )
        worst[name] = math.nan if value is None else value, column
    return worst
