"""A table or a query of a DuckDB file, or a query over files.

As a stream, it runs in a DuckDB of its own. A fit on DuckDB may instead run it in the fit's
database, which `engines/duckdb/queries.py` decides.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from sqltree.errors import InputError, PathNotFoundError
from sqltree.sources.databases.selection import Selection, quote_name
from sqltree.sources.duckdb_query import DuckDBQuery
from sqltree.sources.lakes.in_queries import QueriedLakes
from sqltree.sources.memory import is_instance
from sqltree.sources.source import ArrowStream
from sqltree.sources.streams import reopened_relation_stream
from sqltree.sources.syntax_trees import files_named_by, objects_in, texts_given_to
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.names import path_parts
from sqltree.sql.quoting import text
from sqltree.storage.duckdb_filesystem import RemoteFiles
from sqltree.storage.file_sets import FileSet, find_files
from sqltree.storage.filesystem import File, locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import SourceSpec, server_of, with_options

ALIAS = "sqltree_source"
"""What a file is attached as."""

# Operators whose rows follow from their input. A limit, a sample or a window can depend on the
# order of the rows, and so can an aggregate, down to the last bits of a sum.
_REPEATABLE = {"PROJECTION", "FILTER", "HASH_JOIN", "UNION", "PARQUET_SCAN", "READ_PARQUET"}
_VOLATILE_FUNCTIONS = """
    SELECT function_name, macro_definition, stability <> 'CONSISTENT' FROM duckdb_functions()
    WHERE stability <> 'CONSISTENT' OR macro_definition IS NOT NULL"""
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_FILE_READER = re.compile(r"read_(parquet|csv|json|ndjson)\w*|parquet_scan")


def open_duckdb_source(
    path: Path | None, selection: Selection, options: Mapping[str, str], lakes: QueriedLakes
) -> ArrowStream:
    """With no `path`, the selection is a query over files and the `lakes`."""
    description = selection.description
    query = DuckDBQuery(selection.query or "", path, options)
    with reading(description), ExitStack() as opened:
        connection = opened.enter_context(connect(query))
        lakes.define_in(connection)
        is_attached = path is None or _value(connection, "SELECT current_database()") == ALIAS
        is_stored_table = False
        if selection.query:
            _check_is_select(connection, selection.query)
        else:
            table, is_stored_table = _find_table(connection, selection)
            query = replace(query, sql=f"FROM {table}")
        if path is None:
            files, are_all_known = _files_read(connection, query, lakes)
            is_repeatable = are_all_known and _is_repeatable(connection, query.sql)
        else:
            # A file that the caller has open may be written to between two passes.
            is_repeatable = is_stored_table and is_attached
            files = FileSet((File(path),), path.parent) if is_repeatable else None
        relation = connection.sql(query.sql)

        @contextmanager
        def reopen() -> Iterator[Any]:
            with connect(query) as again:
                lakes.define_in(again)
                yield again.sql(query.sql)

        stream = reopened_relation_stream(relation, relation.columns, description, reopen)
        columns = dict(zip(relation.columns, map(str, relation.types), strict=True))
    return replace(
        stream,
        files=files,
        origin=selection.origin("duckdb") | lakes.origin,
        is_repeatable=is_repeatable,
        queries=(query,),
        query=replace(query, columns=columns) if is_attached and not lakes.tables else None,
    )


def attach(connection: duckdb.DuckDBPyConnection, path: Path, *, read_only: bool) -> bool:
    """Make a file the current database, as `ALIAS`, unless this process has it open already."""
    options = "TYPE duckdb, READ_ONLY" if read_only else "TYPE duckdb"
    try:
        connection.execute(f"ATTACH {text(str(path), DUCKDB)} AS {ALIAS} ({options})")
    except duckdb.Error as error:
        if "Unique file handle conflict" in str(error):
            return False
        raise
    connection.execute(f"USE {ALIAS}")
    return True


def join_open_database(path: Path) -> duckdb.DuckDBPyConnection:
    """A new connection to a file that the caller has open. DuckDB allows one instance for each."""
    try:
        return duckdb.connect(path)
    except duckdb.Error as error:
        raise InputError(
            f"'{path}' is open in this process, with settings that a second connection cannot "
            "share; close it, or pass connection.table(name) or connection.sql(query) as the data"
        ) from error


def tables_read(data: object, database: Path) -> list[Sequence[str]]:
    """The schema and name of each table of that file from which `data` takes rows."""
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        return _tables_of_relation(data, database)
    if not (isinstance(data, SourceSpec) and isinstance(data.location, str | os.PathLike)):
        return []
    if server_of(data) or not _is_file(locate(data.location).local_path, database):
        return []
    selection = Selection.parse(data, str(database))
    with connect(DuckDBQuery("", database, data.storage_options)) as connection:
        sql = selection.query or f"FROM {_find_table(connection, selection)[0]}"
        return _tables_scanned(connection, sql)


def operators(plan: object) -> list[dict[str, Any]]:
    """Every node of the parsed result of `EXPLAIN (FORMAT json)`, or of a part of that."""
    return [node for node in objects_in(plan) if "children" in node]


@contextmanager
def connect(query: DuckDBQuery) -> Iterator[duckdb.DuckDBPyConnection]:
    limits = dict(query.limits)
    with ExitStack() as opened:
        spill = opened.enter_context(
            TemporaryDirectory(prefix="sqltree-", dir=limits.pop("temp_directory", None))
        )
        config = {"autoinstall_known_extensions": False, "enable_external_file_cache": False}
        connection = duckdb.connect(config=config | limits | {"temp_directory": spill})
        opened.enter_context(closing(connection))
        remote = RemoteFiles(connection)
        remote.options = query.storage_options
        if query.database and not attach(connection, query.database, read_only=True):
            connection = opened.enter_context(closing(join_open_database(query.database)))
            connection.execute("BEGIN TRANSACTION READ ONLY")
        connection.execute("SET SESSION TimeZone = 'UTC'; SET enable_progress_bar = false")
        connection.execute("SET python_enable_replacements = false")
        try:
            yield connection
        except (duckdb.Error, OSError):
            if remote.failure:
                raise remote.failure from None
            raise


def _check_is_select(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    kinds = [statement.type for statement in connection.extract_statements(sql)]
    if kinds != [duckdb.StatementType.SELECT]:
        found = " and ".join(kind.name for kind in kinds) or "none"
        raise InputError(f"query must be one SELECT, which changes nothing; it has {found}")


def _find_table(connection: duckdb.DuckDBPyConnection, selection: Selection) -> tuple[str, bool]:
    """The table's full name, and whether its values are all stored, as a view's are not."""
    here = "WHERE database_name = current_database() AND NOT internal"
    listed = connection.execute(
        "SELECT schema_name, table_name, sql NOT LIKE '%GENERATED ALWAYS%' "
        f"FROM duckdb_tables() {here} "
        f"UNION ALL SELECT schema_name, view_name, false FROM duckdb_views() {here}"
    ).fetchall()
    is_stored = {(schema, name): stored for schema, name, stored in listed}
    bare = [(name,) for schema, name in is_stored if schema == "main"]
    found = selection.find_table([*is_stored, *bare])
    schema, name = found if len(found) == 2 else ("main", found[0])
    database = _value(connection, "SELECT current_database()")
    return quote_name(database, schema, name), is_stored[schema, name]


def _tables_of_relation(relation: Any, database: Path) -> list[Sequence[str]]:
    """Its own connection is not at hand, so its SQL is planned on another to the same file."""
    current = "(SELECT path FROM duckdb_databases() WHERE database_name = current_database())"
    [(_, path)] = relation.limit(0).aggregate(f"count(*), {current}").fetchall()
    if path is None or not _is_file(Path(path), database):
        return []
    sql = relation.sql_query()
    with connect(DuckDBQuery(sql, database, {})) as connection:
        tables = connection.execute(
            "SELECT schema_name, table_name FROM duckdb_tables()"
        ).fetchall()
        try:
            return _tables_scanned(connection, sql)
        except duckdb.Error:  # it also reads what only its own connection has, such as a frame
            return [(schema, name) for schema, name in tables if _words(name) <= _words(sql)]


def _tables_scanned(connection: duckdb.DuckDBPyConnection, sql: str) -> list[Sequence[str]]:
    connection.execute("PRAGMA disable_optimizer")  # which answers some queries from statistics
    [(_, plan)] = connection.execute(f"EXPLAIN (FORMAT json) {sql}").fetchall()
    names = (node["extra_info"].get("Table") for node in operators(json.loads(plan)))
    return [path_parts(name, "table")[-2:] for name in names if name]


def _is_file(path: Path, database: Path) -> bool:
    return path.exists() and path.samefile(database)


def _files_read(
    connection: duckdb.DuckDBPyConnection, query: DuckDBQuery, lakes: QueriedLakes
) -> tuple[FileSet | None, bool]:
    """The files that a query names, and whether they are all that it reads.

    They can then be watched for changes, and are refused if they belong to a lake table.
    """
    tree = json.loads(_value(connection, "SELECT json_serialize_sql(?::VARCHAR)", query.sql))
    paths, are_all_known = [], not tree["error"]
    for node in objects_in(tree):
        if node.get("type") == "BASE_TABLE" and node["table_name"] not in lakes.tables:
            paths += files_named_by(node)
        elif node.get("type") == "TABLE_FUNCTION":
            function = node["function"]
            is_reader = _FILE_READER.fullmatch(function["function_name"].lower())
            given = texts_given_to(function) if is_reader else []
            paths += given
            if not given:
                are_all_known = False
    try:
        located = [with_options(path, query.storage_options) for path in paths]
        return (find_files(located) if paths else None), are_all_known
    except PathNotFoundError:  # DuckDB will find it in some other way, or say that it cannot
        return None, False


def _is_repeatable(connection: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """Whether every run gives the same rows. In doubt, it is taken not to."""
    [(_, plan)] = connection.execute(f"EXPLAIN (FORMAT json) {sql}").fetchall()
    if not all(node["name"].strip() in _REPEATABLE for node in operators(json.loads(plan))):
        return False
    functions = connection.execute(_VOLATILE_FUNCTIONS).fetchall()
    volatile = _CLOCKS | {name for name, _, is_volatile in functions if is_volatile}
    volatile |= {name for name, body, _ in functions if body and volatile & _words(body)}
    return volatile.isdisjoint(_words(sql))


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _value(connection: duckdb.DuckDBPyConnection, sql: str, *parameters: str) -> Any:
    [(value,)] = connection.execute(sql, parameters).fetchall()
    return value
