"""The query plans that an engine picks for a fit.

Every choice gives the same model. They differ in which engine runs them quickly: DuckDB has cheap
small hash tables and joins, while Spark pays for each stage of a plan and compiles its expressions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import Query, Supply
from sqltree.sql.training.cell_sums import CellSums
from sqltree.sql.training.routing import Router
from sqltree.training.binning.grid import Grid
from sqltree.training.plan import Plan


class Aggregation(Protocol):
    """How one statement groups many columns, each by its own values.

    Each method may add CTEs, and returns a SELECT with a column `feature`. The survey's
    methods read the CTE `kept`, whose columns have one type.
    """

    def select_distinct_values(self, query: Query, columns: Mapping[int, str]) -> str:
        """Each `value` of the columns, which are given by feature."""

    def select_frequent_values(self, query: Query, columns: Sequence[str], limit: int) -> str:
        """Each column's most frequent values, with their counts. Ties go to the lower value."""

    def select_grid_cells(
        self, query: Query, grids: Sequence[Grid], weights: Sequence[str], rows: int
    ) -> str:
        """Each cell's `low` and `high` value, and the sums of the `weights` or else its count."""

    def select_histogram_cells(
        self, query: Query, plan: Plan, features: range, slot_count: int, sums: CellSums
    ) -> str:
        """The aggregates of the CTE `routed`, by `slot` and `code`."""


@dataclass(frozen=True, kw_only=True)
class Strategies:
    """One engine's choices."""

    aggregation: Aggregation
    router: Callable[[SqlAlgebra, Plan, Supply], Router]
    reuses_ctes: bool
    """Whether a CTE that is read twice runs once. If not, it is stored or read only once."""
    stores_routed_rows: bool = False
    """Whether a level's rows are stored before they are counted, for parallel workers to read."""
    stores_counts: bool = False
    """Whether its counts are stored before subtraction, which would have them counted twice."""
    maps_categories: bool = False
    """Whether staging looks a category up in a constant map, and does not join it to a table."""
    unnests_ranks: bool = False
    """Whether staging finds all the ranks of a row in one join, and not in one for each."""
    sorts_by_node: bool = False
    """Whether each task sorts its rows by node, so that one node's cells stay in the CPU cache."""
    sorted_streams: int = 0
    """How many sorted subqueries can stream through windows at once. 0 if none keeps its order."""
