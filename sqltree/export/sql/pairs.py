"""A split on the sum or difference of two columns, as a SQL condition."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

from sqltree.export.sql.conditions import Conditions, ScoredColumn
from sqltree.model.columns import DOUBLE_DIGITS, Kind, Pair
from sqltree.model.tree import Split, ThresholdSplit
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import literal

_HUGE = 1e290  # a smaller number is lost in rounding when it is added to the largest double


class PairConditions:
    """Writes the conditions on one pair.

    Where an overflow is an error and not an infinity, rows in which both sides are huge compare
    halves instead. Halving such numbers is exact, so those rows too go the way they do elsewhere.
    """

    def __init__(
        self, pair: Pair, sides: Sequence[tuple[Kind, ScoredColumn]], dialect: Dialect
    ) -> None:
        """Each of the `sides` is a column, with the kind that it had in training."""
        left, right = (as_double(*side, dialect) for side in sides)
        # If either side has no values, neither has the pair.
        untyped = next((column.field for _, column in sides if column.is_untyped), None)

        def conditions_on(sql: str) -> Conditions:
            return Conditions(Kind.FLOAT, ScoredColumn(f"({sql})", untyped), dialect)

        self._whole = conditions_on(f"{left} {pair.operator} {right}")
        self._halves = conditions_on(f"{left} / 2 {pair.operator} {right} / 2")
        self._is_safe = f"least(abs({left}), abs({right})) < {literal(_HUGE, Kind.FLOAT, dialect)}"
        are_floats = all(column.kind(trained) is Kind.FLOAT for trained, column in sides)
        self._may_raise = dialect.overflow_raises and are_floats

    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        """As `Conditions.goes`."""
        whole = self._whole.goes(split, left=left, may_be_missing=may_be_missing)
        if not self._may_raise:
            return whole
        halves = self._halves.goes(
            _halve_threshold(split), left=left, may_be_missing=may_be_missing
        )
        return f"CASE WHEN {self._is_safe} THEN {whole} ELSE {halves} END"


def as_double(trained: Kind, column: ScoredColumn, dialect: Dialect) -> str:
    """The nearest double. Without it, an engine would add in the columns' own types."""
    is_long = column.field.digits > DOUBLE_DIGITS if column.field else trained is Kind.DECIMAL
    template = dialect.long_to_double if is_long and dialect.long_to_double else dialect.to_double
    names = dialect.type_names
    return template.format(column.sql, double=names[Kind.FLOAT], text=names[Kind.STRING])


def _halve_threshold(split: Split) -> Split:
    """The same split, for half of a sum of two huge numbers."""
    if not isinstance(split, ThresholdSplit):
        return split
    threshold = float(split.threshold)
    if threshold == -math.inf:  # a sum that overflows is equal to it
        return replace(split, threshold=math.nextafter(-sys.float_info.max / 2, -math.inf))
    # Such a sum is zero or far from it, and halving a tiny threshold could round it to zero.
    return replace(split, threshold=threshold / 2) if abs(threshold) > 1 else split
