"""What the training loop asks of an engine. No answer grows with the number of rows.

There are two protocols. A `RowPreparer` surveys the source and stages its rows as small integer
codes. The `StagedRows` that it returns are what trees grow on. An engine may take the first from
another engine, and bring only the second.
"""

import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Arithmetic, Formula, Key, Layers, T
from sqltree.model.columns import Field
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.counted_rows import Summary as Summary
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.statistics import Sums
from sqltree.training.weighting import Weighting

TREE = "tree"
ROW_GROUP, ROW_VALUE = "row_group", "row_value"


def leaf_name(tree: int) -> str:
    return f"leaf{tree}"


class TreeBatch(NamedTuple):
    """Trees that grow in the same passes over the rows. Their roots are nodes 0, 1 and so on."""

    plan: Plan
    trees: int = 1
    sample: Layers | None = None
    """Computes the columns that the plan's statistics read, from a staged row and `TREE`.

    If it also computes `TAKEN`, a tree has only the rows where that is true. Without a sample
    there is one tree, and the engine may overwrite the staged rows as it grows.
    """


class RowUpdate(NamedTuple):
    """Replaces the columns that the staged rows hold beside their codes."""

    layers: Layers
    columns: Sequence[str]
    """The columns to keep, whether the layers compute them or the rows already have them."""
    trees: Sequence[GrowingNode] = ()
    """The layers also see `leaf_name(i)`: which of `trees[i].leaves()` the row reaches."""


@dataclass(frozen=True)
class LeafLimits:
    """The minimum that each side of a split must hold."""

    rows: int
    weight: float

    def allow(self, a: Arithmetic[T], rows: T, weight: T) -> T:
        enough = rows >= a.constant(self.rows)
        return enough & (weight >= a.constant(self.weight)) if self.weight else enough


class Capacity(NamedTuple):
    """The largest batch that an engine should be given, and what its work costs."""

    histogram_bytes: int
    features: int
    scanned_nodes: int = sys.maxsize
    rows_per_cell: int = 16
    """How many rows cost as much to count as one cell does to keep and to subtract."""
    trees: int = 32
    """How many may grow side by side."""


@dataclass(frozen=True)
class NodeBatch:
    """Nodes of one level whose histograms of some features fit in memory together."""

    level: int
    features: range
    """Every level divides the features into the same ranges."""
    scanned: Sequence[GrowingNode]
    """Nodes whose histograms are counted from the rows."""
    derived: Sequence[GrowingNode]
    """Nodes whose histogram is the parent's, kept from the level before, less the sibling's."""
    searched: Sequence[GrowingNode]
    """The scanned and derived nodes that need a split."""
    kept: Sequence[GrowingNode]
    """Nodes whose histograms the next level may subtract from."""
    cells: int
    size: int
    """Roughly the bytes that the cells take. One node alone may be over the budget."""
    allowed: Mapping[GrowingNode, Container[int]] | None = None
    """The features that each searched node may split on. None allows them all."""

    @property
    def allowed_pairs(self) -> list[tuple[int, int]] | None:
        """`allowed` as pairs of a node's number and a feature."""
        if (allowed := self.allowed) is None:
            return None
        return [(n.number, f) for n in self.searched for f in self.features if f in allowed[n]]


class Candidate(NamedTuple):
    """A split that is within rounding of its node's best. Ties go to the least of these tuples."""

    feature: int
    ordering: int
    """Which order the categories were put in; 0 for an ordered feature."""
    position: int
    """The last code on the left or, for categories, how many of them go left."""
    missing_left: bool
    next_position: int | None
    """The first position on the right. None if only missing values are there."""
    saw_missing: bool
    penalty: float
    """What is taken off its gain, times the weight. Every engine computes the same double."""
    left: Sums
    order: Sequence[int]
    """The codes of the node's categories in order. The pooled rare ones count as one."""


class TargetSummary(NamedTuple):
    """What a regression needs to know of a node besides its sums."""

    lowest: float
    highest: float
    squares: Sums


class GroupSummaries(NamedTuple):
    """An entry for each group that has rows, in ascending order."""

    groups: NDArray[np.int64]
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    sums: Sequence[NDArray[np.int64]]


class StagedRows(Protocol):
    """The rows of a fit as codes, on which trees grow."""

    @property
    def plan(self) -> Plan:
        """The plan that they were staged by, `with_ranks`."""

    @property
    def capacity(self) -> Capacity: ...

    def number_rows(self, row_hash: Formula) -> None:
        """Add `HASH`, and `NUMBER`, which counts a hash's rows in the order of their columns.

        If it is called at all, it is called before any other method.
        """

    def update_rows(self, update: RowUpdate) -> None: ...

    def sum_rows(self, addends: Layers) -> Sums:
        """The sum of each integer column of the last layer."""

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        """By `ROW_GROUP`, the range of `ROW_VALUE` and the sum of each further integer column.

        All are in the last layer, in that order. A group is below `groups`; -1 leaves a row out.
        """

    def start_trees(self, batch: TreeBatch) -> Sequence[GrowingNode]:
        """The root of each tree that has rows. The next two methods are about these trees."""

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        """By node number, every allowed split that rounding might have kept from being the best.

        That is each whose score plus error bound reaches the greatest score less error bound. Of
        splits with the same sums only the first is returned. If the criterion `has_zero_floor`,
        the same goes for all splits whose score is within its error bound of zero.
        """

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]: ...

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        """The keys behind these (feature, code) pairs, whose features are coded by `Ranks`."""


class RowPreparer(Protocol):
    """An engine with one source open, whose columns it shows as in `sqltree.training.keys`."""

    def summarize(self) -> Summary: ...

    def count_values(
        self, fields: Mapping[str, Field], limit: int, weighting: Weighting
    ) -> Mapping[str, Mapping[Key, int]]:
        """The rows of each key column's `limit` most frequent keys. Ties go to the lower key."""

    def count_cells(
        self, grids: Sequence[Grid], weighting: Weighting
    ) -> Iterator[tuple[Grid, Cells]]:
        """Each grid with its cells, in any order. A wide table's may not all fit in memory."""

    def sample_keys(
        self, names: Sequence[str], layers: Layers, limit: int, weighting: Weighting
    ) -> Mapping[str, NDArray[np.float64]]:
        """These float keys in up to `limit` kept rows where the layers' `TAKEN` is true.

        A missing key is NaN in the result, and may be NULL or NaN for the layers.
        """

    def stage(self, plan: Plan) -> StagedRows:
        """Store the kept rows as codes. This is the last read of the source."""
