"""How rows become the sums of a histogram's cell, in as few aggregates as will do.

Every aggregate is paid for once for each row and feature. So, where both fit, a cell's count shares
an integer with its first sum: each row adds `addend * 2 ** row_bits + 1`. The low bits of the total
are then the count, and the high bits the sum.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.query import named, named_sums, unchanged
from sqltree.training.protocol import NodeBatch
from sqltree.training.statistics import ROWS, ClassStatistics, MeanStatistics, Statistics

_PACKED = "packed"


class CellSums(NamedTuple):
    """Three steps: what a row adds, how a cell sums that, and how the statistics are read back."""

    addends: Mapping[str, object]
    aggregates: Sequence[str]
    """Select items over the `addends`."""
    statistics: Sequence[str]
    """Select items over the `aggregates`."""
    classes: int = 1
    """If over 1, each class of a node is counted apart, and `statistics` sums over the classes."""

    def slot_count(self, batch: NodeBatch) -> int:
        """How many histograms of each feature are counted: one for each node, or node and class."""
        return len(batch.scanned) * self.classes


def choose_cell_sums(a: SqlAlgebra, statistics: Statistics) -> CellSums:
    if isinstance(statistics, ClassStatistics) and len(statistics.classes) > 2:
        return _count_classes_apart(a, statistics)
    addends = statistics.addends(a)
    row_bits = statistics.weighting.rows.bit_length()
    if addends and _packs_into_64_bits(statistics, row_bits):
        return _pack_into_64_bits(a, addends, row_bits)
    if len(addends) == 1 and a.syntax.has_wide_sums and _packs_into_128_bits(statistics, row_bits):
        return _pack_into_128_bits(a, addends, row_bits)
    return CellSums(addends, _count_and_sum(a, addends), statistics.names)


def count_rows(a: SqlAlgebra) -> CellSums:
    """For cells that hold nothing but their number of rows."""
    return CellSums({}, _count_and_sum(a, {}), [ROWS])


def _count_and_sum(a: SqlAlgebra, addends: Mapping[str, Sql]) -> list[str]:
    count = a.syntax.signed_count.format("count(*)")
    return [f"{count} AS {ROWS}", *named_sums(a, unchanged(addends))]


def _count_classes_apart(a: SqlAlgebra, statistics: ClassStatistics) -> CellSums:
    """With the class in the key, the number of aggregates does not grow with the classes."""
    weights = statistics.weight_addends(a)
    by_class = statistics.by_class(a, [a.column(name) for name in statistics.weight_names])
    totals = named_sums(a, unchanged([ROWS, *weights]) | by_class)
    return CellSums(weights, _count_and_sum(a, weights), totals, len(statistics.classes))


def _packs_into_64_bits(statistics: Statistics, row_bits: int) -> bool:
    """The first addend must be a class's 0 or 1, or a weight: not negative, and of a known size."""
    weighting = statistics.weighting
    if weighting.is_uniform:
        is_bounded = isinstance(statistics, ClassStatistics) and len(statistics.classes) == 2
    else:
        is_bounded = weighting.limbs.count == 1
    return is_bounded and 2 * row_bits + weighting.bits <= 63


def _packs_into_128_bits(statistics: Statistics, row_bits: int) -> bool:
    """Each row's packed target must still fit in 64 bits."""
    if not (isinstance(statistics, MeanStatistics) and statistics.weighting.is_uniform):
        return False
    return statistics.bits + row_bits < 63


def _pack_into_64_bits(a: SqlAlgebra, addends: Mapping[str, Sql], row_bits: int) -> CellSums:
    first, *others = addends
    packed = {_PACKED: _pack(a, addends[first], row_bits)}
    packed |= {name: addends[name] for name in others}
    total = a.shift_right(a.column(_PACKED), row_bits)
    unpacked = named({ROWS: _unpack_count(a, row_bits), first: total})
    return CellSums(packed, named_sums(a, unchanged(packed)), [*unpacked, *others])


def _pack_into_128_bits(a: SqlAlgebra, addends: Mapping[str, Sql], row_bits: int) -> CellSums:
    [(name, addend)] = addends.items()
    # A wide negative number cannot be shifted, so the sum is first raised by more than its size.
    offset = 2**62
    raised = a.column(_PACKED) + a.constant(offset << row_bits)
    total = a.shift_right(raised, row_bits) - a.constant(offset)
    unpacked = named({ROWS: a.whole(_unpack_count(a, row_bits)), name: a.whole(total)})
    packed = {_PACKED: _pack(a, addend, row_bits)}
    return CellSums(packed, [f"sum({_PACKED}) AS {_PACKED}"], unpacked)


def _pack(a: SqlAlgebra, addend: Sql, row_bits: int) -> Sql:
    return a.whole(addend) * a.constant(2**row_bits) + a.constant(1)


def _unpack_count(a: SqlAlgebra, row_bits: int) -> Sql:
    return a.bit_and(a.column(_PACKED), a.constant(2**row_bits - 1))
