"""The tables of an evaluation, as rows of text of which the first holds the headings."""

import math
from collections.abc import Callable
from statistics import fmean
from typing import Any

from sqltree.analysis.metrics.measures import EvaluationRecord, Measures
from sqltree.display.phrases import label_text, number_text, percent

TITLES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "deviance": "deviance",
    "pinball_loss": "pinball loss",
    "coverage": "coverage",
    "gini": "Gini",
    "ks": "KS",
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "bias": "bias",
}
# The table of groups leaves these out, so that a line fits a terminal.
_NOT_BY_GROUP = ("brier", "gini", "average_precision", "precision", "recall", "mse", "bias")
_NOT_BY_GROUP_AT_A_THRESHOLD = ("log_loss", "brier", "gini", "ks", "average_precision")
_OF_A_LABEL = "AUC, Gini, KS, average precision, precision and recall"
_MAX_LABELS_SHOWN = 20
_WORST_LABELS = 8


def metrics_of(evaluation: EvaluationRecord) -> dict[str, float]:
    """Those that this kind of model has, in the order in which they are shown."""
    values = {name: getattr(evaluation, name) for name in TITLES}
    return {name: value for name, value in values.items() if value is not None}


def measures_of(evaluation: EvaluationRecord) -> Measures:
    """Those of any evaluation but a baseline."""
    assert evaluation._measures
    return evaluation._measures


def metric_table(evaluation: EvaluationRecord) -> list[list[str]]:
    shown = {"model": evaluation, "constant": evaluation.baseline}
    columns = {title: metrics_of(each) for title, each in shown.items() if each}
    rows = (
        [TITLES[name], *(number_text(column[name]) for column in columns.values())]
        for name in metrics_of(evaluation)
    )
    return [[row_count(evaluation), *columns], *rows]


def row_count(evaluation: EvaluationRecord) -> str:
    return f"{evaluation.rows:,} rows ({weighting(evaluation)})"


def subject_note(evaluation: EvaluationRecord) -> str:
    """What the metrics are about, where their names do not say."""
    if evaluation.labels is None:
        if evaluation.quantile is None:
            return "Bias is the mean prediction less the mean target."
        return (
            "Coverage is the share of targets at or below the prediction, and should be "
            f"{evaluation.quantile:g}."
        )
    if evaluation.label is None:
        return f"{_OF_A_LABEL} are means over the labels."
    label = label_text(evaluation.label)
    note = f"Brier score, {_OF_A_LABEL} are of label {label}."
    if evaluation.threshold is None:
        return note
    return f"{note}\nIt is predicted where its probability is above {evaluation.threshold:g}."


def confusion_table(evaluation: EvaluationRecord) -> list[list[str]]:
    """Empty for a regression, and for more labels than fit a page."""
    labels, matrix = list(map(label_text, evaluation.labels or ())), evaluation.confusion_matrix
    if not matrix or len(labels) > _MAX_LABELS_SHOWN:
        return []
    rows = ([label, *map(_weight_text, row)] for label, row in zip(labels, matrix, strict=True))
    return [["true \\ predicted", *labels], *rows]


def band_title(evaluation: EvaluationRecord) -> str:
    if evaluation.labels is None:
        return "By prediction, highest first"
    if evaluation.label is None:
        return "By the predicted label's probability; actual is how often it was right"
    return f"By the probability of label {label_text(evaluation.label)}, highest first"


def band_table(evaluation: EvaluationRecord) -> list[list[str]]:
    measures = measures_of(evaluation)
    bands = measures.ranking.bands()
    write_outcome = _outcome_writer(evaluation)
    columns: dict[str, Callable[[Any], str]] = {"band": str, "rows": "{:,}".format}
    if any(band.weight != band.rows for band in bands):
        columns["weight"] = "{:,.1f}".format
    columns |= dict.fromkeys(("lowest", "highest", "expected"), write_outcome)
    if evaluation.quantile is None:
        columns["actual"] = write_outcome
    else:  # a quantile is not meant to equal the mean target
        columns["coverage"] = percent
    if measures.has_gains:
        columns |= {"lift": "{:.2f}".format, "captured": "{:.1%}".format}
    rows = ([write(getattr(band, name)) for name, write in columns.items()] for band in bands)
    return [list(columns), *rows]


def group_table(evaluation: EvaluationRecord) -> list[list[str]]:
    assert evaluation.groups
    hidden = _NOT_BY_GROUP if evaluation.threshold is None else _NOT_BY_GROUP_AT_A_THRESHOLD
    names = [name for name in metrics_of(evaluation) if name not in hidden]
    outcomes = ["expected", "actual"] if evaluation.quantile is None else ["expected"]
    write_outcome = _outcome_writer(evaluation)
    rows = [[label_text(evaluation._by), "rows", *outcomes, *(TITLES[name] for name in names)]]
    for group, each in evaluation.groups.items():
        whole = measures_of(each).ranking.whole
        means = {"expected": whole.expected / whole.size, "actual": whole.events / whole.size}
        rows.append(
            [
                "(missing)" if group is None else label_text(group),
                f"{each.rows:,}",
                *(write_outcome(means[name]) for name in outcomes),
                *(number_text(getattr(each, name)) for name in names),
            ]
        )
    return rows


def label_table(evaluation: EvaluationRecord) -> list[list[str]]:
    """The labels with the lowest recall, and what each is most often taken for."""
    assert evaluation.labels and evaluation.confusion_matrix
    labels, matrix = list(map(label_text, evaluation.labels)), evaluation.confusion_matrix
    recalls = {at: row[at] / sum(row) for at, row in enumerate(matrix) if sum(row)}
    rows = [["label", "recall", "precision", "most often taken for"]]
    for at in sorted(recalls, key=recalls.__getitem__)[:_WORST_LABELS]:
        predicted = sum(row[at] for row in matrix)
        mistakes = [
            (weight, labels[other]) for other, weight in enumerate(matrix[at]) if other != at
        ]
        weight, taken_for = max(mistakes)
        precision = f"{matrix[at][at] / predicted:.1%}" if predicted else ""
        rows.append([labels[at], f"{recalls[at]:.1%}", precision, taken_for if weight else ""])
    return rows


def _outcome_writer(evaluation: EvaluationRecord) -> Callable[[float], str]:
    """Rates as percentages, and amounts with the same decimals throughout, to suit their size."""
    if evaluation.labels is not None:
        return percent
    size = fmean(abs(band.expected) for band in measures_of(evaluation).ranking.bands())
    if not 1e-6 < size < 1e12:
        return number_text
    decimals = max(0, 3 - math.floor(math.log10(size)))
    return lambda outcome: f"{outcome:,.{decimals}f}"


def weighting(evaluation: EvaluationRecord) -> str:
    return "weighted" if evaluation.weighted else "unweighted"


def _weight_text(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else number_text(value)
