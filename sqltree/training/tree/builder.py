"""Building a batch of trees: grow them on the staged rows, then decode, prune and smooth them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqltree.model.columns import Field
from sqltree.model.tree import Tree
from sqltree.parameters.limits import MAX_NODES
from sqltree.parameters.settings import EnsembleSettings, Settings
from sqltree.training.draws import salt
from sqltree.training.monotonic import make_monotonic
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import StagedRows, TreeBatch
from sqltree.training.statistics import ClassStatistics
from sqltree.training.tree.decoding import decode
from sqltree.training.tree.grower import Grower, too_large_error
from sqltree.training.tree.pruning import prune, turn_into_leaves
from sqltree.training.tree.smoothing import smooth_values

_ROWS_IN_A_PASS = 4_000_000  # enough to outweigh planning its statements
_MIN_TREES = 2  # in a pass, if the engine can take them
_MAX_TREES_IN_UPDATE = 32  # an engine holds a column for each
_MAX_NODES_IN_UPDATE = 4_096  # an engine holds a vector for each node of an expression


class GrownTree(NamedTuple):
    """One tree twice: as it routes staged codes, and as the model holds it, with values."""

    root: GrowingNode
    tree: Tree


class TreeBuilder:
    """Builds all the trees of one model, a batch at a time: `start_trees`, and then `grow`."""

    def __init__(self, staged: StagedRows, settings: Settings, fields: Sequence[Field]) -> None:
        self._staged = staged
        self._settings = settings
        self._fields = fields
        self._nodes = 0
        """In all the trees so far."""

    @property
    def trees_at_once(self) -> int:
        """How many trees share each pass over the rows. It does not change the trees."""
        rows = self._staged.plan.statistics.weighting.rows
        return min(max(_ROWS_IN_A_PASS // rows, _MIN_TREES), self._staged.capacity.trees)

    def move_to(self, staged: StagedRows) -> None:
        """Grow the model's further trees on these rows, which have the same codes."""
        self._staged = staged

    def use_all_features(self) -> None:
        """Let each node of an ensemble's further trees split on any feature."""
        assert isinstance(self._settings, EnsembleSettings)
        self._settings = replace(self._settings, max_features=None)

    def start_trees(self, batch: TreeBatch, names: Sequence[str]) -> Sequence[GrowingNode]:
        """The roots of the trees whose samples have rows. A tree's name seeds its features."""
        roots = self._staged.start_trees(batch)
        if isinstance(self._settings, EnsembleSettings):
            for root in roots:
                root.seed = salt(self._settings.seed, names[root.number])
        return roots

    def grow(
        self,
        plan: Plan,
        roots: Sequence[GrowingNode],
        min_weight: float,
        on_level: Callable[[int | None], None] = lambda depth: None,
    ) -> list[GrownTree]:
        """Grow the trees, with at least `min_weight` of the plan's units in each leaf.

        `on_level` is told each depth that is searched, and None after the last.
        """
        if not roots:
            return []
        grower = Grower(self._staged, plan, self._settings, roots, min_weight)
        grower.grow(on_level)
        on_level(None)
        surplus = grower.find_surplus()
        trees = decode(roots, self._staged, plan, self._fields)
        grown = [
            GrownTree(root, self._finish(root, tree, surplus, plan))
            for root, tree in zip(roots, trees, strict=True)
        ]
        self._nodes += sum(len(each.tree.nodes) for each in grown)
        if self._nodes > MAX_NODES:
            raise too_large_error()
        return grown

    def _finish(self, root: GrowingNode, tree: Tree, surplus: set[GrowingNode], plan: Plan) -> Tree:
        """Prune both forms of the tree, and settle its values. `surplus` splits are undone."""
        settings = self._settings
        if surplus or settings.ccp_alpha:
            undone = {index for index, node in enumerate(root.preorder()) if node in surplus}
            tree = prune(turn_into_leaves(tree, undone), settings.ccp_alpha)
            _cut_to_match(root, tree)
        is_classifier = isinstance(plan.statistics, ClassStatistics)
        tree = smooth_values(tree, settings.leaf_smoothing, is_classifier=is_classifier)
        return make_monotonic(tree, plan.directions)


def group_for_updates(trees: Sequence[GrownTree]) -> Iterator[list[GrownTree]]:
    """Groups of trees that are small enough for one row update to route rows through."""
    group: list[GrownTree] = []
    nodes = 0
    for grown in trees:
        is_full = len(group) >= _MAX_TREES_IN_UPDATE
        if is_full or (group and nodes + len(grown.tree.nodes) > _MAX_NODES_IN_UPDATE):
            yield group
            group, nodes = [], 0
        group.append(grown)
        nodes += len(grown.tree.nodes)
    if group:
        yield group


def _cut_to_match(root: GrowingNode, tree: Tree) -> None:
    """Remove the splits that pruning removed from `tree`."""
    # The walk looks at a node's fork only after it has yielded the node.
    for node, finished in zip(root.preorder(), tree.nodes, strict=True):
        if not finished.split:
            node.fork = None
