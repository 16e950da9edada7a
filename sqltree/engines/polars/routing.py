"""Moves staged rows from the nodes that have been split to their children.

Each row's node is stored, so a level costs one step however deep it is. A step looks the node's
rule up in arrays, so its expression does not grow with the number of nodes either.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from sqltree.export.polars.algebra import POLARS, gather, layered
from sqltree.expr.algebra import choose_by
from sqltree.training.binning.codings import MISSING, Coding, code_name
from sqltree.training.nodes import CutRule, GrowingNode, SetRule

NODE = "node"

_TESTED_FEATURE = "tested"
_TESTED_CODE = "code"


def find_pending_levels(
    wanted: Iterable[GrowingNode], applied: Container[GrowingNode]
) -> list[list[GrowingNode]]:
    """The ancestors of `wanted` whose splits are not yet `applied`, by level from the top."""
    levels: list[list[GrowingNode]] = []
    while True:
        parents = [node.parent for node in wanted if node.parent and node.parent not in applied]
        if not parents:
            return levels[::-1]
        wanted = list(dict.fromkeys(parents))
        levels.append(wanted)


class RoutingStep:
    """Sends the rows of `parents` to a child. Rows of other nodes, up to `last_node`, stay."""

    def __init__(
        self, parents: Iterable[GrowingNode], codings: Sequence[Coding], last_node: int
    ) -> None:
        self._forks = {node.number: node.fork for node in parents if node.fork}
        self._codings = codings
        self._node_count = last_node + 1

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return layered(rows, self._layers)

    @cached_property
    def _layers(self) -> list[dict[str, pl.Expr]]:
        """Find the feature that the row's node tests, then the row's code of it, then the child."""
        feature_by_node = {number: fork.rule.feature for number, fork in self._forks.items()}
        features = sorted(set(feature_by_node.values()))
        codes = [pl.col(code_name(feature)) for feature in features]
        return [
            {_TESTED_FEATURE: self._look_up(feature_by_node, np.int16)},
            {_TESTED_CODE: choose_by(POLARS, pl.col(_TESTED_FEATURE), features[1:], codes)},
            {NODE: self._choose_child()},
        ]

    def _choose_child(self) -> pl.Expr:
        # Entry 2n is node n's right child and 2n + 1 its left. A node that stays is both itself.
        children = np.arange(self._node_count, dtype=np.uint32).repeat(2)
        for number, fork in self._forks.items():
            children[2 * number] = fork.right.number
            children[2 * number + 1] = fork.left.number
        return gather(children, pl.col(NODE) * 2 + self._goes_left().cast(pl.UInt32))

    def _goes_left(self) -> pl.Expr:
        cuts, sets = {}, {}
        for number, fork in self._forks.items():
            if isinstance(fork.rule, CutRule):
                cuts[number] = fork.rule
            else:
                sets[number] = fork.rule
        by_cut = self._goes_left_by_cut(cuts)
        if not sets:
            return by_cut
        has_set = self._look_up(dict.fromkeys(sets, True), np.bool_)
        return pl.when(has_set).then(self._goes_left_by_set(sets, has_set)).otherwise(by_cut)

    def _goes_left_by_cut(self, cuts: Mapping[int, CutRule]) -> pl.Expr:
        """The codes that go left are one range, since `MISSING` is below all the others."""
        first, last = {}, {}
        for number, cut in cuts.items():
            first[number] = MISSING if cut.missing_left else MISSING + 1
            last[number] = cut.last_left
        code = pl.col(_TESTED_CODE)
        return (code >= self._look_up(first, np.uint8)) & (code <= self._look_up(last, np.uint32))

    def _goes_left_by_set(self, sets: Mapping[int, SetRule], has_set: pl.Expr) -> pl.Expr:
        """One array holds a flag for every code of every rule, one rule after another."""
        flags: list[bool] = []
        starts = {}
        for number, rule in sets.items():
            starts[number] = len(flags)
            flags += rule.sides(self._codings[rule.feature])
        index = self._look_up(starts, np.uint32) + pl.col(_TESTED_CODE)
        # Polars computes this for the rows of other nodes too, whose codes may be out of range.
        return gather(np.array(flags), pl.when(has_set).then(index).otherwise(0))

    def _look_up(self, by_node: Mapping[int, int], dtype: type[np.generic]) -> pl.Expr:
        """Each row's value for its node, or zero if `by_node` lacks the node."""
        table = np.zeros(self._node_count, dtype)
        table[list(by_node)] = list(by_node.values())
        return gather(table, pl.col(NODE))
