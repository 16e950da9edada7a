"""The rows that a planting's trees grow on."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sqltree.sqlgen.fit.query import Query, Supply, select, where
from sqltree.sqlgen.fit.terms import SqlAlgebra
from sqltree.training.backend import TAKEN, TREE, Planting
from sqltree.training.nodes import GrowingNode


class Rows(Protocol):
    @property
    def has_nodes(self) -> bool:
        """Whether a `node` column says where each row is. If not, all are at the one root."""

    def add(self, query: Query, starts: Sequence[GrowingNode] | None = None) -> str:
        """Name a table with the rows of at least these nodes, or of all."""


class Stored(NamedTuple):
    table: str
    has_nodes: bool

    def add(self, query: Query, starts: Sequence[GrowingNode] | None = None) -> str:
        return self.table


class Sampled(NamedTuple):
    """Each staged row, once for every tree that takes it. It is computed anew in each pass."""

    a: SqlAlgebra
    table: str
    columns: Sequence[str]
    planting: Planting
    supply: Supply

    @property
    def has_nodes(self) -> bool:
        return self.planting.trees > 1

    def add(self, query: Query, starts: Sequence[GrowingNode] | None = None) -> str:
        assert self.planting.sample
        source, columns = self.table, self.columns
        if self.has_nodes:
            trees = [root.number for root in starts] if starts else range(self.planting.trees)
            source += f" CROSS JOIN {query.add('trees', self.supply({TREE: ('INTEGER', trees)}))}"
            columns = [*columns, TREE]
        layers = list(self.planting.sample(self.a))
        source = query.add_layers(source, columns, layers)
        taken = TAKEN if any(TAKEN in layer for layer in layers) else None
        items = ["*", f"{TREE} AS node"] if self.has_nodes else ["*"]
        return query.add("sampled", select(items, source, where(taken)))
