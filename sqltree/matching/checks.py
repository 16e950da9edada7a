"""The checks that every engine makes before it scores, so that all refuse the same things."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from sqltree.errors import InputError, listing
from sqltree.model.columns import Field
from sqltree.model.matching import check_fields, mismatch
from sqltree.model.model import Model
from sqltree.model.outputs import Output
from sqltree.sources import Source
from sqltree.sources.batches import has_values
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier


def match_columns(
    model: Model, source: Source, is_all_missing: Callable[[Source, Field], bool]
) -> tuple[Source, dict[int, Field]]:
    """The source to scan, and the field of each column that the model uses, by its index."""
    if source.is_single_pass:
        fields = check_fields(model, source.fields, is_all_missing=lambda field: True)
        return _verifying_missing(source, model, fields), fields
    return source, check_fields(model, source.fields, lambda field: is_all_missing(source, field))


def is_all_missing(source: Source, field: Field) -> bool:
    """Found without an engine, by reading the column as far as its first value."""
    batches = source.batches([field.name])
    return not any(batch[0].is_null(nan_is_null=True).false_count for batch in batches)


def check_writable(names: Sequence[str]) -> None:
    """Refuse columns that SQL could not name, or would silently rename."""
    spellings: dict[str, str] = {}
    for name in names:
        identifier(name, DUCKDB)
        if (other := spellings.setdefault(name.lower(), name)) != name:
            raise InputError(
                f"cannot write columns {listing([other, name])}, whose names differ only in case; "
                f"rename one"
            )


def with_used_columns(kept: Sequence[str], model: Model) -> list[str]:
    """The columns to scan for a result: those it keeps, then any others that the model needs."""
    return list(dict.fromkeys([*kept, *(model.features[at].name for at in model.used_columns)]))


def numbered(outputs: Iterable[Output]) -> dict[str, Output]:
    """The outputs under internal names."""
    return {f"out{position}": output for position, output in enumerate(outputs)}


def fits_int64(output: Output) -> bool:
    """Integer labels are written in 64 bits if they all fit, and otherwise as 38 digits."""
    return all(-(2**63) <= int(value) < 2**63 for value in output.values.values())


def _verifying_missing(stream: Source, model: Model, matched: Mapping[int, Field]) -> Source:
    stored = {field.name: field for field in stream.fields}
    complaints = {
        field.name: mismatch(model.features[index], f"of type {stored[field.name].type_name}")
        for index, field in matched.items()
        if field != stored[field.name]
    }
    return stream.check(_ExpectNoValues(complaints)) if complaints else stream


@dataclass(frozen=True)
class _ExpectNoValues:
    """Refuses a column of the wrong kind, unless it has no values."""

    complaints: Mapping[str, str]
    """The message for each such column."""

    def look_ahead(self, source: Source) -> None:
        for name, complaint in self.complaints.items():
            if not source.find_empty([name]):
                raise InputError(complaint)

    def watch(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str], description: str
    ) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for name, complaint in self.complaints.items():
                if name in names and has_values(batch[name]):
                    raise InputError(complaint)
            yield batch
