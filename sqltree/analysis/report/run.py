"""Gathers what the report shows, reading a stream only once, and writes the page."""

import os
from dataclasses import replace
from pathlib import Path

from sqltree.analysis.context import Analysis
from sqltree.analysis.dependence import run as dependence
from sqltree.analysis.dependence.means import Dependence
from sqltree.analysis.drift import run as drift
from sqltree.analysis.report.page import MAX_RULES, Report
from sqltree.display import page
from sqltree.errors import InputError, each_warning_once
from sqltree.model.classes import checked_threshold, class_of_interest, named_class
from sqltree.model.importances import column_importances
from sqltree.model.model import Method, Model
from sqltree.sources import Source
from sqltree.sources.sampling import sample
from sqltree.storage.atomic import atomic_path

_MAIN_EFFECTS = 6
_EFFECT_ROWS = 2_000


@each_warning_once()
def write_report(
    analysis: Analysis,
    X: object,
    path: object,
    reference: object,
    y: object,
    sample_weight: object,
    label: object,
    by: object,
    threshold: float | None,
) -> None:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (
        ".html",
        ".htm",
    ):
        shown = os.fspath(path) if isinstance(path, os.PathLike) else path
        raise InputError(f"a report needs a path that ends in .html; got {shown!r}")
    page.check_installed()
    index = named_class(analysis.model, label)
    cutoff = checked_threshold(analysis.model, threshold, label)
    roles = (analysis.model.target.name if y is None else y, sample_weight, by)
    named = [role for role in roles if isinstance(role, str)]
    source, model = analysis.open(X, named)
    needed = [*named, *(column.name for column in model.inputs)]
    with atomic_path(path) as temporary, analysis.rereadable(source, needed) as rows:
        evaluation = analysis.evaluate(rows, y, sample_weight, label, by, threshold=threshold)
        shifts = None if reference is None else drift.between(analysis, reference, rows)
        is_small = model.method is Method.TREE and len(model.trees[0].leaves) <= MAX_RULES
        rules = analysis.rules(rows, y, sample_weight, label, None) if is_small else None
        effects, total = _main_effects(analysis, model, rows, class_of_interest(model, label))
        used = min(total, _EFFECT_ROWS)
        report = Report(
            model, _name(source), evaluation, effects, used, total, shifts, rules, index, cutoff
        )
        temporary.write_text(report.html(), "utf-8")


def _main_effects(
    analysis: Analysis, model: Model, source: Source, label: int | None
) -> tuple[list[Dependence], int]:
    """Those of the most important columns, and the number of rows in the source."""
    importances = column_importances(model)
    used = [index for index in model.used_columns if index != model.exposure]
    if not used:
        return [], 0
    drawn = sample(source, [model.features[index].name for index in model.used_columns])
    # The sample is in this process, where every backend would give the same.
    local, rows = replace(analysis, backend="auto"), drawn.source(_EFFECT_ROWS)
    effects = [
        dependence.of_rows(local, model, rows, at, drawn.table[model.features[at].name], label)
        for at in sorted(used, key=lambda at: -importances[at])[:_MAIN_EFFECTS]
    ]
    return effects, drawn.rows


def _name(source: Source) -> str:
    """Without its folders, which are of no use to whoever the page is sent to."""
    if not (source.files and (paths := source.files.paths)):
        return source.description
    return paths[0].name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
