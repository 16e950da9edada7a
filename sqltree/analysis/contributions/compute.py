"""Checks a request for contributions or reasons, and hands it to the compiled loops.

They run in this process whatever the backend, so the rows must be able to come here.
"""

from typing import TYPE_CHECKING

from sqltree.analysis.context import AnalysisContext
from sqltree.engines.selection import load_explainers
from sqltree.errors import InputError
from sqltree.export.reasons import ContributionMethod, Reasons
from sqltree.expr.arrays import Floats
from sqltree.model.classes import named_class, warn_of_assumed_class
from sqltree.model.model import Method
from sqltree.model.records import as_records

if TYPE_CHECKING:
    from sqltree.matching.rows import MatchedRows


def contributions_by_score(
    context: AnalysisContext, X: object, method: ContributionMethod
) -> Floats:
    """By row, then column with the base value last, then score."""
    load_explainers()
    from sqltree.engines.native import contributions
    from sqltree.sources.changes import refuse_changes

    if (records := as_records(X, context.model)) is not None:
        return contributions.of_records(context.model, records, method)
    rows = _bring_here(context.open(X), "contributions")
    with refuse_changes(rows.source):
        return contributions.of_source(rows, method, context.resources.threads)


def contributions_to_class(
    context: AnalysisContext, X: object, label: object, method: ContributionMethod
) -> Floats:
    """By row and column. With over two classes and no `label`, a last axis is for the class."""
    model = context.model
    index = named_class(model, label)
    warn_of_assumed_class(model, label, "each contribution")
    by_score = contributions_by_score(context, X, method)
    if by_score.shape[2] > 1:
        return by_score if label is None else by_score[:, :, index]
    found = by_score[:, :, 0]
    if len(model.target.classes) == 2 and index == 0:  # the one score is the second class's
        found = 0.0 - found  # unlike negation, it gives no -0.0
        if model.method is not Method.BOOSTING:
            found[:, -1] += 1  # the two probabilities add up to 1
    return found


def with_reasons(
    rows: "MatchedRows", reasons: Reasons, method: ContributionMethod, threads: int | None
) -> "MatchedRows":
    load_explainers()
    from sqltree.engines.native import contributions

    rows = _bring_here(rows, "reasons")
    for name in rows.names_to_scan():
        if name in reasons.names:
            raise InputError(f"cannot add column {name!r}: the model has a feature of that name")
    return rows.with_source(contributions.with_reasons(rows, reasons, method, threads))


def _bring_here(rows: "MatchedRows", subject: str) -> "MatchedRows":
    source = rows.source.bring_here(f"computing {subject}")
    if source.is_in_engine:
        raise InputError(
            f"{subject} are computed in this process, so not for a Spark DataFrame; "
            "pass its toArrow(), write it to Parquet, or run the reasons that to_sql exports"
        )
    return rows.with_source(source)
