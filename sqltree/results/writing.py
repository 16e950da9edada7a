"""From rows and a model to a file, a directory or a table of scored rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.model.model import Method, Model
from sqltree.results.columns import ResultColumns
from sqltree.results.destination import Destination
from sqltree.results.directories import write_directory
from sqltree.results.modes import Mode, no_rows_error
from sqltree.results.parts import new_part_pattern, parts_in
from sqltree.results.spreadsheets import guarding_formulas
from sqltree.results.stored import count_rows, peek
from sqltree.sources import Source, SparkFrame
from sqltree.sources.arrow_types import holds, is_interval
from sqltree.storage.atomic import atomic_path
from sqltree.storage.file_kinds import FileFormat, FileKind
from sqltree.storage.filesystem import locate
from sqltree.storage.uploads import DONE_MARKER


def write_scored(
    backend: str,
    resources: Resources,
    model: Model,
    source: Source,
    destination: Destination,
    columns: ResultColumns,
) -> int:
    """Write the result, and return how many rows it has."""
    score = partial(_score, backend, resources, model, source, columns)
    if table := destination.table:
        from sqltree.results.tables import write_table

        mode, key = destination.mode, columns.key
        return write_table(table, source, columns.kept, resources, mode, key, score)
    form = destination.form
    with guarding_formulas(destination.location, destination.for_spreadsheet) as guard:

        def finish(file: Path) -> int:
            if form is FileFormat.CSV:
                guard(file)
            return count_rows(file, form)

        def fill(directory: Path) -> int:
            pattern = new_part_pattern(destination.mode)
            if isinstance(source, SparkFrame):
                _score_in_tasks(score, directory, pattern, form)
            else:
                from sqltree.results.partitioning import write_parts

                score(scored := directory.with_name("scored.parquet"))
                write_parts(scored, directory, columns.partition_by, pattern, form, resources)
            return sum(map(finish, parts_in(directory)))

        if destination.is_directory:
            return write_directory(destination, columns, resources, fill)
        location = destination.location
        with atomic_path(location, resources.temp_directory, kind=FileKind[form.name]) as file:
            score(file)
            rows = finish(file)
            if not rows and destination.mode is Mode.DEFAULT:
                _check_has_no_rows(destination)
        return rows


def _score(
    backend: str,
    resources: Resources,
    model: Model,
    source: Source,
    columns: ResultColumns,
    path: Path,
) -> None:
    """It returns only after the engine has closed, and found the source unchanged."""
    kept_types = [source.schema.field(name).type for name in columns.kept]
    if not source.spark and any(_would_spoil(backend, path, each) for each in kept_types):
        backend = "duckdb"  # every engine gives the same predictions
    is_ensemble = model.method is not Method.TREE
    with open_engine(backend, resources, source, is_ensemble=is_ensemble) as engine:
        engine.write_predictions(model, source, path, columns.kept, columns.added, columns.reasons)


def _would_spoil(backend: str, path: Path, stored: pa.DataType) -> bool:
    """Polars and Spark write UUIDs and intervals as bytes, and Spark's CSV has no infinite date."""
    is_spark_csv = backend == "spark" and FileFormat.from_suffix(path) is FileFormat.CSV
    if is_spark_csv and (pa.types.is_date(stored) or pa.types.is_timestamp(stored)):
        return True
    is_other_writer = backend in ("polars", "spark")
    return is_other_writer and holds(stored, lambda each: each == pa.uuid() or is_interval(each))


def _score_in_tasks(
    score: Callable[[Path], None], directory: Path, pattern: str, form: FileFormat
) -> None:
    """Spark writes a file from each task. They get sqltree's names, and lose their checksums."""
    score(written := directory.with_name(f"scored{form.value}"))
    directory.mkdir()
    for number, part in enumerate(sorted(written.glob("part-*"))):
        part.rename(directory / (pattern.format(i=f"{number:05}") + form.value))
    (directory / DONE_MARKER).touch()


def _check_has_no_rows(destination: Destination) -> None:
    if peek(locate(destination.location), destination.form).has_rows:
        raise no_rows_error(f"'{destination.location}'")
