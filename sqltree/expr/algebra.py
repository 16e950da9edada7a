"""Formulas that are written once and run everywhere.

A formula is a plain function that takes an `Algebra` and combines its terms. Given the SQL algebra
it returns SQL, given the Polars one an expression, given NumPy's an array, and given `EXACT` a
fraction. Apart from `ln`, IEEE 754 defines every operation here to the last bit, so a formula
without it gives the same bits on every engine.

By convention the algebra is called `a`. A *real* is a double, and a *whole* is an integer. A
*whole double* has no fraction, and may be too large for an integer.
"""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol, Self, TypeAlias, TypeVar

if TYPE_CHECKING:  # `sqltree --help` imports this module, and should not wait for NumPy
    import numpy as np
    from numpy.typing import NDArray


class Number(Protocol):
    """Anything with Python's arithmetic: a fraction, an array or an engine's expression."""

    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __abs__(self) -> Self: ...


class Term(Number, Protocol):
    """An expression over the rows of a table. Comparing two gives another term, not a bool."""

    def __eq__(self, other: Self, /) -> Self: ...  # type: ignore[override]
    def __lt__(self, other: Self, /) -> Self: ...
    def __le__(self, other: Self, /) -> Self: ...
    def __gt__(self, other: Self, /) -> Self: ...
    def __ge__(self, other: Self, /) -> Self: ...
    def __and__(self, other: Self, /) -> Self: ...
    def __or__(self, other: Self, /) -> Self: ...


N = TypeVar("N", bound=Number)
T = TypeVar("T", bound=Term)

Key: TypeAlias = int | float | str
"""A column's value in the form that sorts alike in every engine. A date is its days, for one."""

Layer: TypeAlias = Mapping[str, T]
"""Columns to add to a table, or to replace in it. Its terms see the layers before it."""

Exact: TypeAlias = Fraction | float
"""A fraction, which becomes a float once a logarithm has been taken."""


class Arithmetic(Protocol[N]):
    """The operations that a split criterion needs."""

    def constant(self, value: Key) -> N:
        """A Python float is a double, and dividing by it is true division."""

    def real(self, whole: N, *, wide: bool = False) -> N:
        """The nearest double to an integer, which has over 64 bits only if `wide`."""

    def times_ln(self, factor: N, argument: N) -> N:
        """`factor * ln(argument)`, or zero where `factor` is zero."""


class Algebra(Arithmetic[T], Protocol[T]):
    """The operations that a formula over the rows of a table needs."""

    def column(self, name: str) -> T: ...

    def floor(self, real: T) -> T:
        """A double of any size, rounded down to a whole double."""

    def sqrt(self, real: T) -> T: ...

    def whole(self, term: T) -> T:
        """A whole double or a small integer, as a 64-bit integer."""

    def remainder(self, whole: T, modulus: int) -> T:
        """A 64-bit integer. Engines disagree on its sign if `whole` is negative."""

    def is_present(self, term: T) -> T:
        """The condition that the term is not NULL."""

    def where(self, condition: T, then: T, otherwise: T) -> T:
        """A condition that is NULL gives `otherwise`."""

    def one_if(self, condition: T) -> T:
        """The condition as the small integer 1 or 0, or NULL if it is NULL."""

    def or_else(self, term: T, if_null: T) -> T: ...

    def look_up(self, table: "Sequence[int | float] | NDArray[np.integer]", index: T) -> T:
        """`table[index]`. A NumPy array is taken to hold codes, and gives a narrow integer."""


class Branching(Protocol[T]):
    """The part of an algebra that chooses between terms."""

    def constant(self, value: Key) -> T: ...

    def where(self, condition: T, then: T, otherwise: T) -> T: ...


class Formula(Protocol):
    """One value for each row, in any algebra."""

    def __call__(self, a: Algebra[T], /) -> T: ...


class Layers(Protocol):
    """A formula in several steps, so that a value that is used twice is written once."""

    def __call__(self, a: Algebra[T], /) -> Iterable[Layer[T]]: ...


@dataclass(frozen=True)
class Repeated:
    """`Layers` that are used again and again, so that it pays an engine to compile them once."""

    key: tuple[object, ...]
    """On one table, layers with equal keys must give the same formulas."""
    layers: Layers = field(compare=False)

    def __call__(self, a: Algebra[T], /) -> Iterable[Layer[T]]:
        return self.layers(a)


class _ExactArithmetic:
    def constant(self, value: Key) -> Exact:
        return Fraction(value)

    def real(self, whole: Exact, *, wide: bool = False) -> Exact:
        return Fraction(whole)

    def times_ln(self, factor: Exact, argument: Exact) -> Exact:
        return factor * math.log(argument) if factor else 0.0


class _IntegerArithmetic(_ExactArithmetic):
    def constant(self, value: Key) -> int:
        return int(value)

    def real(self, whole: Exact, *, wide: bool = False) -> Exact:
        return whole


EXACT: Arithmetic[Exact] = _ExactArithmetic()
INTEGERS: Arithmetic[Exact] = _IntegerArithmetic()
"""As exact as fractions, and far quicker, for a formula that has only whole numbers in it."""


def absolute(number: N) -> N:
    """`abs`, whose own signature would lose the type of its argument."""
    return number.__abs__()


def total(terms: Sequence[N]) -> N:
    """The sum, added in pairs because engines limit how deep an expression may be."""
    while len(terms) > 1:
        paired = list(map(operator.add, terms[::2], terms[1::2]))
        terms = [*paired, *terms[2 * len(paired) :]]  # an odd one out goes on too
    return terms[0]


def step(a: Algebra[T], term: T, edges: Sequence[Key], values: Sequence[Key]) -> T:
    """A step function: `values[i]`, where `i` of the sorted `edges` are at or below `term`."""
    return choose_by(a, term, edges, [a.constant(value) for value in values])


def choose_by(a: Branching[T], term: T, edges: Sequence[Key], values: Sequence[T]) -> T:
    """A `step` whose values are terms, found by binary search. NULL gives the last."""
    if not edges:
        return values[0]
    middle = len(edges) // 2
    return a.where(
        term < a.constant(edges[middle]),
        choose_by(a, term, edges[:middle], values[: middle + 1]),
        choose_by(a, term, edges[middle + 1 :], values[middle + 1 :]),
    )


def interpolate(a: Branching[T], term: T, xs: Sequence[float], ys: Sequence[float]) -> T:
    """NumPy's `interp`, with its very arithmetic."""
    pieces = [a.constant(ys[0])]
    for (x0, x1), (y0, y1) in zip(pairwise(xs), pairwise(ys), strict=True):
        rise = a.constant((y1 - y0) / (x1 - x0)) * (term - a.constant(x0))
        pieces.append(a.constant(y0) if y0 == y1 else rise + a.constant(y0))
    return choose_by(a, term, xs, [*pieces, a.constant(ys[-1])])


def at_most(a: Algebra[T], real: T, bound: float) -> T:
    return a.where(real < a.constant(bound), real, a.constant(bound))


def nearest(a: Algebra[T], real: T) -> T:
    """The nearest whole double. Engines' own `round` functions disagree about halves."""
    return a.floor(real + a.constant(0.5))


def scaled(a: Arithmetic[N], real: N, exponent: int) -> N:
    """`real * 2 ** exponent`, which is exact."""
    return real * a.constant(2.0**exponent) if exponent else real
