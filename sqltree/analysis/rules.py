"""Measures a tree's rules on rows: how many meet each, and what their targets are."""

from dataclasses import replace

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.metrics.classification import ClassTotals
from sqltree.analysis.metrics.evaluate import compute_totals
from sqltree.analysis.metrics.evaluator import ModelTotals
from sqltree.analysis.metrics.totals import LEAF
from sqltree.display.rules import LeafOutcome, Outcomes, RuleTable, rule_table
from sqltree.display.text import one_tree
from sqltree.errors import InputError
from sqltree.expr.relation import ROWS
from sqltree.model.classes import named_class
from sqltree.model.matching import name_matcher
from sqltree.model.outputs import leaf_output
from sqltree.model.tree import Tree


def measure_rules(
    context: AnalysisContext,
    X: object,
    y: object,
    sample_weight: object,
    label: object,
    tree: int | None,
) -> RuleTable:
    """The rules of one tree. Without `X`, they show only what training saw."""
    model = one_tree(context.model, tree)
    index = named_class(context.model, label)
    if X is None:
        if y is not None or sample_weight is not None:
            raise InputError("y and sample_weight need X, the rows to measure the rules on")
        return rule_table(model, index)
    outcomes = _measure_leaves(replace(context, model=model), X, y, sample_weight)
    return rule_table(model, index, outcomes)


def _measure_leaves(
    context: AnalysisContext, X: object, y: object, sample_weight: object
) -> Outcomes:
    """Rows that have no target are only counted."""
    target = context.model.target.name
    roles = (target if y is None else y, sample_weight)
    matched = context.open(X, [role for role in roles if isinstance(role, str)])
    source, model = matched.source, matched.model
    names = source.schema.names
    has_target_column = target and name_matcher(names)(target) in names
    if y is not None or sample_weight is not None or has_target_column:
        return _outcomes(model.trees[0], compute_totals(context, source, y, sample_weight))
    with context.engine(source) as engine:
        rows = engine.relation(matched, {LEAF: leaf_output(model)}, {})
        counts = rows.grouped([LEAF], {}).fetch()
    if not counts:
        raise InputError("the data has no rows")
    return {row[LEAF]: LeafOutcome(row[ROWS]) for row in counts}


def _outcomes(tree: Tree, totals: ModelTotals) -> Outcomes:
    outcomes = {}
    if isinstance(totals, ClassTotals):
        assert totals.leaves
        for leaf, weights in zip(totals.leaves.ids, totals.leaves.weights, strict=True):
            shares = weights[totals.labels.class_columns] / weights.sum()
            outcomes[leaf] = LeafOutcome(float(weights.sum()), shares.tolist())
    else:
        for part in totals.parts:
            mean = tree.nodes[part.leaf].value[0] + part.residuals / part.weight
            outcomes[part.leaf] = LeafOutcome(part.weight, [mean])
    return outcomes
