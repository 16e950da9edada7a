"""Which rows count, alike in a fit, an evaluation and a division into folds.

A row counts if it has a target and a weight above zero. The others are skipped or refused.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from sqltree.errors import InputError, warn
from sqltree.expr.algebra import Algebra, T
from sqltree.model.columns import Field
from sqltree.training.keys import TARGET, WEIGHT, as_double

STATUS = "status"
"""The column that holds each row's `RowStatus`."""


class RowStatus(IntEnum):
    """Whether a row counts. Reasons to skip it are negative, so a column can also hold folds."""

    COUNTED = 0
    BAD_WEIGHT = -1
    ZERO_WEIGHT = -2
    NO_TARGET = -3
    NO_TIME = -4


class Summary(NamedTuple):
    """A first look at the target and the weights. Without a weight column, each row weighs 1."""

    rows: int
    positive: int
    """Rows whose weight is above zero."""
    kept: int
    """Rows with a positive weight and a target. The last three fields describe only these."""
    bad_weights: int = 0
    """Rows whose weight is missing, negative or infinite."""
    fractional_weights: int = 0
    lightest: float = 1.0
    heaviest: float = 1.0


def requirements(a: Algebra[T], weight: Field | None) -> dict[RowStatus, T]:
    """The conditions that a row must meet to count, by the status of a row that fails each."""
    conditions = {RowStatus.NO_TARGET: a.is_present(a.column(TARGET))}
    if weight:
        conditions[RowStatus.ZERO_WEIGHT] = as_double(a, a.column(WEIGHT), weight) > a.constant(0.0)
    return conditions


def is_counted(a: Algebra[T]) -> T:
    return a.column(STATUS) == a.constant(int(RowStatus.COUNTED))


@dataclass(frozen=True)
class Labels:
    """The columns that hold the true values and the weights of some rows."""

    target: Field
    weight: Field | None
    target_is_named: bool
    """False if the caller gave an array, in which a missing value is an error."""

    @property
    def fields(self) -> dict[str, Field]:
        """The source's column behind each key column."""
        if self.weight is None:
            return {TARGET: self.target}
        return {TARGET: self.target, WEIGHT: self.weight}

    @property
    def subject(self) -> str:
        return target_phrase(self.target.name, is_named=self.target_is_named)

    def row_weight(self, a: Algebra[T]) -> T:
        """A row's weight as a double."""
        return as_double(a, a.column(WEIGHT), self.weight) if self.weight else a.constant(1.0)

    def status(self, a: Algebra[T], further: Mapping[RowStatus, T] | None = None) -> T:
        """A row's `RowStatus`. `further` holds more conditions, in the form of `requirements`."""
        conditions = {**(further or {}), **requirements(a, self.weight)}
        if self.weight:
            weight = self.row_weight(a)
            is_valid = (weight >= a.constant(0.0)) & (weight < a.constant(math.inf))
            conditions[RowStatus.BAD_WEIGHT] = is_valid
        # A row that fails several conditions gets the status of the last.
        status = a.constant(int(RowStatus.COUNTED))
        for if_failed, condition in conditions.items():
            status = a.where(condition, status, a.constant(int(if_failed)))
        return status

    def check_rows(self, rows: Mapping[int, int]) -> None:
        """Refuse or warn of skipped rows. `rows` counts each status or fold."""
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


def target_phrase(name: str, *, is_named: bool) -> str:
    """How a message refers to the target, which is either a named column or an array."""
    return f"target {name!r}" if is_named else "the target y"


def check_rows(summary: Summary, target: str, *, target_is_named: bool) -> None:
    """`target` is the `target_phrase`. A missing target is skipped only in a named column."""
    if not summary.rows:
        raise InputError("the data has no rows")
    if summary.bad_weights:
        raise InputError(
            f"sample_weight is negative, missing or infinite in {summary.bad_weights:,} of "
            f"{summary.rows:,} rows; weights must be finite numbers of zero or more"
        )
    if not summary.positive:
        raise InputError("sample_weight is zero in every row; at least one must be positive")
    if not summary.kept:
        raise InputError(f"{target} is missing in every row")
    if skipped := summary.positive - summary.kept:
        counted = f"{target} is missing (NULL or NaN) in {skipped:,} of {summary.rows:,} rows"
        if not target_is_named:
            raise InputError(f"{counted}; drop them, or name a target column to have them skipped")
        warn(f"{counted}, which are skipped")
