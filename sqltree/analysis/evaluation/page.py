"""What a page shows of an evaluation, in a notebook and in the report."""

from typing import Any

from sqltree.analysis.evaluation import charts as curves
from sqltree.analysis.evaluation import tables as metric_tables
from sqltree.analysis.evaluation.metrics import Measures
from sqltree.analysis.evaluation.record import EvaluationRecord
from sqltree.analysis.evaluation.tables import TITLES, measures_of, metrics_of
from sqltree.display.page import Chart, chart
from sqltree.display.phrases import label_text, number_text

_HEADLINES = 4
_MAX_LABELS_ON_A_PAGE = 8


def page_context(evaluation: EvaluationRecord) -> dict[str, Any]:
    """What the templates read."""
    assert evaluation.baseline
    own, constant = metrics_of(evaluation), metrics_of(evaluation.baseline)
    headlines = [name for name in _headline_order(evaluation) if name in own][:_HEADLINES]
    has_many_labels = len(evaluation.labels or ()) > _MAX_LABELS_ON_A_PAGE
    label = None if evaluation.label is None else label_text(evaluation.label)
    metrics = metric_tables.metric_table(evaluation)
    return {
        "rows": metrics[0][0],
        "label": label,
        "threshold": evaluation.threshold,
        "headlines": [
            (TITLES[name][0].upper() + TITLES[name][1:], _short(own[name]), _short(constant[name]))
            for name in headlines
        ],
        "charts": _charts(measures_of(evaluation), label),
        "metrics": metrics,
        "note": metric_tables.subject_note(evaluation),
        "confusion": not has_many_labels and metric_tables.confusion_table(evaluation),
        "labels": has_many_labels and metric_tables.label_table(evaluation),
        "band_title": metric_tables.band_title(evaluation),
        "bands": metric_tables.band_table(evaluation),
        "groups": evaluation.groups and metric_tables.group_table(evaluation),
    }


def _headline_order(evaluation: EvaluationRecord) -> tuple[str, ...]:
    if evaluation.quantile is not None:
        return "coverage", "pinball_loss", "mae"
    if evaluation.labels is None:
        return "deviance", "gini", "rmse", "mae", "r2", "bias"
    if evaluation.label is None:
        return "accuracy", "auc", "log_loss", "brier"
    if evaluation.threshold is None:
        return "auc", "ks", "log_loss", "accuracy"
    return "precision", "recall", "auc", "average_precision"


def _short(value: float) -> str:
    if value and not 0.1 <= abs(value) < 1e9:
        return number_text(value)
    return f"{value:,.{3 if abs(value) < 10 else 1}f}"


def _charts(measures: Measures, label: str | None) -> list[Chart]:
    """`label` is the class of interest, as text."""
    ranking = measures.ranking
    if not measures.by_label:
        return _of_regression(measures)
    if label is None:
        rankings = [found for found in measures.by_label.values() if found.whole.events]
        each = "One curve for each label against the rest."
        calibration = "How often the predicted label is right, by its probability."
    else:
        rankings, each = [ranking], ""
        calibration = f"How often label {label} occurs, by its predicted probability."
    found = []
    if any(each.whole.events and each.whole.others for each in rankings):
        roc = f"The share of label {label} that each cut-off finds, against its false alarms."
        gains = f"How much of label {label} is found in the rows that are ranked highest."
        found.append(chart(curves.roc(rankings), "ROC curve", each or roc))
        found.append(chart(curves.gains(rankings, "rows", "label"), "Gains", each or gains))
    return [*found, chart(curves.calibration(ranking, are_shares=True), "Calibration", calibration)]


def _of_regression(measures: Measures) -> list[Chart]:
    ranking = measures.ranking
    if measures.has_gains:
        note = "The share of the target's total in the rows that are ranked highest."
        gains = chart(curves.gains([ranking], measures.unit, "total"), "Gains", note)
    else:
        note = "The mean target of the rows that are ranked highest."
        gains = chart(curves.running_mean(ranking), "Gains", note)
    if measures.quantile is not None:
        note = (
            f"The share of targets at or below the prediction. It should be {measures.quantile:g}."
        )
        return [chart(curves.coverage(ranking, measures.quantile), "Coverage", note), gains]
    residuals = "Actual less predicted: the mean, and a standard deviation each way."
    calibration = "The mean target in each band, against its mean prediction."
    return [
        chart(curves.residuals(ranking), "Residuals", residuals),
        gains,
        chart(curves.calibration(ranking, are_shares=False), "Calibration", calibration),
    ]
