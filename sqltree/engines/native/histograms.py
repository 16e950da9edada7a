"""The histograms of a batch of nodes: counted from the rows, or a parent's less a sibling's."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sqltree.engines.native.jit import Ints
from sqltree.engines.native.packing import cell_offsets, count_pairs
from sqltree.engines.native.tree_rows import NativeTreeRows
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.protocol import NodeBatch

# Subtraction needs every feature of about a third of the rows. A node that may split on a smaller
# share of the features is better served by counting only those.
_MAX_DRAWN_SHARE = 1 / 3


class NodeHistograms:
    """Builds one tree's histograms, and keeps up to `budget` bytes of them for the next level."""

    def __init__(self, rows: NativeTreeRows, plan: Plan, budget: int) -> None:
        self._rows = rows
        self._plan = plan
        self._budget = budget
        self._offsets: dict[range, Ints] = {}
        self._kept: dict[int, dict[tuple[GrowingNode | None, range], Ints]] = defaultdict(dict)
        """By level, and then by node and range of features."""
        self._kept_bytes: dict[int, int] = defaultdict(int)
        """By level."""

    def build(
        self, batch: NodeBatch, allowed: Sequence[Sequence[int]] | None
    ) -> tuple[Sequence[GrowingNode], Ints]:
        """Some nodes, among them the searched ones, and a packed histogram for each.

        `allowed` has the features of each searched node, unless they may split on any.
        """
        self._kept.pop(batch.level - 2, None)
        self._kept_bytes.pop(batch.level - 2, None)
        if allowed and _are_equally_few(allowed, batch.features):
            return batch.searched, self._count(batch, batch.searched, np.array(allowed, np.int64))

        parents = self._kept[batch.level - 1]
        scanned, derived = list(batch.scanned), []
        for node in batch.derived:
            if (node.parent, batch.features) in parents:
                derived.append(node)
            else:  # its parent's histogram was not kept after all
                scanned.append(node)
        features = np.empty((len(scanned), len(batch.features)), np.int64)
        features[:] = batch.features
        histograms = self._count(batch, scanned, features, spare=len(derived))
        by_node = dict(zip([*scanned, *derived], histograms, strict=True))
        for node in derived:
            parent = parents[node.parent, batch.features]
            np.subtract(parent, by_node[node.sibling], out=by_node[node])
        if batch.kept and sum(self._kept_bytes.values()) + histograms.nbytes <= self._budget:
            for node in batch.kept:
                self._kept[batch.level][node, batch.features] = by_node[node]
            self._kept_bytes[batch.level] += histograms.nbytes
        return list(by_node), histograms

    def _count(
        self, batch: NodeBatch, nodes: Sequence[GrowingNode], features: Ints, spare: int = 0
    ) -> Ints:
        """The histograms of these nodes, followed by room for `spare` more."""
        if batch.features not in self._offsets:
            self._offsets[batch.features] = cell_offsets(self._plan.codings, batch.features)
        offsets = self._offsets[batch.features]
        shape = (len(nodes) + spare, count_pairs(self._rows.packing.fields), 2 * offsets[-1])
        histograms = np.zeros(shape, np.int64)
        self._rows.count(nodes, features, offsets, histograms[: len(nodes)])
        return histograms


def are_few(drawn: int, features: int) -> bool:
    """Whether a node draws so few of the features that only those are to be counted."""
    return drawn <= _MAX_DRAWN_SHARE * features


def _are_equally_few(allowed: Sequence[Sequence[int]], features: range) -> bool:
    count = len(allowed[0])
    return all(len(drawn) == count for drawn in allowed) and are_few(count, len(features))
