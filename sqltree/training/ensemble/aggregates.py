"""Adapts boosting's defaults to a table whose rows each stand for many, as after a GROUP BY.

Those defaults count rows. On 30 rows with a count of thousands each, they would allow no split.
"""

import math
from dataclasses import dataclass, replace

from sqltree.training.binning.codings import Categories, Coding
from sqltree.training.ensemble.boosted_rows import BoostedRows

# Where each row stands for one: the fewest in a leaf, without shrinkage and with it.
_LEAF_ROWS, _SHRUNK_LEAF_ROWS = 20, 5
_SHRINKAGE_ROWS = 200
_SMALL_TABLE = 400  # on more rows, the rules that count them leave room for 20 leaves


@dataclass(frozen=True)
class Aggregation:
    """How much each training row stands for."""

    rows: int
    size: float
    """A typical row's sample weight, times any exposure."""
    copies: float
    """A typical row's sample weight if all are whole numbers, as counts are, and otherwise 1."""

    def leaf_rows(self, *, is_shrunk: bool) -> int:
        """The value of `min_samples_leaf="auto"`."""
        wanted = _SHRUNK_LEAF_ROWS if is_shrunk else _LEAF_ROWS
        fewest = min(self.rows, _SMALL_TABLE) * wanted // _SMALL_TABLE
        # Rounded first, so that the last bit of a size of 1 does not add a row.
        return max(math.ceil(round(wanted / self.size, 6)), fewest, 1)

    @property
    def shrinkage_rows(self) -> float:
        """By how many rows `l2_regularization="auto"` shrinks the steps."""
        size = max(round(self.size, 6), 1.0) if self.rows < _SMALL_TABLE else 1.0
        return _SHRINKAGE_ROWS / size

    @property
    def category_copies(self) -> float:
        """How many rows one counts as when categories are pooled, smoothed and penalised.

        A large table's whole weights may be amounts, and it would then memorise rare categories.
        """
        return self.copies if self.rows < _SMALL_TABLE else 1.0

    def adapt(self, coding: Coding) -> Coding:
        """The coding with its numbers of rows turned into numbers of these larger rows."""
        if not isinstance(coding, Categories):
            return coding
        copies = self.category_copies
        return replace(
            coding,
            min_rows=math.ceil(coding.min_rows / copies),
            smoothing=coding.smoothing / copies,
        )


def measure_aggregation(rows: BoostedRows, typical_weight: float) -> Aggregation:
    """`typical_weight` includes any class weights, which do not make a row stand for more."""
    weight = typical_weight / rows.mean_class_weight()
    copies = max(weight, 1.0) if rows.statistics.weighting.are_counts else 1.0
    return Aggregation(rows.count, max(weight * rows.mean_exposure, copies), copies)
