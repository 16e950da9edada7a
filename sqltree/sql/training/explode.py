"""Grouping many columns in one GROUP BY, after exploding each row into one for every column.

The plan has one stage however many columns there are, which suits Spark.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import Query, group_by, named, select
from sqltree.sql.training.cell_sums import CellSums
from sqltree.sql.training.union_all import grid_aggregates, select_cells_of_each_grid
from sqltree.training.binning.codings import code_name
from sqltree.training.binning.grid import Grid
from sqltree.training.plan import Plan


@dataclass(frozen=True)
class Explode:
    """The `Aggregation` for an engine that pays for each stage of a plan."""

    scans_grids_apart: Callable[[int], bool]
    """Whether, with so many rows, a scan and a small hash table for each grid is quicker."""

    def select_distinct_values(self, query: Query, columns: Mapping[int, str]) -> str:
        _add_exploded(query, "kept", columns)
        return "SELECT DISTINCT feature, value FROM exploded"

    def select_frequent_values(self, query: Query, columns: Sequence[str], limit: int) -> str:
        _add_exploded(query, "kept", dict(enumerate(columns)))
        clauses = ["WHERE value IS NOT NULL", group_by("feature", "value")]
        query.select("counted", ["feature", "value", "count(*) AS n"], "exploded", *clauses)
        rank = "row_number() OVER (PARTITION BY feature ORDER BY n DESC, value) AS position"
        query.select("ranked", ["*", rank], "counted")
        return select(["feature", "value", "n"], "ranked", f"WHERE position <= {limit}")

    def select_grid_cells(
        self, query: Query, grids: Sequence[Grid], weights: Sequence[str], rows: int
    ) -> str:
        a = query.a
        if self.scans_grids_apart(rows):
            return select_cells_of_each_grid(a, grids, weights, partial(_group_by_hash, a))
        columns = {index: grid.column for index, grid in enumerate(grids)}
        _add_exploded(query, "kept", columns, weights)
        by_cell = _group_by_hash(a, "feature", *_cell_terms(a, grids))
        return select(["feature", *grid_aggregates(a, "value", weights)], "exploded", by_cell)

    def select_histogram_cells(
        self, query: Query, plan: Plan, features: range, slot_count: int, sums: CellSums
    ) -> str:
        a = query.a
        columns = {feature: code_name(feature) for feature in features}
        _add_exploded(query, "routed", columns, ["slot", *sums.addends])

        # A cell's slot, feature and code are the digits of one integer. Spark hashes an
        # integer to itself, so these never collide, where several small keys nearly always do.
        width = len(plan.codings)
        codes = 1 + max(coding.last_code for coding in plan.codings)
        histogram = a.whole(a.column("slot")) * a.constant(width) + a.column("feature")
        number = histogram * a.constant(codes) + a.column("value")
        query.select("numbered", [f"{number} AS cell", *sums.addends], "exploded")

        cell = a.column("cell")
        digits = {
            "slot": a.quotient(cell, width * codes),
            "feature": a.quotient(cell, codes) % a.constant(width),
            "code": cell % a.constant(codes),
        }
        return select([*named(digits), *sums.aggregates], "numbered", group_by("cell"))


def _add_exploded(
    query: Query, source: str, columns: Mapping[int, str], carried: Iterable[str] = ()
) -> None:
    """Add `exploded`: a row of `feature` and `value` for each of the columns, given by feature."""
    a, features = query.a, list(columns)
    feature = a.column("place")
    if features != list(range(len(features))):
        feature = a.element(a.array(features), feature)
    exploding = a.syntax.explode.format(a.array(columns.values()), last=len(columns) - 1)
    query.select("exploded", [f"{feature} AS feature", "value", *carried], source, exploding)


def _group_by_hash(a: SqlAlgebra, *terms: str) -> str:
    """Spark's hash table goes by a key's low bits, which rounding to a grid has cleared."""
    if not a.syntax.hash:
        return group_by(*terms)
    return group_by(a.syntax.hash.format(", ".join(terms)), *terms)


def _cell_terms(a: SqlAlgebra, grids: Sequence[Grid]) -> list[str]:
    """The terms that tell the cells of an exploded value apart, whichever grid it belongs to.

    A grid places a value by its distance from an origin, for which only some grids have a term.
    """
    features_by_origin, features_by_distance = defaultdict(list), defaultdict(list)
    for feature, grid in enumerate(grids):
        *origins, distance = replace(grid, column="value").place(a)
        features_by_distance[str(distance)].append(feature)
        for origin in origins:
            features_by_origin[str(origin)].append(feature)
    terms = []
    if features_by_origin:
        terms.append(_choose_by_feature(features_by_origin, len(grids)))
    terms.append(_choose_by_feature(features_by_distance, len(grids)))
    return terms


def _choose_by_feature(features_by_term: Mapping[str, list[int]], feature_count: int) -> str:
    """An expression that is each feature's own term. Often they all have the same."""
    cases = []
    for term, features in features_by_term.items():
        if len(features) == feature_count:
            return term
        cases.append(f"WHEN feature IN ({', '.join(map(str, features))}) THEN {term}")
    return f"CASE {' '.join(cases)} END"
