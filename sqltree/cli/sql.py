"""`sqltree sql`: runs SQL in a DuckDB database that has the plugin."""

import json
import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sqltree
from sqltree.cli.models import is_database
from sqltree.cli.options import AsJson
from sqltree.display.text import visible
from sqltree.errors import EngineError, InputError
from sqltree.masking import mask_secrets

_IN_MEMORY = ":memory:"
_SUFFIXES = (".duckdb", ".ddb", ".db")
_ACKNOWLEDGEMENTS = (["Count"], ["Success"])  # the columns that a change answers with
_ROWS_AT_ONCE = 10_000  # that are printed as one table
_MAX_SIDE_BY_SIDE = 6  # columns of a single row; more get a line each


def sql(
    database: Annotated[
        str, Argument(metavar="DATABASE", help="A DuckDB file, which is created if it is absent.")
    ] = _IN_MEMORY,
    *,
    command: Annotated[
        str | None, Option("--command", "-c", metavar="SQL", help="The statements to run.")
    ] = None,
    file: Annotated[
        str | None,
        Option("--file", "-f", metavar="FILE", help="A file of them. By default, standard input."),
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Change nothing in it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run SQL in DuckDB, with sqltree_fit and the other functions. It stops at the first error."""
    import duckdb

    from sqltree.storage.library_errors import summarize_error

    _check_database(database)
    script = _read_script(command, file)
    try:
        statements = duckdb.extract_statements(script)  # so that a typo changes nothing
        if not statements:  # as when the command before it in a pipe has failed
            raise InputError("there is no SQL statement to run")
        with duckdb.connect(Path(database).expanduser(), read_only=read_only) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET python_enable_replacements = false")
            sqltree.install(connection)
            for statement in statements:
                result = connection.sql(statement)
                is_query = statement.type == duckdb.StatementType.SELECT
                if result is not None and (is_query or result.columns not in _ACKNOWLEDGEMENTS):
                    for text in _as_json(result) if as_json else _as_text(result):
                        print(text, flush=True)
    except duckdb.Error as error:
        raise EngineError(summarize_error(error)) from None


def _check_database(database: str) -> None:
    """DuckDB would open a data file as a database in memory, and make a file of a stray word."""
    path = Path(database).expanduser()
    if database == _IN_MEMORY or is_database(path):
        return
    if path.exists():
        raise InputError(f"'{database}' is no DuckDB file; name other files in the SQL")
    if path.suffix not in _SUFFIXES:
        raise InputError(
            f"there is no database {database!r}, and the name of a new one ends in .duckdb; "
            "give SQL with -c"
        )


def _read_script(command: str | None, file: str | None) -> str:
    if command is not None:
        if file is not None:
            raise InputError("give only one of --command and --file")
        return command
    try:
        content = sys.stdin.buffer.read() if file is None else Path(file).expanduser().read_bytes()
        return content.decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read the SQL in {file or 'standard input'!r}: {error}") from None


def _as_json(result: Any) -> Iterator[str]:
    """An object on a line for each row. A column without a name is called by its SQL."""
    from sqltree.analysis.json_values import as_json

    names = list(map(mask_secrets, result.columns))
    items = ", ".join(f"to_json(#{place})::VARCHAR" for place in range(1, len(names) + 1))
    for rows in _fetch(result.project(items)):
        for row in rows:
            values = (None if text is None else json.loads(text) for text in row)
            yield json.dumps(as_json(dict(zip(names, values, strict=True))))


def _as_text(result: Any) -> Iterator[str]:
    """A table, and then an empty line. A lone struct, as `sqltree_fit` gives, is spread out."""
    from sqltree.display.tables import TableColumn, text_table

    if [each.id for each in result.types] == ["struct"]:
        result = result.project("#1 AS struct").project("struct.*")
    names = [visible(mask_secrets(name)) for name in result.columns]
    are_numbers = [_is_number(each.id) for each in result.types]
    items = ", ".join(f"#{place}::VARCHAR" for place in range(1, len(names) + 1))
    printed = False
    for rows in _fetch(result.project(items)):
        cells = [["NULL" if text is None else visible(text) for text in row] for row in rows]
        columns = zip(names, zip(*cells, strict=True), are_numbers, strict=True)
        if len(rows) == 1 and len(names) > _MAX_SIDE_BY_SIDE and not printed:
            yield text_table([TableColumn("column", names), TableColumn("value", cells[0])]) + "\n"
        else:
            yield text_table([TableColumn(*column) for column in columns]) + "\n"
        printed = True
    if not printed:
        yield text_table([TableColumn(name, []) for name in names]) + "\n"


def _fetch(result: Any) -> Iterator[list[tuple[Any, ...]]]:
    rows = chain.from_iterable(
        zip(*(column.to_pylist() for column in batch.columns), strict=True)
        for batch in result.to_arrow_reader(_ROWS_AT_ONCE)
    )
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        yield some


def _is_number(type_id: str) -> bool:
    return type_id.endswith(("int", "integer")) or type_id in ("float", "double", "decimal")
