"""Dividing a Parquet file of scored rows among the files of a directory, in Hive's layout."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from sqltree.engines.duckdb.engine import COPY_OPTIONS, open_duckdb
from sqltree.engines.duckdb.session import Session
from sqltree.engines.resources import Resources
from sqltree.errors import InputError, listing
from sqltree.sources import open_source
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier, text
from sqltree.storage.file_kinds import FileFormat

MAX_PARTITIONS = 10_000

_MAX_NAME_BYTES = 255
_MISSING = "__HIVE_DEFAULT_PARTITION__"
_ROW_BYTES = 2_000  # the memory allowed for each row that a thread gathers before it writes
_MAX_GATHERED_ROWS = 524_288
_BYTES_PER_OPEN_FILE = 32 * 10**6
_MAX_OPEN_FILES = 100


def write_parts(
    scored: Path,
    directory: Path,
    by: Sequence[str],
    pattern: str,
    form: FileFormat,
    resources: Resources,
) -> None:
    """Make `directory`, with one below it for each combination of values in the columns `by`."""
    source = open_source(scored)
    for field in source.fields:
        if field.name in by and not (field.kind or field.is_untyped):
            raise InputError(
                f"cannot partition by {field.name!r}: values of type {field.type_name} cannot "
                "name a directory"
            )
    with open_duckdb(resources) as engine:
        session, rows = engine.session, engine.select_all_columns(source)
        if not (by and source.rows):  # even with no rows, a reader needs a file for the columns
            directory.mkdir()
            file = directory / (pattern.format(i=0) + form.value)
            engine.limit_writers()
            session.execute(f"COPY ({rows}) TO {text(str(file), DUCKDB)} ({COPY_OPTIONS[form]})")
            return
        keys = ", ".join(identifier(name, DUCKDB) for name in by)
        _check_values(session, rows, by)
        # Neither the gathered rows nor an open file's row group can be spilled.
        engine.limit_writers()
        gathered = min(session.memory_bytes // _ROW_BYTES, _MAX_GATHERED_ROWS)
        open_files = min(session.memory_bytes // _BYTES_PER_OPEN_FILE + 1, _MAX_OPEN_FILES)
        session.execute(f"SET partitioned_write_flush_threshold = {gathered}")
        session.execute(f"SET partitioned_write_max_open_files = {open_files}")
        session.execute(
            f"COPY ({engine.select_all_columns(source)}) TO {text(str(directory), DUCKDB)} "
            f"({COPY_OPTIONS[form]}, PARTITION_BY ({keys}), FILENAME_PATTERN '{pattern}')"
        )
    # Readers take a bare NULL for a missing value. With a letter escaped, it stays text.
    for path in sorted(directory.rglob("*=NULL"), reverse=True):
        path.rename(path.with_name(path.name.removesuffix("NULL") + "%4EULL"))


def _check_values(session: Session, rows: str, by: Sequence[str]) -> None:
    """Refuse values that would make too many directories, or cannot be the name of one."""
    keys = ", ".join(f"CAST({identifier(name, DUCKDB)} AS VARCHAR)" for name in by)
    found = session.rows(f"SELECT DISTINCT {keys} FROM ({rows}) LIMIT {MAX_PARTITIONS + 1}")
    if len(found) > MAX_PARTITIONS:
        raise InputError(
            f"partition_by {listing(by)} would make more than {MAX_PARTITIONS:,} directories; "
            "choose columns with fewer values, such as a day and not a timestamp"
        )
    for name, values in zip(by, zip(*found, strict=True), strict=True):
        if _MISSING in values:
            raise InputError(
                f"cannot partition by {name!r}: its value {_MISSING!r} would be read back as "
                "missing; replace that value, or partition by another column"
            )
        longest = max((_MISSING if value is None else value for value in values), key=_name_bytes)
        size = _name_bytes(name) + len("=") + _name_bytes(longest)
        if size > _MAX_NAME_BYTES:
            raise InputError(
                f"cannot partition by {name!r}: the directory for its value {longest[:40]!r} "
                f"would have a name of {size:,} bytes, and a disk allows {_MAX_NAME_BYTES}; "
                "partition by a column with shorter values, such as a code"
            )


def _name_bytes(value: str) -> int:
    """The length in a directory's name, where all but plain letters and digits are escaped."""
    return len(quote(value, safe=""))
