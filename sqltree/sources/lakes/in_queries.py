"""Lets a DuckDB query read Delta and Iceberg tables, without DuckDB's extensions for them.

A table is opened as any other source is, which fixes its version, and is streamed to the query.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from sqltree.errors import InputError, listing
from sqltree.sources.source import Source
from sqltree.sources.syntax_trees import objects_in, texts_given_to
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier, text

_SCANS = ("delta_scan", "iceberg_scan")


@dataclass(frozen=True)
class QueriedLakes:
    tables: Mapping[str, Source] = field(default_factory=dict)
    """By the name or the path that the query has for each, with just the columns that it needs."""

    @property
    def origin(self) -> dict[str, object]:
        """For a job's record: the version, or that of each table if there are several."""
        versions = {name: table.origin["version"] for name, table in self.tables.items()}
        if not versions:
            return {}
        return {"version": versions if len(versions) > 1 else next(iter(versions.values()))}

    def define_in(self, connection: duckdb.DuckDBPyConnection) -> None:
        for number, (name, table) in enumerate(self.tables.items()):
            stream = f"sqltree_lake_{number}"
            connection.register(stream, _Rescannable(table))
            # DuckDB would hand a filter to Arrow, which orders NaN otherwise. TRY prevents that.
            columns = (identifier(each, DUCKDB) for each in table.schema.names)
            items = ", ".join(f"TRY({column}) AS {column}" for column in columns)
            view = identifier(name, DUCKDB)
            connection.execute(f"CREATE TEMP VIEW {view} AS SELECT {items} FROM {stream}")
        if not self.tables:
            return
        views = "".join(
            f"WHEN {text(name, DUCKDB)} THEN {text(f'FROM {identifier(name, DUCKDB)}', DUCKDB)} "
            for name in self.tables
        )
        for scan in _SCANS:
            connection.execute(
                f"CREATE TEMP MACRO {scan}(path) AS TABLE FROM query(CASE path {views}END)"
            )


def find_lakes(
    sql: str, open_lake: Callable[[str], Source | None], own: Source | None, *, has_tables: bool
) -> QueriedLakes:
    """Those that the query names by their paths. `open_lake` gives None for any other path.

    The query's one plain name stands for `own`, the lake table that it was given with, if any. If
    it `has_tables`, those of a database, a plain name is one of them and no path.
    """
    with duckdb.connect() as parser:
        [(tree,)] = parser.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
    nodes = list(objects_in(json.loads(tree)))
    tables: dict[str, Source] = {}
    for path in _scanned_paths(nodes):
        if (table := open_lake(path)) is None:
            raise InputError(f"the query scans '{path}', which is no Delta or Iceberg table")
        tables[path] = table
    names = _table_names(nodes)
    plain = [name for name in names if not re.search(r"[./\\]", name)]
    if own is not None and not json.loads(tree)["error"]:
        plain = plain or sorted(_shadowed_names(nodes))
        if len(plain) != 1:
            raise InputError(
                f"a query must call {own.description} by one plain name, as in FROM loans, and any "
                f"other table by its path; this one's plain names are {listing(plain) or 'none'}"
            )
        tables[plain[0]] = own
    for name in names:
        is_path = name not in tables and not (has_tables and name in plain)
        if is_path and (table := open_lake(name)):
            tables[name] = table
    return QueriedLakes({name: _without_unused(each, nodes) for name, each in tables.items()})


def _scanned_paths(nodes: list[dict[str, Any]]) -> Iterator[str]:
    for node in nodes:
        function = node["function"] if node.get("type") == "TABLE_FUNCTION" else {}
        if function.get("function_name", "").lower() in _SCANS:
            paths = texts_given_to(function)
            if len(paths) != 1 or len(function.get("arguments") or function["children"]) != 1:
                raise InputError(
                    f"{function['function_name']} takes only a path, as a plain string; for an "
                    "earlier version, give the table as the source's location, with version"
                )
            yield paths[0]


def _table_names(nodes: list[dict[str, Any]]) -> list[str]:
    """The unqualified ones, but for those that the query defines."""
    defined = {
        entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", ())
    }
    defined |= {node["cte_name"].lower() for node in nodes if node.get("cte_name")}
    tables = (node for node in nodes if node.get("type") == "BASE_TABLE")
    names = (node["table_name"] for node in tables if not node.get("schema_name"))
    return [name for name in dict.fromkeys(names) if name.lower() not in defined]


def _shadowed_names(nodes: list[dict[str, Any]]) -> set[str]:
    """Those that are read in their own definition, as in WITH loans AS (FROM loans)."""
    entries = (entry for node in nodes for entry in node.get("cte_map", {}).get("map", ()))
    return {
        node["table_name"]
        for entry in entries
        for node in objects_in(entry["value"])
        if node.get("type") == "BASE_TABLE" and node["table_name"].lower() == entry["key"].lower()
    }


def _without_unused(table: Source, nodes: list[dict[str, Any]]) -> Source:
    """DuckDB cannot tell a stream which columns it needs, so those that it names are read."""
    references = [node["column_names"] for node in nodes if "column_names" in node]
    named = {part.lower() for parts in references for part in parts}
    named |= {name.lower() for node in nodes for name in node.get("using_columns", ())}
    tables = (node for node in nodes if node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION"))
    aliases = {(node.get("alias") or node.get("table_name", "")).lower() for node in tables}
    takes_whole_rows = any(len(parts) == 1 and parts[0].lower() in aliases for parts in references)
    if takes_whole_rows or any(map(_takes_unnamed_columns, nodes)):
        return table
    unused = [name for name in table.schema.names if name.lower() not in named]
    return table.without(unused[1:] if unused == table.schema.names else unused)


def _takes_unnamed_columns(node: dict[str, Any]) -> bool:
    kinds = node.get("type"), node.get("ref_type")
    is_implicit = any(
        kind in ("STAR", "POSITIONAL_REFERENCE", "PIVOT", "NATURAL") for kind in kinds
    )
    return is_implicit or bool(node.get("column_name_alias"))


@dataclass(frozen=True)
class _Rescannable:
    """An Arrow stream that starts anew for each scan, as a query may read its table twice."""

    table: Source

    def __arrow_c_schema__(self) -> object:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader: pa.RecordBatchReader = self.table.batches(self.table.schema.names)
        return reader.__arrow_c_stream__(requested_schema)
