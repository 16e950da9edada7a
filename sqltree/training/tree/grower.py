"""Growing trees, level by level.

The engine routes the staged rows to a batch of open nodes, counts them by feature and code,
accumulates the counts, scores every cut, and returns the few best. Python picks among those and
decides which children stay open. It holds the nodes, and never a row or a histogram.
"""

import heapq
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import count, islice
from typing import TypeAlias

from sqltree.errors import InputError
from sqltree.expr.algebra import INTEGERS, Exact
from sqltree.parameters.limits import MAX_DEPTH, MAX_NODES
from sqltree.parameters.settings import EnsembleSettings, Settings
from sqltree.training.draws import child_seed, draw_features
from sqltree.training.monotonic import bound_children
from sqltree.training.nodes import CutRule, Fork, GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate, Growth, LeafLimits, NodeBatch, StagedRows
from sqltree.training.statistics import GradientStatistics, MeanStatistics
from sqltree.training.tree.node_batches import NodeBatcher
from sqltree.training.tree.splitting import ChosenSplit, choose_split, describe_split

_Allowed: TypeAlias = Mapping[GrowingNode, frozenset[int]] | None
"""The features that each node may split on. None allows them all."""


class Grower:
    """Grows one batch of trees, by adding splits to their roots."""

    def __init__(
        self,
        staged: StagedRows,
        plan: Plan,
        settings: Settings,
        roots: Sequence[GrowingNode],
        min_weight: float,
    ) -> None:
        """`min_weight` is the least that a leaf may weigh, in the plan's units."""
        self._staged = staged
        self._plan = plan
        self._settings = settings
        self._roots = roots
        self._numbers = count(roots[-1].number + 1)
        self._decreases: dict[GrowingNode, Exact] = {}
        """With `max_leaf_nodes`, how far each split lowers its tree's impurity."""
        in_leaf, self._rows_to_split = row_limits(settings, plan.statistics.weighting.rows)
        self._limits = LeafLimits(in_leaf, min_weight)
        self._leaves_rows_out = settings.leaves_rows_out

    def grow(self, on_level: Callable[[int], None]) -> None:
        """`on_level` is told each depth before it is searched."""
        for root in self._roots:
            root.side = self._plan.statistics.side(INTEGERS, root.sums)
        level = [root for root in self._roots if self._is_open(root)]
        if len(level) == 1 and self._grow_in_engine(level[0]):
            return
        while level:
            on_level(level[0].depth)
            choices = self._choose_splits(level, self._find_candidates(level))
            for node, choice in choices.items():
                self._split(node, choice)
                for side, child in enumerate(node.children):
                    child.seed = child_seed(node.seed, side)
            surplus = self.find_surplus()
            level = []
            for node in choices:
                if node not in surplus:
                    level += filter(self._is_open, node.children)

    def find_surplus(self) -> set[GrowingNode]:
        """The splits that growing best first, up to `max_leaf_nodes`, would not have made.

        Learning of deeper splits only ever pushes shallower ones out, so a level-wise search that
        skips these finds the best-first tree in one pass for each level, not one for each leaf.
        """
        leaves = self._settings.max_leaf_nodes
        if not leaves:
            return set()
        surplus = set(self._decreases)
        for root in self._roots:
            surplus.difference_update(islice(self._best_first(root), leaves - 1))
        return surplus

    def _grow_in_engine(self, root: GrowingNode) -> bool:
        """Offer the engine the whole tree, if no node's split depends on another's."""
        settings, plan = self._settings, self._plan
        is_boosted = isinstance(plan.statistics, GradientStatistics)
        if not is_boosted or plan.directions or settings.max_leaf_nodes:
            return False

        def choose(node: GrowingNode, candidates: Sequence[Candidate]) -> Candidate | None:
            choice = self._choose_splits([node], {node.number: candidates}).get(node)
            return choice.candidate if choice else None

        def split(node: GrowingNode, candidate: Candidate) -> None:
            self._split(node, describe_split(node.sums, candidate, plan))

        depth, drawn = settings.max_depth or MAX_DEPTH + 1, self._count_drawn_features()
        growth = Growth(self._limits, self._rows_to_split, depth, drawn, choose, split)
        return self._staged.grow_whole_tree(root, growth)

    @cached_property
    def _batcher(self) -> NodeBatcher:
        return NodeBatcher(self._plan, self._staged.capacity)

    def _best_first(self, root: GrowingNode) -> Iterator[GrowingNode]:
        """The nodes that have been split, in the order that best-first growth would split them."""
        queue: list[tuple[Exact, int, GrowingNode]] = [(0, 0, root)] if root.fork else []
        while queue:
            *_, node = heapq.heappop(queue)
            yield node
            for child in node.children:
                if child.fork:
                    heapq.heappush(queue, (-self._decreases[child], child.number, child))

    def _choose_splits(
        self, level: Sequence[GrowingNode], found: Mapping[int, Sequence[Candidate]]
    ) -> dict[GrowingNode, ChosenSplit]:
        """The best split of each node that has one worth making, in the order of the nodes."""
        choices, unchanged = {}, []
        for node in level:
            if node.number not in found:
                continue
            choice = choose_split(node.sums, found[node.number], self._plan)
            if self._gains_enough(node, choice):
                choices[node] = choice
                if self._plan.criterion.changes_nothing(choice.left, choice.right):
                    unchanged.append(node)
        for node in self._find_constant(unchanged):
            del choices[node]
        return choices

    def _find_candidates(self, level: Sequence[GrowingNode]) -> dict[int, list[Candidate]]:
        is_last = level[0].depth + 1 == self._settings.max_depth
        if self._plan.smoothing:
            self._measure_noise(level)
        drawn = self._draw_features(level)
        found = self._search(self._batcher.next_level(level, is_last=is_last), drawn)
        unlucky = [node for node in level if node.number not in found]
        # As in scikit-learn, an unlucky draw of features does not end a branch.
        if drawn and unlucky:
            features = frozenset(range(len(self._plan.codings)))
            others = {node: features - drawn[node] for node in unlucky}
            found |= self._search(self._batcher.same_level(unlucky), others)
        return found

    def _measure_noise(self, level: Sequence[GrowingNode]) -> None:
        statistics, criterion = self._plan.statistics, self._plan.criterion
        if isinstance(statistics, GradientStatistics):
            return  # boosting measures it at the root, and children inherit it
        impurities: list[Exact] = [0] * len(level)
        if isinstance(statistics, MeanStatistics):
            summaries = zip(level, self._staged.target_summaries(level), strict=True)
            impurities = [statistics.impurity(node.side, each.squares) for node, each in summaries]
        for node, impurity in zip(level, impurities, strict=True):
            row_weight = Fraction(node.side.weight) / node.rows
            node.noise = float(criterion.noise(node.side, impurity) * row_weight)

    def _count_drawn_features(self) -> int:
        settings, features = self._settings, len(self._plan.codings)
        if not isinstance(settings, EnsembleSettings):
            return features
        return settings.features_for_a_node(features, self._plan.statistics.weighting.rows)

    def _draw_features(self, nodes: Sequence[GrowingNode]) -> _Allowed:
        features, wanted = len(self._plan.codings), self._count_drawn_features()
        if wanted == features:
            return None
        return {node: draw_features(node.seed, features, wanted) for node in nodes}

    def _search(
        self, batches: Iterable[NodeBatch], allowed: _Allowed
    ) -> dict[int, list[Candidate]]:
        found: dict[int, list[Candidate]] = {}
        for batch in batches:
            by_node = self._staged.find_candidates(replace(batch, allowed=allowed), self._limits)
            for number, candidates in by_node.items():
                found.setdefault(number, []).extend(candidates)
        return found

    def _is_open(self, node: GrowingNode) -> bool:
        """Whether the node may be split, and so is worth searching."""
        if node.depth == self._settings.max_depth or node.rows < self._rows_to_split:
            return False
        is_classifier = not isinstance(self._plan.statistics, MeanStatistics)
        if is_classifier and node.side.weight in node.side.parts:  # one class has all the weight
            return False
        return node.side.weight >= 2 * self._limits.weight

    def _gains_enough(self, node: GrowingNode, choice: ChosenSplit) -> bool:
        criterion = self._plan.criterion
        cost = choice.candidate.penalty + criterion.min_gain * node.noise
        may_fall_short = cost != 0 or criterion.may_lose
        sides = node.side, choice.left, choice.right
        if may_fall_short and not criterion.gains_at_least(cost, *sides):
            return False
        least = self._settings.min_impurity_decrease
        # The epsilon is scikit-learn's.
        return not least or self._impurity_decrease(node, choice) + sys.float_info.epsilon >= least

    def _impurity_decrease(self, node: GrowingNode, choice: ChosenSplit) -> Exact:
        """How far a split lowers the whole tree's impurity."""
        gain = self._plan.criterion.gain(node.side, choice.left, choice.right)
        share = Fraction(node.side.weight) / node.root.side.weight
        return gain * share * self._plan.statistics.impurity_unit

    def _find_constant(self, nodes: Sequence[GrowingNode]) -> list[GrowingNode]:
        """Of regression nodes whose best split gains nothing, those with only one target value.

        Sums alone cannot tell such a node from one like XOR, where the next level gains.
        """
        statistics = self._plan.statistics
        if not nodes or not isinstance(statistics, MeanStatistics):
            return []
        summaries = zip(nodes, self._staged.target_summaries(nodes), strict=True)
        return [node for node, each in summaries if each.highest - each.lowest < statistics.unit]

    def _split(self, node: GrowingNode, choice: ChosenSplit) -> None:
        numbers, depth = self._numbers, node.depth + 1
        left = GrowingNode(next(numbers), choice.left_sums, depth, node)
        right = GrowingNode(next(numbers), choice.right_sums, depth, node)
        left.side, right.side = choice.left, choice.right
        left.noise = right.noise = node.noise
        if right.number >= MAX_NODES or right.depth > MAX_DEPTH:
            raise too_large_error()
        rule = choice.rule
        if isinstance(rule, CutRule) and self._leaves_rows_out:
            rule = rule.without_gap()
        node.fork = Fork(rule, left, right)
        if self._plan.directions:
            bound_children(node, self._plan)
        if self._settings.max_leaf_nodes:
            self._decreases[node] = self._impurity_decrease(node, choice)


def too_large_error() -> InputError:
    return InputError(
        f"the model grew past the limit of {MAX_NODES:,} nodes or {MAX_DEPTH:,} levels; "
        "set max_depth or raise min_samples_leaf"
    )


def row_limits(settings: Settings, rows: int) -> tuple[int, int]:
    """The fewest rows in a leaf, and in a node that is split. Boosting has its own "auto"."""
    given = settings.min_samples_leaf
    in_leaf = 1 if given == "auto" else _as_rows(given, rows)
    return in_leaf, max(_as_rows(settings.min_samples_split, rows), 2 * in_leaf)


def _as_rows(count_or_share: int | float, rows: int) -> int:
    return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * rows)
