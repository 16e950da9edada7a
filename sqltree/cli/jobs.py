"""The record that `sqltree train --json` prints for a scheduled job."""

import hashlib
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import sqltree
from sqltree.cli.requirements import Outcome
from sqltree.masking import mask_secrets

if TYPE_CHECKING:
    from sqltree.analysis.folds.validation import CrossValidation
    from sqltree.analysis.metrics.evaluation import Evaluation
    from sqltree.model.model import Model


@dataclass(frozen=True)
class Assessment:
    """A model's metrics, and the rows that they come from."""

    on: str
    """One of "holdout", "cross-validation", "validation" and "training"."""
    rows: int
    metrics: Mapping[str, float]

    @classmethod
    def from_result(cls, on: str, result: "Evaluation | CrossValidation") -> Self:
        from sqltree.analysis.metrics.evaluation import Evaluation
        from sqltree.analysis.metrics.tables import metrics_of

        metrics = metrics_of(result) if isinstance(result, Evaluation) else result.mean
        return cls(on, result.rows, {"score": result.score, **metrics})


def job_record(
    model: "Model",
    origin: Mapping[str, object],
    assessment: Assessment,
    outcomes: Sequence[Outcome],
    issued: Sequence[str],
    out: str,
) -> dict[str, Any]:
    """The hash is that of the model's file, whether or not that was saved."""
    from sqltree.model.classes import class_of_interest
    from sqltree.model.format import dumps, json_value

    target, label = model.target, class_of_interest(model)
    content = dumps(model).encode()
    source = {
        name: mask_secrets(value) if isinstance(value, str) else value
        for name, value in origin.items()
    }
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
        "metrics": {name: _finite(value) for name, value in assessment.metrics.items()},
        "requirements": [
            {"requirement": str(each.requirement), "value": _finite(each.value), "met": each.is_met}
            for each in outcomes
        ],
        "warnings": list(map(mask_secrets, issued)),
        "model": {
            "path": out,
            "saved": all(outcome.is_met for outcome in outcomes),
            "sha256": hashlib.sha256(content).hexdigest(),
        },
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


def _finite(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None
