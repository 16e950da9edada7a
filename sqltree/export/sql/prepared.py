"""Each column prepared once, under a short name, for all the trees of an ensemble.

NaN becomes NULL, so that a threshold needs no guard, and a category becomes a number.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqltree.export.sql.categories import CategoryNumbers
from sqltree.export.sql.conditions import (
    Conditions,
    ScoredColumn,
    ScoredColumns,
    with_missing_range,
)
from sqltree.export.sql.pairs import PairConditions
from sqltree.expr.names import unused_name
from sqltree.model.columns import Kind, Value
from sqltree.model.model import Model
from sqltree.model.tree import CategorySplit, Split
from sqltree.sql.dialects import Dialect


@dataclass(frozen=True)
class _NumberedConditions:
    """The conditions on a feature that has category splits, and perhaps others."""

    numbers: CategoryNumbers
    code: str
    others: Conditions | PairConditions

    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        if isinstance(split, CategorySplit):
            return self.numbers.goes(split, self.code, left=left)
        return self.others.goes(split, left=left, may_be_missing=may_be_missing)


class PreparedColumns:
    """The SQL that prepares a model's columns, and the conditions on the results."""

    def __init__(
        self, model: Model, dialect: Dialect, columns: ScoredColumns, qualifier: str = ""
    ) -> None:
        """`qualifier` is what must precede a prepared column's name for a condition to read it."""
        self.values: dict[str, str] = {}
        """The SQL of each prepared column, by its name."""
        self.numbers: dict[str, CategoryNumbers] = {}
        """Those of them that stand for categories."""
        self.conditions: dict[int, Conditions | PairConditions | _NumberedConditions] = {}
        self._names: dict[int, list[str]] = defaultdict(list)
        self._model, self._dialect, self._columns = model, dialect, columns
        self._qualifier = qualifier
        taken = [column.sql for column in columns.values()] + [f.name for f in model.features]
        self._prefix = unused_name("_x", taken, as_prefix=True, filler="x")

        listed: dict[int, set[Value]] = defaultdict(set)
        compared: set[int] = set()
        for split in (node.split for tree in model.trees for node in tree.nodes if node.split):
            if isinstance(split, CategorySplit):
                listed[split.feature].update(split.categories)
            else:
                compared.add(split.feature)
        for index in model.used_features:
            self._prepare(index, listed[index], index in compared)

    def values_for(self, features: Iterable[int]) -> dict[str, str]:
        """The part of `values` that the conditions on these features read."""
        return {name: self.values[name] for each in sorted(features) for name in self._names[each]}

    def _prepare(self, index: int, listed: set[Value], is_compared: bool) -> None:
        features, dialect = self._model.features, self._dialect
        if pair := features[index].pair:
            sides = [(features[side].kind, self._cleaned(side, index)) for side in pair.sides]
            self.conditions[index] = PairConditions(pair, sides, dialect)
            return
        kind, column = features[index].kind, self._column(index)
        others = Conditions(kind, self._cleaned(index, index) if is_compared else column, dialect)
        self.conditions[index] = others
        if listed and not (column.field and column.field.is_untyped):
            numbers = CategoryNumbers(listed, kind, column, dialect)
            name = self._add(numbers.code(" + ".join(numbers.terms())), index)
            self.numbers[name] = numbers
            self.conditions[index] = _NumberedConditions(numbers, self._qualifier + name, others)

    def _cleaned(self, index: int, reader: int) -> ScoredColumn:
        """A column without NaN, for the conditions on the feature `reader`."""
        kind, column = self._model.features[index].kind, self._column(index)
        if column.field and column.field.is_untyped:
            return column
        if self._dialect.compact.joins_only_doubles and kind is not Kind.FLOAT:
            return column
        name = self._add(Conditions(kind, column, self._dialect).cleaned(), reader)
        cleaned = replace(column, sql=self._qualifier + name, may_be_nan=False)
        return replace(cleaned, field=None) if kind is Kind.FLOAT else cleaned

    def _column(self, index: int) -> ScoredColumn:
        return with_missing_range(self._model.features[index], self._columns[index], self._dialect)

    def _add(self, sql: str, reader: int) -> str:
        name = f"{self._prefix}{len(self.values)}"
        self.values[name] = sql
        self._names[reader].append(name)
        return name
