"""Gathers what the report shows, reading a stream only once, and writes the page."""

import os
from dataclasses import replace
from pathlib import Path

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.dependence.compute import average_over_grid
from sqltree.analysis.dependence.means import Dependence
from sqltree.analysis.drift.compare import measure_drift
from sqltree.analysis.metrics.evaluate import evaluate
from sqltree.analysis.report.page import MAX_RULES, Report
from sqltree.analysis.rules import measure_rules
from sqltree.display import page
from sqltree.errors import InputError, each_warning_once
from sqltree.model.classes import checked_threshold, class_of_interest, named_class
from sqltree.model.importances import column_importances
from sqltree.model.model import Method, Model
from sqltree.sources import Source
from sqltree.sources.sampling import sample
from sqltree.storage.atomic import atomic_path

_SUFFIXES = (".html", ".htm")
_MAIN_EFFECTS = 6
_EFFECT_ROWS = 2_000


@each_warning_once()
def write_report(
    context: AnalysisContext,
    X: object,
    path: object,
    reference: object,
    y: object,
    sample_weight: object,
    label: object,
    by: object,
    threshold: float | None,
) -> None:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in _SUFFIXES:
        shown = os.fspath(path) if isinstance(path, os.PathLike) else path
        raise InputError(f"a report needs a path that ends in .html; got {shown!r}")
    page.check_installed()
    index = named_class(context.model, label)
    cutoff = checked_threshold(context.model, threshold, label)
    roles = (context.model.target.name if y is None else y, sample_weight, by)
    named = [role for role in roles if isinstance(role, str)]
    source, model = context.open_unmatched(X, named)
    needed = [*named, *(column.name for column in model.inputs)]
    with atomic_path(path) as temporary, context.rereadable(source, needed) as rows:
        evaluation = evaluate(
            context, rows, y, sample_weight, label=label, threshold=threshold, by=by
        )
        shifts = None if reference is None else measure_drift(context, reference, rows)
        has_few_rules = model.method is Method.TREE and len(model.trees[0].leaves) <= MAX_RULES
        rules = (
            measure_rules(context, rows, y, sample_weight, label, None) if has_few_rules else None
        )
        effects, total = _main_effects(context, model, rows, class_of_interest(model, label))
        report = Report(
            model=model,
            data=_name(source),
            evaluation=evaluation,
            effects=effects,
            effect_rows=min(total, _EFFECT_ROWS),
            all_rows=total,
            shifts=shifts,
            rules=rules,
            label=index,
            threshold=cutoff,
        )
        temporary.write_text(report.html(), "utf-8")


def _main_effects(
    context: AnalysisContext, model: Model, source: Source, label: int | None
) -> tuple[list[Dependence], int]:
    """Those of the most important columns, and the number of rows in the source."""
    importances = column_importances(model)
    used = [index for index in model.used_columns if index != model.exposure]
    if not used:
        return [], 0
    drawn = sample(source, [model.features[index].name for index in model.used_columns])
    # The sample is in this process, where every backend would give the same.
    local = replace(context, backend="auto")
    rows = drawn.source(_EFFECT_ROWS)
    effects = [
        average_over_grid(local, model, rows, at, drawn.table[model.features[at].name], label)
        for at in sorted(used, key=lambda at: -importances[at])[:_MAIN_EFFECTS]
    ]
    return effects, drawn.rows


def _name(source: Source) -> str:
    """Without its folders, which are of no use to whoever the page is sent to."""
    if not (source.files and (paths := source.files.paths)):
        return source.description
    return paths[0].name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
