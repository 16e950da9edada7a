"""The plan of a fit: what the survey of the columns decided, before any row is staged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from sqltree.training.binning.codings import Categories, Coding, Ranks, code_name
from sqltree.training.criteria import Criterion
from sqltree.training.statistics import Statistics

_BYTES_BESIDE_CODES = 4 + 8 + 8  # a row's node, outcome and weight


@dataclass(frozen=True)
class Plan:
    """How each feature is coded, what is summed over rows, and how a split is scored."""

    codings: Sequence[Coding]
    statistics: Statistics
    criterion: Criterion
    directions: Sequence[int] = ()
    """Each feature's monotonic constraint: 1, -1 or 0. Empty if no feature has one."""
    added_columns: int = 0
    """How many columns an ensemble will keep beside each row's codes."""
    is_one_sample: bool = False
    """Whether an ensemble's rows are no more than a sample, which may leave their engine."""

    def with_ranks(self, counts: Mapping[int, int]) -> Self:
        """The plan with these ranked features' numbers of distinct keys, which staging counts."""
        codings = list(self.codings)
        for feature, count in counts.items():
            codings[feature] = Ranks(max(count, 1))
        return replace(self, codings=codings)

    @cached_property
    def smoothing(self) -> dict[int, float]:
        """For each feature whose categories' means are shrunk, by how many rows."""
        return {
            feature: coding.smoothing
            for feature, coding in enumerate(self.codings)
            if isinstance(coding, Categories) and coding.smoothing
        }

    @property
    def categories(self) -> int:
        """How many have a code of their own, in all the features."""
        return sum(len(coding.keys) for coding in self.codings if isinstance(coding, Categories))

    @property
    def code_names(self) -> list[str]:
        return list(map(code_name, range(len(self.codings))))

    @property
    def row_bytes(self) -> int:
        """A bound on the size of a staged row."""
        return sum(map(_code_bytes, self.codings)) + _BYTES_BESIDE_CODES + 8 * self.added_columns


def _code_bytes(coding: Coding) -> int:
    if coding.last_code < 2**8:
        return 1
    return 2 if coding.last_code < 2**16 else 4
