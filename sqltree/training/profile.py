"""Makes a model's profile from one count of the staged rows' codes."""

import math
import sys
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from sqltree.expr.algebra import Key
from sqltree.model.columns import Field, Kind
from sqltree.model.model import Model
from sqltree.model.profile import Bands, ColumnProfile, Shares, widen
from sqltree.training.binning.codings import MISSING, Bins, Coding, Listed, Ranks
from sqltree.training.keys import HELD_OUT, Problem, value_of
from sqltree.training.protocol import StagedRows

_BANDS = 10
_MAX_GROUPS = 255  # of a column's ranks, which are counted together so as to be few
_MAX_LISTED = 1_000

_Counts: TypeAlias = Mapping[int, int]
"""The rows of each group of codes that has any."""
_Run: TypeAlias = tuple[int, int]
"""The first and the last of some neighbouring codes."""


class Profiler:
    """It counts as it is made, since growing a tree may overwrite the staged rows."""

    def __init__(self, staged: StagedRows, problem: Problem) -> None:
        self._staged, self._problem = staged, problem
        self._codings = staged.plan.codings[: len(problem.columns)]
        self._sizes = [
            math.ceil(coding.last_code / _MAX_GROUPS) if isinstance(coding, Ranks) else 1
            for coding in self._codings
        ]
        self._counts = staged.count_codes(self._sizes, HELD_OUT if problem.held_out else None)

    def profile(self, model: Model) -> dict[int, ColumnProfile]:
        """Of the columns that the finished model uses. Call it before the rows are closed."""
        fields, categorical = self._problem.columns, self._problem.categorical
        # A continued model may know a column as another kind than these rows have.
        used = [
            index
            for index, (column, field) in enumerate(zip(model.columns, fields, strict=True))
            if index in model.used_columns
            and (column.kind, column.categorical) == (field.kind, field.name in categorical)
        ]
        runs = {index: self._find_runs(index) for index in used}
        ranks = [
            (index, code)
            for index in used
            if isinstance(self._codings[index], Ranks)
            for code in sorted({code for run in runs[index] for code in run})
        ]
        keys = self._staged.ranked_keys(ranks)
        profile = {index: self._describe(index, runs[index], keys) for index in used}
        if earlier := self._problem.init_model:
            by_name = {earlier.features[at]: each for at, each in (earlier.profile or {}).items()}
            return {
                at: widen(each, by_name.get(model.features[at])) for at, each in profile.items()
            }
        return profile

    def _find_runs(self, index: int) -> dict[_Run, int]:
        """The rows of each band, by its codes. A column of categories has none."""
        coding, size = self._codings[index], self._sizes[index]
        if isinstance(coding, Listed):
            return {}
        counts = {group: rows for group, rows in self._counts[index].items() if group != MISSING}
        is_boolean = self._problem.columns[index].kind is Kind.BOOLEAN
        bands = [[group] for group in sorted(counts)] if is_boolean else _divide_into_bands(counts)
        return {
            ((band[0] - 1) * size + 1, min(band[-1] * size, coding.last_code)): sum(
                counts[group] for group in band
            )
            for band in bands
        }

    def _describe(
        self, index: int, runs: Mapping[_Run, int], ranked: Mapping[tuple[int, int], Key]
    ) -> ColumnProfile:
        coding: Coding = self._codings[index]
        field, counts = self._problem.columns[index], self._counts[index]
        missing = counts.get(MISSING, 0)
        if isinstance(coding, Listed):
            return _list_categories(coding.keys, counts, field)
        ranges: list[tuple[Key, Key]]
        if isinstance(coding, Bins):
            ranges = [(coding.lows[first - 1], coding.highs[last - 1]) for first, last in runs]
        else:
            ranges = [(ranked[index, first], ranked[index, last]) for first, last in runs]
        if field.kind is Kind.BOOLEAN:
            labels = (value_of(low, field) for low, _ in ranges)
            return Shares(missing, dict(zip(labels, runs.values(), strict=True)))
        doubles = [(_as_double(low, field), _as_double(high, field)) for low, high in ranges]
        return _build_bands(missing, doubles, list(runs.values()))


def _divide_into_bands(counts: _Counts) -> list[list[int]]:
    """A group with over a tenth of the rows is a band, and the others share the rest evenly."""
    total = sum(counts.values())
    common = {group for group, rows in counts.items() if rows * _BANDS > total}
    others = total - sum(counts[group] for group in common)
    parts = max(_BANDS - len(common), 1)
    bands: dict[tuple[int, int], list[int]] = {}
    below = stretch = 0  # a common group ends a stretch of the others
    for group in sorted(counts):
        if group in common:
            bands[stretch + 1, 0] = [group]
            stretch += 2
        else:
            part = (2 * below + counts[group]) * parts // (2 * others)  # by the group's middle
            bands.setdefault((stretch, part), []).append(group)
            below += counts[group]
    return list(bands.values())


def _build_bands(missing: int, ranges: Sequence[tuple[float, float]], rows: list[int]) -> Bands:
    """The band of one common value is closed on both sides, or a move from it would not show."""
    total = sum(rows)
    ends: dict[float, int] = {}  # by each band's greatest value, its rows
    for place, ((low, high), count) in enumerate(zip(ranges, rows, strict=True), 1):
        is_closed = low == high and count * _BANDS > total and abs(low) < sys.float_info.max
        if is_closed:
            ends.setdefault(math.nextafter(low, -math.inf), 0)
        end = math.inf if place == len(rows) and not is_closed else high
        ends[end] = ends.get(end, 0) + count  # two long integers may be one double
    ends.setdefault(math.inf, 0)
    lowest, highest = (ranges[0][0], ranges[-1][1]) if ranges else (0.0, 0.0)
    return Bands(missing, tuple(ends)[:-1], tuple(ends.values()), lowest, highest)


def _list_categories(keys: Sequence[Key], counts: _Counts, field: Field) -> Shares:
    rows = {key: counts[code] for code, key in enumerate(keys, 1) if code in counts}
    commonest = sorted(rows, key=lambda key: (-rows[key], key))[:_MAX_LISTED]
    listed = {value_of(key, field): rows[key] for key in sorted(commonest)}
    missing = counts.get(MISSING, 0)
    return Shares(missing, listed, sum(counts.values()) - missing - sum(listed.values()))


def _as_double(key: Key, field: Field) -> float:
    """As `keys.as_double` has an engine compute it, but finite, since it is saved as JSON."""
    number = float(key) if field.kind is Kind.FLOAT else float(Fraction(key) / 10**field.scale)
    return min(max(number, -sys.float_info.max), sys.float_info.max) + 0.0
