"""The result of an evaluation, and how it prints."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from sqltree.analysis.json_values import as_json
from sqltree.analysis.metrics import tables
from sqltree.analysis.metrics.measures import EvaluationRecord, Measures
from sqltree.analysis.metrics.tables import metrics_of, subject_note
from sqltree.display import page
from sqltree.display.tables import plain_table
from sqltree.model.columns import Field
from sqltree.model.values import to_python
from sqltree.training.keys import value_of

if TYPE_CHECKING:
    import pyarrow as pa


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
        bands = self._bands()
        columns = {}
        for name in bands[0]:
            arrow_type = pa.int64() if name in ("band", "rows") else pa.float64()
            values = [band[name] for band in bands]
            columns[name] = pa.array(values, arrow_type, from_pandas=True)  # NaN becomes null
        return pa.table(columns)

    def to_dict(self) -> dict[str, Any]:
        """Return this task's attributes as JSON values. An undefined metric is None."""
        names = (field.name for field in fields(self) if not field.name.startswith("_"))
        values = {name: getattr(self, name) for name in names}
        if self.baseline:
            values["baseline"] = self.baseline.to_dict()
        if self._measures:
            values["bands"] = self._bands()
        if groups := values.pop("groups"):
            values["groups"] = [{"value": key, **each.to_dict()} for key, each in groups.items()]
        return {name: as_json(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        items = [f"rows={self.rows}"]
        items += [f"{name}={value:.6g}" for name, value in metrics_of(self).items()]
        subjects = {name: getattr(self, name) for name in ("label", "threshold", "quantile")}
        items += [f"{name}={value!r}" for name, value in subjects.items() if value is not None]
        return f"Evaluation({', '.join(items)}, weighted={self.weighted})"

    def __str__(self) -> str:
        parts = [f"{plain_table(tables.metric_table(self))}\n{subject_note(self)}"]
        if matrix := tables.confusion_table(self):
            parts.append(plain_table(matrix))
        if self._measures:
            bands = plain_table(tables.band_table(self))
            parts.append(f"{tables.band_title(self)}\n{bands}")
        if self.groups:
            parts.append(plain_table(tables.group_table(self)))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str | None:
        """Tables and charts for a notebook, which falls back to text if this gives None."""
        if self._measures is None or page.missing_packages():
            return None
        from sqltree.analysis.metrics.page import page_context

        return page.render("evaluation.html", evaluation=page_context(self))

    def _bands(self) -> list[dict[str, Any]]:
        bands = [band._asdict() for band in tables.measures_of(self).ranking.bands()]
        if self.quantile is None:
            for band in bands:
                del band["coverage"]
        return bands


def build_evaluation(
    measures: Measures, *, weighted: bool, threshold: float | None, by: Field | None = None
) -> Evaluation:
    groups = None
    if by and measures.groups is not None:
        groups = {}
        keys: list[Any] = list(measures.groups)
        for key in sorted(keys, key=lambda key: (key is None, key)):  # missing comes last
            value = None if key is None else to_python(value_of(key, by), by.usable_kind)
            own = measures.groups[key]
            groups[value] = build_evaluation(own, weighted=weighted, threshold=threshold)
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
