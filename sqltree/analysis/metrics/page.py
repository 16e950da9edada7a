"""What a page shows of an evaluation, in a notebook and in the report."""

from typing import Any

from sqltree.analysis.metrics import charts, tables
from sqltree.analysis.metrics.measures import EvaluationRecord, Measures
from sqltree.analysis.metrics.tables import TITLES, measures_of, metrics_of
from sqltree.display.page import Chart, chart
from sqltree.display.phrases import capitalized, label_text, number_text

_HEADLINES = 4
_MAX_LABELS_ON_A_PAGE = 8


def page_context(evaluation: EvaluationRecord) -> dict[str, Any]:
    """What the templates read."""
    assert evaluation.baseline
    own, constant = metrics_of(evaluation), metrics_of(evaluation.baseline)
    headlines = [name for name in _headline_order(evaluation) if name in own][:_HEADLINES]
    has_many_labels = len(evaluation.labels or ()) > _MAX_LABELS_ON_A_PAGE
    label = None if evaluation.label is None else label_text(evaluation.label)
    measures = measures_of(evaluation)
    is_classifier = evaluation.labels is not None
    return {
        "rows": tables.row_count(evaluation),
        "label": label,
        "threshold": evaluation.threshold,
        "headlines": [
            (capitalized(TITLES[name]), _short(own[name]), _short(constant[name]))
            for name in headlines
        ],
        "charts": _classification_charts(measures, label)
        if is_classifier
        else _regression_charts(measures),
        "metrics": tables.metric_table(evaluation),
        "note": tables.subject_note(evaluation),
        "confusion": not has_many_labels and tables.confusion_table(evaluation),
        "labels": has_many_labels and tables.label_table(evaluation),
        "band_title": tables.band_title(evaluation),
        "bands": tables.band_table(evaluation),
        "groups": evaluation.groups and tables.group_table(evaluation),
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
    return f"{value:,.3f}" if abs(value) < 10 else f"{value:,.1f}"


def _classification_charts(measures: Measures, label: str | None) -> list[Chart]:
    """`label` is the class of interest, as text."""
    if label is None:
        rankings = [ranking for ranking in measures.by_label.values() if ranking.whole.events]
        roc_note = gains_note = "One curve for each label against the rest."
        calibration_note = "How often the predicted label is right, by its probability."
    else:
        rankings = [measures.ranking]
        roc_note = f"The share of label {label} that each cut-off finds, against its false alarms."
        gains_note = f"How much of label {label} is found in the rows that are ranked highest."
        calibration_note = f"How often label {label} occurs, by its predicted probability."
    shown = []
    if any(ranking.has_both_sides for ranking in rankings):
        shown.append(chart(charts.draw_roc(rankings), "ROC curve", roc_note))
        shown.append(chart(charts.draw_gains(rankings, "rows", "label"), "Gains", gains_note))
    calibration = charts.draw_calibration(measures.ranking, are_shares=True)
    return [*shown, chart(calibration, "Calibration", calibration_note)]


def _regression_charts(measures: Measures) -> list[Chart]:
    ranking = measures.ranking
    if measures.has_gains:
        note = "The share of the target's total in the rows that are ranked highest."
        gains = chart(charts.draw_gains([ranking], measures.unit, "total"), "Gains", note)
    else:
        note = "The mean target of the rows that are ranked highest."
        gains = chart(charts.draw_running_mean(ranking), "Gains", note)
    if measures.quantile is not None:
        note = (
            f"The share of targets at or below the prediction. It should be {measures.quantile:g}."
        )
        return [chart(charts.draw_coverage(ranking, measures.quantile), "Coverage", note), gains]
    residuals = "Actual less predicted: the mean, and a standard deviation each way."
    calibration = "The mean target in each band, against its mean prediction."
    return [
        chart(charts.draw_residuals(ranking), "Residuals", residuals),
        gains,
        chart(charts.draw_calibration(ranking, are_shares=False), "Calibration", calibration),
    ]
