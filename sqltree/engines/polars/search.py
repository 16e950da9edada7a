"""Searches histograms for each node's best splits.

    histogram -> sorted codes -> cumulative sums -> scores -> candidates

For each node and feature, missing values come first, then the other codes in the order in which
they move to the left side. An ordered feature's codes are in that order already. Categories are
sorted by their mean, after the rare ones are pooled.
"""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from sqltree.engines.polars.session import PolarsSession
from sqltree.export.polars.algebra import POLARS, gather, layered
from sqltree.training.binning.codings import MISSING, Categories
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits, NodeBatch
from sqltree.training.split_search import (
    CANDIDATE,
    CELL,
    ORDERING,
    TIE_ORDER,
    cut_scores,
    mean_of_ordering,
    node_columns,
    sum_names,
)
from sqltree.training.statistics import ROWS


class PolarsSplitSearch:
    def __init__(self, session: PolarsSession, plan: Plan) -> None:
        self._session = session
        self._plan = plan
        self._sum_names = plan.statistics.names
        self._categories = {
            feature: coding
            for feature, coding in enumerate(plan.codings)
            if isinstance(coding, Categories)
        }
        smoothing = [plan.smoothing.get(feature, 0.0) for feature in range(len(plan.codings))]
        self._smoothing = POLARS.look_up(smoothing, pl.col("feature"))

    def find_candidates(
        self, histogram: pl.LazyFrame, batch: NodeBatch, limits: LeafLimits
    ) -> dict[int, list[Candidate]]:
        codes = self._session.collect(self._sort_codes(histogram)).lazy()
        scored = self._score_cuts(self._sum_sides(codes), batch.searched, limits)
        query = self._keep_near_best(scored).select(*CANDIDATE, *sum_names(self._plan, "left"))
        best = self._session.collect(query)
        orders = self._fetch_category_orders(codes, best)
        found = defaultdict(list)
        for row in best.rows():
            node, *fields = row[: len(CANDIDATE)]
            left_sums = row[len(CANDIDATE) :]
            order = orders.get(row[: len(ORDERING)], ())  # `CANDIDATE` starts with `ORDERING`
            found[node].append(Candidate._make([*fields, left_sums, order]))
        return found

    def _sort_codes(self, histogram: pl.LazyFrame) -> pl.LazyFrame:
        """Add each cell's `ordering` and its `position` in that, and sort the cells by them."""
        codes = histogram.with_columns(ordering=pl.lit(0, pl.UInt16), position="code")
        if self._categories:
            is_category = pl.col("feature").is_in(list(self._categories))
            ranked = self._rank_categories(self._pool_rare(histogram.filter(is_category)))
            codes = pl.concat([codes.filter(~is_category), ranked])
        return codes.sort(*ORDERING, "position")

    def _pool_rare(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        """Merge the categories that have too few rows in a node into their feature's last code."""
        if all(coding.min_rows <= 1 for coding in self._categories.values()):
            return cells
        min_rows = [0] * len(self._plan.codings)
        pool_codes = [0] * len(self._plan.codings)
        for number, coding in self._categories.items():
            min_rows[number] = coding.min_rows
            pool_codes[number] = coding.last_code
        feature, code = pl.col("feature"), pl.col("code")
        is_rare = pl.col(ROWS) < gather(pl.Series(min_rows), feature)
        pool = gather(pl.Series(pool_codes, dtype=pl.UInt32), feature)
        pooled = pl.when(code > MISSING, is_rare).then(pool).otherwise(code)
        return cells.with_columns(code=pooled).group_by(CELL).sum()

    def _rank_categories(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        """Repeat each cell for every ordering, with its position by that ordering's mean.

        The missing value's position is 0, and the categories' count from 1.
        """
        columns = cells.collect_schema().names()
        count = len(self._plan.statistics.ordering_parts)
        orderings = pl.LazyFrame({"ordering": range(count)}, {"ordering": pl.UInt16})
        if self._plan.smoothing:
            totals = pl.col(self._sum_names).sum().over("node", "feature").name.prefix("all_")
            cells = cells.with_columns(totals, smoothing=self._smoothing)
        is_present = pl.col("code") > MISSING
        mean = mean_of_ordering(POLARS, self._plan)
        return (
            cells.join(orderings, how="cross")
            .sort(is_present.alias("is_present"), mean.alias("mean"), "code")
            .with_columns(position=is_present.cum_sum().over(ORDERING))
            .select(*columns, "ordering", "position")
        )

    def _sum_sides(self, codes: pl.LazyFrame) -> pl.LazyFrame:
        """The sums on both sides of each cut, with missing values right and, if any, also left."""
        running = self._session.collect(self._accumulate(codes)).lazy()
        left_without_missing, right = {}, {}
        for name in self._sum_names:
            left = pl.col(f"left_{name}")
            left_without_missing[f"left_{name}"] = left - pl.col(f"missing_{name}")
            right[f"right_{name}"] = pl.col(f"all_{name}") - left
        missing_right = running.with_columns(**left_without_missing, missing_left=False)
        missing_left = running.filter("saw_missing").with_columns(missing_left=True)
        return pl.concat([missing_right, missing_left]).with_columns(**right)

    def _accumulate(self, codes: pl.LazyFrame) -> pl.LazyFrame:
        """Give each present code the sums up to it, of its whole ordering, and of the missing."""
        sums, position = pl.col(self._sum_names), pl.col("position")
        is_missing = position == MISSING
        windows = [
            sums.cum_sum().over("run").name.prefix("left_"),
            sums.sum().over("run").name.prefix("all_"),
            # The missing values' cell comes first. If there is none, the product is zero.
            (sums * is_missing).first().over("run").name.prefix("missing_"),
            position.shift(-1).over("run").alias("next_position"),
        ]
        if self._plan.smoothing:
            windows.append(position.last().over("run").alias("last_position"))
        return (
            # The codes are sorted, so one number can stand for the three columns of `ORDERING`.
            codes.with_columns(run=pl.struct(ORDERING).rle_id())
            .with_columns(windows)
            .filter(~is_missing)
            .with_columns(saw_missing=pl.col(f"missing_{ROWS}") > 0)
        )

    def _score_cuts(
        self, cuts: pl.LazyFrame, nodes: Sequence[GrowingNode], limits: LeafLimits
    ) -> pl.LazyFrame:
        """The allowed cuts, with their `penalty`, `score` and `tolerance`."""
        plan = self._plan
        if columns := node_columns(plan, nodes):
            numbers = pl.Series([node.number for node in nodes], dtype=pl.UInt32)
            cuts = cuts.join(pl.LazyFrame({"node": numbers, **columns}), on="node")
        if plan.smoothing:
            categories = pl.when(self._smoothing > 0).then("last_position").otherwise(0)
            cuts = cuts.with_columns(categories=categories)
        if plan.directions:
            directions = [float(direction) for direction in plan.directions]
            cuts = cuts.with_columns(direction=POLARS.look_up(directions, pl.col("feature")))
        is_allowed, layers = cut_scores(POLARS, plan, limits, smoothed=bool(plan.smoothing))
        return layered(cuts.filter(is_allowed), layers)

    def _keep_near_best(self, scored: pl.LazyFrame) -> pl.LazyFrame:
        """Keep the cuts that rounding may hide the best among. Of equal ones, keep the first."""
        score, tolerance = pl.col("score"), pl.col("tolerance")
        sums = pl.col(sum_names(self._plan, "left"))
        if self._plan.criterion.has_zero_floor:
            # All cuts that may gain nothing count as equal, so their sums become null.
            sums = pl.when(score > tolerance).then(sums)
        return (
            scored.filter(score + tolerance >= (score - tolerance).max().over("node"))
            .sort(TIE_ORDER)
            .filter(pl.struct("node", sums).is_first_distinct())
        )

    def _fetch_category_orders(
        self, codes: pl.LazyFrame, candidates: pl.DataFrame
    ) -> dict[tuple[int, ...], list[int]]:
        """The sorted codes of each ordering of categories that has a candidate."""
        if self._categories.keys().isdisjoint(candidates["feature"]):
            return {}
        orders = (
            codes.filter(pl.col("feature").is_in(list(self._categories)), pl.col("code") > MISSING)
            .join(candidates.lazy(), on=ORDERING, how="semi", maintain_order="left")
            .group_by(ORDERING)
            .agg("code")
        )
        return {tuple(keys): order for *keys, order in self._session.collect(orders).rows()}
