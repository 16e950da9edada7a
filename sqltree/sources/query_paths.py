"""The paths that DuckDB's SQL names, also by way of views and macros."""

import json
import os
from contextlib import closing
from typing import Any

import duckdb

from sqltree.sources.databases.duckdb import connect
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.sources.duckdb_query import DuckDBQuery
from sqltree.sources.syntax_trees import files_named_by, objects_in, texts_given_to
from sqltree.storage.file_kinds import database_in
from sqltree.storage.filesystem import locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import SourceSpec, server_of, with_options

_DEFINITIONS = """(
    SELECT list([lower(name), definition]) FROM (
        SELECT view_name AS name, regexp_replace(sql, '^("[^"]*"|[^"])*? AS ', '') AS definition
        FROM duckdb_views() WHERE NOT internal
        UNION ALL
        SELECT function_name, macro_definition
        FROM duckdb_functions() WHERE NOT internal AND function_type = 'table_macro'
    )
)"""


def find_paths_in_selection(spec: SourceSpec) -> list[str]:
    """Those of a table or a query, if DuckDB is what reads it."""
    if server_of(spec):
        return []
    database = None
    if isinstance(spec.location, str | os.PathLike):
        place = locate(with_options(spec.location, spec.storage_options))
        kind = None if place.is_remote else database_in(place)
        database = place if kind == "duckdb" else None
        if kind == "sqlite":
            return []
    if database is None and spec.query is None:  # any other location is a lake table
        return []
    selection = Selection.parse(spec, str(database) if database else None)
    sql = selection.query or f"FROM {quote_name(*selection.table or ())}"
    query = DuckDBQuery(sql, database.local_path if database else None, spec.storage_options)
    with reading(selection.description), connect(query) as connection:
        return find_paths_in_sql(sql, connection.sql("SELECT 1"))


def find_paths_in_sql(sql: str, relation: Any) -> list[str]:
    """Any `relation` of the query's connection gives the way to its views and macros."""
    [(_, definitions)] = relation.limit(0).aggregate(f"count(*), {_DEFINITIONS}").fetchall()
    unvisited, pending, paths = definitions or [], [sql], []
    with closing(duckdb.connect()) as parser:
        while pending:
            parsing = parser.execute("SELECT json_serialize_sql(?::VARCHAR)", [pending.pop()])
            [(tree,)] = parsing.fetchall()
            for node in objects_in(json.loads(tree)):
                if node.get("type") == "BASE_TABLE":
                    name = node["table_name"]
                    paths += files_named_by(node)
                elif node.get("type") == "TABLE_FUNCTION":
                    name = node["function"]["function_name"]
                    paths += texts_given_to(node["function"])
                else:
                    continue
                pending += [body for each, body in unvisited if each == name.lower()]
                unvisited = [(each, body) for each, body in unvisited if each != name.lower()]
    return paths
