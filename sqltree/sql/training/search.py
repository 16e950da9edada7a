"""The split search: from histograms to each node's few best cuts.

    histogram -> cuts -> allowed -> scored -> contenders -> finalists

Scores are doubles, so every cut within the rounding error of the best is a finalist, and Python
compares those exactly.
"""

from collections.abc import Sequence
from typing import Any

from sqltree.sql.query import Query, group_by, named, select, semi_join, where
from sqltree.sql.training.cuts import Cuts
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits
from sqltree.training.split_search import CANDIDATE, CUT, ORDERING, TIE_ORDER, cut_scores, sum_names

# Engines order an array's items differently. So a category travels as one integer,
# `position * _POSITION_UNIT + code`, and Python sorts those.
_POSITION_UNIT = 2**20


class SplitQuery:
    def __init__(self, plan: Plan, cuts: Cuts, reuses_ctes: bool) -> None:
        self._plan = plan
        self._cuts = cuts
        self._reuses_ctes = reuses_ctes
        self._left_sums = sum_names(plan, "left")

    def select_finalists(self, query: Query, histogram: str, limits: LeafLimits) -> str:
        """Finish a query, given a SELECT of histogram cells. `read_finalist` reads its rows."""
        self._cuts.add_to(query, histogram)
        self._add_scores(query, limits)
        self._add_finalists(query)
        items = [*CANDIDATE, *self._left_sums]
        if not self._cuts.categories:
            return query.finish(select([*items, "NULL AS ranking"], "finalists"))
        self._add_rankings(query)
        source = f"finalists LEFT JOIN rankings USING ({', '.join(ORDERING)})"
        return query.finish(select([*items, "ranking"], source))

    def _add_scores(self, query: Query, limits: LeafLimits) -> None:
        is_allowed, (doubles, scores) = cut_scores(
            query.a, self._plan, limits, smoothed=self._cuts.is_smoothed
        )
        carried = [*CUT, *self._left_sums]
        query.select("allowed", [*carried, *named(doubles)], "cuts", where(is_allowed))
        query.select("scored", [*carried, "penalty", *named(scores)], "allowed", shared=True)

    def _add_finalists(self, query: Query) -> None:
        cutoff = "max(score - tolerance)"
        if self._reuses_ctes:
            query.select("best", ["node", f"{cutoff} AS cutoff"], "scored", group_by("node"))
            source = "scored JOIN best USING (node)"
        else:
            items = ["*", f"{cutoff} OVER (PARTITION BY node) AS cutoff"]
            source = query.select("with_cutoff", items, "scored")
        # Cuts with equal sums tie, and only the first of them can win.
        sums = self._left_sums
        if self._plan.criterion.has_zero_floor:  # and so do all the cuts that gain nothing
            sums = [f"CASE WHEN score > tolerance THEN {name} END" for name in sums]
        ties = f"PARTITION BY node, {', '.join(sums)} ORDER BY {', '.join(TIE_ORDER)}"
        items = ["*", f"row_number() OVER ({ties}) AS tie_rank"]
        query.select("contenders", items, source, "WHERE score + tolerance >= cutoff")
        is_read_twice = bool(self._cuts.categories)
        query.select("finalists", ["*"], "contenders", "WHERE tie_rank = 1", shared=is_read_twice)

    def _add_rankings(self, query: Query) -> None:
        """List the categories of each ordering, so that Python can tell which a cut sends left."""
        if self._reuses_ctes:
            source = semi_join(query.a, "ranked", "finalists", ORDERING)
        else:
            source = "ranked"  # listing every ordering costs less than finding the finalists again
        unit = query.a.syntax.long_literal.format(_POSITION_UNIT)
        ranking = f"array_agg(position * {unit} + code) AS ranking"
        query.select("rankings", [*ORDERING, ranking], source, group_by(*ORDERING))


def read_finalist(row: Sequence[Any]) -> tuple[int, Candidate]:
    """A node's number, and one of its best cuts."""
    *columns, ranking = row
    node, *fields = columns[: len(CANDIDATE)]
    left_sums = tuple(columns[len(CANDIDATE) :])
    codes_in_order = [packed % _POSITION_UNIT for packed in sorted(ranking or ())]
    candidate = Candidate._make([*fields, left_sums, codes_in_order])
    # Some engines give the result of a comparison as 0 or 1.
    return node, candidate._replace(saw_missing=bool(candidate.saw_missing))
