"""The one place where a node's split is picked, so that all engines pick alike."""

import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from sqltree.expr.algebra import EXACT, INTEGERS, Exact
from sqltree.training.binning.codings import Categories
from sqltree.training.criteria import Criterion
from sqltree.training.nodes import CutRule, SetRule
from sqltree.training.plan import Plan
from sqltree.training.protocol import Candidate
from sqltree.training.statistics import Side, Sums


class ChosenSplit(NamedTuple):
    rule: CutRule | SetRule
    left_sums: Sums
    right_sums: Sums
    left: Side[Exact]
    right: Side[Exact]
    candidate: Candidate


def choose_split(sums: Sums, candidates: Sequence[Candidate], plan: Plan) -> ChosenSplit:
    """Rescore the engine's candidates exactly, and take the first of the best."""
    choices = [describe_split(sums, candidate, plan) for candidate in sorted(candidates)]
    if len(choices) == 1:
        return choices[0]
    scores = [_exact_score(choice, plan.criterion) for choice in choices]
    enough = max(scores) - plan.criterion.tie
    return next(choice for choice, score in zip(choices, scores, strict=True) if score >= enough)


def _exact_score(choice: ChosenSplit, criterion: Criterion) -> Exact:
    score = criterion.exact_score(choice.left, choice.right)
    if not choice.candidate.penalty:
        return score
    weight = sum(criterion.add_penalty(EXACT, side).weight for side in (choice.left, choice.right))
    return score - Fraction(choice.candidate.penalty) / weight


def describe_split(sums: Sums, candidate: Candidate, plan: Plan) -> ChosenSplit:
    """Work out the candidate's rule and both its sides, from the `sums` of its node."""
    right_sums = tuple(map(operator.sub, sums, candidate.left))
    side = plan.statistics.side
    left, right = side(INTEGERS, candidate.left), side(INTEGERS, right_sums)
    rule = _make_rule(candidate, plan, left_is_heavier=left.weight >= right.weight)
    return ChosenSplit(rule, candidate.left, right_sums, left, right, candidate)


def _make_rule(candidate: Candidate, plan: Plan, *, left_is_heavier: bool) -> CutRule | SetRule:
    """Missing values and categories that the node never saw go to its heavier side."""
    feature, position = candidate.feature, candidate.position
    coding = plan.codings[feature]
    if candidate.next_position is None:  # present values go left, and missing ones right
        return CutRule(feature, False, coding.last_code, None)
    missing_left = candidate.missing_left if candidate.saw_missing else left_is_heavier
    if not isinstance(coding, Categories):
        return CutRule(
            feature, missing_left, position, candidate.next_position, candidate.saw_missing
        )
    prefix, rest = candidate.order[:position], candidate.order[position:]
    pool = coding.last_code  # rare categories share this code, and unseen ones follow them
    unseen_left = pool in prefix if pool in candidate.order else left_is_heavier
    listed = frozenset(rest if unseen_left else prefix)
    return SetRule(feature, missing_left, listed, not unseen_left, candidate.saw_missing)
