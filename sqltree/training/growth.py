"""Growing a tree, level by level.

The engine routes the staged rows to a batch of open nodes, counts them by feature and code,
accumulates the counts, scores every cut, and returns the few best. Python picks among those and
decides which children stay open. It holds the nodes, and never a row or a histogram.
"""

import heapq
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from sqltree.errors import InputError
from sqltree.training.algebra import EXACT, Term
from sqltree.training.backend import Backend, Batch, Candidate, Limits, Plan
from sqltree.training.batches import Batcher
from sqltree.training.choice import Choice, choose
from sqltree.training.nodes import Fork, GrowingNode
from sqltree.training.settings import MOST_DEPTH, MOST_NODES, Settings
from sqltree.training.statistics import MeanStatistics, Side


class Grower:
    def __init__(self, backend: Backend, plan: Plan, settings: Settings) -> None:
        self._backend = backend
        self._plan = plan
        self._settings = settings
        self._numbers = count()
        self._decreases: dict[GrowingNode, Term] = {}
        self._root = GrowingNode(next(self._numbers), backend.total())
        self._weight = self._side(self._root).weight
        self._limits = Limits(
            rows=_as_rows(settings.min_samples_leaf, self._root.rows),
            weight=settings.min_weight_fraction_leaf * float(self._weight),
        )
        self._rows_to_split = max(
            _as_rows(settings.min_samples_split, self._root.rows), 2 * self._limits.rows
        )

    def grow(self, on_level: Callable[[int], None]) -> GrowingNode:
        batcher = Batcher(self._plan, self._backend.capacity)
        level = [self._root]
        while level := [node for node in level if self._is_open(node)]:
            depth = level[0].depth
            on_level(depth)
            is_last = depth + 1 == self._settings.max_depth
            choices = self._choices(level, batcher.next_level(level, is_last=is_last))
            choices = {n: choice for n, choice in choices.items() if self._gains_enough(n, choice)}
            pure = self._pure([node for node in choices if self._changes_nothing(choices[node])])
            split = [node for node in level if node in choices and node not in pure]
            for node in split:
                self._split(node, choices[node])
            surplus = self.surplus()
            forks = (node.fork for node in split if node.fork and node not in surplus)
            level = [child for fork in forks for child in (fork.left, fork.right)]
        return self._root

    def surplus(self) -> set[GrowingNode]:
        """The splits that growing best first, up to `max_leaf_nodes`, would not have made.

        Learning of deeper splits only ever pushes shallower ones out, so a level-wise search that
        skips these finds the best-first tree in one pass for each level, not one for each leaf.
        """
        if not self._settings.max_leaf_nodes:
            return set()
        surplus = set(self._decreases)
        queue = [(0, 0, self._root)] if self._root.fork else []
        for _ in range(min(self._settings.max_leaf_nodes - 1, len(surplus))):
            *_, node = heapq.heappop(queue)
            surplus.remove(node)
            assert node.fork
            for child in (node.fork.left, node.fork.right):
                if child.fork:
                    heapq.heappush(queue, (-self._decreases[child], child.number, child))
        return surplus

    def _choices(
        self, nodes: Iterable[GrowingNode], batches: Iterable[Batch]
    ) -> dict[GrowingNode, Choice]:
        found: defaultdict[int, list[Candidate]] = defaultdict(list)
        for batch in batches:
            for number, candidates in self._backend.find_candidates(batch, self._limits).items():
                found[number] += candidates
        return {n: choose(n.sums, found[n.number], self._plan) for n in nodes if n.number in found}

    def _side(self, node: GrowingNode) -> Side:
        return self._plan.statistics.side(EXACT, node.sums)

    def _is_open(self, node: GrowingNode) -> bool:
        if node.depth == self._settings.max_depth or node.rows < self._rows_to_split:
            return False
        side = self._side(node)
        is_one_class = not isinstance(self._plan.statistics, MeanStatistics) and (
            side.weight in side.parts
        )
        return not is_one_class and side.weight >= 2 * self._limits.weight

    def _gains_enough(self, node: GrowingNode, choice: Choice) -> bool:
        least = self._settings.min_impurity_decrease
        return not least or self._decrease(node, choice) + sys.float_info.epsilon >= least

    def _decrease(self, node: GrowingNode, choice: Choice) -> Term:
        """How far a split lowers the whole tree's impurity."""
        side = self._side(node)
        gain = self._plan.criterion.gain(side, choice.left, choice.right)
        return gain * side.weight / self._weight * self._plan.statistics.impurity_unit

    def _changes_nothing(self, choice: Choice) -> bool:
        criterion = self._plan.criterion
        return criterion.has_zero_floor and not criterion.exact_score(choice.left, choice.right)

    def _pure(self, nodes: Sequence[GrowingNode]) -> set[GrowingNode]:
        """Sums alone cannot tell a constant target from one like XOR, so ask for its range."""
        statistics = self._plan.statistics
        if not nodes or not isinstance(statistics, MeanStatistics):
            return set()
        spreads = zip(nodes, self._backend.spreads(nodes), strict=True)
        return {
            node for node, spread in spreads if spread.highest - spread.lowest < statistics.unit
        }

    def _split(self, node: GrowingNode, choice: Choice) -> None:
        left, right = (
            GrowingNode(next(self._numbers), sums, node.depth + 1, node)
            for sums in (choice.left_sums, choice.right_sums)
        )
        if right.number >= MOST_NODES or right.depth > MOST_DEPTH:
            raise InputError(
                f"the tree grew past the limit of {MOST_NODES:,} nodes or {MOST_DEPTH:,} levels; "
                "set max_depth or raise min_samples_leaf"
            )
        node.fork = Fork(choice.rule, left, right)
        if self._settings.max_leaf_nodes:
            self._decreases[node] = self._decrease(node, choice)


def _as_rows(count_or_share: int | float, rows: int) -> int:
    return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * rows)
