"""How the training rows were spread over each column that a model uses, for monitoring."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from sqltree.model.columns import Value


@dataclass(frozen=True)
class Bands:
    """An ordered column. A date is in days and a clock in seconds, counted as its key is."""

    missing: int
    edges: tuple[float, ...]
    """The greatest value of each band but the highest, which has no end."""
    rows: tuple[int, ...]
    """In each band."""
    lowest: float
    highest: float

    @property
    def present(self) -> int:
        return sum(self.rows)


@dataclass(frozen=True)
class Shares:
    """A categorical column."""

    missing: int
    rows: Mapping[Value, int] = field(default_factory=dict)
    """Of each category that is listed, in the categories' order."""
    unlisted: int = 0
    """The rows of all the others, which are rare or too many."""

    @property
    def present(self) -> int:
        return sum(self.rows.values()) + self.unlisted


ColumnProfile: TypeAlias = Bands | Shares
Profile: TypeAlias = Mapping[int, ColumnProfile]
"""By the column's index among the features."""


def widen(later: ColumnProfile, earlier: ColumnProfile | None) -> ColumnProfile:
    """The later rows' profile, to which no value of the earlier rows is strange."""
    match later, earlier:
        case Bands() as new, Bands() as old:
            lowest, highest = min(new.lowest, old.lowest), max(new.highest, old.highest)
            return replace(new, lowest=lowest, highest=highest)
        case Shares() as new, Shares() as old:
            rows = {**dict.fromkeys(old.rows, 0), **new.rows}
            return replace(new, rows=dict(sorted(rows.items())))
    return later
