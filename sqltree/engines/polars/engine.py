"""The `Engine` for Polars. It scores rows with the expression that `to_polars` exports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from sqltree.engines.folds import FoldAssignment
from sqltree.engines.outputs import check_writable, name_outputs
from sqltree.engines.polars import folds
from sqltree.engines.polars.keys import key_columns, open_keys
from sqltree.engines.polars.relation import PolarsRelation
from sqltree.engines.polars.scan import naming_files, scan
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.resources import Resources
from sqltree.errors import InputError
from sqltree.export.polars.outputs import with_outputs
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Field
from sqltree.model.outputs import Output
from sqltree.model.values import INFINITE_DAYS, INFINITE_TICKS
from sqltree.sources import Source
from sqltree.storage.file_kinds import FileFormat
from sqltree.training.keys import Problem, key_fields
from sqltree.training.progress import Progress
from sqltree.training.protocol import RowPreparer


@contextmanager
def open_polars(resources: Resources) -> Iterator["PolarsEngine"]:
    with PolarsSession(resources) as session, ExitStack() as error_handlers:
        yield PolarsEngine(session, error_handlers)


@dataclass(frozen=True)
class PolarsEngine:
    session: PolarsSession
    error_handlers: ExitStack
    """Handlers that catch a failure before the session closes, and name the file at fault."""

    def preparer(self, source: Source, problem: Problem, progress: Progress) -> RowPreparer:
        from sqltree.engines.polars.preparer import PolarsPreparer

        names = [field.name for field in key_fields(problem).values()]
        self.error_handlers.enter_context(naming_files(self.session, source, names))
        return PolarsPreparer(self.session, open_keys(self.session, source, problem), problem)

    def numbers(self, rows: MatchedRows, outputs: Sequence[Output]) -> NDArray[Any]:
        results = name_outputs(outputs)
        scored = self._scored(rows, rows.names_to_scan(), results).select(list(results))
        return self.session.collect(scored).to_numpy(writable=True)

    def write_predictions(
        self,
        rows: MatchedRows,
        path: Path,
        kept: Sequence[str],
        outputs: Mapping[str, Output],
        last: Sequence[str] = (),
    ) -> None:
        names = rows.names_to_scan([*kept, *last])
        check_writable([*kept, *outputs, *last])
        copied = {name: pl.col(f"in{position}") for position, name in enumerate([*kept, *last])}
        results = name_outputs(outputs.values())
        columns = copied | dict(zip(outputs, map(pl.col, results), strict=True))
        scored = self._scored(rows, names, results).select(
            columns[name].alias(name) for name in (*kept, *outputs, *last)
        )
        if FileFormat.from_suffix(path) is FileFormat.PARQUET:
            self.session.run(lambda: scored.sink_parquet(path, engine="streaming"))
        else:
            self.session.run(lambda: _as_text(scored).sink_csv(path, engine="streaming"))

    def relation(
        self, rows: MatchedRows, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> PolarsRelation:
        names = list(dict.fromkeys(field.name for field in keys.values()))
        if outputs:
            names = rows.names_to_scan(names)
            frame = self._scored(rows, names, outputs)
        else:
            frame = self._scan(rows.source, names)
        frame = frame.with_columns(**key_columns(keys, names)).select(*keys, *outputs)
        return PolarsRelation(self.session, frame)

    def write_folds(
        self, source: Source, assignment: FoldAssignment, paths: Sequence[Path]
    ) -> dict[int, int]:
        self.error_handlers.enter_context(naming_files(self.session, source, assignment.names))
        return folds.write_folds(self.session, source, assignment, paths)

    def _scored(
        self, rows: MatchedRows, names: Sequence[str], outputs: Mapping[str, Output]
    ) -> pl.LazyFrame:
        """A `scan` of the columns `names`, with the `outputs` added."""
        inputs = {name: pl.col(f"in{position}") for position, name in enumerate(names)}
        columns = {index: (inputs[field.name], field) for index, field in rows.fields.items()}
        return with_outputs(self._scan(rows.source, names), rows.model, outputs, columns)

    def _scan(self, source: Source, names: Sequence[str]) -> pl.LazyFrame:
        self.error_handlers.enter_context(naming_files(self.session, source, names))
        return scan(source, names)


def _as_text(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Prepare rows for CSV: refuse nested and binary columns, and write timestamps as SQL does."""
    schema = rows.collect_schema()
    for name, dtype in schema.items():
        if dtype.is_nested() or dtype == pl.Binary:
            raise InputError(
                f"Polars cannot write column {name!r}, of type {dtype}, as CSV; "
                "write Parquet, or use backend 'duckdb'"
            )
    return rows.with_columns(
        _moment_as_text(pl.nth(position), dtype).alias(name)
        for position, (name, dtype) in enumerate(schema.items())
        if dtype in (pl.Date, pl.Datetime)
    )


def _moment_as_text(moment: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    ticks = moment.to_physical()
    greatest = INFINITE_DAYS if dtype == pl.Date else INFINITE_TICKS
    finite = pl.when(~ticks.is_in([greatest, -greatest])).then(moment)
    infinite = pl.when(ticks > 0).then(pl.lit("infinity")).when(ticks < 0).then(pl.lit("-infinity"))
    return pl.coalesce(finite.dt.to_string("iso"), infinite)
