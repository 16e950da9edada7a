"""Running a user's DuckDB table or query in the fit's own database.

A fit scans its source several times. A table is scanned in place, and so is a query that always
gives the same rows and is cheap to repeat. Any other query runs once, into a temporary table.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from sqltree.engines.duckdb.scan import query_column
from sqltree.engines.duckdb.session import Session
from sqltree.errors import EngineError, InputError
from sqltree.sources import Source
from sqltree.sources.databases.duckdb import operators
from sqltree.sql.query import select
from sqltree.storage.library_errors import reading

# Each scan builds the right side of a join again, and tests every row against a filter.
_MAX_BUILT_ROWS = 1_000_000
_MIN_KEPT_SHARE = 0.25


class QueryScan(NamedTuple):
    read: Callable[[Sequence[str]], str]
    """Gives a SELECT of the named columns, as `scan` does."""
    rows: int
    has_joins: bool


def can_run(source: Source, names: Sequence[str]) -> bool:
    """Not if a column is to be read as another type, as binary may be read as text."""
    query = source.as_duckdb_query()
    if query is None:
        return False
    stored = query.columns
    return not any(
        stored[name] == "BLOB" and source.schema.field(name).type == pa.string() for name in names
    )


def open_query(
    session: Session, source: Source, names: Sequence[str], store: Callable[[str], str]
) -> QueryScan:
    """Choose how to scan the query. `store` runs a SELECT into a new table, and gives its name.

    The session must have the fit's settings, under which a query's joins run as they are written.
    """
    query = source.as_duckdb_query()
    assert query is not None
    positions = {name: at for at, name in enumerate(query.columns, start=1)}

    def read_in_place(wanted: Sequence[str]) -> str:
        columns = (
            query_column(f"#{positions[name]}", query.columns[name], source.schema.field(name).type)
            for name in wanted
        )
        return select(_aliased(columns), f"(\n{query.sql}\n)")

    try:
        with reading(source.description):
            session.open_for(query)
        if source.files and any(file.is_remote for file in source.files.files):
            session.keep_fetched()
        scan = None
        if source.is_repeatable:
            scan = _scan_in_place_if_cheap(session, query.sql, read_in_place)
        if scan is None:
            scan = _scan_copy(session, read_in_place(names), names, store)
        session.execute("USE memory")  # the file is read-only, and a table has its full name
        return scan
    except EngineError as error:
        cause = str(error).removeprefix("DuckDB failed: ")
        raise InputError(f"cannot read {source.description}: {cause}") from error


def _scan_copy(
    session: Session, sql: str, names: Sequence[str], store: Callable[[str], str]
) -> QueryScan:
    """Run a SELECT of the named columns once, with all of DuckDB's optimizers."""
    [(disabled,)] = session.rows("SELECT current_setting('disabled_optimizers')")
    session.execute("RESET disabled_optimizers")
    table = store(sql)
    session.execute(f"SET disabled_optimizers = '{disabled}'")
    [(rows,)] = session.rows(select(["count(*)"], table))

    def read(wanted: Sequence[str]) -> str:
        return select(_aliased(f"in{names.index(name)}" for name in wanted), table)

    return QueryScan(read, rows, has_joins=False)


def _scan_in_place_if_cheap(
    session: Session, sql: str, read: Callable[[Sequence[str]], str]
) -> QueryScan | None:
    """None if the query has a costly join, or keeps few of the rows that it reads."""
    [(_, plan)] = session.rows(f"EXPLAIN (FORMAT json) {sql}")
    nodes = operators(json.loads(plan))
    joins = [node for node in nodes if len(node["children"]) > 1 and node["name"] != "UNION"]
    if any(map(_is_costly, joins)):
        return None
    [(rows,)] = session.rows(f"SELECT count(*) FROM (\n{sql}\n)")
    if rows < _MIN_KEPT_SHARE * _estimate_scanned_rows(nodes[0]):
        return None
    return QueryScan(read, rows, has_joins=bool(joins))


def _is_costly(join: dict[str, Any]) -> bool:
    right_side = join["children"][1]
    return join["name"] != "HASH_JOIN" or _estimate_scanned_rows(right_side) > _MAX_BUILT_ROWS


def _estimate_scanned_rows(node: dict[str, Any]) -> int:
    """How many rows DuckDB expects to read in the scans below a node of a plan."""
    scans = (each["extra_info"] for each in operators(node) if not each["children"])
    return sum(int(scan.get("Estimated Cardinality", 0)) for scan in scans)


def _aliased(columns: Iterable[str]) -> list[str]:
    return [f"{column} AS in{position}" for position, column in enumerate(columns)]
