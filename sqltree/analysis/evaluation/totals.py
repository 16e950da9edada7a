"""Defines which rows count in an evaluation, and the sums that an engine takes over them."""

import sys
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.expr.algebra import Key
from sqltree.parameters.limits import MAX_CLASSES

Floats: TypeAlias = NDArray[np.float64]

GROUP, LEAF, LABEL = "grp", "leaf", "label"
MAX_LABELS = 2 * MAX_CLASSES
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
    exact: float = 0.0
    """Of a quantile: the weight of the targets at most the prediction, and equal to it."""
    bad_targets: float = 0.0
    bad_exposures: float = 0.0
    """These two count the rows that a deviance cannot take, without their weights."""
    min_target: float = 0.0
    max_target: float = 0.0
    deviations: float = 0.0
    squared_deviations: float = 0.0
    """Deviations are the target less a constant that is near its mean."""
