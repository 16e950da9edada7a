"""Ranks rows by their predictions.

The rows that share a predicted value are merged into a *tie*, which is never divided. Running sums
from the highest value down place each tie in a band and on the curve, and make it a `Slice`.

An ensemble may have as many ties as rows, so they stay in the engine, which merges them before they
are fetched. A classification tree has at most one for each leaf, and those are held in arrays.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from sqltree.analysis.bands import band_number, common_terms, midway, part_index, ratio
from sqltree.analysis.metrics.ranking import Ranking, Resolution, Slice
from sqltree.analysis.metrics.totals import GROUP_KEY
from sqltree.expr.algebra import Algebra, Key, Layer, T, absolute
from sqltree.expr.arrays import ArrayAlgebra, Floats
from sqltree.expr.relation import ROWS, Relation, overall, running, sums

RANKING, VALUE = "ranking", "predicted"
"""Which of a group's rankings a row is in, and the value that it is ranked by."""
EVENTS, OTHERS, SQUARES, COVERED = "events", "others", "squares", "covered"
"""What a row adds to the fields of a `Slice` that have these names."""

Rankings: TypeAlias = dict[Key | None, dict[int, Ranking]]
"""By `GROUP_KEY`, and then by `RANKING`."""

_NEGATED, _WHOLE_SIZE = "negated", "whole_size"


def rank_rows(rows: Relation, resolution: Resolution, *, is_regression: bool) -> Rankings:
    """Rank in the engine, within each `GROUP_KEY` and `RANKING`.

    The rows also have `VALUE`, `EVENTS`, `OTHERS` and, in a regression, `SQUARES` and `COVERED`.
    """
    a = rows.a
    addends = [EVENTS, OTHERS, SQUARES, COVERED] if is_regression else [EVENTS, OTHERS]
    rows = rows.with_columns({_NEGATED: -a.column(VALUE)})  # a relation sorts only upward
    ties = rows.grouped([GROUP_KEY, RANKING, _NEGATED], sums(a, *addends))
    ties = ties.with_columns({VALUE: -a.column(_NEGATED)})
    return _rank(_EngineTies(ties), resolution, is_regression=is_regression)


def rank_arrays(
    values: Floats, rows: Floats, events: Floats, others: Floats, resolution: Resolution
) -> Ranking:
    """Rank by a probability. Each array has an entry for each set of rows, such as a leaf's."""
    negated, tie_index = np.unique(-values, return_inverse=True)
    columns = {
        VALUE: -negated,
        ROWS: np.bincount(tie_index, rows).astype(np.int64),
        EVENTS: np.bincount(tie_index, events),
        OTHERS: np.bincount(tie_index, others),
    }
    return _rank(_ArrayTies(ArrayAlgebra(columns)), resolution, is_regression=False)[0][0]


class _Ties(Protocol):
    """A table with a row for each tie."""

    @property
    def a(self) -> Algebra[Any]: ...

    def with_columns(self, layer: Layer[Any]) -> Self: ...

    def accumulated(self, names: Sequence[str]) -> Self:
        """Add the running sums of these columns from the highest value down, and their totals."""

    def fetch(self, resolution: Resolution) -> Rankings: ...


def _rank(ties: _Ties, resolution: Resolution, *, is_regression: bool) -> Rankings:
    ties = ties.accumulated([EVENTS, OTHERS])
    ties = ties.with_columns(_slice_terms(ties.a, resolution, is_regression))
    rankings = ties.fetch(resolution)
    if not any(each.has_common_tie for group in rankings.values() for each in group.values()):
        return rankings
    # Setting common ties apart takes a second sort, which most rankings can do without.
    a = ties.a
    terms = common_terms(a, a.column("size"), a.column(_WHOLE_SIZE), resolution.common_share)
    ties = ties.with_columns(terms).accumulated(list(terms))
    return ties.with_columns({"band": band_number(ties.a, resolution.bands)}).fetch(resolution)


def _slice_terms(a: Algebra[T], resolution: Resolution, is_regression: bool) -> dict[str, T]:
    """The fields that make a tie a `Slice`. Its band is that of a ranking with no common tie."""
    zero, half, one = map(a.constant, (0.0, 0.5, 1.0))

    def share(part: T, name: str) -> T:
        return ratio(a, part, a.column(overall(name)))

    value, events, others = map(a.column, (VALUE, EVENTS, OTHERS))
    zeros = others * zero  # a column, where `zero` is one number
    if is_regression:
        size, whole_size = others, a.column(overall(OTHERS))
        place = place_on_curve = share(midway(a, OTHERS), OTHERS)
        terms = {"precisions": zeros, "gap": zeros}
    else:
        size = events + others
        whole_size = a.column(overall(EVENTS)) + a.column(overall(OTHERS))
        place = ratio(a, midway(a, EVENTS) + midway(a, OTHERS), whole_size)
        # Equal steps along the ROC curve, so that a rare label's corner keeps its shape.
        both_axes = share(midway(a, EVENTS), EVENTS) + share(midway(a, OTHERS), OTHERS)
        place_on_curve = both_axes * half
        hits, false_alarms = a.column(running(EVENTS)), a.column(running(OTHERS))
        terms = {
            SQUARES: events * (one - value) * (one - value) + others * value * value,
            COVERED: zeros,
            "precisions": events * ratio(a, hits, hits + false_alarms),
            "gap": absolute(share(hits, EVENTS) - share(false_alarms, OTHERS)),
        }
    return terms | {
        "band": a.whole(part_index(a, place, a.constant(float(resolution.bands)))),
        "step": a.whole(part_index(a, place_on_curve, a.constant(float(resolution.steps)))),
        "size": size,
        _WHOLE_SIZE: whole_size,
        "expected": size * value,
        "pairs": others * midway(a, EVENTS),
    }


@dataclass(frozen=True)
class _EngineTies:
    rows: Relation

    @property
    def a(self) -> Algebra[Any]:
        return self.rows.a

    def with_columns(self, layer: Layer[Any]) -> "_EngineTies":
        return _EngineTies(self.rows.with_columns(layer))

    def accumulated(self, names: Sequence[str]) -> "_EngineTies":
        return _EngineTies(self.rows.accumulated([GROUP_KEY, RANKING], _NEGATED, names))

    def fetch(self, resolution: Resolution) -> Rankings:
        """The ties of one band and step become one slice."""
        a = self.a
        aggregates = {
            **sums(a, ROWS, "size", EVENTS, OTHERS, "expected", SQUARES, COVERED),
            **sums(a, "precisions", "pairs"),
            "lowest": ("min", a.column(VALUE)),
            "highest": ("max", a.column(VALUE)),
            "gap": ("max", a.column("gap")),
        }
        slices: defaultdict[tuple[Key | None, int], list[Slice]] = defaultdict(list)
        for row in self.rows.grouped([GROUP_KEY, RANKING, "band", "step"], aggregates).fetch():
            group, index, count = row.pop(GROUP_KEY), row.pop(RANKING), row.pop(ROWS)
            slices[group, index].append(Slice(rows=count, **row))
        rankings: Rankings = {}
        for (group, index), own in slices.items():
            rankings.setdefault(group, {})[index] = Ranking.from_slices(own, resolution)
        return rankings


@dataclass(frozen=True)
class _ArrayTies:
    """The ties of one ranking, which are in order already."""

    a: ArrayAlgebra

    def with_columns(self, layer: Layer[Any]) -> "_ArrayTies":
        return _ArrayTies(ArrayAlgebra({**self.a.columns, **layer}))

    def accumulated(self, names: Sequence[str]) -> "_ArrayTies":
        layer = {running(name): self.a.column(name).cumsum() for name in names}
        layer |= {overall(name): self.a.column(name).sum() for name in names}
        return self.with_columns(layer)

    def fetch(self, resolution: Resolution) -> Rankings:
        """Each tie is a slice. The ranking is number 0 of group 0."""
        values, rows = self.a.column(VALUE), self.a.column(ROWS)
        columns = {**self.a.columns, "rows": rows, "lowest": values, "highest": values}
        fields = [columns[name].tolist() for name in Slice._fields]
        return {0: {0: Ranking.from_slices(map(Slice, *fields), resolution)}}
