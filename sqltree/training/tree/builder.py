"""Building a batch of trees: grow them on the staged rows, then decode, prune and smooth them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sqltree.model.columns import Field
from sqltree.model.tree import Tree
from sqltree.parameters.limits import MAX_NODES
from sqltree.parameters.settings import Settings
from sqltree.training.monotonic import clipped
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import StagedRows, TreeBatch
from sqltree.training.statistics import ClassStatistics
from sqltree.training.tree.decoding import decode
from sqltree.training.tree.grower import Grower, too_large
from sqltree.training.tree.pruning import pruned, with_leaves_at
from sqltree.training.tree.smoothing import smoothed

_ROWS_IN_A_PASS = 4_000_000  # enough to outweigh planning its statements
_MIN_TREES = 2
_MAX_NODES_IN_UPDATE = 4_096  # an engine holds a vector for each node of an expression


class GrownTree(NamedTuple):
    """One tree twice: as it routes staged codes, and as the model holds it, with values."""

    root: GrowingNode
    tree: Tree


class TreeBuilder:
    """Builds all the trees of one model."""

    def __init__(self, staged: StagedRows, settings: Settings, fields: Sequence[Field]) -> None:
        self._staged = staged
        self._settings = settings
        self._fields = fields
        self._nodes = 0
        worthwhile = max(_ROWS_IN_A_PASS // staged.plan.statistics.weighting.rows, _MIN_TREES)
        self.trees_at_once = min(worthwhile, staged.capacity.trees)
        """How many trees share each pass over the rows. It does not change them."""

    def start_trees(self, batch: TreeBatch, names: Sequence[str]) -> Sequence[GrowingNode]:
        """The roots of the trees whose samples have rows. A name seeds the draws of features."""
        roots = self._staged.start_trees(batch)
        for root in roots:
            root.path = f"{names[root.number]}:"
        return roots

    def grow(
        self,
        plan: Plan,
        roots: Sequence[GrowingNode],
        min_weight: float,
        on_level: Callable[[int | None], None] = lambda depth: None,
    ) -> list[GrownTree]:
        """`on_level` is told each depth that is searched, and None after the last."""
        if not roots:
            return []
        grower = Grower(self._staged, plan, self._settings, roots, min_weight)
        grower.grow(on_level)
        on_level(None)
        surplus, grown = grower.surplus(), []
        is_classifier = isinstance(plan.statistics, ClassStatistics)
        for root, tree in zip(roots, decode(roots, self._staged, plan, self._fields), strict=True):
            if surplus or self._settings.ccp_alpha:
                cut = {index for index, node in enumerate(root.preorder()) if node in surplus}
                tree = pruned(with_leaves_at(tree, cut), self._settings.ccp_alpha)
                _cut_to_match(root, tree)
            tree = smoothed(tree, self._settings.leaf_smoothing, is_classifier=is_classifier)
            grown.append(GrownTree(root, clipped(tree, plan.directions)))
            self._nodes += len(tree.nodes)
        if self._nodes > MAX_NODES:
            raise too_large()
        return grown


def update_groups(trees: Sequence[GrownTree]) -> Iterator[list[GrownTree]]:
    """Groups of trees that are small enough for one row update to route rows through."""
    run: list[GrownTree] = []
    for grown in trees:
        if run and sum(len(member.tree.nodes) for member in (*run, grown)) > _MAX_NODES_IN_UPDATE:
            yield run
            run = []
        run.append(grown)
    if run:
        yield run


def _cut_to_match(root: GrowingNode, tree: Tree) -> None:
    """Remove the splits that pruning removed from `tree`."""
    # The walk looks at a node's fork only after it has yielded the node.
    for node, finished in zip(root.preorder(), tree.nodes, strict=True):
        if not finished.split:
            node.fork = None
