"""The ways to code a feature as the small integers that the staged table holds.

Code 0 is always a missing value, and the codes of present values count from 1 in their order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sqltree.expr.algebra import Key
from sqltree.model.columns import Value
from sqltree.training.binning.direct_lookup import ClampedLookup, DirectLookup

MISSING = 0

_MAX_CODES_OF_SMALL_TABLE = 100_000  # a larger hash table takes several times the memory


def code_name(feature: int) -> str:
    return f"c{feature}"


@dataclass(frozen=True)
class Ranks:
    """One code for each distinct key. The engine keeps the dictionary, which may be large."""

    last_code: int
    """Only an upper bound until the rows are staged."""
    has_missing: bool = True


@dataclass(frozen=True)
class Bins:
    """One code for each range of keys."""

    lows: tuple[int | float, ...]
    highs: tuple[int | float, ...]
    """The least and the greatest key of each bin. Bins from a sample leave no double between."""
    has_missing: bool
    """False only if it is known that no key is missing."""
    lookup: DirectLookup | ClampedLookup | None = None
    """The quickest way from a key to its code. Without one, an engine builds an `EdgeLookup`."""

    @property
    def last_code(self) -> int:
        return len(self.lows)


@dataclass(frozen=True)
class Categories:
    """One code for each of the sorted `keys`, and a last one, the pool, for all other values."""

    keys: tuple[Key, ...]
    min_rows: int
    """In a node, a category with fewer rows than this joins the pool."""
    lists_all: bool
    """Whether every value of the column is among `keys`."""
    has_repeats: bool
    """Whether any value is in more than one row."""
    smoothing: float = 0.0
    """A category's mean is as if it had so many more average rows. If any, splits are penalised."""
    has_missing: bool = True

    @property
    def last_code(self) -> int:
        return len(self.keys) + 1


@dataclass(frozen=True)
class Ordinals:
    """One code for each of the column's `keys`, which are in the order that the user declared."""

    keys: tuple[Key, ...]
    order: tuple[Value, ...]
    """Every declared value, whether or not the column holds it."""
    positions: tuple[int, ...]
    """Where each key is in `order`."""
    has_missing: bool = True

    @property
    def last_code(self) -> int:
        return max(len(self.keys), 1)


Listed: TypeAlias = Categories | Ordinals
"""A coding in which a key's code is its place in a list."""
Coding: TypeAlias = Ranks | Bins | Listed


def takes_raw_keys(coding: Coding) -> bool:
    """Whether staging may skip turning NaN into NULL, and -0.0 into 0.0."""
    is_clamped = isinstance(coding, Bins) and isinstance(coding.lookup, ClampedLookup)
    return is_clamped or not coding.has_missing


def features_at_once(codings: Sequence[Coding], hash_tables: int) -> list[range]:
    """Group the features, for an engine that has memory for so many small `hash_tables`."""
    is_small = max(coding.last_code for coding in codings) <= _MAX_CODES_OF_SMALL_TABLE
    size = hash_tables if is_small else max(1, hash_tables // 8)
    features = range(len(codings))
    return [features[start : start + size] for start in features[::size]]
