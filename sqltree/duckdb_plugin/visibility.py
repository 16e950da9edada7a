"""Refuses a source that could mean other rows in the fit's session than in the caller's."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqltree.duckdb_plugin.session_state import Entry, SessionState
from sqltree.engines.duckdb.catalog import Catalog
from sqltree.errors import InputError
from sqltree.sql.dialects.common import ascii_lower

_VIEW_HEADING = re.compile(r'(?:"[^"]*"|[^"])*? AS ')
"""A view's definition up to the first AS that is outside quotes."""
_REACHES_TEMPORARY: tuple[list[str], ...] = ([], ["main"], ["temp"], ["temp", "main"])
"""The qualifiers with which a name can lead to a temporary object."""
_RUNS_TEXT = ("query", "query_table")
"""Functions whose argument is SQL as text, which cannot be followed."""


def check_same_rows(
    catalog: Catalog, caller: SessionState, source: str, parts: Sequence[str]
) -> None:
    """`parts` are those of the dotted name `source`, and `catalog` is the fit's session."""
    temporary = frozenset(entry for entry in caller.entries if entry.is_temporary)
    permanent = caller.entries - temporary
    uncommitted = permanent ^ SessionState.read(catalog).entries
    _Guard(catalog, source, temporary, permanent, uncommitted).check(parts, is_relation=True)


@dataclass
class _Guard:
    """Follows views and macros by their bare names, so it may refuse too much, never too little."""

    catalog: Catalog
    source: str
    temporary: frozenset[Entry]
    permanent: frozenset[Entry]
    uncommitted: frozenset[Entry]
    """What only one of the two sessions sees, because the caller's transaction is open."""
    followed: set[Entry] = field(default_factory=set)

    def check(self, parts: Sequence[str], *, is_relation: bool) -> None:
        *qualifiers, name = map(ascii_lower, parts)

        def is_meant(entry: Entry) -> bool:
            place = {ascii_lower(entry.database), ascii_lower(entry.schema)}
            is_named = entry.is_relation == is_relation and ascii_lower(entry.name) == name
            return is_named and place.issuperset(qualifiers)

        if qualifiers in _REACHES_TEMPORARY and any(map(is_meant, self.temporary)):
            kind = "table, view or registered object" if is_relation else "macro"
            raise self._refusal(
                f"{parts[-1]!r} is a temporary {kind}",
                "copy the rows to an ordinary table, or name one with its database and schema",
            )
        if any(map(is_meant, self.uncommitted)):
            raise self._refusal(f"{parts[-1]!r} differs in the open transaction", "COMMIT first")
        for entry in filter(is_meant, self.permanent):
            if entry.definition and entry not in self.followed:
                self.followed.add(entry)
                self._follow(entry.type, entry.definition)

    def _follow(self, entry_type: str, definition: str) -> None:
        if entry_type == "view":
            definition = _VIEW_HEADING.sub("", definition, count=1)
        query = f"SELECT {definition}" if entry_type == "macro" else definition
        tree = json.loads(self.catalog.value("SELECT json_serialize_sql(?::VARCHAR)", query))
        if tree["error"]:
            raise self._refusal("it is not clear what it reads", "copy the rows to a table")
        for node in _walk(tree):
            if node.get("type") == "BASE_TABLE":
                parts = (node[f"{part}_name"] for part in ("catalog", "schema", "table"))
                self.check([part for part in parts if part], is_relation=True)
            elif node.get("function_name"):
                self._check_function(node["function_name"])

    def _check_function(self, name: str) -> None:
        if ascii_lower(name) == "getvariable":
            raise self._refusal("it reads a variable", "copy the rows to a table")
        unseen = self.temporary | self.uncommitted
        if ascii_lower(name) in _RUNS_TEXT and any(entry.is_relation for entry in unseen):
            raise self._refusal(f"{name} may read a temporary table", "copy the rows to a table")
        self.check([name], is_relation=False)

    def _refusal(self, reason: str, remedy: str) -> InputError:
        return InputError(
            f"cannot train on {self.source!r}: {reason}, and sqltree_fit works in a session of "
            f"its own; {remedy}"
        )


def _walk(tree: object) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
