"""The split search: from histograms to each node's few best candidates."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native import cuts
from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.jit import Floats, Ints
from sqltree.engines.native.program import Program
from sqltree.engines.native.workers import Workers
from sqltree.training.binning.codings import Categories, Coding
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits
from sqltree.training.split_search import category_means, cut_scores, node_columns, sum_names
from sqltree.training.statistics import Sums

_BUFFER_BYTES = 2**20  # of cuts at a time, which then stay in the processor's cache
_CELLS_WORTH_A_THREAD = 50_000

_Columns: TypeAlias = Mapping[str, NDArray[Any]]


class _Scored(NamedTuple):
    node: int
    """The position of its node among the histograms."""
    candidate: Candidate
    score: float
    error: float


class _Cells(NamedTuple):
    """What is searched, for a batch of nodes."""

    histograms: Ints
    """By node, sum and cell."""
    pooled: Ints
    """The cells of categories once the rare ones are pooled, by sum, node and cell."""
    means: Floats
    """What the pooled cells are sorted by, for each ordering, node and cell."""
    by_node: _Columns
    """The `node_columns`."""


class NativeSearch:
    """Searches one range of features, for all the trees that share a plan and limits.

    Here a feature's index counts from the start of that range.
    """

    def __init__(self, plan: Plan, limits: LeafLimits, features: range, workers: Workers) -> None:
        self._plan = plan
        self._workers = workers
        self._first_feature = features.start
        self._has_zero_floor = plan.criterion.has_zero_floor
        self._sum_names = plan.statistics.names
        self._side_names = _side_names(plan)
        self._ordering_count = len(plan.statistics.ordering_parts)

        codings = plan.codings[features.start : features.stop]
        self._is_category = [isinstance(coding, Categories) for coding in codings]
        self._features = _feature_table(codings)
        self._orderings = _ordering_table(self._is_category, self._ordering_count)
        self._smoothing = np.array([plan.smoothing.get(feature, 0.0) for feature in features])
        self._directions = np.array(plan.directions[features.start : features.stop], np.float64)

        sizes = self._features[:, cuts.END] - self._features[:, cuts.START]
        self._mean_cells = float(sizes.mean())
        self._smoothing_by_cell = self._smoothing[self._is_category].repeat(
            sizes[self._is_category]
        )
        self._pooled_cells = len(self._smoothing_by_cell)
        cut_bytes = 8 * (len(self._side_names) + 3)  # its sums, score, error and penalty
        # A feature has two cuts for each code, and they must all fit at once.
        self._cuts_at_once = max(2 * int(sizes.max()), _BUFFER_BYTES // cut_bytes)

        self._means_program = _make_means_program(plan)
        # Smoothed features have their own program, so that the others are spared its extra work.
        self._score_programs = {
            smoothed: _make_score_program(plan, limits, smoothed)
            for smoothed in set((self._smoothing > 0).tolist())
        }

    def candidates(
        self,
        histograms: Ints,
        nodes: Sequence[GrowingNode],
        searched: Sequence[GrowingNode],
        allowed: Sequence[Sequence[int]] | None,
    ) -> dict[int, list[Candidate]]:
        """There is a histogram for each of `nodes`. `allowed` has each searched one's features."""
        pooled, means = self._pool_categories(histograms, nodes)
        by_node = {name: np.array(each) for name, each in node_columns(self._plan, nodes).items()}
        search = partial(self._search, _Cells(histograms, pooled, means, by_node))
        shares = self._share_out(self._list_wanted(nodes, searched, allowed))
        scored = chain.from_iterable(self._workers.map(search, shares))
        best = _keep_near_best(scored, self._has_zero_floor)
        return {nodes[position].number: candidates for position, candidates in best.items()}

    def _list_wanted(
        self,
        nodes: Sequence[GrowingNode],
        searched: Sequence[GrowingNode],
        allowed: Sequence[Sequence[int]] | None,
    ) -> Ints:
        """A row for each search to make: a position among `nodes`, a feature and an ordering."""
        positions = {node: position for position, node in enumerate(nodes)}
        wanted: Ints = np.empty((len(searched), len(self._orderings), 3), np.int64)
        wanted[:, :, cuts.NODE] = np.array([positions[node] for node in searched])[:, None]
        wanted[:, :, cuts.FEATURE :] = self._orderings
        if allowed is not None:
            is_allowed = np.zeros((len(searched), len(self._features)), np.bool_)
            for row, features in zip(is_allowed, allowed, strict=True):
                row[[feature - self._first_feature for feature in features]] = True
            feature_of_ordering = self._orderings[:, 0]
            wanted = wanted[is_allowed[:, feature_of_ordering]]
        return wanted.reshape(-1, 3)

    def _share_out(self, wanted: Ints) -> list[Ints]:
        """Equal shares of the searches, for as many threads as are worth waking."""
        worthwhile = int(len(wanted) * self._mean_cells // _CELLS_WORTH_A_THREAD)
        threads = max(1, min(self._workers.threads, worthwhile))
        size = max(1, math.ceil(len(wanted) / threads))
        return [wanted[start : start + size] for start in range(0, len(wanted), size)]

    def _pool_categories(
        self, histograms: Ints, nodes: Sequence[GrowingNode]
    ) -> tuple[Ints, Floats]:
        """The categories' cells after pooling, and the means by which they are ordered."""
        shape = (len(histograms), self._pooled_cells)
        pooled = np.zeros((len(self._sum_names), *shape), np.int64)
        means = np.empty((self._ordering_count, *shape))
        if not self._pooled_cells:
            return pooled, means
        cuts.pool_categories(histograms, self._features, pooled)
        columns: dict[str, NDArray[Any]]
        columns = dict(zip(self._sum_names, pooled.reshape(len(pooled), -1), strict=True))
        if self._plan.smoothing:
            totals = np.array([node.sums for node in nodes]).T.repeat(self._pooled_cells, axis=1)
            columns.update(zip(sum_names(self._plan, "all"), totals, strict=True))
            columns["smoothing"] = np.tile(self._smoothing_by_cell, len(nodes))
        outputs = list(means.reshape(len(means), -1))
        self._means_program.run(math.prod(shape), columns.__getitem__, outputs)
        return pooled, means

    def _search(self, cells: _Cells, wanted: Ints) -> list[_Scored]:
        """One thread's work: list a buffer of cuts, score them, keep the best few, and repeat."""
        histograms, pooled, means, by_node = cells
        sums = np.empty((len(self._side_names), self._cuts_at_once), np.int64)
        left, right = sums[: len(self._sum_names)], sums[len(self._sum_names) :]
        sum_columns = dict(zip(self._side_names, sums, strict=True))
        codes = np.empty(self._cuts_at_once, np.int64)
        results = np.empty((3, self._cuts_at_once))
        scores, errors, penalties = results
        bars = np.full(len(histograms), -math.inf)
        is_smoothed = self._smoothing[wanted[:, cuts.FEATURE]] > 0
        found = []
        for smoothed, program in self._score_programs.items():
            waiting = wanted[is_smoothed == smoothed]
            while len(waiting):
                taken, runs = cuts.list_cuts(
                    histograms, self._features, pooled, means, waiting, left, right, codes
                )
                waiting = waiting[taken:]
                if not len(runs):
                    continue
                read = partial(self._column, sum_columns, by_node, runs)
                program.run(runs[-1, cuts.END_CUT], read, (scores, errors, penalties))
                near_best = cuts.find_near_best(runs, scores, errors, self._has_zero_floor, bars)
                for index, cut in near_best.tolist():
                    run = runs[index].tolist()
                    score, error, penalty = results[:, cut].tolist()
                    candidate = self._candidate(run, cut, codes, left, penalty)
                    found.append(_Scored(run[cuts.NODE], candidate, score, error))
        return found

    def _column(self, sums: _Columns, by_node: _Columns, runs: Ints, name: str) -> NDArray[Any]:
        """A column that `cut_scores` reads, with a value for each cut of these runs."""
        if name in sums:
            return sums[name]
        firsts, ends = runs[:, cuts.FIRST_CUT], runs[:, cuts.END_CUT]
        sizes = ends - firsts
        if name == "categories":
            return sizes.repeat(sizes)
        if name == "position":
            return np.arange(1, ends[-1] + 1) - firsts.repeat(sizes)
        if name == "direction":
            directions = self._directions[runs[:, cuts.FEATURE]].repeat(sizes)
            directions[ends - 1] = 0  # a run's last cut only parts present from missing values
            return directions
        return by_node[name][runs[:, cuts.NODE]].repeat(sizes)

    def _candidate(
        self, run: Sequence[int], cut: int, codes: Ints, left: Ints, penalty: float
    ) -> Candidate:
        _, feature, ordering, missing_left, saw_missing, first, end = run
        is_last = cut + 1 == end
        if self._is_category[feature]:
            order = codes[first:end].tolist()
            position = cut - first + 1
            next_position = None if is_last else position + 1
        else:
            order = ()
            position = codes.item(cut)
            next_position = None if is_last else codes.item(cut + 1)
        return Candidate(
            self._first_feature + feature,
            ordering,
            position,
            bool(missing_left),
            next_position,
            bool(saw_missing),
            penalty,
            tuple(left[:, cut].tolist()),
            order,
        )


def _feature_table(codings: Sequence[Coding]) -> Ints:
    """A row for each feature, with the columns from `cuts.START` to `cuts.MIN_ROWS`."""
    table = []
    start = pooled_start = 0
    for coding in codings:
        size = coding.last_code + 1
        if isinstance(coding, Categories):
            table.append((start, start + size, pooled_start, coding.min_rows))
            pooled_start += size
        else:
            table.append((start, start + size, -1, -1))
        start += size
    return np.array(table, np.int64)


def _ordering_table(is_category: Sequence[bool], orderings: int) -> Ints:
    """A row for each feature and order of its codes. Only categories have several."""
    table = []
    for feature, has_several in enumerate(is_category):
        for ordering in range(orderings if has_several else 1):
            table.append((feature, ordering))
    return np.array(table, np.int64)


def _keep_near_best(scored: Iterable[_Scored], has_zero_floor: bool) -> dict[int, list[Candidate]]:
    """Merge what the threads found, each of which knew only its own best cuts.

    Of cuts with the same sums only the first is kept, and so for all that score zero.
    """
    found = sorted(scored)
    bars: dict[int, float] = defaultdict(lambda: -math.inf)
    for node, _, score, error in found:
        bars[node] = max(bars[node], score - error)
    firsts: dict[int, dict[Sums | None, Candidate]] = defaultdict(dict)
    for node, candidate, score, error in found:
        if score + error >= bars[node]:
            is_zero = has_zero_floor and score <= error
            firsts[node].setdefault(None if is_zero else candidate.left, candidate)
    return {node: list(by_sums.values()) for node, by_sums in firsts.items()}


def _side_names(plan: Plan) -> list[str]:
    return [*sum_names(plan, "left"), *sum_names(plan, "right")]


def _make_means_program(plan: Plan) -> Program:
    """Computes the means by which categories are sorted, one for each ordering."""
    integers = [*plan.statistics.names, *sum_names(plan, "all")]
    recorder = Recorder(dict.fromkeys(integers, False) | {"smoothing": True})
    return Program(recorder, recorder.record(category_means(VECTORS, plan)))


def _make_score_program(plan: Plan, limits: LeafLimits, smoothed: bool) -> Program:
    """Computes each cut's score (NaN if it is not allowed), its error bound and its penalty."""
    is_allowed, layers = cut_scores(VECTORS, plan, limits, smoothed=smoothed)
    integers = [*_side_names(plan), "position", "next_position", "categories"]
    doubles = [*node_columns(plan, ()), "direction"]
    recorder = Recorder(dict.fromkeys(integers, False) | dict.fromkeys(doubles, True))
    recorder.add_layers(layers)
    score, error, penalty = map(VECTORS.column, ("score", "tolerance", "penalty"))
    score = VECTORS.where(is_allowed, score, VECTORS.constant(math.nan))
    return Program(recorder, recorder.record([score, error, penalty]))
