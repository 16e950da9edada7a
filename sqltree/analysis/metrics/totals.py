"""The sums that an engine takes over the rows of an evaluation."""

import sys
from typing import NamedTuple

from sqltree.expr.algebra import Key

GROUP_KEY, LEAF, LABEL = "grp", "leaf", "label"
"""The columns that the rows are summed by. `GROUP_KEY` is the value of `by`, or else 0."""

EPSILON = sys.float_info.epsilon
"""The log loss keeps probabilities this far from 0 and 1."""


class LeafTotals(NamedTuple):
    """Weighted sums over the rows that have one leaf and one label."""

    leaf: int
    """For an ensemble, the predicted class's index, or 0 in a regression."""
    label: Key
    """The true label. It is 0 in a regression, which alone uses the fields after `losses`."""
    rows: int
    weight: float
    losses: float = 0.0
    """An ensemble's log loss, or a regression's own loss."""
    residuals: float = 0.0
    absolute_errors: float = 0.0
    squares: float = 0.0
    covered: float = 0.0
    """For a quantile, the weight of the targets that are at most the prediction."""
    exact: float = 0.0
    """For a quantile, the weight of the targets that equal the prediction."""
    bad_targets: float = 0.0
    bad_exposures: float = 0.0
    """These two count the rows that a deviance cannot take, without their weights."""
    min_target: float = 0.0
    max_target: float = 0.0
    deviations: float = 0.0
    squared_deviations: float = 0.0
    """Deviations are the target less a constant that is near its mean."""
