"""What a command gives a scheduled job: `--require`, its exit status, and `--json`'s record."""

import json
import math
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from typer import BadParameter, Exit

import sqltree
from sqltree.display.text import visible
from sqltree.errors import InputError
from sqltree.jobs.requirements import Outcome, Requirement
from sqltree.jobs.training import Assessment
from sqltree.masking import mask_secrets
from sqltree.model.model import Model

# Not 1, so that a script can tell this verdict from a command that could not be run.
_REQUIREMENT_UNMET = 4


def read_requirements(
    texts: list[str] | None, known: Collection[str], *, has_current: bool = False
) -> list[Requirement]:
    try:
        requirements = [Requirement.parse(text, known) for text in texts or ()]
    except InputError as error:
        raise BadParameter(str(error), param_hint="--require") from None
    if not has_current and any(requirement.is_relative for requirement in requirements):
        problem = "only train and compare have a current model; give a number"
        raise BadParameter(problem, param_hint="--require")
    return requirements


def exit_if_unmet(outcomes: Sequence[Outcome], *remarks: str) -> None:
    if shortfalls := [each.describe() for each in outcomes if not each.is_met]:
        print(f"error: {visible('; '.join([*shortfalls, *remarks]))}", file=sys.stderr)
        raise Exit(_REQUIREMENT_UNMET)


def print_json(record: object) -> None:
    print(json.dumps(record, indent=2), flush=True)


def verdict_record(
    model: Model,
    path: str,
    metrics: Mapping[str, float],
    outcomes: Sequence[Outcome],
    issued: Sequence[str],
) -> dict[str, Any]:
    """The members that every command's record has."""
    from sqltree.model.format import digest

    return {
        "sqltree": sqltree.__version__,
        "metrics": _all_finite(metrics),
        "requirements": [
            {"requirement": str(each.requirement), "value": _finite(each.value), "met": each.is_met}
            | ({} if each.current is None else {"current": _finite(each.current)})
            for each in outcomes
        ],
        "warnings": list(map(mask_secrets, issued)),
        "model": {"path": mask_secrets(path), "sha256": digest(model)},
    }


def training_record(
    model: Model,
    origin: Mapping[str, object],
    assessment: Assessment,
    outcomes: Sequence[Outcome],
    issued: Sequence[str],
    out: str,
) -> dict[str, Any]:
    """The hash is that of the model's file, whether or not that was saved."""
    from sqltree.model.classes import class_of_interest
    from sqltree.model.format import json_value

    target, label = model.target, class_of_interest(model)
    source = {
        name: mask_secrets(value) if isinstance(value, str) else value
        for name, value in origin.items()
    }
    verdict = verdict_record(model, out, assessment.metrics, outcomes, issued)
    verdict["model"]["saved"] = all(outcome.is_met for outcome in outcomes)
    return {
        "sqltree": sqltree.__version__,
        "source": {"version": None, **source},
        "rows": {"training": model.training_rows, "evaluated": assessment.rows},
        "estimator": model.estimator,
        "target": target.name,
        "label": None if label is None else json_value(target.classes[label], target.kind),
        "features": [column.name for column in model.columns],
        "parameters": dict(model.parameters),
        "evaluated_on": assessment.on,
        **verdict,
    }


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """The warnings that are shown meanwhile. They are still shown, and at once."""
    issued: list[str] = []
    show = warnings.showwarning

    def note(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        issued.append(str(message))
        show(message, *arguments, **keywords)

    warnings.showwarning = note
    try:
        yield issued
    finally:
        warnings.showwarning = show


def _all_finite(metrics: Mapping[str, float]) -> dict[str, float | None]:
    return {name: _finite(value) for name, value in metrics.items()}


def _finite(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None
