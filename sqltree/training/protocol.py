"""What training asks of an engine. No answer grows with the number of rows.

There are two protocols. A `RowPreparer` surveys the source and stages its rows. The `StagedRows`
that it returns are what trees grow on. An engine may take the first from another engine, and bring
only the second. `tests/engines/test_protocol.py` holds every engine to both.

The words used here:

- A *key* is a value in a form that sorts alike in every engine: an integer, a double or text, and
  NULL if it is missing. Key columns are named `x0`, `x1` and so on, `y` (target) and `w` (weight).
- A *kept* row has a target and a positive weight. A `Weighting` says which rows are kept, and
  rounds each one's weight to a whole number.
- A *code* is the small integer that stands for a key: its bin, its rank or its category. Codes
  count from 1, and 0 is a missing value.
- A *staged row* has a code for each feature, and beside them a few named columns of numbers that
  are never NULL. At first those are `outcome` (the target, or its class's index), `units` (the
  weight, unless all rows weigh the same), and any that boosting needs from the source.
- The *sums* of some rows are integers: their count, their weight, and their weight in each class
  or their weighted target. A node's *histogram* has its sums for each feature and code.
- A `Plan` says how each feature is coded, what is summed, and how a split is scored.
- A `Formula` is a function that an engine calls with its own algebra, to get an expression over a
  row. `Layers` give several dicts of named expressions, each of which sees the columns computed by
  those before it. Apart from a row's hash, they read only the columns beside the codes.
"""

import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Algebra, Arithmetic, Formula, Key, Layer, Layers, T
from sqltree.model.columns import Field
from sqltree.training.binning.grid import Cells, Grid
from sqltree.training.binning.sampling import KeySample, Quantiles
from sqltree.training.counted_rows import Summary
from sqltree.training.nodes import GrowingNode
from sqltree.training.plan import Plan
from sqltree.training.statistics import Sums
from sqltree.training.weighting import Weighting

RankedKeys: TypeAlias = Callable[[Sequence[tuple[int, int]]], Mapping[tuple[int, int], Key]]
"""The method `StagedRows.ranked_keys`, of the rows that others were copied from."""

TREE = "tree"
"""The column that tells a sample's layers which tree of the batch they are for, from 0."""
ROW_GROUP, ROW_VALUE = "row_group", "row_value"
"""The columns that `summarize_groups` groups by, and finds the range of."""


def leaf_name(tree: int) -> str:
    """The column that tells an update's layers which leaf of that tree a row reaches."""
    return f"leaf{tree}"


def step_name(tree: int) -> str:
    """The column that tells an update's layers the step of the leaf that a row reaches."""
    return f"step{tree}"


class TreeBatch(NamedTuple):
    """Trees that grow in the same passes over the rows. Their roots are nodes 0, 1 and so on."""

    plan: Plan
    """It has the codes of the staged rows, but may sum other things, such as gradients."""
    trees: int = 1
    sample: Layers | None = None
    """Computes, for each staged row and `TREE`, the columns that the plan sums.

    If it also computes the condition `TAKEN`, a tree has only the rows that meet it. Without a
    sample there is one tree and no later one, so the engine may overwrite the rows as it grows.
    """


class RowUpdate(NamedTuple):
    """Replaces the columns that the staged rows hold beside their codes."""

    layers: Layers
    columns: Sequence[str]
    """The columns to keep, whether the layers compute them or the rows already have them."""
    trees: Sequence[GrowingNode] = ()
    """The roots of any trees whose splits test these codes, wherever and whenever they grew.

    The layers see `leaf_name(i)`: the position, among the leaves of `trees[i]` from left to right,
    of the one that the row reaches. Every row has one, even if that tree's sample left it out.
    """
    steps: Sequence[tuple[float, ...]] = ()
    """If given, a number for each leaf of each tree, which the layers see as `step_name(i)`.

    They are kept out of the layers, so that those can be `Repeated` for every tree.
    """

    def look_up_steps(self, a: Algebra[T]) -> Iterator[Layer[T]]:
        """Layers that compute the columns of steps from those of leaves."""
        if self.steps:
            yield {
                step_name(tree): a.look_up(steps, a.column(leaf_name(tree)))
                for tree, steps in enumerate(self.steps)
            }


@dataclass(frozen=True)
class LeafLimits:
    """The minimum that each side of a split must hold."""

    rows: int
    weight: float

    def allow(self, a: Arithmetic[T], rows: T, weight: T) -> T:
        """The condition that a side with these rows and this weight holds enough."""
        enough = rows >= a.constant(self.rows)
        return enough & (weight >= a.constant(self.weight)) if self.weight else enough


class Capacity(NamedTuple):
    """The largest batches that an engine should be given. They never change the model."""

    histogram_bytes: int
    """For all the histograms of a `NodeBatch`."""
    features: int
    """How many a `NodeBatch` may have."""
    scanned_nodes: int = sys.maxsize
    """How many nodes a `NodeBatch` may count from the rows."""
    rows_per_cell: int = 16
    """How many rows cost as much to count as one cell does to keep and to subtract."""
    trees: int = 32
    """How many a `TreeBatch` may have."""


@dataclass(frozen=True)
class NodeBatch:
    """Nodes of one level whose histograms of some features fit in memory together."""

    level: int
    """It counts from 1 for each `TreeBatch`."""
    features: range
    """Every level divides the features into the same ranges."""
    scanned: Sequence[GrowingNode]
    """Nodes whose histograms are counted from the rows."""
    derived: Sequence[GrowingNode]
    """Nodes whose histogram is the parent's, kept from the level before, less the sibling's."""
    searched: Sequence[GrowingNode]
    """The scanned and derived nodes that need a split. The others are only there as siblings."""
    kept: Sequence[GrowingNode]
    """Nodes whose histograms the next level may subtract from."""
    cells: int
    """The most combinations of node, feature and code that can have rows."""
    size: int
    """Roughly the bytes that the cells take. One node alone may be over the budget."""
    allowed: Mapping[GrowingNode, Container[int]] | None = None
    """The features that each searched node may split on. None allows them all."""

    @property
    def allowed_pairs(self) -> list[tuple[int, int]] | None:
        """`allowed` as pairs of a node's number and a feature."""
        if self.allowed is None:
            return None
        return [
            (node.number, feature)
            for node in self.searched
            for feature in self.features
            if feature in self.allowed[node]
        ]


class Candidate(NamedTuple):
    """A split that may be its node's best. Of equally good ones, the least of these tuples wins.

    It cuts the node's codes of one feature in two. An ordered feature's codes are in their own
    order. Categories are sorted by their mean target or, with over two classes, once by the share
    of each class.
    """

    feature: int
    ordering: int
    """Which of those sorts the categories are in; 0 for an ordered feature."""
    position: int
    """The last code on the left or, for categories, how many of them go left."""
    missing_left: bool
    next_position: int | None
    """The first position on the right. None if only missing values are there."""
    saw_missing: bool
    """Whether any of the node's rows lacks the feature."""
    penalty: float
    """What is taken off its gain, times the weight. Every engine computes the same double."""
    left: Sums
    """The sums of the rows that go left."""
    order: Sequence[int]
    """The codes of the node's categories in order. Its rare ones share the feature's last code."""


class TargetSummary(NamedTuple):
    """What a regression needs to know of a node's target, besides its sums."""

    lowest: float
    highest: float
    squares: Sums
    """The sums of the plan's `square_addends`, from which the node's variance follows."""


class GroupSummaries(NamedTuple):
    """Arrays with an entry for each group that has rows, in ascending order of the groups."""

    groups: NDArray[np.int64]
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    sums: Sequence[NDArray[np.int64]]
    """An array for each summed column."""


class Growth(NamedTuple):
    """The rules by which an engine may grow a whole boosted tree by itself.

    It splits a node whose best cut is clear, and clearly scores above the criterion's
    `least_score`. It makes a leaf of one whose best cut is clearly below, and asks about the rest.
    """

    limits: LeafLimits
    rows_to_split: int
    max_depth: int
    drawn_features: int
    """How many a node tries, by `draw_features`. If they allow no cut, it tries the others."""
    choose: Callable[[GrowingNode, Sequence[Candidate]], Candidate | None]
    """The exact choice among a node's candidates, or None if it is to be a leaf."""
    split: Callable[[GrowingNode, Candidate], None]
    """Gives the node its children."""


class StagedRows(Protocol):
    """The kept rows of a fit as codes, on which trees grow."""

    @property
    def plan(self) -> Plan:
        """The plan given to `stage`, with the true number of codes of each ranked feature."""

    @property
    def capacity(self) -> Capacity:
        """How much work it should be given at once."""

    def number_rows(self, row_hash: Formula) -> None:
        """Add two columns, which together tell rows apart whatever their order in the source.

        `HASH` is the formula's value, which may read the codes. `NUMBER` counts the rows that share
        a hash from 1, in the order of their codes and then their other columns. If this is called
        at all, it is called before any other method.
        """

    def update_rows(self, update: RowUpdate) -> None:
        """Rewrite every row's columns. Trees that have been started can grow no further."""

    def take_rows(self, layers: Layers, columns: Sequence[str], plan: Plan) -> "StagedRows":
        """A copy of the rows for which the layers compute `TAKEN`, with these columns.

        `plan` describes the copy, which has at least one row. The caller closes it before the
        next update. The last one may be left for the engine to release.
        """

    def count_codes(self, sizes: Sequence[int], unless: str | None) -> Sequence[Mapping[int, int]]:
        """For each of the first features, the rows in each group of codes that has any.

        A code's group is the code divided by the feature's one of the `sizes`, rounded up. A row
        is left out if its column `unless` is not zero. It is called before any tree is started.
        """

    def sum_rows(self, addends: Layers) -> Sums:
        """The sum over all rows of each column of the last layer. They must be integers."""

    def summarize_groups(self, layers: Layers, groups: int) -> GroupSummaries:
        """For each group of rows, the range of one column and the sums of some others.

        The last layer has, in this order: `ROW_GROUP`, an integer below `groups` or else -1 to
        leave the row out; `ROW_VALUE`, a double; and one or more integer columns to sum.
        """

    def start_trees(self, batch: TreeBatch) -> Sequence[GrowingNode]:
        """The root, with its sums, of each tree whose sample has rows.

        The caller grows the trees by adding splits to these nodes. Until the next batch or update,
        it may ask for their nodes' candidates and target summaries.
        """

    def grow_whole_tree(self, root: GrowingNode, growth: Growth) -> bool:
        """Grow the tree if that is quicker than to be asked for each level, and say if it was."""

    def find_candidates(
        self, batch: NodeBatch, limits: LeafLimits
    ) -> Mapping[int, Sequence[Candidate]]:
        """By node number, every allowed split that could be the best. A node may have none.

        Engines score splits in doubles, so each score has an error bound, and the caller makes the
        exact choice. A split could be the best if its score plus its bound reaches every other's
        score less its bound. Of splits with the same sums only the first is returned. If the
        criterion `has_zero_floor`, so it is for all whose score is within its bound of zero.
        """

    def target_summaries(self, nodes: Sequence[GrowingNode]) -> Sequence[TargetSummary]:
        """A summary for each of these nodes of a regression. None of them is below another."""

    def ranked_keys(self, codes: Sequence[tuple[int, int]]) -> Mapping[tuple[int, int], Key]:
        """The key behind each pair of a feature and a code, for features with a code per key."""

    def close(self) -> None:
        """Release the rows, and all that was made from them. It is safe after any error."""


class RowPreparer(Protocol):
    """An engine with one source open, whose columns it sees as keys.

    Where a method takes a `weighting`, it looks only at the rows that this keeps.
    """

    def summarize(self) -> Summary:
        """Count the rows, and those among them with no target or with a bad or zero weight."""

    def count_values(
        self, fields: Mapping[str, Field], limit: int, weighting: Weighting
    ) -> Mapping[str, Mapping[Key, int]]:
        """For each key column in `fields`, how many rows have each of its commonest keys.

        It gives up to `limit` keys, and never NULL. Of equally common keys the lower comes first.
        """

    def count_cells(
        self, grids: Sequence[Grid], weighting: Weighting
    ) -> Iterator[tuple[Grid, Cells]]:
        """Group each grid's key column by its cells, and find each cell's range and weight.

        The grids come back in any order, and one at a time: a wide table's may not all fit.
        """

    def sample_keys(
        self, names: Sequence[str], sample: KeySample, weighting: Weighting
    ) -> Mapping[str, Quantiles]:
        """Summarize each of these float key columns, in the rows of one sample."""

    def stage(self, plan: Plan) -> StagedRows:
        """Store the kept rows as codes. Nothing else reads the source after this."""

    def close(self) -> None:
        """Release what the survey and the staging made. It is safe after any error."""
