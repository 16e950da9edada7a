"""The columns that a model is judged against, and what an engine sums from them.

An engine groups the rows by standing, leaf and label, and returns one `Tally` for each group.
Every metric follows from those, for the tree and for each tree that pruning could leave of it.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from sqltree.model.columns import Field
from sqltree.model.model import Model
from sqltree.training.algebra import Algebra, Key, Term
from sqltree.training.backend import Summary
from sqltree.training.keys import TARGET, WEIGHT, as_double
from sqltree.training.row_checks import check_rows
from sqltree.training.settings import MOST_CLASSES

LEAF = "leaf"
GROUPS = ("standing", LEAF, "label")
MOST_LABELS = 2 * MOST_CLASSES


class Standing(IntEnum):
    """Whether a row counts. The reasons why not are negative, to share a column with folds."""

    COUNTED = 0
    BAD_WEIGHT = -1
    ZERO_WEIGHT = -2
    NO_TARGET = -3


class Tally(NamedTuple):
    standing: int
    leaf: int
    label: Key | None
    """The same throughout a regression, which alone has the fields after `weight`."""
    rows: int
    weight: float
    residuals: float = 0.0
    absolutes: float = 0.0
    squares: float = 0.0
    lowest: float = 0.0
    highest: float = 0.0
    """The last two are of the target."""


@dataclass(frozen=True)
class Truth:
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
        return f"target {self.target.name!r}" if self.target_is_named else "the target y"

    def columns_after(self, others: Iterable[str]) -> list[str]:
        """The names of other columns and then of these, each once."""
        return list(dict.fromkeys([*others, *(field.name for field in self.fields.values())]))

    def standing(self, a: Algebra, if_counted: Term) -> Term:
        def unless(condition: Term, standing: Standing, term: Term) -> Term:
            return a.where(condition, term, a.constant(int(standing)))

        term = unless(a.is_present(a.column(TARGET)), Standing.NO_TARGET, if_counted)
        if self.weight is None:
            return term
        weight, zero = as_double(a, WEIGHT, self.weight), a.constant(0.0)
        is_valid = (weight >= zero) & (weight < a.constant(math.inf))
        term = unless(weight > zero, Standing.ZERO_WEIGHT, term)
        return unless(is_valid, Standing.BAD_WEIGHT, term)

    def check_rows(self, rows: Mapping[int, int]) -> None:
        """Treat the rows that do not count as a fit would. `rows` is by standing or fold."""
        total = sum(rows.values())
        positive = total - rows.get(Standing.ZERO_WEIGHT, 0)
        kept = positive - rows.get(Standing.NO_TARGET, 0)
        summary = Summary(total, positive, kept, rows.get(Standing.BAD_WEIGHT, 0))
        check_rows(summary, self.subject, target_is_named=self.target_is_named)


def row_terms(a: Algebra, model: Model, truth: Truth) -> dict[str, Term]:
    """What `totals` are taken of, from the key columns and `LEAF`."""
    terms = {
        "standing": truth.standing(a, a.constant(int(Standing.COUNTED))),
        LEAF: a.column(LEAF),
        "label": a.column(TARGET) if model.is_classifier else a.constant(0),
        "weight": as_double(a, WEIGHT, truth.weight) if truth.weight else a.constant(1.0),
    }
    if model.is_classifier:
        return terms
    (tree,) = model.trees
    target = as_double(a, TARGET, truth.target)
    # Residuals are small where targets are 1e9 plus noise, so their squares keep their digits.
    prediction = a.look_up(tuple(node.value[0] for node in tree.nodes), a.column(LEAF))
    return terms | {"target": target, "residual": target - prediction}


def totals(a: Algebra, model: Model) -> dict[str, tuple[str, Term]]:
    """The fields of a `Tally` after `rows`: each one's aggregate function and its argument."""
    weight, residual, target = map(a.column, ("weight", "residual", "target"))
    if model.is_classifier:
        return {"total": ("sum", weight)}
    return {
        "total": ("sum", weight),
        "residuals": ("sum", weight * residual),
        "absolutes": ("sum", weight * abs(residual)),
        "squares": ("sum", weight * residual * residual),
        "lowest": ("min", target),
        "highest": ("max", target),
    }


def most_tallies(model: Model) -> int:
    """So many groups prove that there are too many labels, so an engine need return no more."""
    (tree,) = model.trees
    return len(Standing) * len(tree.leaves) * (MOST_LABELS + 1) + 1
