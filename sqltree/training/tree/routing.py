"""Plans the steps that take rows from the nodes where they are stored to the nodes wanted next.

On the way, a row's node is known by its *slot*, which is a position in a list. Before a step that
list is the step's branches, of which the first step's match `Route.starts`. After the last step it
is the wanted nodes.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqltree.training.nodes import CutRule, GrowingNode, SetRule


class Branch(NamedTuple):
    """The slots that one node's rows go to in one step. None drops the rows on that side."""

    rule: CutRule | SetRule | None
    """None if the rows wait at their node for this step, which is written as going left."""
    left: int | None
    right: int | None


@dataclass(frozen=True)
class Route:
    starts: Sequence[GrowingNode]
    """The nodes where the rows are stored."""
    steps: Sequence[Sequence[Branch]]
    width: int
    """The number of wanted nodes. Every slot is less."""


def find_route(wanted: Sequence[GrowingNode], stored: Container[GrowingNode]) -> Route:
    """Climb from the `wanted` nodes, of which none is below another, to `stored` ones or roots."""
    steps: list[list[Branch]] = []
    nodes = list(wanted)
    while True:
        climbing = [node for node in nodes if node.parent and node not in stored]
        if not climbing:
            return Route(nodes, steps[::-1], len(wanted))
        # Only the deepest climb, so that siblings meet at their parent in the same step.
        deepest = max(node.depth for node in climbing)
        slots = {node: slot for slot, node in enumerate(nodes)}
        branches = {}
        for node in nodes:
            if node.depth < deepest or node in stored:
                branches[node] = Branch(None, slots[node], None)
            else:
                assert node.parent and node.parent.fork
                fork = node.parent.fork
                left, right = slots.get(fork.left), slots.get(fork.right)
                branches[node.parent] = Branch(fork.rule, left, right)
        steps.append(list(branches.values()))
        nodes = list(branches)
