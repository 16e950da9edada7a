"""From the name of a source to the rows that the caller means by it, or else to an error."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqltree.duckdb_plugin.session_state import Entry, SessionState
from sqltree.engines.duckdb.catalog import Catalog, qualified
from sqltree.errors import EngineError, InputError, PathNotFoundError, suggest
from sqltree.export.sql.names import split_names
from sqltree.sql.dialects.common import ascii_lower
from sqltree.storage.file_sets import find_files
from sqltree.storage.filesystem import locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import scheme_of
from sqltree.storage.locations import source as source_spec

_PATH_SIGN = re.compile(r"[./\\*]")
_VIEW_HEADING = re.compile(r'(?:"[^"]*"|[^"])*? AS ')
_REACHES_TEMPORARY: tuple[list[str], ...] = ([], ["main"], ["temp"], ["temp", "main"])
_RUNS_TEXT = ("query", "query_table")
_SEPARATE_SESSION = "sqltree_fit works in a session of its own"


@dataclass(frozen=True)
class Resolved:
    name: str
    """The qualified table, or the location, without any password."""
    data: object
    """What `fit` takes."""


def resolve_source(
    catalog: Catalog, caller: SessionState, source: str | None, options: Mapping[str, Any]
) -> Resolved:
    """A table or view if there is one of that name, and otherwise a path or a URL.

    `options` are keywords of `sqltree.source`, with which it can only be a path or a URL.
    """
    if source is None and "query" not in options:
        raise InputError("source is NULL; pass it as text")
    if source is None or options or scheme_of(source):
        return _elsewhere(catalog, source, options)
    if "\0" not in source and (parts := split_names(source, ".")):
        _Guard(catalog, caller, source).check_relation(parts)
        if table := _find(catalog, caller, parts):
            with reading(table):
                return Resolved(table, catalog.connection.sql(f"FROM {table}"))
    if not _PATH_SIGN.search(source):
        raise InputError(_absence(caller, source))
    return _files(catalog, caller, source)


def _find(catalog: Catalog, caller: SessionState, parts: Sequence[str]) -> str | None:
    """The full name of the table or view that a name leads to, as DuckDB itself resolves it.

    A fully qualified column binds only if the name leads to that column's table.
    A failure to bind would abort a transaction, so none may be open.
    """
    named = [
        e for e in caller.entries if e.is_relation and ascii_lower(e.name) == ascii_lower(parts[-1])
    ]
    for entry in sorted(named):
        if entry.is_temporary:
            continue
        table = qualified(entry.database, entry.schema, entry.name)
        try:
            [(column, *_), *_] = catalog.run(f"DESCRIBE FROM {table}")
            catalog.run(f"DESCRIBE SELECT {table}.{qualified(column)} FROM {qualified(*parts)}")
        except EngineError:
            continue
        return table
    if named and len(parts) <= 3 and any(entry.type == "view" for entry in named):
        catalog.run(f"DESCRIBE FROM {qualified(*parts)}")  # a broken view says what it lacks
    return None


def _files(catalog: Catalog, caller: SessionState, source: str) -> Resolved:
    if not catalog.value("SELECT current_setting('enable_external_access')"):
        raise InputError(f"{_absence(caller, source)} (enable_external_access forbids files)")
    try:
        if not locate(source).exists():
            find_files([source])
    except PathNotFoundError as error:
        raise InputError(f"{error}, and {_absence(caller, source)}") from None
    return Resolved(str(locate(source)), source)


def _elsewhere(catalog: Catalog, source: str | None, options: Mapping[str, Any]) -> Resolved:
    spec = source_spec(source, **options)
    if not catalog.value("SELECT current_setting('enable_external_access')"):
        raise InputError(f"cannot train on {spec!r}: enable_external_access forbids it")
    if source is not None and not scheme_of(source):
        spec = replace(spec, location=str(locate(source)))
    return Resolved(str(spec), spec)


def _absence(caller: SessionState, source: str) -> str:
    tables = sorted(
        f"{entry.database}.{entry.schema}.{entry.name}"
        for entry in caller.entries
        if entry.is_relation and not entry.is_temporary
    )
    advice = suggest(source, tables) if tables else "the database has none"
    return f"there is no table or view {source!r} on the search path; {advice}"


class _Guard:
    """Refuses a source that could mean other rows here than in the caller's session.

    It follows views and macros by their bare names, so it may refuse too much but not too little.
    """

    def __init__(self, catalog: Catalog, caller: SessionState, source: str) -> None:
        self._catalog = catalog
        self._source = source
        self._temporary = {entry for entry in caller.entries if entry.is_temporary}
        self._permanent = caller.entries - self._temporary
        self._uncommitted = self._permanent ^ SessionState.of(catalog).entries
        self._followed: set[Entry] = set()

    def check_relation(self, parts: Sequence[str]) -> None:
        self._check(parts, is_relation=True)

    def _check(self, parts: Sequence[str], *, is_relation: bool) -> None:
        *qualifiers, name = map(ascii_lower, parts)

        def is_meant(entry: Entry) -> bool:
            place = {ascii_lower(entry.database), ascii_lower(entry.schema)}
            is_named = entry.is_relation == is_relation and ascii_lower(entry.name) == name
            return is_named and place.issuperset(qualifiers)

        if qualifiers in _REACHES_TEMPORARY and any(map(is_meant, self._temporary)):
            kind = "table, view or registered object" if is_relation else "macro"
            raise self._refusal(
                f"{parts[-1]!r} is a temporary {kind}",
                "copy the rows to an ordinary table, or name one with its database and schema",
            )
        if any(map(is_meant, self._uncommitted)):
            raise self._refusal(f"{parts[-1]!r} differs in the open transaction", "COMMIT first")
        for entry in filter(is_meant, self._permanent):
            if entry.definition and entry not in self._followed:
                self._followed.add(entry)
                self._follow(entry.type, entry.definition)

    def _follow(self, entry_type: str, definition: str) -> None:
        if entry_type == "view":
            definition = _VIEW_HEADING.sub("", definition, count=1)
        query = f"SELECT {definition}" if entry_type == "macro" else definition
        tree = json.loads(self._catalog.value("SELECT json_serialize_sql(?::VARCHAR)", query))
        if tree["error"]:
            raise self._refusal("it is not clear what it reads", "copy the rows to a table")
        for node in _nodes(tree):
            if node.get("type") == "BASE_TABLE":
                parts = (node[f"{part}_name"] for part in ("catalog", "schema", "table"))
                self.check_relation(list(filter(None, parts)))
            elif function := node.get("function_name"):
                self._check_function(function)

    def _check_function(self, name: str) -> None:
        if ascii_lower(name) == "getvariable":
            raise self._refusal("it reads a variable", "copy the rows to a table")
        unseen = self._temporary | self._uncommitted
        if ascii_lower(name) in _RUNS_TEXT and any(entry.is_relation for entry in unseen):
            raise self._refusal(f"{name} may read a temporary table", "copy the rows to a table")
        self._check([name], is_relation=False)

    def _refusal(self, reason: str, remedy: str) -> InputError:
        return InputError(
            f"cannot train on {self._source!r}: {reason}, and {_SEPARATE_SESSION}; {remedy}"
        )


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
