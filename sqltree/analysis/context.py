"""What every analysis starts from: a fitted model, and the way to open rows and an engine for it.

Modules that need pyarrow are imported on use, so that scoring plain records starts quickly.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqltree.engines.protocol import Engine
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.errors import InputError
from sqltree.model.matching import name_matcher
from sqltree.model.model import Model
from sqltree.model.records import as_records
from sqltree.parameters.values import is_whole
from sqltree.storage.locations import for_backend

if TYPE_CHECKING:
    from sqltree.matching.rows import MatchedRows
    from sqltree.sources import Source


@dataclass(frozen=True)
class AnalysisContext:
    model: Model
    array_width: int | None
    """The width of the 2-D array that the model was fitted on, if it is known."""
    backend: str
    resources: Resources

    def open(self, X: object, wanted: Collection[str] = ()) -> "MatchedRows":
        """The rows to score, matched to the model and checked."""
        from sqltree.matching.rows import match_rows

        return match_rows(*self.open_unmatched(X, wanted))

    def open_unmatched(self, X: object, wanted: Collection[str] = ()) -> tuple["Source", Model]:
        """For rows that are matched later, with the model's columns spelt as they are there."""
        from sqltree.matching.opening import open_unmatched

        return open_unmatched(self.as_data(X), self.model, self.array_width, wanted)

    def as_data(self, X: object) -> object:
        """The argument as `open_source` is to be given it."""
        return as_records(X, self.model) or for_backend(X, self.backend)

    @contextmanager
    def rereadable(self, source: "Source", names: Sequence[str]) -> Iterator["Source"]:
        """The source or, if it is a stream, a copy of those of these columns that it has."""
        from sqltree.sources import spool
        from sqltree.sources.changes import refuse_changes

        if not source.is_single_pass:
            yield source
            return
        spelt = map(name_matcher(source.schema.names), names)
        present = [name for name in spelt if name in source.schema.names]
        with self.resources.scratch_directory() as directory, refuse_changes(source):
            yield spool(source, present or source.schema.names[:1], Path(directory))

    def engine(self, source: "Source") -> AbstractContextManager[Engine]:
        return open_engine(self.backend, self.resources, source, self.model.method)


def check_whole_number(name: str, number: object, least: int, most: int) -> int:
    if not is_whole(number) or not least <= int(number) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {number!r}")
    return int(number)
