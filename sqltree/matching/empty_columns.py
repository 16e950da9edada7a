"""Warning, when scoring, of a column that the model needs and that has no values.

A tree sends missing values somewhere, so such rows do get predictions. But the usual cause is a
broken export or join, and the predictions are then wrong.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from sqltree.errors import warn
from sqltree.model.matching import MIN_EMPTY_ROWS, never_missing, warn_of_no_values
from sqltree.model.model import Model
from sqltree.sources.file_streams import file_of
from sqltree.sources.source import (
    ArrowStream,
    ArrowTable,
    FileGroup,
    ParquetFiles,
    Source,
    parquet_reader,
)
from sqltree.sources.spark_frame import SparkFrame
from sqltree.storage.filesystem import concurrently


def warning_of_empty_columns(source: Source, model: Model) -> Source:
    """The source to score. A stream allows no look ahead, so it warns once it has been read."""
    for name in (model.features[index].name for index in model.used_columns):
        if files := source.lacking.get(name):
            where = _first_of([f"'{file}'" for file in files])
            warn(
                f"the model needs column {name!r}, which is absent from {where}; "
                "those rows are scored as if its values were missing"
            )
    present = set(source.schema.names) - set(source.lacking)
    if not (names := [name for name in never_missing(model) if name in present]):
        return source
    if isinstance(source, SparkFrame):
        _warn({source.description: source.empty_columns(names, MIN_EMPTY_ROWS)})
    elif isinstance(source, ArrowStream):
        return _watched(source, names)
    elif isinstance(source, ArrowTable):
        _warn({source.description: _empty_columns(source, names)})
    else:
        _warn(dict(_empty_in_each_file(source, names)))
    return source


def _empty_in_each_file(
    source: ParquetFiles, names: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """A column that has a least and a greatest value in the footer is not worth reading."""

    def empty_in(single: FileGroup) -> list[str]:
        with parquet_reader(single.files[0]) as reader:
            footer = reader.metadata
        if not any(footer.row_group(at).num_rows for at in range(footer.num_row_groups)):
            return []
        chunks = map(footer.row_group(0).column, range(footer.num_columns))
        filled = {c.path_in_schema for c in chunks if c.statistics and c.statistics.has_min_max}
        doubtful = [name for name in names if single.stored_names.get(name, name) not in filled]
        return _empty_columns(source.only(single), doubtful)

    singles = [each for group in source.groups for each in group.one_by_one()]
    found = concurrently(empty_in, singles, is_remote=source.is_remote)
    return ((f"'{each.files[0]}'", empty) for each, empty in zip(singles, found, strict=True))


def _empty_columns(source: ArrowTable | ParquetFiles, names: Sequence[str]) -> list[str]:
    """Each column is read only as far as its first value."""
    if source.rows < MIN_EMPTY_ROWS:
        return []
    return [n for n in names if not any(_has_values(batch[0]) for batch in source.batches([n]))]


def _watched(stream: ArrowStream, names: Sequence[str]) -> ArrowStream:
    def read(wanted: Sequence[str]) -> Iterator[pa.RecordBatch]:
        rows = 0
        empty: dict[str, list[str]] = {}
        for batch in stream.read(wanted):
            if batch.num_rows:
                place = file_of(batch) or stream.description
                rows += batch.num_rows
                so_far = empty.get(place, [name for name in names if name in wanted])
                empty[place] = [name for name in so_far if not _has_values(batch[name])]
            yield batch
        if rows >= MIN_EMPTY_ROWS:
            _warn(empty)

    # Without its frame, so that Polars does not read around the check.
    return replace(stream, read=read, frame=None)


def _has_values(column: pa.Array) -> bool:
    return bool(column.is_null(nan_is_null=True).false_count)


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
