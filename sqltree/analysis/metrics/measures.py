"""The figures of an evaluation, apart from how they are shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sqltree.analysis.metrics.ranking import Ranking
from sqltree.expr.algebra import Key


@dataclass(frozen=True)
class Measures:
    """What the `Evaluator` finds on some rows."""

    rows: int
    metrics: dict[str, Any]
    baseline: dict[str, Any]
    ranking: Ranking
    """The one from which the bands come: of the class of interest, or else of `TOP_CLASS`."""
    has_gains: bool
    """Whether the events can be shared out: there are some, and no target is negative."""
    by_label: Mapping[object, Ranking] = field(default_factory=dict)
    """For each label that the metrics are about."""
    unit: str = "rows"
    """What a band holds an equal share of."""
    quantile: float | None = None
    """The quantile that the model predicts, if it does not predict the mean."""
    exact_share: float = 0.0
    """The share of the targets that equal a quantile's prediction."""
    groups: Mapping[Key | None, "Measures"] | None = None


@dataclass(frozen=True, repr=False)
class EvaluationRecord:
    """The fields of `Evaluation`, which describes them. Its tables and charts read only these."""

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
    """None in a baseline."""
    _by: str = field(default="", compare=False)
    """The name of the column whose values are the `groups`."""
