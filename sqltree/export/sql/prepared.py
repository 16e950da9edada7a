"""Each column prepared once, under a short name, for all the trees of an ensemble.

NaN becomes NULL, so that a threshold needs no guard, and a category becomes a number.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from sqltree.export.sql.case import SplitConditions
from sqltree.export.sql.categories import CategoryNumbers
from sqltree.export.sql.conditions import (
    Conditions,
    ScoredColumn,
    ScoredColumns,
    with_missing_range,
)
from sqltree.export.sql.date_parts import MaskConditions, date_part_bit, date_part_column
from sqltree.export.sql.pairs import PairConditions
from sqltree.expr.names import unused_name
from sqltree.model.columns import DatePart, Kind, Value
from sqltree.model.model import Model
from sqltree.model.tree import CategorySplit, Split
from sqltree.sql.dialects import Dialect
from sqltree.sql.limits import TooLargeError

_ENTRIES_PER_COMPARISON = 1.45  # one for its call, and a share of those for the lambda around it


@dataclass(frozen=True)
class PreparedColumns:
    """The SQL that prepares a model's columns, and the conditions on the results."""

    values: dict[str, str] = field(default_factory=dict)
    """The SQL of each prepared column, by its name."""
    numbers: dict[str, CategoryNumbers] = field(default_factory=dict)
    """How the categories are numbered, for each of those columns that stands for categories."""
    conditions: dict[int, SplitConditions] = field(default_factory=dict)
    """The conditions on each feature, by its index."""
    names: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The prepared columns that the conditions on each feature read."""

    def values_for(self, features: Iterable[int]) -> dict[str, str]:
        """The part of `values` that the conditions on these features read."""
        return {name: self.values[name] for each in sorted(features) for name in self.names[each]}

    def check_class_size(self, dialect: Dialect) -> None:
        """Refuse categories that are too many for the engine to compile into one class."""
        if not self._fits_one_class(dialect):
            raise TooLargeError(
                f"the SQL compares {len(self._compared_constants()):,} categories, which need more "
                f"than the {dialect.limits.constants_per_class:,} constants that {dialect.name} "
                "can compile",
                "train on fewer categories",
            )

    def needs_short_statements(self, dialect: Dialect) -> bool:
        """Whether a script must number the categories in statements far below the usual size."""
        comfortable = dialect.limits.comfortable_categories
        if comfortable is not None and len(self._compared_constants()) > comfortable:
            return True
        return not self._fits_one_class(dialect)

    def _fits_one_class(self, dialect: Dialect) -> bool:
        """Estimate the class's pool of constants from below, so as to refuse nothing that runs.

        Trino numbers its comparisons from 0. Each distinct number, be it one of those or a
        category, takes two entries.
        """
        limit = dialect.limits.constants_per_class
        if limit is None:
            return True
        compared = self._compared_constants()
        numbers = {*compared, *map(str, range(len(compared)))}
        return _ENTRIES_PER_COMPARISON * len(compared) + 2 * len(numbers) <= limit

    def _compared_constants(self) -> list[str]:
        return [sql for numbers in self.numbers.values() for sql in numbers.compared_constants()]


def prepare_columns(
    model: Model, dialect: Dialect, columns: ScoredColumns, qualifier: str = ""
) -> PreparedColumns:
    """`qualifier` is what must precede a prepared column's name for a condition to read it."""
    listed: dict[int, set[Value]] = defaultdict(set)
    compared: set[int] = set()
    for split in (node.split for tree in model.trees for node in tree.nodes if node.split):
        if isinstance(split, CategorySplit):
            listed[split.feature].update(split.categories)
        else:
            compared.add(split.feature)
    taken = [column.sql for column in columns.values()] + [f.name for f in model.features]
    prefix = unused_name("_x", taken, as_prefix=True, filler="x")
    preparer = _Preparer(model, dialect, columns, qualifier, prefix)
    for index in model.used_features:
        conditions = preparer.prepare(index, listed[index], is_compared=index in compared)
        preparer.prepared.conditions[index] = conditions
    return preparer.prepared


@dataclass(frozen=True)
class _NumberedConditions:
    """The conditions on a feature that has category splits, and perhaps others."""

    numbers: CategoryNumbers
    code: str
    others: Conditions

    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        if isinstance(split, CategorySplit):
            return self.numbers.goes(split, self.code, left=left)
        return self.others.goes(split, left=left, may_be_missing=may_be_missing)


@dataclass(frozen=True)
class _Preparer:
    model: Model
    dialect: Dialect
    columns: ScoredColumns
    qualifier: str
    prefix: str
    prepared: PreparedColumns = field(default_factory=PreparedColumns)

    def prepare(self, index: int, listed: set[Value], *, is_compared: bool) -> SplitConditions:
        """Add the columns that one feature needs, and return the conditions on them.

        `listed` are the categories in its splits. It `is_compared` if it has other splits.
        """
        features, dialect = self.model.features, self.dialect
        if pair := features[index].pair:
            sides = [(features[side].kind, self._add_cleaned(side, index)) for side in pair.columns]
            return PairConditions(pair, sides, dialect)
        if date_part := features[index].date_part:
            return self._prepare_date_part(date_part, index)
        kind, column = features[index].kind, self._column(index)
        compared = self._add_cleaned(index, index) if is_compared else column
        conditions = Conditions(kind, compared, dialect)
        if not listed or column.is_untyped:
            return conditions
        numbers = CategoryNumbers(listed, kind, column, dialect)
        name = self._add(numbers.code(" + ".join(numbers.terms())), index)
        self.prepared.numbers[name] = numbers
        return _NumberedConditions(numbers, self.qualifier + name, conditions)

    def _prepare_date_part(self, date_part: DatePart, index: int) -> SplitConditions:
        column = date_part_column(date_part, self.model, self.columns, self.dialect)
        if column.is_untyped:
            return Conditions(Kind.INTEGER, column, self.dialect)
        if date_part.part.is_categorical:
            name = self._add(date_part_bit(column, self.dialect), index)
            return MaskConditions(date_part.part, self.qualifier + name, self.dialect)
        name = self._add(column.sql, index)
        return Conditions(Kind.INTEGER, replace(column, sql=self.qualifier + name), self.dialect)

    def _add_cleaned(self, index: int, reader: int) -> ScoredColumn:
        """Add a column without NaN, for the conditions on the feature `reader`."""
        kind, column = self.model.features[index].kind, self._column(index)
        if column.is_untyped:
            return column
        if self.dialect.compact.joins_only_doubles and kind is not Kind.FLOAT:
            return column
        name = self._add(Conditions(kind, column, self.dialect).without_nan(), reader)
        cleaned = replace(column, sql=self.qualifier + name, may_be_nan=False)
        return replace(cleaned, field=None) if kind is Kind.FLOAT else cleaned

    def _column(self, index: int) -> ScoredColumn:
        return with_missing_range(self.model.features[index], self.columns[index], self.dialect)

    def _add(self, sql: str, reader: int) -> str:
        name = f"{self.prefix}{len(self.prepared.values)}"
        self.prepared.values[name] = sql
        self.prepared.names[reader].append(name)
        return name
