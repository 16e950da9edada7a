"""Where scoring SQL keeps the values that it must compute only once for each row.

Those are the prepared columns, the scores, and what the probabilities have in common. An expression
keeps them in lambdas or scalar subqueries, and a query in joins or subqueries.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

from sqltree.export.sql.bindings import (
    Binding,
    bind_around,
    check_count,
    fill_template,
    position,
    refer_to,
    unused_prefix,
)
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.prepared import PreparedColumns, prepare_columns
from sqltree.export.sql.selects import Select
from sqltree.export.sql.sums import SumWriter
from sqltree.model.model import Method, Model
from sqltree.sql import limits
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import DUCKDB, Dialect


class Scope(ABC):
    """The SQL around a model's outputs. It grows as values are stored in it."""

    always_stores_scores = False
    """Whether the scores are stored even if no two outputs share them."""

    def __init__(self, model: Model, dialect: Dialect, columns: ScoredColumns) -> None:
        self.model, self.dialect, self.columns = model, dialect, columns

    @cached_property
    def sums(self) -> SumWriter:
        """The writer of its trees. Its first use prepares the columns."""
        return self.open()

    @abstractmethod
    def open(self) -> SumWriter:
        """Prepare the columns, if this scope does, and return a writer of trees that read them."""

    @abstractmethod
    def store(self, binding: Binding) -> list[Sql]:
        """Have the values computed, and return the SQL that reads each of them."""

    def store_scores(self) -> Sequence[Sql]:
        """As `store`, for the model's scores."""
        *earlier, scores = self.sums.bind_scores(self.refer_to)
        self.store_trees()
        for binding in earlier:
            self.store(binding)
        return self.store(scores)

    def refer_to(self, binding: Binding) -> list[Sql]:
        """The SQL that will read each of the values, once they are stored."""
        return refer_to(binding, self.dialect)

    def store_trees(self) -> None:
        """Have the trees computed that the sums so far only name. Only a query's sums do so."""
        assert not self.sums.tree_columns

    def enclose(self, sql: str) -> str:
        """Make sure that an expression can read the prepared columns."""
        return sql


class ExpressionScope(Scope):
    """An expression that prepares no column, so that it can stand where no subquery can."""

    def __init__(
        self, model: Model, dialect: Dialect, columns: ScoredColumns, indent: str = ""
    ) -> None:
        super().__init__(model, dialect, columns)
        self._indent = indent
        self._bindings: list[Binding] = []

    def open(self) -> SumWriter:
        limits.check_columns(len(self.columns), self.dialect)
        return SumWriter(self.model, self.dialect, self.columns, indent=self._indent)

    def store(self, binding: Binding) -> list[Sql]:
        self._bindings.append(binding)
        return self.refer_to(binding)

    def finish(self, body: str) -> str:
        """The whole expression, given one that reads the stored values."""
        return bind_around(body, self._bindings, self.dialect)


class MacroScope(ExpressionScope):
    """The body of a DuckDB macro. Its prepared columns are a struct, which a lambda takes."""

    def __init__(self, model: Model, columns: ScoredColumns) -> None:
        super().__init__(model, DUCKDB, columns)
        self.always_stores_scores = model.method is not Method.TREE  # a tree needs no scores
        self._struct = unused_prefix("_x", columns, filler="x")
        self._fields: Mapping[str, str] = {}

    def open(self) -> SumWriter:
        prepared = prepare_columns(self.model, self.dialect, self.columns, f"{self._struct}.")
        self._fields = prepared.values
        return SumWriter(self.model, self.dialect, self.columns, prepared)

    def finish(self, body: str) -> str:
        sql = super().finish(body)
        if not self._fields:
            return sql
        fields = ",\n".join(f"{name} := {value}" for name, value in self._fields.items())
        return f"list_transform([struct_pack(\n{fields}\n)], lambda {self._struct}:\n{sql}\n)[1]"


class SubqueryScope(Scope):
    """A query in which each binding is a subquery's columns.

    It serves an engine that scores its own scan, and then names the columns that it wants.
    """

    def __init__(
        self, model: Model, dialect: Dialect, columns: ScoredColumns, select: Select
    ) -> None:
        super().__init__(model, dialect, columns)
        self.select = select

    def open(self) -> SumWriter:
        prepared = prepare_columns(self.model, self.dialect, self.columns)
        self._store_prepared(prepared)
        as_columns = self.dialect.compact.trees_as_columns
        return SumWriter(
            self.model, self.dialect, self.columns, prepared, trees_as_columns=as_columns
        )

    def store(self, binding: Binding) -> list[Sql]:
        self.select = self.select.with_hidden(binding.values, self.dialect)
        return self.refer_to(binding)

    def refer_to(self, binding: Binding) -> list[Sql]:
        return [Sql(column) for column in binding.values]

    def store_trees(self) -> None:
        stored, named = set(self.select.hidden), self.sums.tree_columns
        new = {name: sql for name, sql in named.items() if name not in stored}
        self.select = self.select.with_hidden(new, self.dialect)

    def _store_prepared(self, prepared: PreparedColumns) -> None:
        self.select = self.select.with_hidden(prepared.values, self.dialect)


class GivenScoresScope(SubqueryScope):
    """The same over rows that already have their scores, so that no tree is written."""

    always_stores_scores = True

    def __init__(
        self,
        model: Model,
        dialect: Dialect,
        columns: ScoredColumns,
        select: Select,
        scores: Sequence[str],
    ) -> None:
        super().__init__(model, dialect, columns, select)
        self._scores = scores

    def open(self) -> SumWriter:
        return SumWriter(self.model, self.dialect, self.columns)

    def store_scores(self) -> Sequence[Sql]:
        return [Sql(score) for score in self._scores]


class ExportedQueryScope(SubqueryScope):
    """A query that passes on all the columns of a user's table, and none of the stored values.

    Few engines can leave a subquery's columns out of `*`, so values come by a join where they can.
    """

    def share_leaves(self) -> None:
        """If the engine gains by it, find a row's leaves once for all sums. Call this first."""
        self.sums.shares_leaves = bool(self.dialect.compact.leaf_lookup)

    def store_sums(self, binding: Binding) -> list[Sql]:
        """As `store`, for values that hold trees."""
        self.store_trees()
        if self.dialect.ensembles.join:
            return self.store(binding)
        return self._store_packed(binding, self.enclose(self._pack(binding)))

    def store(self, binding: Binding) -> list[Sql]:
        if self.dialect.ensembles.join:
            join = fill_template(self.dialect.ensembles.join, binding, self.dialect)
            self.select = self.select.with_join(join)
            return self.refer_to(binding)
        return self._store_packed(binding, self._pack(binding))

    def store_scores(self) -> Sequence[Sql]:
        if self.dialect.ensembles.join:
            return super().store_scores()
        *earlier, scores = self.sums.bind_scores(self.refer_to)
        self.store_trees()
        packed = bind_around(self._pack(scores), earlier, self.dialect)
        return self._store_packed(scores, self.enclose(packed))

    def refer_to(self, binding: Binding) -> list[Sql]:
        return refer_to(binding, self.dialect)

    def enclose(self, sql: str) -> str:
        return self.select.enclose(sql, self.dialect)

    def _store_prepared(self, prepared: PreparedColumns) -> None:
        limits.check_columns(len(prepared.values), self.dialect)
        prepared.check_class_size(self.dialect)
        self.select = self.select.with_prepared(prepared.values, self.dialect)

    def _pack(self, binding: Binding) -> str:
        """All the values as one, such as an array."""
        syntax = self.dialect.ensembles
        check_count(binding, syntax.max_packed, self.dialect)
        whole, each = syntax.packed or (syntax.array, "{}")
        items = ",\n".join(each.format(value) for value in binding.values.values())
        return whole.format(f"\n{items}\n")

    def _store_packed(self, binding: Binding, packed: str) -> list[Sql]:
        syntax = self.dialect.ensembles
        if syntax.carrier:
            join = syntax.carrier.format(value=packed, name=binding.name)
            self.select = self.select.with_join(join)
        else:
            self.select = self.select.with_hidden({binding.name: packed}, self.dialect)
        item = syntax.carried or syntax.item
        return [Sql(item.format(binding.name, **position(at))) for at in range(len(binding.values))]
