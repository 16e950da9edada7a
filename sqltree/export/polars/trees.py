"""Writes a tree as one Polars expression, which finds each row's leaf.

As in the SQL, only the smaller child of a split is nested and the other continues the same chain of
conditions, so nesting is at most log2(leaves) however deep the tree is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

import polars as pl

from sqltree.export.polars.algebra import POLARS
from sqltree.export.polars.columns import key_of
from sqltree.expr.algebra import Layer
from sqltree.model.columns import Feature, Field, Kind, Value
from sqltree.model.model import Model
from sqltree.model.outputs import Output, fits_int64
from sqltree.model.tree import CategorySplit, MissingSplit, Split, Tree
from sqltree.model.values import from_python, has_nanoseconds
from sqltree.training.keys import derived_key

Columns = Mapping[int, tuple[pl.Expr, Field]]
"""The expression and the field of each column that a model uses, by its feature index."""

_MAX_CHAIN = 16  # planning a chain of `when` takes time that grows with its square


class TreeExpressions:
    def __init__(self, model: Model, columns: Columns) -> None:
        """The `columns` include the derived features."""
        self._trees = model.trees
        self._conditions = {
            index: _feature_conditions(model.features[index], index, columns)
            for index in model.used_features
        }
        self._any_column = next((column for column, _ in columns.values()), pl.first())

    def leaf(self, tree: int) -> pl.Expr:
        """The node id of each row's leaf."""
        return self._walk(self._trees[tree], lambda leaf: pl.lit(leaf, pl.UInt32))

    def double(self, tree: int, by_leaf: Mapping[int, float]) -> pl.Expr:
        """The number that `by_leaf` has for each row's leaf."""
        return self._walk(self._trees[tree], lambda leaf: pl.lit(by_leaf[leaf], pl.Float64))

    def _walk(self, tree: Tree, result: Callable[[int], pl.Expr]) -> pl.Expr:
        if len(tree.nodes) == 1:  # a literal would not fill the rows
            return self._any_column.is_null().cast(pl.UInt32) * 0 + result(0)
        return self._subtree(tree, result, 0, len(tree.nodes))

    def _subtree(
        self, tree: Tree, result: Callable[[int], pl.Expr], index: int, end: int
    ) -> pl.Expr:
        """The expression for the nodes from `index` up to `end`: in preorder, one subtree."""
        branches = []
        node = tree.nodes[index]
        while node.split:
            left_is_smaller = node.right - node.left <= end - node.right
            if left_is_smaller:
                nested = self._subtree(tree, result, node.left, node.right)
                index = node.right
            else:
                nested = self._subtree(tree, result, node.right, end)
                index, end = node.left, node.right
            condition = self._conditions[node.split.feature].goes(node.split, left=left_is_smaller)
            branches.append((condition, nested))
            node = tree.nodes[index]
        if len(branches) <= _MAX_CHAIN:
            return _chain(branches, result(index))
        runs = (branches[at : at + _MAX_CHAIN] for at in range(0, len(branches), _MAX_CHAIN))
        return pl.coalesce(*(_chain(run, pl.lit(None)) for run in runs), result(index))


def add_derived(model: Model, columns: Columns) -> tuple[Layer[pl.Expr], Columns]:
    """A layer that computes each derived feature once, and the columns of a frame that has it."""
    layer, extended = {}, dict(columns)
    for index in model.used_features:
        feature = model.features[index]
        if not feature.derivation:
            continue
        sources = [columns[at] for at in feature.derivation.columns]
        if untyped := [source for source in sources if source[1].is_untyped]:
            extended[index] = untyped[0]  # the feature has no values either
            continue
        keys = ((key_of(column, field), field) for column, field in sources)
        name = f"derived{index}"
        layer[name] = derived_key(POLARS, feature.derivation, keys)
        extended[index] = pl.col(name), Field(feature.name, feature.kind, feature.kind)
    return layer, extended


def look_up_result(key: pl.Expr, output: Output) -> pl.Expr:
    """The output's value for each row's `key`, which is a leaf or a class."""
    return key.replace_strict(pl.Series(list(output.values), dtype=pl.UInt32), _results(output))


def result_type(output: Output) -> pl.DataType:
    return _results(output).dtype


def _feature_conditions(feature: Feature, index: int, columns: Columns) -> "_Conditions":
    if feature.missing_range and not columns[index][1].is_untyped:
        column, field = columns[index]
        number = _Conditions(feature.kind, column, field).operand
        present = pl.when(~number.is_between(*feature.missing_range)).then(number)
        return _Conditions(feature.kind, present, Field(feature.name, feature.kind, "double"))
    return _Conditions(feature.kind, *columns[index])


def _chain(branches: Sequence[tuple[pl.Expr, pl.Expr]], otherwise: pl.Expr) -> pl.Expr:
    for condition, result in reversed(branches):
        otherwise = pl.when(condition).then(result).otherwise(otherwise)
    return otherwise


class _Conditions:
    """Writes the split conditions on one feature.

    If either the model or the column has doubles, numbers are compared as doubles. Other numbers,
    dates and times are compared as integers in the column's own unit, so Polars rounds nothing.
    """

    def __init__(self, trained: Kind, column: pl.Expr, field: Field) -> None:
        self._field = field
        self._column = column
        # The operand's integer type holds the numbers from minus this up to, but not, this.
        self._limit = 2**127 if field.is_wide else 2**63
        self._kind = Kind.FLOAT if trained is Kind.FLOAT else (field.kind or trained)
        self._dtype: type[pl.DataType] = pl.Int128 if field.is_wide else pl.Int64
        if self._kind in (Kind.FLOAT, Kind.STRING):
            self._dtype = pl.Float64 if self._kind is Kind.FLOAT else pl.String
            # Polars 1.x misses a decimal's nearest double, unless it parses the digits.
            digits = column.cast(pl.String) if field.kind is Kind.DECIMAL else column
            self.operand = digits.cast(self._dtype)
        else:
            self.operand = column.to_physical().cast(self._dtype)

    def goes(self, split: Split, *, left: bool) -> pl.Expr:
        """True for the rows that go to one side; false or null for the others."""
        takes_missing = split.missing_left == left
        if self._field.is_untyped:  # the column has no values, but still gives the length
            always = self._column.is_null() | True
            return always if takes_missing else ~always
        # Test for the side that missing values do not take, so that both null and NaN fail.
        test = self._test(split, left=not split.missing_left)
        if self._field.kind is Kind.FLOAT:
            test &= self._column.is_not_nan()
        return test.ne_missing(True) if takes_missing else test

    def _test(self, split: Split, *, left: bool) -> pl.Expr:
        if isinstance(split, MissingSplit):
            return self._column.is_not_null()
        if isinstance(split, CategorySplit):
            held = pl.Series(self._representable(split.categories), dtype=self._dtype)
            is_listed = self.operand.is_in(held.implode())
            return is_listed if split.categories_left == left else ~is_listed
        bound = self._bound(split.threshold)
        return self.operand <= bound if left else self.operand > bound

    def _representable(self, categories: Sequence[Value]) -> Sequence[Value]:
        """The categories that the column's type can represent, as values of the operand."""
        if self._kind is Kind.STRING:
            return categories
        if self._kind is Kind.FLOAT:
            return [from_python(category, Kind.FLOAT) for category in categories]
        counts = map(self._in_units, categories)
        return [int(n) for n in counts if n.denominator == 1 and -self._limit <= n < self._limit]

    def _bound(self, threshold: Value) -> pl.Expr:
        if self._kind is Kind.FLOAT:
            return pl.lit(from_python(threshold, Kind.FLOAT), pl.Float64)
        count = math.floor(self._in_units(threshold))
        if self._kind.has_clock:  # the least and greatest integers stand for the infinities
            count = min(max(count, 1 - self._limit), self._limit - 2)
        if -self._limit <= count < self._limit:
            return pl.lit(count, self._dtype)
        return pl.lit(min(max(count, -(2**127)), 2**127 - 1), pl.Int128)

    def _in_units(self, value: Value) -> Fraction:
        """The value as a count of what the column counts, such as cents or microseconds."""
        if self._kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return Fraction(int(value), 10 ** (9 - self._field.scale))
        return Fraction(value) * 10**self._field.scale if self._kind.is_number else Fraction(value)


def _results(output: Output) -> pl.Series:
    values = list(output.values.values())
    match output.kind:
        case Kind.INTEGER if not fits_int64(output):
            return pl.Series([Decimal(value) for value in values], dtype=pl.Decimal(38, 0))
        case Kind.DECIMAL:
            scale = max(-int(Decimal(value).as_tuple().exponent) for value in values)
            return pl.Series(values, dtype=pl.Decimal(38, max(scale, 0)))
        case Kind.DATE | Kind.TIME:
            return pl.Series(values).cast(pl.Date if output.kind is Kind.DATE else pl.Time)
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            zone = "UTC" if output.kind is Kind.TIMESTAMPTZ else None
            if any(has_nanoseconds(value, output.kind) for value in values):
                return pl.Series(values).cast(pl.Datetime("ns", zone))
            return pl.Series([int(value) // 1000 for value in values]).cast(pl.Datetime("us", zone))
    return pl.Series(values, dtype=pl.Float64 if output.kind is Kind.FLOAT else None)
