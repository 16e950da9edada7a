"""Rows that are known to fit a model. An engine scores no others."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.columns import Field
from sqltree.model.matching import check_fields, mismatch
from sqltree.model.model import Model
from sqltree.sources import Source
from sqltree.sources.batches import has_values


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """A source that has each column that the model uses, of the right kind or with no values."""

    source: Source
    model: Model
    """With its columns in the letter case that the source has."""
    empty: frozenset[str]
    """The columns of another kind than in training, which are scored as missing."""

    @cached_property
    def fields(self) -> dict[int, Field]:
        """The field of each column that the model uses, by its index among the features."""
        by_name = {field.name: field for field in self.source.fields}
        by_name |= {name: Field(name, None, "null") for name in self.empty}
        return {at: by_name[self.model.features[at].name] for at in self.model.used_columns}

    def names_to_scan(self, others: Sequence[str] = ()) -> list[str]:
        """The `others`, and then any further columns that the model uses."""
        return list(dict.fromkeys([*others, *(field.name for field in self.fields.values())]))

    def with_source(self, source: Source) -> Self:
        """For a source made from this one, such as a copy, a sample or one with more columns."""
        return replace(self, source=source)


def match_rows(source: Source, model: Model) -> MatchedRows:
    """Refuse rows that lack a column that the model uses, or have values of the wrong kind in it.

    A stream is refused for such values when it is read.
    """
    stored = {field.name: field for field in source.fields}
    complaints = {}
    for index, field in check_fields(model, source.fields, lambda _: True).items():
        found = stored[field.name]
        if field != found:
            complaints[field.name] = mismatch(model.features[index], f"of type {found.type_name}")
    if complaints:
        source = source.check(_ExpectNoValues(complaints))
    return MatchedRows(source, model, frozenset(complaints))


@dataclass(frozen=True)
class _ExpectNoValues:
    complaints: Mapping[str, str]
    """For each column that must have no values, the message if it has any."""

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
