"""Loading scored rows into a table of DuckDB or PostgreSQL, in one transaction.

`checking.py` and `filling.py` have the rules, which are the same for both. A table is never
dropped. `in_server.py` writes rows that stay in their server.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sqltree.engines.resources import Resources
from sqltree.errors import InputError
from sqltree.results.modes import Mode
from sqltree.results.tables import duckdb, postgres
from sqltree.results.tables.checking import Request
from sqltree.sources import Source, open_source
from sqltree.sources.databases.selection import Selection
from sqltree.storage.credentials import shown
from sqltree.storage.library_errors import writing
from sqltree.storage.locations import SourceSpec, is_postgres


def write_table(
    spec: SourceSpec,
    source: Source,
    kept: Sequence[str],
    resources: Resources,
    mode: Mode,
    key: Sequence[str],
    score: Callable[[Path], None],
) -> int:
    """Load the Parquet file that `score` writes, and count the rows written.

    Mistakes that do not depend on the rows show before any is scored.
    """
    request = Request(_parse_selection(spec), mode, key)
    with writing(request.selection.description):
        if is_postgres(spec):
            postgres.check(spec, request, map(source.schema.field, kept))
            load = partial(postgres.load, spec, request)
        else:
            duckdb.check(spec, request, resources)
            load = partial(duckdb.load, spec, request, resources)
    with resources.scratch_directory() as directory:
        score(path := Path(directory, "scored.parquet"))
        with writing(request.selection.description):
            return load(open_source(path))


def check_table_not_read(spec: SourceSpec, data: object) -> None:
    """Refuse a table that the rows come from, even by way of a query or a view."""
    selection = _parse_selection(spec)
    database = postgres if is_postgres(spec) else duckdb
    with writing(selection.description):
        is_read = database.is_read_by(data, spec, selection)
    if is_read:
        raise InputError(
            f"cannot write {selection.description}: the rows to score are read from it; "
            "write to another table"
        )


def _parse_selection(spec: SourceSpec) -> Selection:
    selection = Selection.parse(spec, shown(spec.location))
    if len(selection.table or ()) > 2:
        raise InputError(f"a result's table is a name or schema.name; got {spec.table!r}")
    return selection
