"""The exponential and the logarithm, from operations that give the same bits on every engine.

Engines' own `exp` and `ln` differ in the last bit, which would now and then round a gradient the
other way. These are less accurate, by far less than a gradient needs.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from sqltree.expr.algebra import Algebra, Layer, T

# A short series is accurate only near exp(0) or ln(1). So the argument is first brought near, by
# halving it or by taking square roots, and that is undone afterwards. These say how many times.
_DECAY_HALVINGS = 6
_WIDE_HALVINGS = 12  # for an argument that may be anything a double can hold


def decays(a: Algebra[T], distances: Mapping[str, T]) -> Iterator[Layer[T]]:
    """`exp(-distance)` under each name, for distances of zero or more.

    A series gives `exp(-distance / 64)`, which is raised to the 64th power. The error is under
    1e-8, and under 0.1% of the value while that is over 1e-7.
    """
    yield {name: term * a.constant(2.0**-_DECAY_HALVINGS) for name, term in distances.items()}
    yield {name: a.constant(1.0) / _exp_series(a, a.column(name), 4) for name in distances}
    yield from _square_repeatedly(a, list(distances), _DECAY_HALVINGS)


def exponentials(a: Algebra[T], exponents: Mapping[str, T]) -> Iterator[Layer[T]]:
    """`exp(exponent)` under each name. Within ±350, the error is under 1e-7 of the value."""
    yield {name: term * a.constant(2.0**-_WIDE_HALVINGS) for name, term in exponents.items()}
    yield {name: _exp_series(a, a.column(name), 6) for name in exponents}
    yield from _square_repeatedly(a, list(exponents), _WIDE_HALVINGS)


def wide_logarithm(a: Algebra[T], term: T) -> T:
    """`ln(term)`, and something finite for zero. Within 1e±150 the error is under 1e-9.

    It is one long expression, for a value that a fit computes once and not in every round.
    """
    for _ in range(_WIDE_HALVINGS):
        term = a.sqrt(term)
    # ln(term) is 2 atanh(x), whose series is 2 (x + x³/3 + x⁵/5 + ...).
    x = (term - a.constant(1.0)) / (term + a.constant(1.0))
    series = a.constant(1 / 7)
    for coefficient in (1 / 5, 1 / 3, 1.0):
        series = series * x * x + a.constant(coefficient)
    return x * series * a.constant(2.0 ** (_WIDE_HALVINGS + 1))


def logarithm(a: Algebra[T], name: str, term: T, highest: int) -> Iterator[Layer[T]]:
    """`ln(term)` as `name`, for a term from 1 to `highest`. Up to 1,000 the error is under 3e-5.

    It is a shorter form of `wide_logarithm`, in layers, for use in every round.
    """
    roots = 1 + ((highest - 1).bit_length() - 1).bit_length()  # to come within the root of 2
    for _ in range(roots):
        term = a.sqrt(term)
    yield {name: term}
    one, x = a.constant(1.0), a.column(name)
    yield {name: (x - one) / (x + one)}
    atanh = x * (one + x * x * (a.constant(1 / 3) + x * x * a.constant(1 / 5)))
    yield {name: atanh * a.constant(2.0 ** (roots + 1))}


def greatest(a: Algebra[T], name: str, columns: Sequence[str]) -> Iterator[Layer[T]]:
    """The maximum of two or more columns as `name`, by rounds of pairwise comparisons."""
    while len(columns) > 1:
        winners = {}
        for index in range(len(columns) // 2):
            first, second = a.column(columns[2 * index]), a.column(columns[2 * index + 1])
            winner = f"{name}{index}" if index else name  # the last round has only the first
            winners[winner] = a.where(first > second, first, second)
        yield winners
        columns = [*winners, *columns[2 * len(winners) :]]  # an odd one out goes on too


def _exp_series(a: Algebra[T], x: T, order: int) -> T:
    """The Taylor series of `exp(x)` up to the power `order`, by Horner's rule."""
    series = a.constant(1 / math.factorial(order))
    for power in reversed(range(order)):
        series = series * x + a.constant(1 / math.factorial(power))
    return series


def _square_repeatedly(a: Algebra[T], names: Sequence[str], times: int) -> Iterator[Layer[T]]:
    """Square each column an even number of times, twice in each layer."""
    for _ in range(times // 2):
        squares = {name: a.column(name) * a.column(name) for name in names}
        yield {name: square * square for name, square in squares.items()}
