"""Counts, in the engine, how a table's rows are spread over a column's values.

An ordered column is cut at the reference's deciles, and a value that a tenth of the reference has
gets a bin to itself. A categorical one is counted by category.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqltree.analysis.bands import COMMON, ORDINARY, band_number, common_terms
from sqltree.expr.relation import ROWS, Relation, overall
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.profile import Bands, ColumnProfile
from sqltree.training.keys import as_double, value_of

MAX_CATEGORIES = 100_000

_QUANTILES = 10
_MIN_TIE = 10  # a value with fewer rows may be absent from the new ones by chance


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
    lists_all: bool = True
    """False if the `categories` are a profile's, and leave out the rare ones."""

    @property
    def missing(self) -> float:
        """The share of the rows that have no value."""
        return 1 - self.present / self.rows


def counts_of(profile: ColumnProfile) -> Counts:
    rows = profile.missing + profile.present
    if isinstance(profile, Bands):
        return Counts(rows, profile.present, list(accumulate(profile.rows[:-1])))
    return Counts(rows, profile.present, categories=profile.rows, lists_all=not profile.unlisted)


def find_edges(rows: Relation, fields: Mapping[str, Field]) -> dict[str, list[float]]:
    """For each key column, the greatest value of each bin but the highest, which has no end."""
    a = rows.a
    names = list(fields)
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
        name: _edges_between([row for row in bins if row["feature"] == index])
        for index, name in enumerate(names)
    }


def _edges_between(bins: Sequence[Mapping[str, Any]]) -> list[float]:
    """The bin of a common value is closed on both sides, or a move away from it would not show.

    So is any other bin of one repeated value beside it, such as the 1 of a rare flag.
    """
    has_common = any(row[COMMON] for row in bins)
    edges = []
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
    a = rows.a
    rows = rows.with_columns(
        {name: as_double(a, a.column(name), fields[name]) for name in fields if edges.get(name)}
    )
    tests = {}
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
    # One of the groups may be the missing values, and one more shows that there are too many.
    groups = rows.grouped([name], {}).fetch(MAX_CATEGORIES + 2)
    found = {row[name]: row[ROWS] for row in groups}
    total = sum(found.values())
    missing = found.pop(None, 0)
    if len(found) > MAX_CATEGORIES:
        return count_ordered(rows, {name: field}, {})[name]
    categories = {value_of(key, field): count for key, count in found.items()}
    return Counts(total, total - missing, categories=categories, kind=field.kind)
