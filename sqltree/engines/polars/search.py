"""Searches histograms for each node's best splits.

    histogram -> sorted codes -> cumulative sums -> scores -> candidates

For each node and feature, missing values come first, then the other codes in the order in which
they move to the left side. An ordered feature's codes are in that order already. Categories are
sorted by their mean, after the rare ones are pooled.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from sqltree.engines.polars.session import PolarsSession
from sqltree.export.polars.algebra import POLARS, gather, layered
from sqltree.training import screening
from sqltree.training.binning.codings import MISSING, Categories
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits, NodeBatch
from sqltree.training.screening import HIGH, LOW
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
        self._names = plan.statistics.names
        self._reached: dict[int, float] = {}
        self._pools = {
            feature: coding
            for feature, coding in enumerate(plan.codings)
            if isinstance(coding, Categories)
        }
        smoothing = [plan.smoothing.get(feature, 0.0) for feature in range(len(plan.codings))]
        self._smoothing = POLARS.look_up(smoothing, pl.col("feature"))

    def candidates(
        self, histogram: pl.LazyFrame, batch: NodeBatch, limits: LeafLimits
    ) -> dict[int, list[Candidate]]:
        histogram = self._screened(histogram, batch, limits)
        codes = self._session.collect(self._sorted_codes(histogram)).lazy()
        candidates = self._near_best(self._scored(self._cuts(codes), batch.searched, limits))
        best = self._session.collect(candidates.select(*CANDIDATE, *sum_names(self._plan, "left")))
        orders = self._orders(codes, best)
        found = defaultdict(list)
        for row in best.rows():
            node, *fields = row[: len(CANDIDATE)]
            order = orders.get(row[: len(ORDERING)], ())
            found[node].append(Candidate._make([*fields, row[len(CANDIDATE) :], order]))
        return found

    def _screened(self, cells: pl.LazyFrame, batch: NodeBatch, limits: LeafLimits) -> pl.LazyFrame:
        """The cells of the features that may hold a node's best split."""
        plan = self._plan
        if not (features := screening.screened_features(plan, batch)):
            return cells
        width, mean = (
            2 ** screening.block_bits(plan, batch, features),
            screening.cell_mean(POLARS, plan),
        )
        blocks = (
            cells.filter(pl.col("feature").is_in(features))
            .group_by("node", "feature", position=(pl.col("code") + (width - 1)) // width)
            .agg(pl.col(self._names).sum(), mean.min().alias(LOW), mean.max().alias(HIGH))
            .with_columns(ordering=0)
            .sort(*ORDERING, "position")
        )
        cuts = self._cuts(layered(blocks, screening.block_parts(POLARS, plan)))
        bounds = (
            layered(cuts, screening.block_bounds(POLARS, plan, limits))
            .group_by("node", "feature")
            .agg(pl.max("bound", "reached"))
        )
        numbers = [node.number for node in batch.searched]
        earlier = [self._reached.get(number, -math.inf) for number in numbers]
        before = pl.col("node").replace_strict(numbers, earlier, return_dtype=pl.Float64)
        best = pl.max_horizontal(pl.max("reached").over("node"), before)
        found = self._session.collect(bounds.with_columns(best=best))
        self._reached |= dict(found.select("node", "best").unique().rows())
        dropped = found.lazy().filter(pl.col("bound") < pl.col("best"))
        return cells.join(dropped, on=["node", "feature"], how="anti")

    def _sorted_codes(self, histogram: pl.LazyFrame) -> pl.LazyFrame:
        codes = histogram.with_columns(ordering=pl.lit(0, pl.UInt16), position="code")
        if self._pools:
            is_category = pl.col("feature").is_in(list(self._pools))
            ranked = self._ranked(self._pooled(histogram.filter(is_category)))
            codes = pl.concat([codes.filter(~is_category), ranked])
        return codes.sort(*ORDERING, "position")

    def _pooled(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        if all(pool.min_rows <= 1 for pool in self._pools.values()):
            return cells
        pools = [self._pools.get(feature) for feature in range(len(self._plan.codings))]
        feature, code = pl.col("feature"), pl.col("code")
        min_rows = gather(pl.Series([pool and pool.min_rows for pool in pools]), feature)
        pool = gather(pl.Series([p and p.last_code for p in pools], dtype=pl.UInt32), feature)
        pooled = pl.when(code > MISSING, pl.col(ROWS) < min_rows).then(pool).otherwise(code)
        return cells.with_columns(code=pooled).group_by(CELL).sum()

    def _ranked(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        count = len(self._plan.statistics.ordering_parts)
        orderings = pl.LazyFrame({"ordering": range(count)}, {"ordering": pl.UInt16})
        mean, columns = mean_of_ordering(POLARS, self._plan), cells.collect_schema().names()
        if self._plan.smoothing:
            totals = pl.col(self._names).sum().over("node", "feature").name.prefix("all_")
            cells = cells.with_columns(totals, smoothing=self._smoothing)
        is_present = pl.col("code") > MISSING
        return (
            cells.join(orderings, how="cross")
            .sort(is_present.alias("is_present"), mean.alias("mean"), "code")
            .with_columns(position=is_present.cum_sum().over(ORDERING))
            .select(*columns, "ordering", "position")
        )

    def _cuts(self, codes: pl.LazyFrame) -> pl.LazyFrame:
        """The sums on both sides of each cut, with missing values right and, if any, also left."""
        sums, position = pl.col(self._names), pl.col("position")
        is_missing = position == MISSING
        cumulative = (
            codes.with_columns(run=pl.struct(ORDERING).rle_id())
            .with_columns(
                sums.cum_sum().over("run").name.prefix("left_"),
                sums.sum().over("run").name.prefix("all_"),
                (sums * is_missing).first().over("run").name.prefix("missing_"),
                next_position=position.shift(-1).over("run"),
                **({"last_position": position.last().over("run")} if self._plan.smoothing else {}),
            )
            .filter(~is_missing)
            .with_columns(saw_missing=pl.col(f"missing_{ROWS}") > 0)
        )
        present = {f"left_{n}": pl.col(f"left_{n}") - pl.col(f"missing_{n}") for n in self._names}
        right = {f"right_{n}": pl.col(f"all_{n}") - pl.col(f"left_{n}") for n in self._names}
        cumulative = self._session.collect(cumulative).lazy()
        placements = [
            cumulative.with_columns(**present, missing_left=False),
            cumulative.filter("saw_missing").with_columns(missing_left=True),
        ]
        return pl.concat(placements).with_columns(**right)

    def _scored(
        self, cuts: pl.LazyFrame, nodes: Sequence[GrowingNode], limits: LeafLimits
    ) -> pl.LazyFrame:
        plan = self._plan
        if columns := node_columns(plan, nodes):
            numbers = pl.Series([node.number for node in nodes], dtype=pl.UInt32)
            cuts = cuts.join(pl.LazyFrame({"node": numbers, **columns}), on="node")
        if plan.smoothing:
            cuts = cuts.with_columns(categories=pl.col("last_position") * (self._smoothing > 0))
        if directions := list(map(float, plan.directions)):
            cuts = cuts.with_columns(direction=POLARS.look_up(directions, pl.col("feature")))
        is_allowed, layers = cut_scores(POLARS, plan, limits, smoothed=bool(plan.smoothing))
        return layered(cuts.filter(is_allowed), layers)

    def _near_best(self, scored: pl.LazyFrame) -> pl.LazyFrame:
        """The splits that `StagedRows.find_candidates` promises: those that may be the best."""
        score, tolerance = pl.col("score"), pl.col("tolerance")
        sums = pl.col(sum_names(self._plan, "left"))
        if self._plan.criterion.has_zero_floor:
            sums = pl.when(score > tolerance).then(sums)
        return (
            scored.filter(score + tolerance >= (score - tolerance).max().over("node"))
            .sort(TIE_ORDER)
            .filter(pl.struct("node", sums).is_first_distinct())
        )

    def _orders(
        self, codes: pl.LazyFrame, candidates: pl.DataFrame
    ) -> dict[tuple[int, ...], list[int]]:
        """The sorted codes of each ordering of categories that has a candidate."""
        if self._pools.keys().isdisjoint(candidates["feature"]):
            return {}
        orders = (
            codes.filter(pl.col("feature").is_in(list(self._pools)), pl.col("code") > MISSING)
            .join(candidates.lazy(), on=ORDERING, how="semi", maintain_order="left")
            .group_by(ORDERING)
            .agg("code")
        )
        return {tuple(keys): order for *keys, order in self._session.collect(orders).rows()}
