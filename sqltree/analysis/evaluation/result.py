"""The results of evaluation and cross-validation, and how they print."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import TYPE_CHECKING, Any

from sqltree.analysis.evaluation import tables as metric_tables
from sqltree.analysis.evaluation.metrics import Measures
from sqltree.analysis.evaluation.ranking import Band
from sqltree.analysis.evaluation.record import EvaluationRecord
from sqltree.analysis.evaluation.tables import TITLES, metrics_of, subject_note, weighting
from sqltree.display import page
from sqltree.display.phrases import number_text
from sqltree.display.tables import plain_table
from sqltree.model.columns import Field
from sqltree.model.values import to_python
from sqltree.training.keys import value_of

if TYPE_CHECKING:
    import pyarrow as pa

_ALPHA_METRICS = {"brier_skill": "Brier skill", "r2": "R²"}
_MAX_ALPHAS_SHOWN = 12


@dataclass(frozen=True, repr=False)
class Evaluation(EvaluationRecord):
    """A model's metrics on some rows, as `evaluate` and `sqltree.holdout` return them.

    The metrics have scikit-learn's definitions. Those of the other task are None, and one that is
    undefined on these rows is NaN. `print` shows them as a table.

    Attributes:
        rows: How many rows were counted.
        score: A classifier's accuracy, or a regressor's R².
        accuracy, log_loss: A classifier's, over all labels.
        label: The class of interest: the one that was asked for, or the model's `pos_label`, or
            else the second of two. None if more classes leave it open.
        threshold: The probability above which `label` counted as predicted, if one was given.
        auc, gini, ks, average_precision, precision, recall: Those of `label` against the rest, or
            the mean over the labels. Gini is 2 AUC - 1, and KS is the Kolmogorov-Smirnov statistic.
            A model with a deviance has a Gini too: twice the area between its gains curve and the
            diagonal.
        brier: The mean squared error of the probability of `label`, or its sum over the labels.
        confusion_matrix: Weights, with a row for each true label and a column for each predicted.
        labels: The model's classes and any other label in the rows, sorted.
        mse, rmse, mae, r2: A regressor's mean squared error, its root, mean absolute error and R².
        weighted: Whether the rows counted by a `sample_weight`. Otherwise each counts once.
        deviance: The mean deviance of a Poisson, gamma or Tweedie model.
        bias: The mean prediction less the mean target, unless the model predicts a quantile.
        quantile, coverage: The quantile that it predicts, which is 0.5 with absolute error, and
            the share of the targets that are at or below the prediction.
        pinball_loss: The mean pinball loss of a model that was fitted by the quantile loss.
        baseline: The `Evaluation` of the best constant for these rows: their labels' shares, or
            their mean, their rate for a unit of exposure, or the model's quantile of them.
        bands: An Arrow table of the rows by predicted value, highest first, in parts of about
            equal weight. Each `band` has its `rows` and `weight`; its `lowest` and `highest`
            prediction; its mean `actual` and `expected` outcome; its `lift`, which is `actual` over
            that of all rows; and the share of all outcomes that is `captured` down to it.
            A quantile's bands have their `coverage` too.
        groups: With `by`, a dict from each of that column's values to its `Evaluation`.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"])
        >>> evaluation = tree.evaluate([[1], [1], [2], [2]], ["no", "yes", "yes", "yes"])
        >>> evaluation.accuracy, evaluation.confusion_matrix
        (0.75, ((1, 0), (1, 2)))
        >>> evaluation.bands["actual"].to_pylist(), evaluation.baseline.auc
        ([1.0, 0.5], 0.5)
    """

    @property
    def bands(self) -> "pa.Table | None":
        """The rows in bands of predicted value, highest first. A baseline has none."""
        import pyarrow as pa

        if self._measures is None:
            return None
        bands, kinds = self._bands(), Band.__annotations__
        types = {name: pa.int64() if kinds[name] is int else pa.float64() for name in bands[0]}
        return pa.table(
            {
                name: pa.array([band[name] for band in bands], arrow_type, from_pandas=True)
                for name, arrow_type in types.items()
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Return this task's attributes as JSON values. An undefined metric is None."""
        names = (field.name for field in fields(self) if not field.name.startswith("_"))
        values = {name: getattr(self, name) for name in names}
        if self._measures:
            values["bands"] = self._bands()
        if groups := values.pop("groups"):
            values["groups"] = tuple({"value": v, **each.to_dict()} for v, each in groups.items())
        return {name: as_json(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        items = [f"rows={self.rows}"]
        items += [f"{name}={value:.6g}" for name, value in metrics_of(self).items()]
        subjects = {name: getattr(self, name) for name in ("label", "threshold", "quantile")}
        items += [f"{name}={value!r}" for name, value in subjects.items() if value is not None]
        return f"Evaluation({', '.join(items)}, weighted={self.weighted})"

    def __str__(self) -> str:
        parts = [f"{plain_table(metric_tables.metric_table(self))}\n{subject_note(self)}"]
        if matrix := metric_tables.confusion_table(self):
            parts.append(plain_table(matrix))
        if self._measures:
            bands = plain_table(metric_tables.band_table(self))
            parts.append(f"{metric_tables.band_title(self)}\n{bands}")
        if self.groups:
            parts.append(plain_table(metric_tables.group_table(self)))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str | None:
        """Tables and charts for a notebook, which falls back to text if this gives None."""
        if self._measures is None or page.missing_packages():
            return None
        from sqltree.analysis.evaluation.page import page_context

        return page.render("evaluation.html", evaluation=page_context(self))

    def _bands(self) -> list[dict[str, Any]]:
        bands = [band._asdict() for band in metric_tables.measures_of(self).ranking.bands()]
        if self.quantile is None:
            for band in bands:
                del band["coverage"]
        return bands


def evaluation_of(
    measures: Measures, *, weighted: bool, threshold: float | None, by: Field | None = None
) -> Evaluation:
    groups = None
    if by and measures.groups is not None:
        keys: list[Any] = list(measures.groups)
        groups = {
            None if key is None else to_python(value_of(key, by), by.usable_kind): evaluation_of(
                measures.groups[key], weighted=weighted, threshold=threshold
            )
            for key in sorted(keys, key=lambda key: (key is None, key))
        }
    shared: dict[str, Any] = {
        "rows": measures.rows,
        "weighted": weighted,
        "threshold": threshold,
        "quantile": measures.quantile,
    }
    return Evaluation(
        **shared,
        **measures.metrics,
        baseline=Evaluation(**shared, **measures.baseline),
        groups=groups,
        _measures=measures,
        _by=by.name if by else "",
    )


@dataclass(frozen=True)
class CrossValidation:
    """The result of `sqltree.cross_validate`. `print` shows each metric's mean and spread.

    Attributes:
        folds: For each fold, the `Evaluation` of the model that was fitted on the others.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeRegressor()
        >>> result = sqltree.cross_validate(tree, [[1], [2]] * 20, [10, 20] * 20, folds=2)
        >>> result.rows, result.mean["rmse"]
        (40, 0.0)
    """

    folds: tuple[Evaluation, ...]

    @property
    def rows(self) -> int:
        """The number of rows in all the folds."""
        return sum(fold.rows for fold in self.folds)

    @property
    def label(self) -> Any:
        """The class of interest, which AUC, precision and recall are about, or None."""
        return self.folds[0].label

    @property
    def scores(self) -> tuple[float, ...]:
        """Each fold's accuracy or R²."""
        return tuple(fold.score for fold in self.folds)

    @property
    def score(self) -> float:
        """The mean accuracy or R² over the folds."""
        return fmean(self.scores)

    @property
    def mean(self) -> dict[str, float]:
        """Each metric's mean over the folds."""
        return {name: fmean(values) for name, values in self._by_metric().items()}

    @property
    def std(self) -> dict[str, float]:
        """Each metric's standard deviation over the folds, as NumPy's `std`."""
        return {name: _deviation(values) for name, values in self._by_metric().items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the summary and each fold as JSON values. An undefined metric is None."""
        summary = {"rows": self.rows, "score": self.score, "mean": self.mean, "std": self.std}
        if self.label is not None:
            summary["label"] = self.label
        return {**as_json(summary), "folds": [fold.to_dict() for fold in self.folds]}

    def __str__(self) -> str:
        mean, std = self.mean, self.std
        baseline = CrossValidation(tuple(fold.baseline or fold for fold in self.folds)).mean
        rows = [[TITLES[n], *map(number_text, (mean[n], std[n], baseline[n]))] for n in mean]
        heading = (
            f"{len(self.folds)} folds of {self.rows:,} rows in all, {weighting(self.folds[0])}"
        )
        table = plain_table([["", "mean", "std", "constant"], *rows])
        return f"{heading}\n{table}\n{subject_note(self.folds[0])}"

    def _by_metric(self) -> dict[str, list[float]]:
        return {name: [getattr(f, name) for f in self.folds] for name in metrics_of(self.folds[0])}


@dataclass(frozen=True, repr=False)
class AlphaChoice:
    """The result of `sqltree.choose_ccp_alpha`. `print` shows some of the candidates as a table.

    Attributes:
        alpha: The `ccp_alpha` with the best mean score.
        metric: What the scores are: "brier_skill" or "r2".
        alphas: Every candidate, in rising order.
        scores, stds: The mean and the standard deviation of each candidate's score over the folds.
        leaves: The mean number of leaves in each candidate's trees.

    Example:
        >>> import sqltree
        >>> tree = sqltree.DecisionTreeRegressor()
        >>> sqltree.choose_ccp_alpha(tree, [[1], [2]] * 20, [10, 20] * 20, folds=2)
        AlphaChoice(alpha=0.0, r2=1)
    """

    alpha: float
    metric: str
    alphas: tuple[float, ...]
    scores: tuple[float, ...]
    stds: tuple[float, ...]
    leaves: tuple[float, ...]

    @property
    def score(self) -> float:
        """The chosen alpha's mean score over the folds."""
        return self.scores[self.alphas.index(self.alpha)]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes and the score as JSON values."""
        values = {field.name: as_json(getattr(self, field.name)) for field in fields(self)}
        return values | {"score": self.score}

    def __repr__(self) -> str:
        return f"AlphaChoice(alpha={self.alpha!r}, {self.metric}={self.score:.6g})"

    def __str__(self) -> str:
        chosen, last = self.alphas.index(self.alpha), len(self.alphas) - 1
        # Spaced ever closer toward the small trees, where one cut matters most.
        steps = range(_MAX_ALPHAS_SHOWN)
        spaced = (last + 1 - round((last + 1) ** (step / steps[-1])) for step in steps)
        shown = sorted({*(steps[: last + 1] if last in steps else spaced), chosen})
        rows = [
            [
                f"{self.alphas[index]:.4g}",
                f"{self.leaves[index]:,.1f}",
                number_text(self.scores[index]),
                number_text(self.stds[index]),
                "chosen" if index == chosen else "",
            ]
            for index in shown
        ]
        heading = f"ccp_alpha {self.alpha:.4g} is the best of {last + 1:,} tried"
        return f"{heading}\n" + plain_table(
            [["alpha", "leaves", _ALPHA_METRICS[self.metric], "std", ""], *rows]
        )


def _deviation(values: Sequence[float]) -> float:
    """The standard deviation. `statistics.pstdev` fails on NaN, which an undefined metric is."""
    return math.dist(values, [fmean(values)] * len(values)) / math.sqrt(len(values))


def as_json(value: object) -> Any:
    match value:
        case Mapping():
            return {name: as_json(item) for name, item in value.items()}
        case Evaluation():
            return value.to_dict()
        case tuple() | list():
            return [as_json(item) for item in value]
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
    return value if isinstance(value, int | float | str | None) else str(value)
