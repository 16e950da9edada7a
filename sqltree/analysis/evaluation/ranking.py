"""Ranks rows by their predictions, for AUC, KS, Gini, the bands and the curves.

The rows that share a predicted value are merged into a *tie*, which is never divided. Running sums
from the highest value down place each tie in a band and on the curve, and the ties are then summed
by place. There may be as many ties as rows, so the engine does that. Only a classification tree is
ranked in memory, from the totals of its leaves.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sqltree.analysis.bands import band_number, cell, common_terms, midway, ratio
from sqltree.analysis.evaluation.totals import GROUP, Floats
from sqltree.expr.algebra import Key, absolute
from sqltree.expr.relation import ROWS, Relation, overall, running, sums

RANKING, VALUE = "ranking", "predicted"
EVENTS, OTHERS, SQUARES, COVERED = "events", "others", "squares", "covered"
CURVE_STEPS = 200

_NEGATED, _WHOLE = "negated", "whole_size"


class Slice(NamedTuple):
    """Sums over neighbouring ties."""

    band: int
    step: int
    rows: int
    size: float
    """The weight, times any exposure."""
    events: float
    """The weight of the label that is ranked, or the weighted sum of a regression's target."""
    others: float
    """The weight of the other labels, or a regression's `size`."""
    expected: float
    """The events that the model predicts."""
    squares: float
    covered: float
    """The weight of a regression's targets that are at most the prediction."""
    lowest: float
    highest: float
    precisions: float
    """For each of the `events`, the precision of a threshold just below it."""
    pairs: float
    """For each of the `others`, the events that rank above it. A tie counts a half."""
    gap: float
    """The greatest difference between the shares of the events and of the others so far."""


class Band(NamedTuple):
    """A row of `Evaluation.bands`, which describes the fields."""

    band: int
    rows: int
    weight: float
    lowest: float
    highest: float
    actual: float
    expected: float
    lift: float
    captured: float
    coverage: float


@dataclass(frozen=True)
class Resolution:
    """How finely to keep a ranking."""

    bands: int
    steps: int

    @property
    def common_share(self) -> float:
        """A tie that would fill more than two bands gets one to itself."""
        return 2 / self.bands


class Ranking:
    """Rows in the order of one label's probability, or of a prediction, from the highest."""

    def __init__(self, slices: Iterable[Slice], resolution: Resolution) -> None:
        self._resolution = resolution
        self.slices = sorted(slices, key=lambda each: -each.highest)
        self.whole = merged(self.slices)

    @property
    def area(self) -> float:
        """Under the ROC curve or, in a regression, under the gains curve."""
        whole = self.whole
        return whole.pairs / whole.events / whole.others if self._is_mixed else math.nan

    @property
    def ks(self) -> float:
        return min(self.whole.gap, 1.0) if self._is_mixed else math.nan

    @property
    def average_precision(self) -> float:
        """Zero without events, as in scikit-learn."""
        whole = self.whole
        return min(whole.precisions / whole.events, 1.0) if whole.events else 0.0

    @property
    def has_common_tie(self) -> bool:
        least = self.whole.size * self._resolution.common_share
        return any(each.lowest == each.highest and each.size > least for each in self._parts())

    def bands(self) -> list[Band]:
        parts, whole = self._parts(), self.whole
        per_event = 1 / whole.events if whole.events else math.nan
        return [
            Band(
                number,
                part.rows,
                part.size,
                part.lowest,
                part.highest,
                actual=part.events / part.size,
                expected=part.expected / part.size,
                lift=part.events / part.size * whole.size * per_event,
                captured=events * per_event,
                coverage=part.covered / part.size,
            )
            for number, (part, events) in enumerate(
                zip(parts, accumulate(part.events for part in parts), strict=True), 1
            )
        ]

    def merged_by(self, key: Callable[[Slice], int]) -> list[Slice]:
        return [merged(list(run)) for _, run in groupby(self.slices, key)]

    def cumulative(self, field: str) -> Floats:
        """The running sum of a field of the slices, from 0."""
        return np.cumsum([0.0, *(getattr(each, field) for each in self.slices)])

    def _parts(self) -> list[Slice]:
        """The bands. Where common ties have cut them into too many, the smallest are joined."""
        parts = self.merged_by(lambda each: each.band)
        while len(parts) > self._resolution.bands:
            sizes = [left.size + right.size for left, right in pairwise(parts)]
            at = sizes.index(min(sizes))
            parts[at : at + 2] = [merged(parts[at : at + 2])]
        return parts

    @property
    def _is_mixed(self) -> bool:
        return self.whole.events > 0 and self.whole.others > 0


Rankings: TypeAlias = dict[Key | None, dict[int, Ranking]]
"""By `GROUP`, and then by `RANKING`."""


def merged(slices: Sequence[Slice]) -> Slice:
    columns = dict(zip(Slice._fields, zip(*slices, strict=True), strict=True))
    reduce: dict[str, Callable[[Any], Any]] = {"rows": sum, "lowest": min, "band": min, "step": min}
    reduce |= {"highest": max, "gap": max}
    return Slice(**{name: reduce.get(name, math.fsum)(each) for name, each in columns.items()})


def rank_rows(rows: Relation, resolution: Resolution, *, is_regression: bool) -> Rankings:
    """Rank in the engine, within each `GROUP` and `RANKING`.

    The rows also have `VALUE`, `EVENTS`, `OTHERS` and, in a regression, `SQUARES` and `COVERED`.
    """
    a, partition = rows.a, [GROUP, RANKING]
    addends = sums(a, EVENTS, OTHERS) | (sums(a, SQUARES, COVERED) if is_regression else {})
    ties = rows.with_columns({_NEGATED: -a.column(VALUE)}).grouped([*partition, _NEGATED], addends)
    ties = ties.accumulated(partition, _NEGATED, [EVENTS, OTHERS])
    ties = ties.with_columns({VALUE: -a.column(_NEGATED)})
    ties = ties.with_columns(_as_slice(a, resolution, is_regression))
    found = _fetch_rankings(ties, resolution)
    if not any(each.has_common_tie for group in found.values() for each in group.values()):
        return found
    # Setting common ties apart takes a second sort, which most rankings can do without.
    terms = common_terms(a, a.column("size"), a.column(_WHOLE), resolution.common_share)
    ties = ties.with_columns(terms).accumulated(partition, _NEGATED, list(terms))
    ties = ties.with_columns({"band": band_number(a, resolution.bands)})
    return _fetch_rankings(ties, resolution)


def _fetch_rankings(ties: Relation, resolution: Resolution) -> Rankings:
    a = ties.a
    aggregates = sums(a, ROWS, "size", EVENTS, OTHERS, "expected", SQUARES, COVERED)
    aggregates |= sums(a, "precisions", "pairs")
    aggregates |= {"lowest": ("min", a.column(VALUE)), "highest": ("max", a.column(VALUE))}
    aggregates |= {"gap": ("max", a.column("gap"))}
    found: defaultdict[Key | None, defaultdict[int, list[Slice]]]
    found = defaultdict(lambda: defaultdict(list))
    for row in ties.grouped([GROUP, RANKING, "band", "step"], aggregates).fetch():
        found[row.pop(GROUP)][row.pop(RANKING)].append(Slice(rows=row.pop(ROWS), **row))
    return {
        group: {index: Ranking(slices, resolution) for index, slices in rankings.items()}
        for group, rankings in found.items()
    }


def rank_leaves(values: Floats, addends: dict[str, Floats], resolution: Resolution) -> Ranking:
    """Rank by a probability, in memory. Each leaf's addends are `ROWS`, `EVENTS` and `OTHERS`."""
    negated, tie_of = np.unique(-values, return_inverse=True)
    ties: dict[str, Any] = {name: np.bincount(tie_of, each) for name, each in addends.items()}
    a = _Arrays(ties)
    a.accumulate([EVENTS, OTHERS])
    ties |= dict.fromkeys((VALUE, "lowest", "highest"), -negated)
    ties |= _as_slice(a, resolution, is_regression=False)
    terms = common_terms(a, ties["size"], ties[_WHOLE], resolution.common_share)
    ties |= terms
    a.accumulate(terms)
    ties |= {"band": band_number(a, resolution.bands), "rows": a.whole(ties[ROWS])}
    return Ranking(map(Slice, *(ties[name].tolist() for name in Slice._fields)), resolution)


def _as_slice(a: Any, resolution: Resolution, is_regression: bool) -> dict[str, Any]:
    """The fields that make a tie a `Slice`, in an engine's algebra or in `_Arrays`.

    Its band is that of a ranking with no common tie.
    """
    zero, half, one = map(a.constant, (0.0, 0.5, 1.0))

    def share(part: Any, name: str) -> Any:
        return ratio(a, part, a.column(overall(name)))

    value, events, others = map(a.column, (VALUE, EVENTS, OTHERS))
    nothing = others * zero
    if is_regression:
        size, whole = others, a.column(overall(OTHERS))
        place = on_curve = share(midway(a, OTHERS), OTHERS)
        own = {"precisions": nothing, "gap": nothing}
    else:
        size, whole = events + others, a.column(overall(EVENTS)) + a.column(overall(OTHERS))
        place = ratio(a, midway(a, EVENTS) + midway(a, OTHERS), whole)
        # Equal steps along the ROC curve, so that a rare label's corner keeps its shape.
        on_curve = (share(midway(a, EVENTS), EVENTS) + share(midway(a, OTHERS), OTHERS)) * half
        hits, false_alarms = a.column(running(EVENTS)), a.column(running(OTHERS))
        own = {
            SQUARES: events * (one - value) * (one - value) + others * value * value,
            COVERED: nothing,
            "precisions": events * ratio(a, hits, hits + false_alarms),
            "gap": absolute(share(hits, EVENTS) - share(false_alarms, OTHERS)),
        }
    return own | {
        "band": a.whole(cell(a, place, a.constant(float(resolution.bands)))),
        "step": a.whole(cell(a, on_curve, a.constant(float(resolution.steps)))),
        "size": size,
        _WHOLE: whole,
        "expected": size * value,
        "pairs": others * midway(a, EVENTS),
    }


class _Arrays:
    """As much of an algebra as the formulas of a tie use, over NumPy's arrays."""

    constant, floor, where = float, staticmethod(np.floor), staticmethod(np.where)

    def __init__(self, columns: dict[str, Any]) -> None:
        self._columns = columns
        self.column = columns.__getitem__

    def accumulate(self, names: Iterable[str]) -> None:
        for name in names:
            addends = self._columns[name]
            self._columns |= {running(name): addends.cumsum(), overall(name): addends.sum()}

    def whole(self, term: Floats) -> Any:
        return term.astype(np.int64)
