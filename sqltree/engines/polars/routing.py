"""Moves staged rows from the nodes that have been split to their children.

Each row's node is stored, so a level costs one step however deep it is. A step looks the node's
rule up in arrays, so its expression does not grow with the number of nodes either.
"""

from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from sqltree.export.polars.algebra import POLARS, gather
from sqltree.expr.algebra import choose_by
from sqltree.training.binning.codings import MISSING, Coding, code_name
from sqltree.training.nodes import CutRule, Fork, GrowingNode, SetRule

NODE = "node"

_TESTED, _CODE = "tested", "code"


def steps_to(
    wanted: Iterable[GrowingNode], passed: Container[GrowingNode]
) -> list[list[GrowingNode]]:
    """The ancestors of `wanted` whose splits are not yet applied, in steps from the top."""
    steps = []
    while parents := [n.parent for n in wanted if n.parent and n.parent not in passed]:
        wanted = list(dict.fromkeys(parents))
        steps.append(wanted)
    return steps[::-1]


class RoutingStep:
    """Sends the rows of `parents` to a child. Rows of other nodes, numbered up to `last`, stay."""

    def __init__(self, parents: list[GrowingNode], codings: Sequence[Coding], last: int) -> None:
        forks = {node.number: node.fork for node in parents if node.fork}
        self._nodes = last + 1
        features = {number: fork.rule.feature for number, fork in forks.items()}
        tested = sorted(set(features.values()))
        codes = [pl.col(code_name(feature)) for feature in tested]
        self._tested = self._by_node(features, np.int16)
        self._code = choose_by(POLARS, pl.col(_TESTED), tested[1:], codes)
        self._child = self._child_of(forks, self._goes_left(forks, codings))

    def take(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return (
            rows.with_columns(self._tested.alias(_TESTED))
            .with_columns(self._code.alias(_CODE))
            .with_columns(self._child.alias(NODE))
        )

    def _child_of(self, forks: Mapping[int, Fork], goes_left: pl.Expr) -> pl.Expr:
        children = np.arange(self._nodes, dtype=np.uint32).repeat(2).reshape(-1, 2)
        children[list(forks)] = [(fork.right.number, fork.left.number) for fork in forks.values()]
        return gather(children.ravel(), pl.col(NODE) * 2 + goes_left.cast(pl.UInt32))

    def _goes_left(self, forks: Mapping[int, Fork], codings: Sequence[Coding]) -> pl.Expr:
        rules = {number: fork.rule for number, fork in forks.items()}
        cuts = {number: rule for number, rule in rules.items() if isinstance(rule, CutRule)}
        sets = {number: rule for number, rule in rules.items() if isinstance(rule, SetRule)}
        if not sets:
            return self._is_in_range(cuts)
        is_set = self._by_node(dict.fromkeys(sets, True), np.bool_)
        is_flagged = self._is_flagged(sets, codings, is_set)
        return pl.when(is_set).then(is_flagged).otherwise(self._is_in_range(cuts))

    def _is_in_range(self, cuts: Mapping[int, CutRule]) -> pl.Expr:
        first = {number: MISSING + (not cut.missing_left) for number, cut in cuts.items()}
        last = {number: cut.last_left for number, cut in cuts.items()}
        code = pl.col(_CODE)
        return (code >= self._by_node(first, np.uint8)) & (code <= self._by_node(last, np.uint32))

    def _is_flagged(
        self, sets: Mapping[int, SetRule], codings: Sequence[Coding], is_set: pl.Expr
    ) -> pl.Expr:
        """Whether a row goes left, from one array that holds every rule's flag for every code."""
        flags: list[bool] = []
        starts = {}
        for number, rule in sets.items():
            starts[number] = len(flags)
            flags += rule.sides(codings[rule.feature])
        index = pl.when(is_set).then(self._by_node(starts, np.uint32) + pl.col(_CODE)).otherwise(0)
        return gather(np.array(flags), index)

    def _by_node(self, values: Mapping[int, int], dtype: type[np.generic]) -> pl.Expr:
        """Each row's value for its node, or zero if `values` lacks the node."""
        table = np.zeros(self._nodes, dtype)
        table[list(values)] = list(values.values())
        return gather(table, pl.col(NODE))
