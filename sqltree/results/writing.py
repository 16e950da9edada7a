"""From rows and a model to a file, a directory or a table of scored rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.matching.rows import MatchedRows
from sqltree.results.columns import ResultColumns
from sqltree.results.destination import Destination
from sqltree.results.earlier import EarlierResult
from sqltree.results.modes import Mode, no_rows_error
from sqltree.results.parts import new_part_pattern, parts_in
from sqltree.results.spreadsheets import FormulaGuard
from sqltree.results.stored import count_rows, peek
from sqltree.sources.arrow_types import holds, is_interval
from sqltree.storage.atomic import atomic_path, stage_directory
from sqltree.storage.file_kinds import FileFormat, FileKind
from sqltree.storage.filesystem import locate
from sqltree.storage.uploads import DONE_MARKER


def write_scored(
    backend: str,
    resources: Resources,
    matched: MatchedRows,
    destination: Destination,
    columns: ResultColumns,
) -> int:
    """Write the result, and return how many rows it has."""
    source = matched.source
    score = partial(_score, backend, resources, matched, columns)
    if source.is_in_server:
        from sqltree.results.tables.in_server import write_in_server

        assert destination.table
        return write_in_server(destination.table, destination.mode, matched, columns, resources)
    if table := destination.table:
        from sqltree.results.tables import write_table

        mode, key = destination.mode, columns.key
        return write_table(table, source, columns.kept, resources, mode, key, score)
    guard = FormulaGuard(destination)
    if destination.is_directory:
        in_tasks = source.is_in_engine
        rows = _write_directory(score, destination, columns, resources, guard, in_tasks=in_tasks)
    else:
        rows = _write_file(score, destination, resources, guard)
    guard.warn_if_found()
    return rows


def _write_file(
    score: Callable[[Path], None],
    destination: Destination,
    resources: Resources,
    guard: FormulaGuard,
) -> int:
    location, form = destination.location, destination.form
    kind = FileKind.CSV if form is FileFormat.CSV else FileKind.PARQUET
    with atomic_path(location, resources.temp_directory, kind=kind) as file:
        score(file)
        guard.apply(file)
        rows = count_rows(file, form)
        if not rows and destination.mode is Mode.DEFAULT and peek(locate(location), form).has_rows:
            raise no_rows_error(f"'{location}'")
    return rows


def _write_directory(
    score: Callable[[Path], None],
    destination: Destination,
    columns: ResultColumns,
    resources: Resources,
    guard: FormulaGuard,
    *,
    in_tasks: bool,
) -> int:
    """With `in_tasks`, the engine itself writes a directory, with a file from each task."""
    form, by = destination.form, columns.partition_by
    pattern = new_part_pattern(destination.mode)
    EarlierResult.find(destination, by)  # to refuse before any row is scored
    with stage_directory(destination.location, resources.temp_directory) as staged:
        if in_tasks:
            scored = staged.path.with_name(f"scored{form.value}")
            score(scored)
            _rename_task_files(scored, staged.path, pattern, form)
        else:
            from sqltree.results.partitioning import write_parts

            scored = staged.path.with_name("scored.parquet")
            score(scored)
            write_parts(scored, staged.path, by, pattern, form, resources)
        rows = 0
        for part in parts_in(staged.path):
            guard.apply(part)
            rows += count_rows(part, form)
        earlier = EarlierResult.find(destination, by)  # again, since scoring can take hours
        if not rows and earlier.parts and destination.mode in (Mode.APPEND, Mode.UPDATE):
            return 0
        replaced = earlier.find_replaced(staged.path, rows, [*columns.added, *columns.reasons])
        staged.publish(replaced, earlier.files.values())
    return rows


def _score(
    backend: str,
    resources: Resources,
    matched: MatchedRows,
    columns: ResultColumns,
    path: Path,
) -> None:
    """Write the scored rows. As the engine closes, it checks that the source has not changed."""
    source = matched.source
    kept_types = [source.schema.field(name).type for name in columns.kept]
    if not source.is_in_engine and any(_would_spoil(backend, path, each) for each in kept_types):
        backend = "duckdb"  # every engine gives the same predictions
    with open_engine(backend, resources, source, matched.model.method) as engine:
        engine.write_predictions(matched, path, columns.kept, columns.added, columns.reasons)


def _would_spoil(backend: str, path: Path, stored: pa.DataType) -> bool:
    """Polars and Spark write UUIDs and intervals as bytes, and Spark's CSV has no infinite date."""
    is_spark_csv = backend == "spark" and FileFormat.from_suffix(path) is FileFormat.CSV
    if is_spark_csv and (pa.types.is_date(stored) or pa.types.is_timestamp(stored)):
        return True
    is_other_writer = backend in ("polars", "spark")
    return is_other_writer and holds(stored, lambda each: each == pa.uuid() or is_interval(each))


def _rename_task_files(written: Path, directory: Path, pattern: str, form: FileFormat) -> None:
    """Move Spark's files to `directory` under sqltree's names. Their checksums stay behind."""
    directory.mkdir()
    for number, part in enumerate(sorted(written.glob("part-*"))):
        part.rename(directory / (pattern.format(i=f"{number:05}") + form.value))
    (directory / DONE_MARKER).touch()
