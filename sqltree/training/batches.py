"""Which histograms of a level are counted, which are derived, and how many at a time."""

from collections.abc import Container, Iterator, Sequence

from sqltree.training.backend import Batch, Plan
from sqltree.training.codings import Categories
from sqltree.training.nodes import GrowingNode

# Storing and subtracting a histogram's cell costs about as much as counting this many rows.
_ROWS_PER_CELL = 40


class Batcher:
    def __init__(self, plan: Plan, budget_bytes: int) -> None:
        orderings = len(plan.statistics.ordering_parts)
        self._shapes = [
            (coding.last_code + 1, orderings if isinstance(coding, Categories) else 1)
            for coding in plan.codings
        ]
        # A cell is held by an aggregate, a sort and a window, each with its keys and sums.
        self._cell_bytes = 3 * 8 * (len(plan.statistics.names) + 2)
        self._budget_cells = budget_bytes // self._cell_bytes
        codes = sum(codes for codes, _ in self._shapes)
        self._rows_worth_keeping = _ROWS_PER_CELL * codes / len(self._shapes)
        self._kept: set[GrowingNode] = set()
        self._level = 0

    def next_level(self, nodes: Sequence[GrowingNode], *, is_last: bool) -> Iterator[Batch]:
        wanted, parents = set(nodes), self._kept
        self._kept = {n for n in nodes if n.rows >= self._rows_worth_keeping and not is_last}
        self._level += 1
        derived = {node for node in nodes if node.parent in parents and _is_larger(node)}
        siblings = {node.sibling for node in derived}
        groups = [[n.sibling, n] if n in derived else [n] for n in nodes if n not in siblings]
        members: list[GrowingNode] = []
        cells = 0
        for group in groups:
            needed = sum(map(self._cells, group))
            if members and cells + needed > self._budget_cells:
                yield self._batch(members, derived, wanted)
                members, cells = [], 0
            members += group
            cells += needed
        yield self._batch(members, derived, wanted)

    def _cells(self, node: GrowingNode) -> int:
        return sum(min(node.rows, codes) * orderings for codes, orderings in self._shapes)

    def _batch(
        self,
        members: Sequence[GrowingNode],
        derived: Container[GrowingNode],
        wanted: Container[GrowingNode],
    ) -> Batch:
        return Batch(
            self._level,
            scanned=[node for node in members if node not in derived],
            derived=[node for node in members if node in derived],
            searched=[node for node in members if node in wanted],
            kept=[node for node in members if node in self._kept],
            size=self._cell_bytes * sum(map(self._cells, members)),
        )


def _is_larger(node: GrowingNode) -> bool:
    return (node.rows, node.number) > (node.sibling.rows, node.sibling.number)
