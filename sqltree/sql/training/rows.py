"""The rows that a batch of trees grows on: a stored table, or each tree's sample of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from sqltree.expr.algebra import Layer
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.query import Query, Supply, integer_table, where
from sqltree.training.draws import TAKEN
from sqltree.training.nodes import GrowingNode
from sqltree.training.protocol import TREE, TreeBatch


@dataclass
class Rows:
    """Rows as they are stored.

    A statement calls `add_source`, routes the rows with their `input_columns`, and then calls
    `add_remaining_columns`. So a computed column costs nothing for a row that routing drops.
    """

    table: str
    has_nodes: bool
    """Whether a `node` column says where each row is. If not, all are at the one root."""

    def add_source(self, query: Query, starts: Sequence[GrowingNode] | None = None) -> str:
        """Name a table with the rows of at least these nodes, or of all. It has their codes."""
        return self.table

    def input_columns(self, wanted: Sequence[str]) -> Sequence[str]:
        """The columns of that table that are needed to give the wanted ones."""
        return wanted

    def add_remaining_columns(self, query: Query, table: str, columns: Sequence[str]) -> str:
        """Name a table that has these columns of `table`, and those that the statistics read."""
        return table


class SampledRows(Rows):
    """Each staged row, once for every tree that takes it. It is computed anew in each pass."""

    def __init__(
        self, a: SqlAlgebra, table: str, columns: Sequence[str], batch: TreeBatch, supply: Supply
    ) -> None:
        assert batch.sample
        super().__init__(table, has_nodes=batch.trees > 1)
        self._trees = range(batch.trees)
        self._supply = supply
        self._columns = [*columns, TREE] if self.has_nodes else columns
        self._deciding_layers, self._remaining_layers = _split_after_taken(list(batch.sample(a)))

    def add_source(self, query: Query, starts: Sequence[GrowingNode] | None = None) -> str:
        source, items = self.table, ["*"]
        if self.has_nodes:
            numbers = [root.number for root in starts] if starts else self._trees
            trees = query.add("trees", self._supply(integer_table(query.a, **{TREE: numbers})))
            source += f" CROSS JOIN {trees}"
            items.append(f"{TREE} AS node")
        source = query.add_layers(source, self._columns, self._deciding_layers)
        return query.select("sampled", items, source, where(TAKEN) if self._deciding_layers else "")

    def input_columns(self, wanted: Sequence[str]) -> Sequence[str]:
        return list(dict.fromkeys(chain(self._columns, *self._deciding_layers)))

    def add_remaining_columns(self, query: Query, table: str, columns: Sequence[str]) -> str:
        return query.add_layers(table, columns, self._remaining_layers)


def _split_after_taken(layers: list[Layer[Sql]]) -> tuple[list[Layer[Sql]], list[Layer[Sql]]]:
    """The layers that decide whether a tree takes a row, and the rest."""
    for count, layer in enumerate(layers, start=1):
        if TAKEN in layer:
            return layers[:count], layers[count:]
    return [], layers
