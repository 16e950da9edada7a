"""The split search: from histograms to each node's few best candidates."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from sqltree.engines.native import cuts
from sqltree.engines.native.algebra import VECTORS, Expression, Recorder
from sqltree.engines.native.cuts import Found, Search
from sqltree.engines.native.interpreter import make_registers
from sqltree.engines.native.jit import Ints
from sqltree.engines.native.packing import cell_offsets
from sqltree.engines.native.program import Program
from sqltree.engines.native.workers import Workers
from sqltree.training.binning.codings import Categories
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, LeafLimits
from sqltree.training.split_search import cut_scores, mean_of_ordering, sum_names

_CELLS_WORTH_A_THREAD = 10_000
_FIRST_ROOM = 256  # for candidates. It doubles whenever they need more
_INTEGER_COLUMNS = ("position", "categories", "ordering")


class NativeSearch:
    """Searches one range of features, for all the trees that share a plan and limits.

    Here a feature's index counts from the start of that range.
    """

    def __init__(self, plan: Plan, limits: LeafLimits, features: range, workers: Workers) -> None:
        self._plan = plan
        self._limits = limits
        self._features = features
        self._workers = workers
        self._offsets = cell_offsets(plan.codings, features)
        self._searches: list[Search] = []
        """One for each share of the nodes, so that no two threads use the same."""
        self._programs: list[Program] = []
        """Kept alive, since bound instructions point into them."""

    def candidates(
        self,
        histograms: Ints,
        fields: Ints,
        nodes: Sequence[GrowingNode],
        searched: Sequence[GrowingNode],
        allowed: Sequence[Sequence[int]] | None,
    ) -> dict[int, list[Candidate]]:
        """There is a histogram for each of `nodes`. `allowed` has each searched one's features."""
        positions = {node: position for position, node in enumerate(nodes)}
        slots = np.array([positions[node] for node in searched], np.int64)
        numbers = np.array([(node.noise, node.lower, node.upper) for node in searched])
        is_allowed = np.full((len(searched), len(self._features)), allowed is None)
        for row, features in zip(is_allowed, allowed or (), strict=False):
            row[[feature - self._features.start for feature in features]] = True

        def search_share(share: tuple[Search, slice]) -> list[tuple[GrowingNode, Candidate]]:
            search, some = share
            arguments = histograms, fields, slots[some], numbers[some], is_allowed[some]
            found = self.make_room(_FIRST_ROOM)
            while not cuts.search_nodes(search, *arguments, found):
                found = self.make_room(2 * len(found.candidates))
            own = searched[some]
            return [(own[node], each) for node, each in self.read(found, 0, found.used[0])]

        cells = int(self._offsets[-1]) * is_allowed.sum() / len(self._features)
        by_node: dict[int, list[Candidate]] = {}
        for share in self._workers.map(search_share, self._share_out(len(searched), cells)):
            for node, candidate in share:
                by_node.setdefault(node.number, []).append(candidate)
        return by_node

    def prepare(self, share: int) -> Search:
        """The arrays and programs for one share of the nodes."""
        while len(self._searches) <= share:
            self._searches.append(self._make_search())
        return self._searches[share]

    def make_room(self, candidates: int) -> Found:
        width = cuts.LEFT_SUMS + len(self._plan.statistics.names)
        orders = np.empty(candidates * _FIRST_ROOM, np.int64)
        return Found(np.empty((candidates, width), np.int64), orders, np.zeros(2, np.int64))

    def read(self, found: Found, start: int, end: int) -> Iterator[tuple[int, Candidate]]:
        """These rows of what was found, each after its column `NODE`."""
        rows = found.candidates[start:end]
        penalties = rows.view(np.float64)[:, cuts.FOUND_PENALTY].tolist()
        for row, penalty in zip(rows.tolist(), penalties, strict=True):
            order_start, order_end = row[cuts.ORDER_START], row[cuts.ORDER_END]
            candidate = Candidate(
                self._features.start + row[cuts.FEATURE],
                row[cuts.ORDERING],
                row[cuts.POSITION],
                bool(row[cuts.MISSING_LEFT]),
                row[cuts.NEXT_POSITION] or None,
                bool(row[cuts.SAW_MISSING]),
                penalty,
                tuple(row[cuts.LEFT_SUMS :]),
                found.orders[order_start:order_end].tolist() if order_start < order_end else (),
            )
            yield row[cuts.NODE], candidate

    def bind(self, search_columns: Ints, program: Program, outputs: Sequence[int]) -> Ints:
        """The program on a search's columns. A category's own sums are where the left ones are."""
        names, sides = self._plan.statistics.names, partial(sum_names, self._plan)
        self._programs.append(program)
        sums = search_columns[cuts.FIRST_SUM :]
        inputs = dict(zip(cuts.COLUMNS, search_columns, strict=False))
        inputs.update(zip([*sides("left"), *sides("right")], sums, strict=True))
        inputs.update(zip([*names, *sides("all")], sums, strict=True))
        return program.bind(inputs, [search_columns[output] for output in outputs])

    def start_recording(self) -> Recorder:
        """A recorder for formulas that read a search's columns."""
        integers = [*_INTEGER_COLUMNS, "next_position", *self._plan.statistics.names]
        for side in ("left", "right", "all"):
            integers += sum_names(self._plan, side)
        return Recorder(dict.fromkeys(cuts.COLUMNS, True) | dict.fromkeys(integers, False))

    def _share_out(self, nodes: int, cells: float) -> list[tuple[Search, slice]]:
        """Equal shares of the nodes, for as many threads as are worth waking."""
        threads = max(1, min(self._workers.threads, int(cells // _CELLS_WORTH_A_THREAD)))
        size = math.ceil(nodes / threads)
        starts = enumerate(range(0, nodes, size))
        return [(self.prepare(share), slice(start, start + size)) for share, start in starts]

    def _make_search(self) -> Search:
        plan, features, sums = self._plan, self._features, len(self._plan.statistics.names)
        table = np.array([self._describe(feature) for feature in features], np.int64)
        most_codes = int(np.diff(self._offsets).max())
        columns = np.zeros((cuts.FIRST_SUM + 2 * sums, 2 * most_codes + 8), np.int64)
        plain = self._record_scores(smoothed=False)
        # Smoothed features have their own program, so that the others are spared its extra work.
        smoothed = self._record_scores(smoothed=True) if plan.smoothing else plain
        recorder = self.start_recording()
        mean = Program(recorder, recorder.record([mean_of_ordering(VECTORS, plan)]))
        scores = (cuts.SCORE, cuts.ERROR, cuts.PENALTY)
        return Search(
            table,
            np.array([plan.smoothing.get(feature, 0.0) for feature in features], np.float64),
            np.array(plan.directions[features.start : features.stop], np.float64),
            plan.criterion.has_zero_floor,
            self.bind(columns, plain, scores),
            self.bind(columns, smoothed, scores),
            self.bind(columns, mean, [cuts.MEAN]),
            make_registers(max(program.registers for program in (plain, smoothed, mean))),
            columns,
            np.empty(most_codes, np.int64),
            np.empty((math.ceil(sums / 2), 2 * most_codes), np.int64),
            np.empty(len(features)),
        )

    def _describe(self, feature: int) -> tuple[int, ...]:
        """A row of the table of features."""
        coding, cells = self._plan.codings[feature], self._offsets[feature : feature + 2]
        if isinstance(coding, Categories):
            return *cells, len(self._plan.statistics.ordering_parts), coding.min_rows
        return *cells, 1, 0

    def _record_scores(self, *, smoothed: bool) -> Program:
        """Computes each cut's score (NaN if it is not allowed), its error bound and its penalty."""
        is_allowed, layers = cut_scores(VECTORS, self._plan, self._limits, smoothed=smoothed)
        recorder = self.start_recording()
        recorder.add_layers(layers)
        score: Expression = VECTORS.column("score")
        score = VECTORS.where(is_allowed, score, VECTORS.constant(math.nan))
        others = map(VECTORS.column, ("tolerance", "penalty"))
        return Program(recorder, recorder.record([score, *others]))
