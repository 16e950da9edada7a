"""The chance that a weighted sample takes a row, which grows with the row's gradient.

Rows are put in *strata* by the size of their gradients, on a nearly logarithmic scale. One pass
counts the strata, and each then gets its *repeats*: how many of the table's rows a sampled row
stands for. Its chance is the inverse, so that every weighted sum over the sample is unbiased.
"""

import math
from collections.abc import Iterator, Mapping

from sqltree.expr.algebra import Algebra, Layer, T, at_most, scaled, total
from sqltree.training.objectives.base import Objective, gradient_name
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows
from sqltree.training.statistics import UNITS
from sqltree.training.weighting import Weighting

STRATUM = "stratum"
"""The column of a row's stratum, which is -1 if the row is held out."""
REPEAT_BITS = 2
"""Repeats are counted in units of `2 ** -REPEAT_BITS`, so that weights stay whole numbers."""

_STRATA = 256
_SQUARE_ROOTS = 5  # of a size's square, in place of a logarithm, in which engines differ
_HESSIAN_WEIGHT = 0.1  # a leaf's step needs its hessians too, but less than its gradients
_LEAST_SIZE = 0.3  # times the mean. A row that fits well now may not once a few trees are added
_BISECTIONS = 60


def assign_strata(
    a: Algebra[T], objective: Objective, weighting: Weighting, is_training: T | None
) -> Iterator[Layer[T]]:
    """Layers that follow the objective's, and compute `STRATUM`."""
    squares = []
    for gradient in map(a.column, map(gradient_name, range(objective.scores))):
        squares.append(_square(a, gradient, objective.bits))
        hessian = objective.hessian(a, gradient)
        if hessian is not None:
            squares.append(_square(a, hessian, objective.bits) * a.constant(_HESSIAN_WEIGHT))
    root = total(squares) / a.constant(float(len(squares)))  # about 1 at most
    if not weighting.is_uniform:
        root = root * _square(a, a.column(UNITS), weighting.bits)
    for _ in range(_SQUARE_ROOTS):
        root = a.sqrt(root)
    yield {STRATUM: a.floor(root * a.constant(float(_STRATA)))}
    stratum = a.whole(at_most(a, a.column(STRATUM), _STRATA - 1.0))
    yield {
        STRATUM: stratum if is_training is None else a.where(is_training, stratum, a.constant(-1))
    }


def count_strata(staged: StagedRows) -> dict[int, int]:
    """The training rows of each stratum that has any."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: a.column(STRATUM), ROW_VALUE: a.constant(0.0), "counted": a.constant(1)}

    found = staged.summarize_groups(layers, _STRATA)
    return dict(zip(found.groups.tolist(), found.sums[0].tolist(), strict=True))


def choose_repeats(rows: Mapping[int, int], wanted: int) -> tuple[float, ...]:
    """The repeats of each stratum from -1 on, in their units, for about `wanted` training rows.

    A chance in proportion to the size gives sums the least variance. Rows from some size on are
    certain to be taken, as held-out rows are, and that size is found by bisection.
    """
    sizes = {stratum: _typical_size(stratum) for stratum in rows}
    mean = math.fsum(rows[stratum] * size for stratum, size in sizes.items()) / sum(rows.values())
    least = _LEAST_SIZE * mean
    sizes = {stratum: math.sqrt(size * size + least * least) for stratum, size in sizes.items()}
    once = 2**REPEAT_BITS

    def find_repeats(certain: float) -> dict[int, int]:
        return {stratum: max(round(once * certain / size), once) for stratum, size in sizes.items()}

    low, high = 0.0, 4 * mean * sum(rows.values()) / wanted
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        taken = (rows[stratum] * once / each for stratum, each in find_repeats(middle).items())
        if math.fsum(taken) > wanted:
            low = middle
        else:
            high = middle
    repeats = find_repeats(high)
    return tuple(float(repeats.get(stratum, once)) for stratum in range(-1, _STRATA))


def _square(a: Algebra[T], whole: T, bits: int) -> T:
    """The square of a number of up to `2 ** bits`, as a share of the greatest."""
    share = scaled(a, whole, -bits)
    return share * share


def _typical_size(stratum: int) -> float:
    size = (stratum + 0.5) / _STRATA
    for _ in range(_SQUARE_ROOTS - 1):  # not `**`, whose last bit differs between platforms
        size *= size
    return size
