"""`--require`: the bounds that a model must meet to be saved."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Self

from typer import BadParameter

from sqltree.errors import InputError, suggest
from sqltree.model.model import Task

if TYPE_CHECKING:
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
        malformed = f"expected a bound in quotes, such as 'auc>=0.85' or 'rmse<3'; got {text!r}"
        parts = _REQUIREMENT.fullmatch(text)
        if not parts:
            raise BadParameter(malformed, param_hint="--require")
        metric, comparison = parts[1].lower(), parts[2]
        known = dict.fromkeys(chain(_FOR_ANY_TASK, *_METRICS.values()))
        if metric not in known:
            problem = f"{metric!r} is not a metric; {suggest(metric, known)}"
            raise BadParameter(problem, param_hint="--require")
        try:
            bound = float(parts[3])
        except ValueError:
            bound = math.nan
        if not math.isfinite(bound):
            raise BadParameter(malformed, param_hint="--require")
        return cls(metric, comparison, bound)

    def __str__(self) -> str:
        return f"{self.metric}{self.comparison}{self.bound:.15g}"

    def check_applies(self, task: Task) -> None:
        if self.metric not in (*_FOR_ANY_TASK, *_METRICS[task]):
            raise InputError(f"a {task} has no {self.metric}; {suggest('', _METRICS[task])}")

    def check_class(self, model: "Model") -> None:
        from sqltree.model.classes import check_class_is_clear

        if self.metric in _OF_ONE_CLASS:
            check_class_is_clear(model, None, f"--require '{self}'", takes_label=False)

    def judge(self, metrics: Mapping[str, float]) -> "Outcome":
        """A metric that is undefined on these rows meets no bound."""
        if self.metric not in metrics:
            raise InputError(f"this model's loss has no {self.metric}; {suggest('', metrics)}")
        value = metrics[self.metric]
        is_met = _COMPARISONS[self.comparison](value, self.bound)
        return Outcome(self, value, is_met)


@dataclass(frozen=True)
class Outcome:
    requirement: Requirement
    value: float
    is_met: bool

    def describe_shortfall(self) -> str:
        figure = f"{self.value:.10g}" if math.isfinite(self.value) else "undefined"
        return f"{self.requirement} is not met: it is {figure}"
