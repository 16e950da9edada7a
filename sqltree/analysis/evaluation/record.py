"""The figures of an evaluation, apart from how they are shown."""

from dataclasses import dataclass, field
from typing import Any, Self

from sqltree.analysis.evaluation.metrics import Measures


@dataclass(frozen=True, repr=False)
class EvaluationRecord:
    """The fields of `sqltree.Evaluation`, which describes them."""

    rows: int
    score: float
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    precision: float | None = None
    recall: float | None = None
    confusion_matrix: tuple[tuple[float, ...], ...] | None = None
    labels: tuple[Any, ...] | None = None
    mse: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    weighted: bool = False
    deviance: float | None = None
    pinball_loss: float | None = None
    label: Any = None
    brier: float | None = None
    gini: float | None = None
    ks: float | None = None
    baseline: Self | None = None
    groups: dict[Any, Self] | None = field(default=None, hash=False)
    threshold: float | None = None
    average_precision: float | None = None
    bias: float | None = None
    quantile: float | None = None
    coverage: float | None = None
    _measures: Measures | None = field(default=None, compare=False)
    _by: str = field(default="", compare=False)
