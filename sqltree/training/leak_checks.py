"""Warns of columns that make a model look better than it is: row identifiers and target leaks."""

import re
from collections.abc import Mapping, Sequence

from sqltree.errors import warn
from sqltree.expr.algebra import Key
from sqltree.model.columns import Feature, Field, Kind
from sqltree.model.tree import Tree
from sqltree.parameters.settings import Settings
from sqltree.training.binning.codings import Bins, Categories, Coding
from sqltree.training.keys import key_name
from sqltree.training.plan import Plan
from sqltree.training.protocol import RowPreparer, StagedRows, TreeBatch
from sqltree.training.tree.builder import TreeBuilder

_MIN_ROWS = 100  # in a smaller table, either pattern can appear by chance
_MAX_MEAN_GAP = 10  # between neighbouring values of a column that looks like a counter
_NAME_OF_AN_IDENTIFIER = re.compile(r"(?i:(\b|_)(id|key|index)(\b|_))|[a-z]I[Dd]$")
_ALMOST_ALL = 0.97  # of the impurity
_PROBE_DEPTH = 6


def warn_of_identifiers(preparer: RowPreparer, columns: Sequence[Field], plan: Plan) -> None:
    weighting = plan.statistics.weighting
    if weighting.rows < _MIN_ROWS:
        return
    suspects = {
        key_name(index): field
        for index, (field, coding) in enumerate(zip(columns, plan.codings, strict=False))
        if field.kind in (Kind.INTEGER, Kind.STRING) and _may_be_unique(coding, weighting.rows)
    }
    for name, counts in preparer.count_values(suspects, _MIN_ROWS, weighting).items():
        if _is_identifier(suspects[name], counts):
            warn(
                f"column {suspects[name].name!r} has a different value in every row and looks like "
                "an identifier, which a tree can only memorise; consider excluding it"
            )


def _may_be_unique(coding: Coding, rows: int) -> bool:
    """False if the binning already shows repeats, which saves counting the column's values."""
    if isinstance(coding, Bins):
        return bool(coding.lows) and coding.highs[-1] - coding.lows[0] + 1 >= rows
    return not (isinstance(coding, Categories) and coding.has_repeats)


def _is_identifier(field: Field, commonest: Mapping[Key, int]) -> bool:
    if len(commonest) < _MIN_ROWS or max(commonest.values()) > 1:
        return False
    if field.kind is Kind.STRING or _NAME_OF_AN_IDENTIFIER.search(field.name):
        return True
    # Amounts can all differ too, but only a counter's values lie close together.
    return int(max(commonest)) - int(min(commonest)) <= _MAX_MEAN_GAP * len(commonest)


def probe_for_leak(
    staged: StagedRows, settings: Settings, fields: Sequence[Field], features: Sequence[Feature]
) -> None:
    """Check an ensemble's rows with a plain tree, since its own see only samples or gradients.

    Most tables cost one split: a column that gives the target away already gains much at the root.
    """
    plan = staged.plan
    if plan.statistics.weighting.rows < _MIN_ROWS or _count_columns(features) < 2:
        return

    def grow(depth: int) -> Tree:
        plain = Settings(criterion=settings.criterion, max_depth=depth)
        builder = TreeBuilder(staged, plain, fields)
        # This sample has every row. Without any, the engine could overwrite the staged rows.
        roots = builder.start_trees(TreeBatch(plan, sample=lambda a: []), [""])
        return builder.grow(plan, roots, 0.0)[0].tree

    root = grow(1).nodes[0]
    # One split can tell apart only two of many classes.
    if root.split and root.gain >= root.impurity / max(2, len(root.value)):
        warn_of_leak(grow(_PROBE_DEPTH), features)


def warn_of_leak(tree: Tree, features: Sequence[Feature]) -> None:
    """Warn if the root's column, split again and again, removes almost all the impurity."""
    root = tree.nodes[0]
    if not root.split or not root.impurity or root.rows < _MIN_ROWS or _count_columns(features) < 2:
        return
    suspect = features[root.split.feature]
    if suspect.date_part:  # only the column can be excluded
        suspect = features[suspect.date_part.column]
    explained, pending = 0.0, [root]
    while pending:
        node = pending.pop()
        if node.split and node.split.feature == root.split.feature:
            explained += node.gain / root.impurity * (node.weight / root.weight)
            pending += (tree.nodes[node.left], tree.nodes[node.right])
    if explained >= _ALMOST_ALL:
        warn(
            f"{suspect.name!r} alone predicts the target almost perfectly "
            f"(it removes at least {_ALMOST_ALL:.0%} of the impurity); if it is derived from the "
            "target, or known only afterwards, exclude it"
        )


def _count_columns(features: Sequence[Feature]) -> int:
    return sum(not feature.derivation for feature in features)
