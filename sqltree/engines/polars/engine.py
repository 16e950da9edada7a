"""The `Engine` for Polars. It scores rows with the expression that `to_polars` exports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from sqltree.engines.folds import FoldAssignment
from sqltree.engines.polars import folds
from sqltree.engines.polars.keys import key_columns
from sqltree.engines.polars.relation import PolarsRelation
from sqltree.engines.polars.scan import naming_files, scan
from sqltree.engines.polars.session import PolarsSession
from sqltree.engines.resources import Resources
from sqltree.errors import InputError
from sqltree.export.polars.outputs import with_outputs
from sqltree.matching.checks import check_writable, match_columns, numbered, with_used_columns
from sqltree.model.columns import Field, Kind
from sqltree.model.model import Model
from sqltree.model.outputs import Output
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
        return PolarsPreparer(self.session, source, problem)

    def numbers(self, model: Model, source: Source, outputs: Sequence[Output]) -> NDArray[Any]:
        names = [model.features[index].name for index in model.used_columns]
        results = numbered(outputs)
        rows = self._scored(model, source, names, results).select(list(results))
        return self.session.collect(rows).to_numpy(writable=True)

    def write_predictions(
        self,
        model: Model,
        source: Source,
        path: Path,
        kept: Sequence[str],
        outputs: Mapping[str, Output],
        last: Sequence[str] = (),
    ) -> None:
        names = with_used_columns([*kept, *last], model)
        check_writable([*kept, *outputs, *last])
        copied = {name: pl.col(f"in{position}") for position, name in enumerate([*kept, *last])}
        results = numbered(outputs.values())
        columns = copied | dict(zip(outputs, map(pl.col, results), strict=True))
        rows = self._scored(model, source, names, results).select(
            columns[name].alias(name) for name in (*kept, *outputs, *last)
        )
        if FileFormat.from_suffix(path) is FileFormat.PARQUET:
            self.session.run(lambda: rows.sink_parquet(path, engine="streaming"))
        else:
            self.session.run(lambda: _as_text(rows).sink_csv(path, engine="streaming"))

    def relation(
        self, model: Model, source: Source, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> PolarsRelation:
        names = list(dict.fromkeys(field.name for field in keys.values()))
        if outputs:
            names = with_used_columns(names, model)
            rows = self._scored(model, source, names, outputs)
        else:
            self.error_handlers.enter_context(naming_files(self.session, source, names))
            rows = scan(source, names)
        rows = rows.with_columns(**key_columns(keys, names)).select(*keys, *outputs)
        return PolarsRelation(self.session, rows)

    def write_folds(
        self, source: Source, assignment: FoldAssignment, paths: Sequence[Path]
    ) -> dict[int, int]:
        self.error_handlers.enter_context(naming_files(self.session, source, assignment.names))
        return folds.write_folds(self.session, source, assignment, paths)

    def _scored(
        self, model: Model, source: Source, names: Sequence[str], outputs: Mapping[str, Output]
    ) -> pl.LazyFrame:
        """A `scan` of the columns `names`, with the `outputs` added."""
        self.error_handlers.enter_context(naming_files(self.session, source, names))
        source, fields = match_columns(model, source, self._is_all_missing)
        positions = {name: position for position, name in enumerate(names)}
        columns = {
            index: (pl.col(f"in{positions[field.name]}"), field) for index, field in fields.items()
        }
        return with_outputs(scan(source, names), model, outputs, columns)

    def _is_all_missing(self, source: Source, field: Field) -> bool:
        column = pl.col("in0")
        present = column.is_not_nan() if field.kind is Kind.FLOAT else column.is_not_null()
        return self.session.collect(scan(source, [field.name]).filter(present).head(1)).is_empty()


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
    """DuckDB's and PostgreSQL's infinities come as the greatest integer and its negative."""
    ticks = moment.to_physical()
    greatest = 2**31 - 1 if dtype == pl.Date else 2**63 - 1
    finite = pl.when(~ticks.is_in([greatest, -greatest])).then(moment)
    infinite = pl.when(ticks > 0).then(pl.lit("infinity")).when(ticks < 0).then(pl.lit("-infinity"))
    return pl.coalesce(finite.dt.to_string("iso"), infinite)
