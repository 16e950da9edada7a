"""Defines which rows count in an evaluation, and the sums that an engine takes over them."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Key, T
from sqltree.model.columns import Field
from sqltree.parameters.settings import MAX_CLASSES
from sqltree.training.keys import TARGET, WEIGHT, as_double
from sqltree.training.protocol import Summary
from sqltree.training.row_checks import check_rows, target_phrase

Floats: TypeAlias = NDArray[np.float64]

STATUS, GROUP, LEAF, LABEL = "status", "grp", "leaf", "label"
MAX_LABELS = 2 * MAX_CLASSES
EPSILON = sys.float_info.epsilon
"""The log loss keeps probabilities this far from 0 and 1."""


class RowStatus(IntEnum):
    """Whether a row counts. Reasons to skip it are negative, so a column can also hold folds."""

    COUNTED = 0
    BAD_WEIGHT = -1
    ZERO_WEIGHT = -2
    NO_TARGET = -3
    NO_TIME = -4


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


@dataclass(frozen=True)
class Labels:
    """The columns that hold the true values and the weights of the rows to evaluate."""

    target: Field
    weight: Field | None
    target_is_named: bool
    """False if the caller gave an array, in which a missing value is an error."""

    @property
    def fields(self) -> dict[str, Field]:
        """The source's column behind each key column."""
        return {TARGET: self.target} | ({WEIGHT: self.weight} if self.weight else {})

    @property
    def subject(self) -> str:
        return target_phrase(self.target.name, is_named=self.target_is_named)

    def terms(self, a: Algebra[T]) -> dict[str, T]:
        """A row's `STATUS`, and its weight as a double."""
        weight = as_double(a, a.column(WEIGHT), self.weight) if self.weight else a.constant(1.0)
        return {STATUS: self.status(a, a.constant(int(RowStatus.COUNTED))), "weight": weight}

    def status(self, a: Algebra[T], if_counted: T) -> T:
        """A row's `RowStatus`, with `if_counted` in place of COUNTED."""

        def unless(condition: T, status: RowStatus, term: T) -> T:
            return a.where(condition, term, a.constant(int(status)))

        term = unless(a.is_present(a.column(TARGET)), RowStatus.NO_TARGET, if_counted)
        if self.weight is None:
            return term
        weight, zero = as_double(a, a.column(WEIGHT), self.weight), a.constant(0.0)
        is_valid = (weight >= zero) & (weight < a.constant(math.inf))
        term = unless(weight > zero, RowStatus.ZERO_WEIGHT, term)
        return unless(is_valid, RowStatus.BAD_WEIGHT, term)

    def check_rows(self, rows: Mapping[int, int]) -> None:
        """Refuse or warn of skipped rows as a fit does. `rows` counts each status or fold."""
        total = sum(rows.values())
        positive = total - rows.get(RowStatus.ZERO_WEIGHT, 0)
        kept = positive - rows.get(RowStatus.NO_TARGET, 0)
        summary = Summary(total, positive, kept, rows.get(RowStatus.BAD_WEIGHT, 0))
        check_rows(summary, self.subject, target_is_named=self.target_is_named)
        if timeless := rows.get(RowStatus.NO_TIME):
            raise InputError(
                f"time is missing in {timeless:,} of {total:,} rows, which are neither early nor "
                "late; fill it in, or leave those rows out"
            )


def is_counted(a: Algebra[T]) -> T:
    return a.column(STATUS) == a.constant(int(RowStatus.COUNTED))
