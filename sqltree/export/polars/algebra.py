"""Implements `sqltree.expr.algebra.Algebra`, so that a formula gives a Polars expression."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqltree.expr import relation
from sqltree.expr.algebra import Key, Layer, interpolate


class _Double(pl.Expr):
    """A literal that forces true division. Polars would multiply by 1/x, and so round twice."""

    def __rtruediv__(self, dividend: pl.Expr) -> pl.Expr:  # type: ignore[override]
        zeros = dividend.is_null().cast(pl.Float64)  # makes the divisor a column, not a constant
        return dividend / (zeros + self)


class PolarsAlgebra:
    """A `RowAlgebra`, and the `Doubles` of a model's link."""

    def column(self, name: str) -> pl.Expr:
        return pl.col(name)

    def constant(self, value: Key) -> pl.Expr:
        if isinstance(value, float):
            literal = _Double()
            vars(literal).update(vars(pl.lit(value, pl.Float64)))
            return literal
        return pl.lit(value, _type_holding([value]))

    def real(self, whole: pl.Expr, *, wide: bool = False) -> pl.Expr:
        return whole.cast(pl.Float64)

    def parsed(self, whole: pl.Expr, exponent: int) -> pl.Expr:
        return (whole.cast(pl.String) + f"e{exponent}").cast(pl.Float64)

    def unless_nan(self, real: pl.Expr) -> pl.Expr:
        return real.fill_nan(None)

    def times_ln(self, factor: pl.Expr, argument: pl.Expr) -> pl.Expr:
        return pl.when(factor > 0.0).then(factor * argument.log()).otherwise(0.0)

    def floor(self, real: pl.Expr) -> pl.Expr:
        return real.floor()

    def sqrt(self, real: pl.Expr) -> pl.Expr:
        return real.sqrt()

    def power(self, base: pl.Expr, exponent: float) -> pl.Expr:
        return base.pow(exponent)

    def whole(self, term: pl.Expr) -> pl.Expr:
        # Every branch of a `where` is computed for every row, so one that overflows must not raise.
        return term.cast(pl.Int64, wrap_numerical=True)

    def quotient(self, whole: pl.Expr, divisor: int) -> pl.Expr:
        return whole // divisor

    def remainder(self, whole: pl.Expr, modulus: int) -> pl.Expr:
        return self.whole(whole % modulus)

    def is_present(self, term: pl.Expr) -> pl.Expr:
        return term.is_not_null()

    def where(self, condition: pl.Expr, then: pl.Expr, otherwise: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(then).otherwise(otherwise)

    def only_if(self, condition: pl.Expr, term: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(term)

    def one_if(self, condition: pl.Expr) -> pl.Expr:
        return condition.cast(pl.UInt8)

    def or_else(self, term: pl.Expr, if_null: pl.Expr) -> pl.Expr:
        return term.fill_null(if_null)

    def look_up(
        self, table: Sequence[int | float] | NDArray[np.integer], index: pl.Expr
    ) -> pl.Expr:
        if isinstance(table, np.ndarray):
            return gather(pl.Series(table).cast(integer_holding(int(table.max()) + 2)), index)
        return gather(pl.Series(table, dtype=_type_holding(table)), index)

    def exp(self, term: pl.Expr) -> pl.Expr:
        return term.exp()

    def array(self, terms: Sequence[pl.Expr]) -> pl.Expr:
        return pl.concat_list(terms)

    def element(self, array: pl.Expr, index: pl.Expr) -> pl.Expr:
        return array.list.get(index)

    def argmax(self, terms: Sequence[pl.Expr]) -> pl.Expr:
        return self.whole(self.array(terms).list.arg_max())

    def text_words(self, text: pl.Expr) -> Sequence[pl.Expr]:
        """The length of the text in hexadecimal, and each end of that read as a decimal number."""
        digits = text.str.encode("hex")
        words = [self.whole(text.str.len_bytes()) * 2]
        for end in (digits.str.head(relation.END_DIGITS), digits.str.tail(relation.END_DIGITS)):
            decimal = end.str.replace_many(list(relation.HEX_LETTERS), list(relation.LETTER_DIGITS))
            words.append(("0" + decimal).cast(pl.Int64))  # the zero is for an empty text
        return words

    def greatest(self, terms: Sequence[pl.Expr]) -> pl.Expr:
        return pl.max_horizontal(terms)

    def clamp(self, term: pl.Expr, bound: float) -> pl.Expr:
        return term.clip(-bound, bound)

    def unless_negative(self, term: pl.Expr) -> pl.Expr:
        return pl.when((term >= 0) & term.is_not_nan()).then(term)

    def interpolate(self, term: pl.Expr, xs: Sequence[float], ys: Sequence[float]) -> pl.Expr:
        return interpolate(self, term, xs, ys)


POLARS = PolarsAlgebra()


def layered(rows: pl.LazyFrame, layers: Iterable[Layer[pl.Expr]]) -> pl.LazyFrame:
    for layer in layers:
        rows = rows.with_columns(**layer)
    return rows


def gather(table: pl.Series | NDArray[Any], index: pl.Expr) -> pl.Expr:
    """`table[index]` for each row. It streams, and costs a fraction of a join."""
    return pl.lit(pl.Series(table)).gather(index)


def integer_holding(greatest: int) -> type[pl.DataType]:
    """The narrowest type for codes up to `greatest`. It wraps around: widen it for arithmetic."""
    if greatest < 2**16:
        return pl.UInt8 if greatest < 2**8 else pl.UInt16
    return pl.UInt32 if greatest < 2**32 else pl.Int64


def _type_holding(keys: Sequence[Key]) -> type[pl.DataType]:
    if isinstance(keys[0], int):
        return pl.Int64 if all(-(2**63) <= int(key) < 2**63 for key in keys) else pl.Int128
    return pl.Float64 if isinstance(keys[0], float) else pl.String
