"""What `sqltree train` has for scheduled jobs: `--require`, and the record that `--json` prints."""

import hashlib
import math
import operator
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from typer import BadParameter

import sqltree
from sqltree.errors import InputError, suggest
from sqltree.masking import mask_secrets
from sqltree.model.model import Task

if TYPE_CHECKING:
    from sqltree.analysis.evaluation.result import CrossValidation, Evaluation
    from sqltree.model.model import Model

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_REQUIREMENT = re.compile(r"\s*(\w+)\s*([<>]=?)\s*(\S+)\s*")
_METRICS = {
    Task.CLASSIFICATION: (
        "accuracy",
        "log_loss",
        "brier",
        "auc",
        "gini",
        "ks",
        "precision",
        "recall",
        "average_precision",
    ),
    Task.REGRESSION: (
        "mse",
        "rmse",
        "mae",
        "r2",
        "deviance",
        "pinball_loss",
        "gini",
        "bias",
        "coverage",
    ),
}
_FOR_ANY_TASK = ("score", "rows")
_OF_ONE_CLASS = ("precision", "recall", "average_precision")


@dataclass(frozen=True)
class Requirement:
    """A bound on a metric, or on the number of training rows."""

    metric: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _REQUIREMENT.fullmatch(text):
            known = [
                *_FOR_ANY_TASK,
                *dict.fromkeys(n for names in _METRICS.values() for n in names),
            ]
            if (metric := match[1].lower()) not in known:
                problem = f"{metric!r} is not a metric; {suggest(metric, known)}"
                raise BadParameter(problem, param_hint="--require")
            with suppress(ValueError):
                if math.isfinite(bound := float(match[3])):
                    return cls(metric, match[2], bound)
        raise BadParameter(
            f"expected a bound in quotes, such as 'auc>=0.85' or 'rmse<3'; got {text!r}",
            param_hint="--require",
        )

    def __str__(self) -> str:
        return f"{self.metric}{self.comparison}{self.bound:.15g}"

    def check_applies(self, task: Task) -> None:
        if self.metric not in (*_FOR_ANY_TASK, *_METRICS[task]):
            raise InputError(f"a {task} has no {self.metric}; {suggest('', _METRICS[task])}")

    def check_class(self, model: "Model") -> None:
        from sqltree.model.classes import check_class_is_clear

        if self.metric in _OF_ONE_CLASS:
            check_class_is_clear(model, None, f"--require '{self}'", takes_label=False)

    def outcome(self, metrics: Mapping[str, float]) -> dict[str, Any]:
        """A metric that is undefined on these rows meets no bound."""
        if self.metric not in metrics:
            raise InputError(f"this model's loss has no {self.metric}; {suggest('', metrics)}")
        value = metrics[self.metric]
        is_met = _COMPARISONS[self.comparison](value, self.bound)
        return {"requirement": str(self), "value": _finite(value), "met": is_met}


@dataclass(frozen=True)
class Assessment:
    """A model's metrics, and the rows that they come from."""

    on: str
    """One of "holdout", "cross-validation", "validation" and "training"."""
    rows: int
    metrics: Mapping[str, float]

    @classmethod
    def of(cls, on: str, result: "Evaluation | CrossValidation") -> Self:
        from sqltree.analysis.evaluation.result import Evaluation
        from sqltree.analysis.evaluation.tables import metrics_of

        metrics = metrics_of(result) if isinstance(result, Evaluation) else result.mean
        return cls(on, result.rows, {"score": result.score, **metrics})


def job_record(
    model: "Model",
    origin: Mapping[str, object],
    assessment: Assessment,
    outcomes: Sequence[Mapping[str, Any]],
    issued: Sequence[str],
    out: str,
) -> dict[str, Any]:
    """The hash is that of the model's file, whether or not that was saved."""
    from sqltree.model.classes import class_of_interest
    from sqltree.model.format import dumps, json_value

    target, label = model.target, class_of_interest(model)
    content = dumps(model).encode()
    source = {n: mask_secrets(v) if isinstance(v, str) else v for n, v in origin.items()}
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
        "requirements": list(outcomes),
        "warnings": list(map(mask_secrets, issued)),
        "model": {
            "path": out,
            "saved": all(outcome["met"] for outcome in outcomes),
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
