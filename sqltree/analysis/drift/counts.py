"""Compares two tables, column by column, by the population stability index (PSI).

An ordered column is cut at the reference's deciles, and a categorical one keeps its most common
categories apart. Missing values are one more bin, and so is a value that a tenth of the reference
has. The engine counts every row of both tables.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.analysis import probabilities
from sqltree.analysis.bands import COMMON, ORDINARY, band_number, common_terms
from sqltree.expr.relation import ROWS, Relation, overall
from sqltree.model import outputs
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output
from sqltree.training.keys import as_double, value_of

PREDICTION = "prediction"
MAX_CATEGORIES = 100_000
MODERATE, LARGE = 0.1, 0.25
"""The customary thresholds of a PSI."""

_QUANTILES = 10
_CATEGORY_BINS = 50
_MIN_TIE = 10  # a value with fewer rows may be absent from the new ones by chance
_MIN_SHARE = 1e-4  # an empty bin would make the index infinite
_SIMULATIONS = 10_000
_FALSE_ALARMS = 5e-4  # few, since a table has many columns and is checked every day
_AMPLE_ROWS = 5_000  # in both tables: chance then gives far less than `MODERATE`


@dataclass(frozen=True)
class Counts:
    """How one table's rows are spread over a column's values."""

    rows: int
    present: int = 0
    up_to: Sequence[int] = ()
    """For each edge of an ordered column, the rows at or below it."""
    categories: Mapping[Value, int] | None = None
    """None if the column is ordered, or has more than `MAX_CATEGORIES`."""
    kind: Kind | None = None

    @property
    def missing(self) -> float:
        return 1 - self.present / self.rows


class Shift(NamedTuple):
    """A row of the table that `drift` returns."""

    feature: str
    psi: float | None
    """None if there are too many categories, or too few rows."""
    missing_before: float
    missing_after: float
    unseen: float | None
    new_categories: Sequence[Value] = ()
    """The most common first."""
    kind: Kind | None = None
    too_few_rows: int = 0
    """The rows of the smaller table, if so few could show this shift by chance alone."""

    @property
    def is_emptied(self) -> bool:
        return self.missing_after == 1 and self.missing_before < 1


def compared_outputs(model: Model) -> dict[str, Output]:
    """What to score for `with_prediction`.

    Of over two classes, the prediction is the winner's index. Otherwise it is the score, which is
    in the order of the probability or the rate, and has the same bits on every engine.
    """
    classes = len(model.target.classes)
    if model.method is not Method.TREE and classes > 2:
        return probabilities.class_outputs(model)
    if model.method is not Method.TREE:
        return {PREDICTION: outputs.score_outputs(model)[0]}
    leaves = {leaf: model.trees[0].nodes[leaf] for leaf in model.trees[0].leaves}
    if classes > 2:
        return {PREDICTION: Output(Kind.INTEGER, {at: node.vote for at, node in leaves.items()})}
    scores = {leaf: (node.shares if classes else node.value)[-1] for leaf, node in leaves.items()}
    return {PREDICTION: Output(Kind.FLOAT, scores)}


def with_prediction(rows: Relation, model: Model) -> Relation:
    """Turn the `compared_outputs` into the column `PREDICTION`."""
    if model.method is Method.TREE or len(model.target.classes) <= 2:
        return rows
    rows = probabilities.with_scores(rows, model)
    return rows.with_columns({PREDICTION: rows.a.column(probabilities.VOTE)})


def find_edges(rows: Relation, fields: Mapping[str, Field]) -> dict[str, list[float]]:
    """For each key column, the greatest value of each bin but the highest, which has no end."""
    a, names = rows.a, list(fields)
    doubles = a.array([as_double(a, a.column(name), fields[name]) for name in names])
    values = rows.unpivoted([], "feature", "val", doubles, len(names))
    ties = values.filter(a.is_present(a.column("val"))).grouped(["feature", "val"], {})
    ties = ties.accumulated(["feature"], "val", [ROWS])
    size, whole = a.real(a.column(ROWS)), a.real(a.column(overall(ROWS)))
    terms = common_terms(a, size, whole, 1 / _QUANTILES)
    ties = ties.with_columns(terms).accumulated(["feature"], "val", list(terms))
    ties = ties.with_columns({"band": band_number(a, _QUANTILES)})
    aggregates = {"edge": ("max", a.column("val")), "ordinary_rows": ("sum", a.column(ORDINARY))}
    bins = ties.grouped(["feature", "band", COMMON], aggregates).fetch()
    return {
        name: _edges_of([row for row in bins if row["feature"] == index])
        for index, name in enumerate(names)
    }


def _edges_of(bins: Sequence[Mapping[str, Any]]) -> list[float]:
    """The bin of a common value is closed on both sides, or a move away from it would not show.

    So is any other bin of one repeated value beside it, such as the 1 of a rare flag.
    """
    has_common, edges = any(row[COMMON] for row in bins), []
    for place, row in enumerate(sorted(bins, key=lambda row: row["edge"]), 1):
        # A bin's `ROWS` counts its distinct values.
        is_one_tie = row[ROWS] == 1 and row["ordinary_rows"] >= _MIN_TIE
        if row[COMMON] or (has_common and is_one_tie):
            edges += [math.nextafter(row["edge"], -math.inf), row["edge"]]
        elif place < len(bins):
            edges.append(row["edge"])
    return edges


def count_ordered(
    rows: Relation, fields: Mapping[str, Field], edges: Mapping[str, Sequence[float]]
) -> dict[str, Counts]:
    """One pass counts all these key columns."""
    a, tests = rows.a, {}
    rows = rows.with_columns(
        {name: as_double(a, a.column(name), fields[name]) for name in fields if edges.get(name)}
    )
    for name in fields:
        tests[f"{name}_present"] = a.is_present(a.column(name))
        for at, edge in enumerate(edges.get(name, ())):
            tests[f"{name}_{at}"] = a.column(name) <= a.constant(edge)
    aggregates = {name: ("sum", a.whole(a.one_if(test))) for name, test in tests.items()}
    (row,) = rows.grouped([], aggregates).fetch()
    return {
        name: Counts(
            row[ROWS],
            row[f"{name}_present"] or 0,
            [row[f"{name}_{at}"] or 0 for at in range(len(edges.get(name, ())))],
        )
        for name in fields
    }


def count_categories(rows: Relation, name: str, field: Field) -> Counts:
    found = {row[name]: row[ROWS] for row in rows.grouped([name], {}).fetch(MAX_CATEGORIES + 2)}
    total = sum(found.values())
    missing = found.pop(None, 0)
    if len(found) > MAX_CATEGORIES:
        return count_ordered(rows, {name: field}, {})[name]
    categories = {value_of(key, field): count for key, count in found.items()}
    return Counts(total, total - missing, categories=categories, kind=field.kind)


def ordered_shift(name: str, before: Counts, after: Counts) -> Shift:
    def bins(counts: Counts) -> list[int]:
        up_to = counts.up_to or [0] * len(before.up_to)  # a column without a type has no values
        return [high - low for low, high in pairwise([0, *up_to, counts.present, counts.rows])]

    shift = Shift(name, None, before.missing, after.missing, 0.0)
    return _with_psi(shift, bins(before), bins(after))


def category_shift(name: str, before: Counts, after: Counts) -> Shift:
    old, new = before.categories, after.categories
    if old is None or new is None:
        return Shift(name, None, before.missing, after.missing, None)
    common = _most_common(old)[:_CATEGORY_BINS]

    def bins(counts: Counts, categories: Mapping[Value, int]) -> list[int]:
        own = [categories.get(value, 0) for value in common]
        return [*own, counts.present - sum(own), counts.rows - counts.present]

    unseen = {value: count for value, count in new.items() if value not in old}
    share = sum(unseen.values()) / after.rows
    shift = Shift(
        name, None, before.missing, after.missing, share, _most_common(unseen), after.kind
    )
    return _with_psi(shift, bins(before, old), bins(after, new))


def _most_common(counts: Mapping[Any, int]) -> list[Value]:
    return sorted(counts, key=lambda value: (-counts[value], value))


def _with_psi(shift: Shift, before: Sequence[int], after: Sequence[int]) -> Shift:
    old, new = np.array(before), np.array(after)
    psi, rows = float(_psi(old, new)), min(sum(before), sum(after))
    if psi >= MODERATE and rows < _AMPLE_ROWS and _could_be_chance(old, new):
        return shift._replace(too_few_rows=rows)
    return shift._replace(psi=psi)


def _could_be_chance(before: NDArray[Any], after: NDArray[Any]) -> bool:
    """Whether two samples of one population, of these sizes, can differ as much.

    They are simulated, since the chi-squared law of the index fails where bins are nearly empty.
    The gap is tested too, as it shows a move to one side in fewer rows than the index does.
    """
    random, pooled = np.random.default_rng(0), (before + after) / (before + after).sum()
    old, new = (random.multinomial(bins.sum(), pooled, _SIMULATIONS) for bins in (before, after))
    return all(
        np.mean(measure(old, new) >= measure(before, after)) > _FALSE_ALARMS
        for measure in (_psi, _gap)
    )


def _psi(before: NDArray[Any], after: NDArray[Any]) -> Any:
    """This and `_gap` take counts, whose last axis is for the bins."""
    old, new = (np.maximum(_shares(counts), _MIN_SHARE) for counts in (before, after))
    return ((new - old) * np.log(new / old)).sum(axis=-1)


def _gap(before: NDArray[Any], after: NDArray[Any]) -> Any:
    """The Kolmogorov-Smirnov statistic of the bins."""
    return np.abs((_shares(after) - _shares(before)).cumsum(axis=-1)).max(axis=-1)


def _shares(counts: NDArray[Any]) -> Any:
    return counts / counts.sum(axis=-1, keepdims=True)
