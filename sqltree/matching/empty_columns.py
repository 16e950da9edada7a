"""Warning, when scoring, of a column that the model needs and that has no values.

A tree sends missing values somewhere, so such rows do get predictions. But the usual cause is a
broken export or join, and the predictions are then wrong.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from sqltree.errors import warn
from sqltree.model.matching import MIN_EMPTY_ROWS, never_missing, warn_of_no_values
from sqltree.model.model import Model
from sqltree.sources import Source
from sqltree.sources.batches import has_values
from sqltree.sources.file_streams import file_of


def check_empty_columns(source: Source, model: Model) -> Source:
    """The source to score. A stream warns only once it has been read."""
    for name in (model.features[index].name for index in model.used_columns):
        if files := source.lacking.get(name):
            where = _first_of([f"'{file}'" for file in files])
            warn(
                f"the model needs column {name!r}, which is absent from {where}; "
                "those rows are scored as if its values were missing"
            )
    present = set(source.schema.names) - set(source.lacking)
    expected = [name for name in never_missing(model) if name in present]
    return source.check(_ExpectValues(expected)) if expected else source


@dataclass(frozen=True)
class _ExpectValues:
    """Warns if one of these columns has no value in a whole file or table."""

    expected: Sequence[str]

    def look_ahead(self, source: Source) -> None:
        _warn(source.find_empty_by_place(self.expected, MIN_EMPTY_ROWS))

    def watch(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str], description: str
    ) -> Iterator[pa.RecordBatch]:
        watched = [name for name in self.expected if name in names]
        rows = 0
        empty: dict[str, list[str]] = {}
        for batch in batches:
            if batch.num_rows:
                place = file_of(batch) or description
                rows += batch.num_rows
                so_far = empty.get(place, watched)
                empty[place] = [name for name in so_far if not has_values(batch[name])]
            yield batch
        if rows >= MIN_EMPTY_ROWS:
            _warn(empty)


def _warn(empty: Mapping[str, Iterable[str]]) -> None:
    """One warning for each column, given the empty columns of each file or table."""
    places = defaultdict(list)
    for place, names in empty.items():
        for name in names:
            places[name].append(place)
    for name, found in places.items():
        warn_of_no_values(name, _first_of(found))


def _first_of(places: Collection[str]) -> str:
    first, *others = places
    return first + (f" and {len(others):,} more file(s)" if others else "")
