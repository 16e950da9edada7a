"""From histograms to the sums on both sides of every cut.

    searched -> ordered_bins -> cumulative -> cuts

The bins of a node and feature are first put in the order in which they cross to the left. An
ordered feature's codes are that order. Of a categorical feature, the rare categories are pooled,
and then all are sorted by their mean; with several classes, there is such an `ordering` for each.
Running sums then give both sides of every cut.
"""

from collections.abc import Sequence

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import (
    Query,
    Supply,
    group_by,
    integer_table,
    named,
    named_sums,
    select,
    unchanged,
    union_all,
    where,
    write_values,
)
from sqltree.training.binning.codings import MISSING, Categories
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.split_search import CUT, ORDERING, mean_of_ordering, node_columns, sum_names
from sqltree.training.statistics import ROWS


class Cuts:
    """The CTEs that list the cuts of these nodes on these features."""

    def __init__(
        self,
        plan: Plan,
        nodes: Sequence[GrowingNode],
        features: Sequence[int],
        supply: Supply,
        streams: int,
    ) -> None:
        """Running sums are taken in so many sorted `streams`, or with 0 by a partitioned window."""
        self._plan = plan
        self._nodes = nodes
        self._features = features
        self._supply = supply
        self._streams = streams
        self._sums = plan.statistics.names
        self.categories: dict[int, Categories] = {}
        """The coding of each feature that is categorical."""
        for feature in features:
            coding = plan.codings[feature]
            if isinstance(coding, Categories):
                self.categories[feature] = coding
        self.is_smoothed = any(feature in plan.smoothing for feature in features)

    def add_to(self, query: Query, histogram: str) -> None:
        """Add the CTE `cuts`, and for categories `ranked`, given a SELECT of histogram cells."""
        query.add("searched", histogram, shared=True)
        self._add_totals(query)
        if self.categories:
            self._add_pooled_categories(query)
            self._add_ranked_categories(query)
        if self._streams:
            self._add_cumulative_by_streams(query)
        else:
            self._add_cumulative_by_partitions(query)
        self._add_cuts(query)

    def _add_totals(self, query: Query) -> None:
        """For each node and feature, the sums of all rows and of those whose value is missing."""
        terms = {f"all_{name}": name for name in self._sums}
        for name in self._sums:
            terms[f"missing_{name}"] = f"CASE WHEN code = {MISSING} THEN {name} ELSE 0 END"
        items = ["node", "feature", *named_sums(query.a, terms)]
        query.select("totals", items, "searched", group_by("node", "feature"))

    # The order of categories

    def _add_pooled_categories(self, query: Query) -> None:
        """Merge the categories that have too few rows in a node under one code, the `pool`."""
        a, codings = query.a, self.categories.values()
        pools: dict[str, tuple[str, Sequence[float]]] = {
            "feature": (a.int32_type, list(self.categories)),
            "pool": (a.int32_type, [coding.last_code for coding in codings]),
            "min_rows": (a.int64_type, [coding.min_rows for coding in codings]),
        }
        carried = []
        if self._plan.smoothing:
            pools["smoothing"] = (a.double_type, [coding.smoothing for coding in codings])
            carried.append("smoothing")
        query.add("pools", self._supply(pools))
        code = f"CASE WHEN {ROWS} < min_rows THEN pool ELSE code END"
        query.select(
            "pooled",
            ["node", "feature", f"{code} AS code", *carried, *named_sums(a, unchanged(self._sums))],
            "searched JOIN pools USING (feature)",
            f"WHERE searched.code > {MISSING}",
            group_by("1", "2", "3", *carried),  # by name, `code` would be the one before pooling
            shared=self.is_smoothed,
        )

    def _add_ranked_categories(self, query: Query) -> None:
        """Each category's position in each ordering."""
        a, plan = query.a, self._plan
        orderings = range(len(plan.statistics.ordering_parts))
        query.add("orderings", self._supply(integer_table(a, ordering=orderings)))
        source = "pooled JOIN totals USING (node, feature)" if plan.smoothing else "pooled"
        mean = mean_of_ordering(a, plan)
        window = f"PARTITION BY {', '.join(ORDERING)} ORDER BY {mean}, code"
        position = a.syntax.signed_count.format(f"row_number() OVER ({window})")
        items = [*ORDERING, f"{position} AS position", "code", *self._sums]
        query.select("ranked", items, f"{source} CROSS JOIN orderings", shared=True)

    # Running sums. `cumulative` has each bin with those of its ordering, and the next position.

    def _add_cumulative_by_partitions(self, query: Query) -> None:
        bins = query.add("ordered_bins", self._select_bins())
        window = f"PARTITION BY {', '.join(ORDERING)} ORDER BY position"
        query.add("cumulative", self._select_running_sums(query.a, bins, window))

    def _add_cumulative_by_streams(self, query: Query) -> None:
        """Sort the bins, and keep one running sum through many orderings.

        Each ordering ends in a row that takes its total back, so that the next starts from zero.
        """
        query.add("ends", self._select_ends(query.a))
        selects = []
        for stream in range(self._streams):
            is_in_stream = None
            if self._streams > 1:
                is_in_stream = f"(node + feature) % {self._streams} = {stream}"
            ends = select(["*"], "ends", where(is_in_stream))
            bins = union_all([self._select_bins(is_in_stream), ends])
            order = "ORDER BY feature, node, ordering, position NULLS LAST"
            sorted_bins = query.add("ordered_bins", f"{bins}\n    {order}")
            selects.append(self._select_running_sums(query.a, sorted_bins, window=""))
        query.add("cumulative", union_all(f"({sql})" for sql in selects))

    def _select_bins(self, condition: str | None = None) -> str:
        """The bins that meet the condition, with their positions. Missing values are in none."""
        items = ["node", "feature", "0 AS ordering", "code AS position", *self._sums]
        is_present = f"code > {MISSING}"
        ordered = select(items, "searched", where(is_present, self._is_ordered, condition))
        if not self.categories:
            return ordered
        ranked = select([*ORDERING, "position", *self._sums], "ranked", where(condition))
        return union_all([ordered, ranked])

    def _select_ends(self, a: SqlAlgebra) -> str:
        """For each ordering, a row with no position whose sums cancel those of its bins."""
        sums = {name: f"missing_{name} - all_{name}" for name in self._sums}
        items = ["node", "feature", "0 AS ordering", "NULL AS position", *named(sums)]
        ordered = select(items, "totals", where(self._is_ordered))
        if not self.categories:
            return ordered
        items = [*ORDERING, "NULL", *named_sums(a, {name: f"-{name}" for name in self._sums})]
        return union_all([ordered, select(items, "ranked", group_by(*ORDERING))])

    @property
    def _is_ordered(self) -> str | None:
        """The condition that a feature is not categorical, or None if none is."""
        if not self.categories:
            return None
        return f"feature NOT IN ({', '.join(map(str, self.categories))})"

    def _select_running_sums(self, a: SqlAlgebra, bins: str, window: str) -> str:
        # The window has no name, since DuckDB 1.5 lets a statement define each name only once.
        so_far = f"{window} ROWS UNBOUNDED PRECEDING".lstrip()
        sums = {name: a.sum_as_int64(name, f"OVER ({so_far})") for name in self._sums}
        following = f"{a.syntax.lead.format('position')} OVER ({window}) AS next_position"
        return select([*ORDERING, "position", following, *named(sums)], bins)

    # Cuts

    def _add_cuts(self, query: Query) -> None:
        """A cut after each bin, for each side on which missing values can be placed."""
        source, score_inputs = self._join_score_inputs(query, "totals")
        self._add_placements(query, source, score_inputs)
        sums = {f"left_{name}": f"{name} + moved_{name}" for name in self._sums}
        sums |= {f"right_{name}": f"all_{name} - {name} - moved_{name}" for name in self._sums}
        items = [*CUT, *score_inputs, *named(sums)]
        source = "cumulative JOIN placements USING (node, feature)"
        query.select("cuts", items, source, "WHERE position IS NOT NULL")

    def _add_placements(self, query: Query, totals: str, score_inputs: dict[str, object]) -> None:
        """Missing values go right and, if a node has any, also left. `moved_` sums go left."""
        sides = write_values(query.a, "sides", {"missing_left": [False, True]})
        moved = {
            f"moved_{name}": f"CASE WHEN missing_left THEN missing_{name} ELSE 0 END"
            for name in self._sums
        }
        saw_missing = f"missing_{ROWS} > 0"
        items = ["node", "feature", "missing_left", f"{saw_missing} AS saw_missing"]
        items += [*sum_names(self._plan, "all"), *named(moved), *named(score_inputs)]
        is_needed = f"{saw_missing} OR NOT missing_left"
        query.select("placements", items, f"{totals} CROSS JOIN {sides}", f"WHERE {is_needed}")

    def _join_score_inputs(self, query: Query, source: str) -> tuple[str, dict[str, object]]:
        """Join what a score needs beside the sums to a table with a row per node and feature.

        Gives the joined tables, and the new columns as terms over them.
        """
        a, plan = query.a, self._plan
        terms: dict[str, object] = {}
        if self.is_smoothed or plan.directions:
            columns = node_columns(plan, self._nodes)
            nodes = dict(integer_table(a, node=[node.number for node in self._nodes]))
            nodes |= {name: (a.double_type, values) for name, values in columns.items()}
            query.add("nodes", self._supply(nodes))
            source += " JOIN nodes USING (node)"
            terms |= unchanged(columns)
        if plan.directions:
            signs = [float(plan.directions[feature]) for feature in self._features]
            directions = dict(integer_table(a, feature=self._features))
            directions["direction"] = (a.double_type, signs)
            query.add("directions", self._supply(directions))
            source += " JOIN directions USING (feature)"
            terms["direction"] = "direction"
        if self.is_smoothed:
            items = ["node", "feature", "count(*) AS size"]
            clauses = ["WHERE smoothing > 0", group_by("node", "feature")]
            query.select("sizes", items, "pooled", *clauses)
            source += " LEFT JOIN sizes USING (node, feature)"
            terms["categories"] = "coalesce(size, 0)"
        return source, terms
