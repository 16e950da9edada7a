"""Chooses the values at which to find a partial dependence, and has an engine score the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqltree.analysis.context import AnalysisContext, check_whole_number
from sqltree.analysis.dependence.means import (
    POINT,
    Dependence,
    averaged_outputs,
    mean_predictions,
)
from sqltree.display.rules import arrow_labels
from sqltree.errors import InputError, suggest
from sqltree.expr.names import unused_name
from sqltree.matching.rows import match_rows
from sqltree.model.classes import class_of_interest
from sqltree.model.columns import Feature, Field, Kind, Part
from sqltree.model.format import json_value
from sqltree.model.matching import absence, feature_matcher, is_compatible, mismatch
from sqltree.model.model import Model
from sqltree.model.values import from_python
from sqltree.sources import Source, sampling
from sqltree.sources.arrow_types import field_of
from sqltree.sources.crossing import cross

POINTS, MAX_CATEGORIES = 20, 50

_TAIL = 0.01  # beyond it, one wild value would squeeze the rest of a chart
_MAX_SAMPLE = 10_000_000


def find_dependence(
    context: AnalysisContext, X: object, feature: object, label: object, sample: object
) -> Dependence:
    names = [column.name for column in context.model.columns]
    name = feature_matcher(context.model, names)(feature) if isinstance(feature, str) else None
    if name is None or name not in names:
        raise InputError(f"{feature!r} is not a feature of the model; {suggest(feature, names)}")
    index = names.index(name)
    chosen = class_of_interest(context.model, label)
    limit = None if sample is None else check_whole_number("sample", sample, 1, _MAX_SAMPLE)
    matched = context.open(X, [name])
    source, model = matched.source, matched.model
    name = model.features[index].name  # in the letter case that the rows have
    if name not in source.schema.names:  # matching asks only for the columns that a split uses
        raise InputError(absence(model.features[index], source.schema.names))
    names = [model.features[at].name for at in sorted({index, *model.used_columns})]
    if limit:
        rows = sampling.sample(source, names, limit)
        return average_over_grid(context, model, rows.source(), index, rows.table[name], chosen)
    with context.rereadable(source, names) as source:
        values = sampling.sample(source, [name]).table[name]
        return average_over_grid(context, model, source, index, values, chosen)


def average_over_grid(
    context: AnalysisContext,
    model: Model,
    source: Source,
    index: int,
    sampled: pa.ChunkedArray,
    label: int | None,
) -> Dependence:
    """The dependence on the feature with this index. `sampled` has some of the rows' values."""
    if not len(sampled):
        raise InputError("the data has no rows")
    feature = model.features[index]
    order = _declared_order(context.model, index)
    values, counts = _choose_grid(feature, _at_one_time_of_week(model, index, sampled), order)
    others = [model.features[at].name for at in model.used_columns if at != index]
    point = unused_name(POINT, [feature.name, *others])
    grid = pa.table({feature.name: values, point: np.arange(len(values))})
    rows = match_rows(cross(source, others, grid), model)
    outputs = averaged_outputs(model, label)
    with context.engine(rows.source) as engine:
        scored = engine.relation(rows, outputs, {POINT: Field(point, Kind.INTEGER, "int64")})
        means = mean_predictions(scored, model, label, len(values))
    classes = range(len(model.target.classes)) if label is None else [label]
    return Dependence(feature, values, model.target, classes, means, counts, bool(order))


def dependence_to_arrow(found: Dependence) -> pa.Table:
    points, labels = found.means.shape
    columns = {"value": found.values.take(np.tile(np.arange(points), labels))}
    if found.classes:
        columns["label"] = arrow_labels(found.target).take(np.repeat(found.classes, points))
    return pa.table(columns | {"prediction": found.means.T.ravel()})


def _at_one_time_of_week(model: Model, index: int, sampled: pa.ChunkedArray) -> pa.ChunkedArray:
    """Of a date whose weekday or hour is split on, the values that have the commonest.

    Otherwise a point that happens to be a Saturday would be drawn as a surge that lasts months.
    """
    used = (model.features[at].date_part for at in model.used_features)
    parts = {each.part for each in used if each and each.column == index}
    is_dated = pa.types.is_date(sampled.type) or pa.types.is_timestamp(sampled.type)
    if not is_dated or pc.count_distinct(sampled).as_py() <= POINTS:
        return sampled
    for part, extract in ((Part.WEEKDAY, pc.day_of_week), (Part.HOUR, pc.hour)):
        if part in parts and (part is Part.WEEKDAY or pa.types.is_timestamp(sampled.type)):
            is_zoned = getattr(sampled.type, "tz", None)
            found = extract(sampled.cast(pa.timestamp(sampled.type.unit)) if is_zoned else sampled)
            is_commonest = pc.equal(found, pc.mode(found)[0]["mode"])
            sampled = sampled.filter(is_commonest.fill_null(True))
    return sampled


def _choose_grid(
    feature: Feature, sampled: pa.ChunkedArray, order: Sequence[object]
) -> tuple[pa.Array, list[int]]:
    """Values in order and then missing, with how often each occurs."""
    present = sampled.filter(pc.invert(sampled.is_null(nan_is_null=True)))
    missing = len(sampled) - len(present)
    if not len(present):  # Spark takes no column without a type
        arrow_type = pa.float64() if pa.types.is_null(sampled.type) else sampled.type
        return pa.nulls(1, arrow_type), [missing]
    field = field_of(feature.name, sampled.type)
    if not is_compatible(feature.kind, field.kind):
        raise InputError(mismatch(feature, f"of type {field.type_name}"))
    found = pa.Table.from_struct_array(present.value_counts()).sort_by("values")
    values, counts = found["values"].combine_chunks(), found["counts"].to_numpy()
    if feature.categorical or feature.kind is Kind.STRING:
        kept = sorted(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES].tolist())
    else:
        kept = _quantile_positions(counts.tolist())
    if order:
        ranks = {value: rank for rank, value in enumerate(order)}
        kept.sort(key=lambda at: ranks.get(_as_saved(values[at].as_py(), field), len(ranks)))
    grid = pa.concat_arrays([values.take(kept), pa.nulls(1, values.type)])
    return grid, [*counts[kept].tolist(), missing]


def _quantile_positions(counts: Sequence[int]) -> list[int]:
    """Which of the sorted distinct values, with these counts, to try: all, or evenly by rank.

    A value so common that it would use up several points takes one, and the others share the rest.
    """
    if len(counts) <= POINTS:
        return list(range(len(counts)))
    is_common = np.array(counts) > 2 * sum(counts) / POINTS
    common = np.flatnonzero(is_common).tolist()
    ends = np.cumsum(np.where(is_common, 0, counts))
    ranks = np.linspace(_TAIL, 1 - _TAIL, POINTS - len(common)) * ends[-1]
    return sorted({*common, *np.searchsorted(ends, ranks).tolist()})


def _declared_order(model: Model, index: int) -> Sequence[object]:
    orders: Any = model.parameters.get("ordinal_features")
    return orders.get(model.features[index].name, ()) if isinstance(orders, dict) else ()


def _as_saved(value: object, field: Field) -> object:
    return json_value(from_python(value, field.usable_kind), field.usable_kind)
