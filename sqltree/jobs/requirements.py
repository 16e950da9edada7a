"""The bounds that a model must meet to be saved or deployed, or that new rows must keep to."""

import math
import operator
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Self

from sqltree.errors import InputError, suggest
from sqltree.model.model import Model, Task

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_REQUIREMENT = re.compile(r"\s*(\w+)\s*([<>]=?)\s*(.*?)\s*")
_RELATIVE = re.compile(r"(?i)current(?:\s*([+-])\s*(\S+))?")
_METRICS_OF_TASK = {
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
# Two sums of the same doubles can differ by so much, and a model is as good as itself.
_ROUNDING = 1e-9

MODEL_METRICS = tuple(dict.fromkeys(chain(_FOR_ANY_TASK, *_METRICS_OF_TASK.values())))
DRIFT_METRICS = ("psi", "unseen", "missing", "rows")


@dataclass(frozen=True)
class Requirement:
    metric: str
    comparison: str
    bound: float
    is_relative: bool = False
    """Whether the `bound` is added to the metric of the current model."""

    @classmethod
    def parse(cls, text: object, known: Collection[str] = MODEL_METRICS) -> Self:
        malformed = InputError(
            f"expected a bound in quotes, such as 'auc>=0.85' or 'rmse<3'; got {text!r}"
        )
        parts = _REQUIREMENT.fullmatch(text) if isinstance(text, str) else None
        if not parts:
            raise malformed
        metric, comparison, number = parts[1].lower(), parts[2], parts[3]
        if metric not in known:
            raise InputError(f"{metric!r} is not a metric; {suggest(metric, known)}")
        if relative := _RELATIVE.fullmatch(number):
            number = relative[1] + relative[2] if relative[1] else "0"
        try:
            bound = float(number)
        except ValueError:
            raise malformed from None
        if not math.isfinite(bound):
            raise malformed
        return cls(metric, comparison, bound, is_relative=bool(relative))

    def __str__(self) -> str:
        bound = f"{self.bound:.15g}"
        if self.is_relative:
            bound = f"current{self.bound:+.15g}" if self.bound else "current"
        return f"{self.metric}{self.comparison}{bound}"

    def check_applies(self, task: Task) -> None:
        if self.metric not in (*_FOR_ANY_TASK, *_METRICS_OF_TASK[task]):
            raise InputError(
                f"a {task} has no {self.metric}; {suggest('', _METRICS_OF_TASK[task])}"
            )

    def check_class(self, model: Model, label: object = None) -> None:
        from sqltree.model.classes import check_class_is_clear  # the command's help needs no NumPy

        if self.metric in _OF_ONE_CLASS:
            check_class_is_clear(model, label, f"the requirement '{self}'", takes_label=False)

    def judge(
        self, metrics: Mapping[str, float], current: Mapping[str, float] | None = None
    ) -> "Outcome":
        """An undefined metric meets no bound. With no current model, any other is good enough."""
        value = self._read(metrics, "this")
        if not self.is_relative:
            return Outcome(self, value, _COMPARISONS[self.comparison](value, self.bound))
        if current is None:
            return Outcome(self, value, not math.isnan(value))
        theirs = self._read(current, "the current")
        bound = theirs + self.bound
        ours = bound if math.isclose(value, bound, rel_tol=_ROUNDING) else value
        return Outcome(self, value, _COMPARISONS[self.comparison](ours, bound), theirs)

    def _read(self, metrics: Mapping[str, float], whose: str) -> float:
        if self.metric not in metrics:
            raise InputError(f"{whose} model's loss has no {self.metric}; {suggest('', metrics)}")
        return metrics[self.metric]


@dataclass(frozen=True)
class Outcome:
    requirement: Requirement
    value: float
    is_met: bool
    current: float | None = None
    """The current model's metric, if the requirement is about that."""

    def describe(self) -> str:
        verdict = "met" if self.is_met else "not met"
        text = f"{self.requirement} is {verdict}: it is {_describe(self.value)}"
        if self.current is None:
            return text
        return f"{text}, and the current model's is {_describe(self.current)}"


def _describe(value: float) -> str:
    return f"{value:.10g}" if math.isfinite(value) else "undefined"
