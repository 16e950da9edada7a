"""Opens labelled rows and an engine, and evaluates a model on them."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqltree.analysis.context import AnalysisContext, check_whole_number
from sqltree.analysis.metrics import diagnostics
from sqltree.analysis.metrics.classification import ClassTotals
from sqltree.analysis.metrics.evaluation import Evaluation, build_evaluation
from sqltree.analysis.metrics.evaluator import Evaluator, ModelTotals
from sqltree.analysis.metrics.row_terms import evaluated_outputs, keep_row_terms
from sqltree.analysis.metrics.totals import GROUP_KEY
from sqltree.model.classes import Threshold, checked_threshold, class_of_interest

MAX_BANDS = 1_000


def evaluate(
    context: AnalysisContext,
    X: object,
    y: object = None,
    sample_weight: object = None,
    *,
    label: object = None,
    threshold: float | None = None,
    by: object = None,
    bands: object = 10,
) -> Evaluation:
    """The arguments are those of an estimator's `evaluate`."""
    index = class_of_interest(context.model, label)
    cutoff = checked_threshold(context.model, threshold, label)
    band_count = check_whole_number("bands", bands, 1, MAX_BANDS)
    with _open_evaluator(context, X, y, sample_weight, by, cutoff) as evaluator:
        measures = evaluator.measure(index, band_count)
    evaluation = build_evaluation(
        measures,
        weighted=sample_weight is not None,
        threshold=None if threshold is None else float(threshold),
        by=evaluator.by,
    )
    diagnostics.warn_of_unseen_labels(context.model, evaluation.labels or ())
    return evaluation


def compute_totals(
    context: AnalysisContext, X: object, y: object, sample_weight: object
) -> ModelTotals:
    """What one pass over the rows gives: enough for the accuracy or R², but for no ranking."""
    with _open_evaluator(context, X, y, sample_weight) as evaluator:
        totals = evaluator.compute_totals()
    if isinstance(totals, ClassTotals):
        diagnostics.warn_of_unseen_labels(context.model, totals.labels.values)
    return totals


@contextmanager
def _open_evaluator(
    context: AnalysisContext,
    X: object,
    y: object,
    sample_weight: object,
    by: object = None,
    threshold: Threshold | None = None,
) -> Iterator[Evaluator]:
    # These need pyarrow, which a program that only scores records does without.
    from sqltree.matching.arguments import key_column
    from sqltree.matching.opening import open_evaluation_data

    data = context.as_data(X)
    rows, labels = open_evaluation_data(
        data, y, sample_weight, context.model, context.array_width, [by]
    )
    source, model = rows.source, rows.model
    if labels.weight is None:
        diagnostics.warn_of_unused_weights(model, source.fields)
    keys, by_field = labels.fields, None
    if by is not None:
        source, by_field = key_column(source, by, "by")
        rows = rows.with_source(source)
        keys[GROUP_KEY] = by_field
    with context.engine(source) as engine:
        scored = engine.relation(rows, evaluated_outputs(model, threshold), keys)
        terms = keep_row_terms(scored, model, labels, has_groups=by is not None)
        yield Evaluator(terms, model, labels, by_field, threshold)
