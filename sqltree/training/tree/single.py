"""A single tree, which grows on every staged row."""

from collections.abc import Sequence

from sqltree.expr.algebra import EXACT
from sqltree.model.columns import Field
from sqltree.model.tree import Tree
from sqltree.parameters.settings import Settings
from sqltree.training.progress import Progress
from sqltree.training.protocol import StagedRows, TreeBatch
from sqltree.training.tree.builder import TreeBuilder

_SHARE_OF_GROWING = 0.9  # of the time, of which decoding and pruning take the rest
_LEVELS_TO_COME = 10  # a guess for the progress bar, where the depth has no limit


def grow_single_tree(
    staged: StagedRows, settings: Settings, fields: Sequence[Field], progress: Progress
) -> Tree:
    def report_level(depth: int | None) -> None:
        if depth is None:
            progress("Finishing", _SHARE_OF_GROWING)
        else:
            levels = settings.max_depth or depth + _LEVELS_TO_COME
            progress(f"Growing level {depth + 1}", _SHARE_OF_GROWING * depth / levels)

    plan, builder = staged.plan, TreeBuilder(staged, settings, fields)
    [root] = builder.start_trees(TreeBatch(plan), [""])
    weight = float(plan.statistics.side(EXACT, root.sums).weight)
    [grown] = builder.grow(plan, [root], settings.min_weight_fraction_leaf * weight, report_level)
    return grown.tree
