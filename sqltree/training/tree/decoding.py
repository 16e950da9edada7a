"""Decoding a grown tree: codes become thresholds and categories, and sums become statistics."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from sqltree.expr.algebra import Exact, Key
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.tree import CategorySplit, MissingSplit, Node, Split, ThresholdSplit, Tree
from sqltree.training.binning.codings import Bins, Categories, Coding, Ordinals, Ranks
from sqltree.training.criteria import ClassCriterion, Newton
from sqltree.training.keys import threshold_between, value_of
from sqltree.training.nodes import CutRule, GrowingNode, SetRule
from sqltree.training.plan import Plan
from sqltree.training.protocol import StagedRows, TargetSummary
from sqltree.training.statistics import GradientStatistics, MeanStatistics, Side


def decode(
    roots: Sequence[GrowingNode], staged: StagedRows, plan: Plan, fields: Sequence[Field]
) -> list[Tree]:
    nodes = [node for root in roots for node in root.preorder()]
    target_summaries = {}
    if not isinstance(plan.criterion, ClassCriterion | Newton):  # those two need only the sums
        target_summaries = _summarize_targets(nodes, staged)
    keys = staged.ranked_keys(_ranked_codes(nodes, plan))
    return [_decode_tree(root, plan, fields, target_summaries, keys) for root in roots]


def _decode_tree(
    root: GrowingNode,
    plan: Plan,
    fields: Sequence[Field],
    target_summaries: Mapping[GrowingNode, TargetSummary],
    keys: Mapping[tuple[int, int], Key],
) -> Tree:
    ids = {node: index for index, node in enumerate(root.preorder())}
    impurity_unit = plan.statistics.impurity_unit
    nodes = []
    for node in ids:
        weight = math.ldexp(node.side.weight, plan.statistics.weighting.exponent)
        value, impurity = _value_and_impurity(node.side, target_summaries.get(node), plan)
        if not node.fork:
            nodes.append(Node(node.rows, weight, value, impurity))
            continue
        rule, left, right = node.fork.rule, node.fork.left, node.fork.right
        gain = plan.criterion.scaled_gain(impurity_unit, node.side, left.side, right.side)
        split = _decode_split(rule, plan.codings[rule.feature], fields[rule.feature], keys)
        nodes.append(Node(node.rows, weight, value, impurity, gain, split, ids[left], ids[right]))
    return Tree(tuple(nodes))


def _value_and_impurity(
    side: Side[Exact], summary: TargetSummary | None, plan: Plan
) -> tuple[tuple[float, ...], float]:
    statistics, criterion = plan.statistics, plan.criterion
    if isinstance(statistics, GradientStatistics) and isinstance(criterion, Newton):
        return (criterion.mean(side) * statistics.unit,), 0.0
    if isinstance(criterion, ClassCriterion):
        class_weights = (math.ldexp(part, statistics.weighting.exponent) for part in side.parts)
        return tuple(class_weights), float(criterion.impurity(side)) + 0.0  # never -0.0
    assert isinstance(statistics, MeanStatistics) and summary
    if summary.lowest == summary.highest:
        return (summary.lowest,), 0.0
    mean = statistics.mean(side)
    impurity = float(statistics.impurity(side, summary.squares) * statistics.impurity_unit)
    # Targets are rounded as they are summed, which could leave the mean outside their range.
    return (min(max(mean, summary.lowest), summary.highest),), impurity


def _summarize_targets(
    nodes: Sequence[GrowingNode], staged: StagedRows
) -> dict[GrowingNode, TargetSummary]:
    """Ask the engine about the leaves, and combine those for the nodes above them."""
    leaves = [node for node in nodes if not node.fork]
    target_summaries = dict(zip(leaves, staged.target_summaries(leaves), strict=True))
    for node in reversed(nodes):
        if node.fork:
            left, right = target_summaries[node.fork.left], target_summaries[node.fork.right]
            target_summaries[node] = TargetSummary(
                min(left.lowest, right.lowest),
                max(left.highest, right.highest),
                tuple(map(operator.add, left.squares, right.squares)),
            )
    return target_summaries


def _ranked_codes(nodes: Sequence[GrowingNode], plan: Plan) -> list[tuple[int, int]]:
    """The pairs of a feature and a rank on either side of each cut, whose keys the engine has."""
    codes = set()
    for rule in (node.fork.rule for node in nodes if node.fork):
        is_ranked = isinstance(plan.codings[rule.feature], Ranks)
        if is_ranked and isinstance(rule, CutRule) and rule.first_right is not None:
            codes |= {(rule.feature, rule.last_left), (rule.feature, rule.first_right)}
    return sorted(codes)


def _decode_split(
    rule: CutRule | SetRule, coding: Coding, field: Field, keys: Mapping[tuple[int, int], Key]
) -> Split:
    if isinstance(rule, SetRule):
        assert isinstance(coding, Categories)
        values: list[Value] = [coding.keys[code - 1] for code in sorted(rule.listed)]
        if field.kind is not Kind.STRING:  # text is its own key
            values = [value_of(coding.keys[code - 1], field) for code in sorted(rule.listed)]
        return CategorySplit(
            rule.feature, tuple(values), rule.listed_left, rule.missing_left, rule.saw_missing
        )
    if isinstance(coding, Ordinals):
        return _decode_ordinal_split(rule, coding)
    if rule.first_right is None:
        return MissingSplit(rule.feature)
    left: Key
    right: Key
    if isinstance(coding, Bins):
        left, right = coding.highs[rule.last_left - 1], coding.lows[rule.first_right - 1]
    else:
        left, right = keys[rule.feature, rule.last_left], keys[rule.feature, rule.first_right]
    threshold = threshold_between(left, right, field)
    return ThresholdSplit(rule.feature, threshold, rule.missing_left, rule.saw_missing)


def _decode_ordinal_split(rule: CutRule, coding: Ordinals) -> CategorySplit:
    """Cut the order midway across the node's gap, as for an integer.

    The split lists the side that missing values do not take, so undeclared values go with them.
    """
    end = len(coding.order)
    if rule.first_right is not None:
        low, high = coding.positions[rule.last_left - 1], coding.positions[rule.first_right - 1]
        end = (low + high) // 2 + 1
    listed: Sequence[Any] = coding.order[end:] if rule.missing_left else coding.order[:end]
    return CategorySplit(
        rule.feature,
        tuple(sorted(listed)),
        not rule.missing_left,
        rule.missing_left,
        rule.saw_missing,
    )
