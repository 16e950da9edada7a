"""Dividing a level's nodes into batches whose histograms fit the engine's memory.

Of two siblings only the smaller is counted from the rows, if their parent was large enough to be
worth keeping. The other's histogram is the parent's less that one.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from sqltree.training.binning.codings import Categories, features_at_once
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import Capacity, NodeBatch


class _Shape(NamedTuple):
    """A feature has a cell for each of its codes, in each order that they are searched in."""

    codes: int
    orderings: int


class _CellCounter:
    """Bounds a node's cells for some features, in time that barely grows with their number."""

    def __init__(self, shapes: Sequence[_Shape]) -> None:
        shapes = sorted(shapes)
        self._codes = [shape.codes for shape in shapes]
        # Running totals, from the feature with the fewest codes.
        self._cells = [0, *accumulate(shape.codes * shape.orderings for shape in shapes)]
        self._orderings = [0, *accumulate(shape.orderings for shape in shapes)]

    def count(self, rows: int) -> int:
        """A node can use every code of a feature, unless it has fewer rows than that."""
        fully_used = bisect_right(self._codes, rows)
        other_orderings = self._orderings[-1] - self._orderings[fully_used]
        return self._cells[fully_used] + rows * other_orderings


class NodeBatcher:
    """Makes the batches of one growing batch of trees, and remembers which histograms are kept."""

    def __init__(self, plan: Plan, capacity: Capacity) -> None:
        orderings = len(plan.statistics.ordering_parts)
        shapes = [
            _Shape(coding.last_code + 1, orderings if isinstance(coding, Categories) else 1)
            for coding in plan.codings
        ]
        self._counters = {
            features: _CellCounter(shapes[features.start : features.stop])
            for features in features_at_once(plan.codings, capacity.features)
        }
        self._max_scanned = capacity.scanned_nodes
        # A cell is held by an aggregate, a sort and a window, each with its keys and sums.
        self._cell_bytes = 3 * 8 * (len(plan.statistics.names) + 2)
        self._budget_cells = capacity.histogram_bytes // self._cell_bytes
        codes = sum(shape.codes for shape in shapes)
        self._rows_worth_keeping = capacity.rows_per_cell * codes / len(shapes)
        self._kept: set[GrowingNode] = set()
        self._level = 0

    def next_level(self, nodes: Sequence[GrowingNode], *, is_last: bool) -> Iterator[NodeBatch]:
        """Batches for searching a new level. The last has no histograms worth keeping."""
        parents = self._kept
        self._kept = {n for n in nodes if n.rows >= self._rows_worth_keeping and not is_last}
        self._level += 1
        derived = {node for node in nodes if node.parent in parents and _is_larger(node)}
        return self._batches(nodes, derived, self._kept)

    def same_level(self, nodes: Sequence[GrowingNode]) -> Iterator[NodeBatch]:
        """Batches for searching some of this level's nodes again, on other features."""
        return self._batches(nodes, derived=set(), kept=set())

    def _batches(
        self, nodes: Sequence[GrowingNode], derived: set[GrowingNode], kept: set[GrowingNode]
    ) -> Iterator[NodeBatch]:
        wanted = set(nodes)
        siblings = {node.sibling for node in derived}
        families = []  # each has one scanned node, and any that is derived from it
        for node in nodes:
            if node in derived:
                families.append([node.sibling, node])
            elif node not in siblings:
                families.append([node])
        for features in self._counters:
            for members, cells in self._fill_batches(families, features):
                yield NodeBatch(
                    self._level,
                    features,
                    scanned=[node for node in members if node not in derived],
                    derived=[node for node in members if node in derived],
                    searched=[node for node in members if node in wanted],
                    kept=[node for node in members if node in kept],
                    cells=cells,
                    size=self._cell_bytes * cells,
                )

    def _fill_batches(
        self, families: Sequence[Sequence[GrowingNode]], features: range
    ) -> Iterator[tuple[list[GrowingNode], int]]:
        """The nodes of each batch, with the number of their cells. A family stays together."""
        counter = self._counters[features]
        members: list[GrowingNode] = []
        cells = scanned = 0
        for family in families:
            needed = sum(counter.count(node.rows) for node in family)
            if members and (cells + needed > self._budget_cells or scanned == self._max_scanned):
                yield members, cells
                members, cells, scanned = [], 0, 0
            members += family
            cells += needed
            scanned += 1
        yield members, cells


def _is_larger(node: GrowingNode) -> bool:
    """Whether the node has more rows than its sibling. Of equal ones, the right counts."""
    return (node.rows, node.number) > (node.sibling.rows, node.sibling.number)
