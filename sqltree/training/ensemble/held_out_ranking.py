"""The AUC and the average precision of the held-out rows, for early stopping to watch.

Sorting the rows in every round would cost more than the round. They are counted in narrow bands of
their score instead, and the rows of one band tie.
"""

import math
from collections.abc import Iterator

import numpy as np

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Layer, T
from sqltree.expr.arrays import Floats
from sqltree.training.ensemble.quantiles import weigh_groups
from sqltree.training.keys import HELD_OUT
from sqltree.training.objectives.base import score_name
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows
from sqltree.training.statistics import OUTCOME

_BANDS = 2**14


def measure_ranking(staged: StagedRows, scoring: str, label: int) -> float:
    """`scoring` names the metric, and `label` is the index of the class of interest."""
    weights = _weigh_bands(staged)
    if not weights.any(axis=0).all():
        raise InputError(
            f"scoring {scoring!r} needs both classes among the rows that early stopping holds out; "
            "hold out more rows, or use scoring 'loss'"
        )
    likeliest_first = weights[::-1] if label == 1 else weights
    events, others = likeliest_first[:, label], likeliest_first[:, 1 - label]
    hits, false_alarms = events.cumsum(), others.cumsum()
    if scoring == "auc":
        return math.fsum(others * (hits - events / 2)) / float(hits[-1] * false_alarms[-1])
    return math.fsum(events * hits / (hits + false_alarms)) / float(hits[-1])


def _weigh_bands(staged: StagedRows) -> Floats:
    """Each class's sample weight in each band that has rows, from the lowest score."""
    weighting = staged.plan.statistics.weighting

    def if_held_out(a: Algebra[T], group: T) -> T:
        return a.where(a.column(HELD_OUT) > a.constant(0.0), group, a.constant(-1))

    def scores(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: if_held_out(a, a.constant(0)), ROW_VALUE: a.column(score_name(0))}

    span, _ = weigh_groups(staged, scores, 1, weighting)
    lowest, highest = float(span.lowest[0]), float(span.highest[0])
    bands_per_unit = (_BANDS - 1) / (highest - lowest) if highest > lowest else 0.0

    def bands_and_classes(a: Algebra[T]) -> Iterator[Layer[T]]:
        place = (a.column(score_name(0)) - a.constant(lowest)) * a.constant(bands_per_unit)
        group = a.whole(a.floor(place)) * a.constant(2) + a.whole(a.column(OUTCOME))
        yield {ROW_GROUP: if_held_out(a, group), ROW_VALUE: a.constant(0.0)}

    found, units = weigh_groups(staged, bands_and_classes, 2 * _BANDS, weighting)
    weights = np.zeros((_BANDS, 2))
    weights.flat[found.groups] = units.astype(np.float64)
    weights /= [factor or 1.0 for factor in weighting.class_factors or (1.0, 1.0)]
    with_rows: Floats = weights[weights.any(axis=1)]
    return with_rows
