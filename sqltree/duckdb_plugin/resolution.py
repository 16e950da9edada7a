"""From the name of a source to the rows that the caller means by it, or else to an error."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqltree.duckdb_plugin.session_state import SessionState
from sqltree.duckdb_plugin.visibility import check_same_rows
from sqltree.engines.duckdb.catalog import Catalog, qualified
from sqltree.errors import EngineError, InputError, PathNotFoundError, suggest
from sqltree.sql.dialects.common import ascii_lower
from sqltree.sql.names import split_names
from sqltree.storage.file_sets import find_files
from sqltree.storage.filesystem import locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import scheme_of
from sqltree.storage.locations import source as source_spec

_PATH_SIGN = re.compile(r"[./\\*]")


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
        return _resolve_location(catalog, source, options)
    parts = None if "\0" in source else split_names(source, ".")
    if parts:
        check_same_rows(catalog, caller, source, parts)
        table = _find_table(catalog, caller, parts)
        if table:
            with reading(table):
                return Resolved(table, catalog.connection.sql(f"FROM {table}"))
    if not _PATH_SIGN.search(source):
        raise InputError(_describe_absence(caller, source))
    return _resolve_files(catalog, caller, source)


def _find_table(catalog: Catalog, caller: SessionState, parts: Sequence[str]) -> str | None:
    """The full name of the table or view that a name leads to, as DuckDB itself resolves it.

    A fully qualified column binds only if the name leads to that column's table.
    A failure to bind would abort a transaction, so none may be open.
    """
    name = ascii_lower(parts[-1])
    named = [each for each in caller.entries if each.is_relation and ascii_lower(each.name) == name]
    for entry in sorted(named):
        if entry.is_temporary:
            continue
        table = qualified(entry.database, entry.schema, entry.name)
        try:
            column = catalog.run(f"DESCRIBE FROM {table}")[0][0]
            catalog.run(f"DESCRIBE SELECT {table}.{qualified(column)} FROM {qualified(*parts)}")
        except EngineError:
            continue
        return table
    if len(parts) <= 3 and any(entry.type == "view" for entry in named):
        catalog.run(f"DESCRIBE FROM {qualified(*parts)}")  # a broken view says what it lacks
    return None


def _resolve_files(catalog: Catalog, caller: SessionState, source: str) -> Resolved:
    if not catalog.value("SELECT current_setting('enable_external_access')"):
        raise InputError(
            f"{_describe_absence(caller, source)} (enable_external_access forbids files)"
        )
    try:
        if not locate(source).exists():
            find_files([source])
    except PathNotFoundError as error:
        raise InputError(f"{error}, and {_describe_absence(caller, source)}") from None
    return Resolved(str(locate(source)), source)


def _resolve_location(catalog: Catalog, source: str | None, options: Mapping[str, Any]) -> Resolved:
    spec = source_spec(source, **options)
    if not catalog.value("SELECT current_setting('enable_external_access')"):
        raise InputError(f"cannot train on {spec!r}: enable_external_access forbids it")
    if source is not None and not scheme_of(source):
        spec = replace(spec, location=str(locate(source)))
    return Resolved(str(spec), spec)


def _describe_absence(caller: SessionState, source: str) -> str:
    tables = sorted(
        f"{entry.database}.{entry.schema}.{entry.name}"
        for entry in caller.entries
        if entry.is_relation and not entry.is_temporary
    )
    advice = suggest(source, tables) if tables else "the database has none"
    return f"there is no table or view {source!r} on the search path; {advice}"
