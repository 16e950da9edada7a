"""A SELECT that adds columns to a table, and the ways to give its rows further values to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqltree.export.sql.bindings import Binding, bind_around, fill_template, select_items
from sqltree.sql.dialects import Dialect


@dataclass(frozen=True)
class Select:
    """A SELECT, as SQL: the `added` items, and then the columns of the table that it reads."""

    source: str
    """What follows FROM. The table has the `alias` there."""
    alias: str
    added: Sequence[str] = ()
    kept: Sequence[str] | None = None
    """The items for the table's columns, unless they are all wanted."""
    hidden: Sequence[str] = ()
    """The table's columns that only serve to compute the added ones."""
    unbound: Sequence[Binding] = ()
    """The prepared columns, if FROM cannot supply them. See `enclose`."""

    def items(self, dialect: Dialect) -> str:
        """Nothing is indented here: a name or a string in an item may hold a line break."""
        if self.kept is not None:
            return ",\n".join([*self.added, *self.kept])
        columns = dialect.all_columns.format(alias=self.alias)
        if self.hidden:
            columns += dialect.without.format(", ".join(self.hidden))
        return ",\n".join([*self.added, columns])

    def sql(self, dialect: Dialect) -> str:
        return f"SELECT\n{self.items(dialect)}\nFROM {self.source}"

    def with_join(self, join: str) -> "Select":
        return replace(self, source=f"{self.source}\n{join}")

    def with_hidden(self, values: Mapping[str, str], dialect: Dialect) -> "Select":
        """The same query, of a subquery that adds the `values` to the table."""
        if not values:
            return self
        inner = Select(self.source, self.alias, select_items(values)).sql(dialect)
        source = f"(\n{inner}\n) AS {self.alias}"
        return replace(self, source=source, hidden=[*self.hidden, *values])

    def with_prepared(self, values: Mapping[str, str], dialect: Dialect) -> "Select":
        """The same query with prepared columns, which stay out of its result."""
        if not values:
            return self
        binding = Binding("sqltree_prepared", values, one_for_each="columns")
        if join := dialect.compact.join or dialect.ensembles.join:
            return self.with_join(fill_template(join, binding, dialect))
        if dialect.without:
            return self.with_hidden(values, dialect)
        return replace(self, unbound=[binding])

    def enclose(self, sql: str, dialect: Dialect) -> str:
        """Make sure that an expression can read the prepared columns."""
        return bind_around(sql, self.unbound, dialect)
