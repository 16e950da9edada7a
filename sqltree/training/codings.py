"""How each feature becomes the small integer that the staged table holds.

Code 0 is always a missing value, and the codes of present values count from 1 in their order.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from sqltree.training.algebra import Key
from sqltree.training.grid import Grid

MISSING = 0


def code_name(feature: int) -> str:
    return f"c{feature}"


@dataclass(frozen=True)
class Ranks:
    """One code for each distinct key. The engine keeps the dictionary, which may be large."""

    last_code: int
    """An upper bound."""
    has_missing: bool = True


@dataclass(frozen=True)
class Bins:
    """One code for each run of a grid's cells."""

    grid: Grid
    places: tuple[NDArray[Any], ...]
    codes: NDArray[Any]
    """The code of the cell at each of `places`."""
    lows: tuple[Key, ...]
    highs: tuple[Key, ...]
    """The least and the greatest key of each bin."""
    has_missing: bool

    @property
    def last_code(self) -> int:
        return len(self.lows)


@dataclass(frozen=True)
class Categories:
    """One code for each of the sorted `keys`, and a last one, the pool, for all other values."""

    keys: tuple[Key, ...]
    fewest_rows: int
    """In a node, a category with fewer rows than this joins the pool."""
    has_missing: bool = True

    @property
    def last_code(self) -> int:
        return len(self.keys) + 1


Coding: TypeAlias = Ranks | Bins | Categories
