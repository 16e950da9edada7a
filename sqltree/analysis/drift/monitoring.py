"""Warns, as rows are scored, where many of them are unlike anything in the model's profile."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.drift.compared_table import ComparedTable
from sqltree.analysis.drift.counts import Counts
from sqltree.analysis.drift.shifts import most_common
from sqltree.display import phrases
from sqltree.errors import warn
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Feature, Kind
from sqltree.model.matching import never_missing
from sqltree.model.model import Model
from sqltree.model.profile import Bands, Profile, Shares
from sqltree.sources import Source
from sqltree.sources.sampling import Sampler
from sqltree.training.keys import key_name

_MANY = 0.05  # of the rows
_MIN_ROWS = 10
_FAR = 0.5  # of the width of training's range, beyond either end
_ROWS_IN_A_PART = 250_000
_MAX_PARTS = 8


class Monitor:
    """Score `rows`, and then call `report`.

    Rows that stay in an engine are all counted there. Of any others it counts a sample, which a
    stream gives as it is scored.
    """

    def __init__(self, context: AnalysisContext, rows: MatchedRows) -> None:
        self._context, self._profile = context, _choose_watched(rows)
        self._names = [rows.fields[at].name for at in self._profile]
        self._sampler = Sampler(rows.source, self._names)
        self.rows = rows.with_source(rows.source.check(self)) if self._names else rows

    def look_ahead(self, source: Source) -> None:
        """Of many rows, only some parts are read, from all over the files."""
        if source.is_in_engine:
            return
        parts = source.divide(source.rows // _ROWS_IN_A_PART + 1)
        for part in parts[:: math.ceil(len(parts) / _MAX_PARTS)]:
            for batch in part.batches(self._names):
                self._sampler.add(batch)

    def watch(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str], description: str
    ) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if set(self._names) <= set(names):
                self._sampler.add(batch.select(self._names))
            yield batch

    def report(self, scored: int) -> None:
        """`scored` is the number of rows."""
        if scored < _MIN_ROWS:
            return
        for index, field in self.rows.fields.items():
            if field.is_untyped:
                _warn_of_no_values(self.rows.model, index)
        if not self._names:
            return
        source, context = self.rows.source, self._context
        if not source.is_in_engine:
            source = self._sampler.finish().source()
            if context.backend != "polars":  # no other is worth starting for a sample
                context = replace(context, backend="duckdb")
        model, watched = self.rows.model, list(self._profile)
        edges = {
            key_name(at): _far_ends(bands)
            for at, bands in self._profile.items()
            if isinstance(bands, Bands)
        }
        with context.engine(source) as engine:
            counts = ComparedTable(self.rows.with_source(source), watched).count(engine, edges)
        for at in watched:
            seen, column, found = self._profile[at], model.features[at], counts[key_name(at)]
            if found.rows and not found.present:
                _warn_of_no_values(model, at)
            elif isinstance(seen, Bands):
                _warn_of_far_values(column, seen, found)
            else:
                _warn_of_new_categories(column, seen, found)


def _choose_watched(rows: MatchedRows) -> Profile:
    """Not a date of which only the weekday or the like counts, since no date is strange to that."""
    model, compared = rows.model, set[int]()
    for index in model.used_features:
        pair = model.features[index].pair
        compared.update(pair.columns if pair else [index])
    return {
        index: seen
        for index, seen in (model.profile or {}).items()
        if index in compared
        and not rows.fields[index].is_untyped
        and model.features[index].has_categories == isinstance(seen, Shares)
    }


def _far_ends(bands: Bands) -> list[float]:
    """The greatest value that is far below training's, and the greatest that is not far above."""
    margin = _FAR * (bands.highest - bands.lowest)
    return [math.nextafter(bands.lowest - margin, -math.inf), bands.highest + margin]


def _is_many(rows: int, counts: Counts) -> bool:
    return rows >= max(_MIN_ROWS, _MANY * counts.rows)


def _warn_of_no_values(model: Model, index: int) -> None:
    """Opening the rows has warned already if training had no missing value there."""
    seen, name = (model.profile or {}).get(index), model.features[index].name
    if seen and seen.missing < seen.present and name not in never_missing(model):
        share = phrases.percent(seen.missing / (seen.missing + seen.present))
        warn(f"column {name!r} is missing in every row, and was so in {share} of training's")


def _warn_of_far_values(column: Feature, seen: Bands, counts: Counts) -> None:
    below, not_above = counts.up_to
    above = counts.present - not_above
    if not seen.present or not _is_many(below + above, counts):
        return
    span = f", which was {seen.lowest:,.6g} to {seen.highest:,.6g}" if column.kind.is_number else ""
    side = "outside" if below and above else "below" if below else "above"
    warn(
        f"column {column.name!r} is far {side} its range in training{span}, in "
        f"{phrases.percent((below + above) / counts.rows)} of the rows; trees do not extrapolate"
    )


def _warn_of_new_categories(column: Feature, seen: Shares, counts: Counts) -> None:
    if counts.categories is None or 2 * seen.unlisted > seen.present:  # most were rare then too
        return
    new = {value: rows for value, rows in counts.categories.items() if value not in seen.rows}
    rows = sum(new.values())
    if not _is_many(rows, counts):
        return
    # Where training had rare categories too, most rows of the common ones must have gone.
    if seen.unlisted and 1 - rows / counts.present > (1 - seen.unlisted / seen.present) / 2:
        return
    shown = most_common(new)[: phrases.MAX_CATEGORIES_SHOWN]
    spelt = [phrases.spell(value, counts.kind or Kind.STRING) for value in shown]
    warn(
        f"column {column.name!r} has categories that were {'rare or ' if seen.unlisted else ''}"
        f"unseen in training, in {phrases.percent(rows / counts.rows)} of the rows: "
        + phrases.joined(spelt, len(new))
    )
