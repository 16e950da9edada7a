"""What to read from a database: one of its tables, or a query."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from sqltree.errors import InputError, suggest
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.names import path_parts
from sqltree.sql.quoting import identifier
from sqltree.storage.locations import SourceSpec


@dataclass(frozen=True)
class Selection:
    """With neither a `table` nor a `query`, opening it is an error that lists the tables."""

    table: Sequence[str] | None
    """The parts of its name."""
    query: str | None
    location: str | None
    """Without any password."""

    @classmethod
    def parse(cls, spec: SourceSpec, location: str | None) -> Self:
        table = None if spec.table is None else path_parts(spec.table, "table")
        if not all(isinstance(part, str) and part for part in table or ()):
            raise InputError(f"table must be a name, or a list of its parts; got {spec.table!r}")
        return cls(table, spec.query, location)

    @property
    def description(self) -> str:
        if self.table:
            return f"table {'.'.join(self.table)!r} of '{self.location}'"
        return f"the query on '{self.location}'" if self.location else "the query"

    def origin(self, database: str) -> dict[str, object]:
        what = {"table": ".".join(self.table)} if self.table else {"query": self.query}
        return {"format": database, "location": self.location, **what}

    def match_table(self, tables: Collection[tuple[str, ...]]) -> tuple[str, ...] | None:
        """The one of `tables` that is meant: spelt so, or else in another letter case.

        Each is listed under every name that leads to it, such as ("t",) and ("main", "t").
        """
        wanted = tuple(self.table or ())
        if wanted in tables:
            return wanted
        folded = list(map(str.casefold, wanted))
        similar = [each for each in tables if list(map(str.casefold, each)) == folded]
        return similar[0] if len(similar) == 1 else None

    def find_table(self, tables: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        """As `match_table`, for a table that must be there."""
        known = sorted(set(tables))
        if found := self.match_table(known):
            return found
        # Each table is offered once, without its schema if that is enough.
        bare = {each[0] for each in known if len(each) == 1}
        in_schemas = {each for each in known if len(each) == 2 and each[1] not in bare}
        names = [".".join(each) for each in known if len(each) == 1 or each in in_schemas]
        advice = suggest(".".join(self.table or ()), names) if names else "it has no tables"
        if not self.table:
            raise InputError(
                f"'{self.location}' is a database, so name a table or a query in it, with "
                f"sqltree.source(..., table=...) or --table; {advice}"
            )
        raise InputError(f"there is no {self.description}; {advice}")


def quote_name(*parts: str) -> str:
    """A name as all three databases quote it."""
    return ".".join(identifier(part, DUCKDB) for part in parts)
