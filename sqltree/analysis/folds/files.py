"""Divides a fit's rows among scratch Parquet files, for holdouts, folds and early stopping."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from sqltree.analysis.folds.fitter import Fitter
from sqltree.engines.folds import MIN_ROWS, FoldAssignment
from sqltree.engines.outputs import check_writable
from sqltree.errors import InputError
from sqltree.matching.arguments import key_column
from sqltree.model.columns import Kind
from sqltree.sources import Source
from sqltree.sources.parquet import open_parquet
from sqltree.storage.file_sets import find_files
from sqltree.training.counted_rows import Labels
from sqltree.training.keys import Problem


@dataclass(frozen=True)
class Division:
    """How to divide the rows. The fields are those of a `FoldAssignment`, with columns by name."""

    seed: int
    ends: Sequence[float]
    groups: str | None = None
    time: str | None = None
    stratify: bool = False
    deals: bool = False


@dataclass(frozen=True)
class FoldFiles:
    whole: Source
    """The source that was divided."""
    names: Sequence[str]
    """The columns that the fit reads, and any groups and times."""
    paths: Sequence[Path]
    sizes: Sequence[int]

    def open(self, folds: Iterable[int]) -> Source:
        """The rows of these folds. A column with no type was not written, and is added back."""
        files = open_parquet(find_files([self.paths[fold] for fold in folds if self.sizes[fold]]))
        types = {field.name: field.type for field in files.schema}
        schema = pa.schema((name, types.get(name, pa.null())) for name in self.names)
        return replace(files, schema=schema, owner=self.whole.owner, declared=self.whole.declared)

    def open_all(self) -> Source:
        return self.open(range(len(self.paths)))


def add_keys(
    source: Source, division: Division, groups: object, time: object
) -> tuple[Source, Division]:
    """Name the columns of the arguments `groups` and `time`. An array is added to the source."""
    if groups is not None:
        source, field = key_column(source, groups, "groups")
        division = replace(division, groups=field.name)
    if time is not None:
        source, field = key_column(source, time, "time")
        if field.kind in (Kind.STRING, Kind.BOOLEAN):
            raise InputError(
                f"time is of type {field.type_name}; it must hold dates, timestamps or numbers"
            )
        division = replace(division, time=field.name)
    return source, division


@contextmanager
def write_folds(
    estimator: Fitter, source: Source, problem: Problem, division: Division
) -> Iterator[FoldFiles]:
    """Read the source once. A fold has under `MIN_ROWS` only if the rows are too few for it."""
    with _write_once(estimator, source, problem, division) as folds:
        shares = (high - low for low, high in pairwise([0.0, *division.ends, 1.0]))
        # Dealing cannot help a fold whose share of the rows rounds to none.
        is_hopeless = min(shares) * sum(folds.sizes) < 0.5
        if min(folds.sizes) >= MIN_ROWS or is_hopeless:
            yield folds
            return
        dealing = replace(division, deals=True)
        with _write_once(estimator, folds.open_all(), problem, dealing) as dealt:
            yield dealt


@contextmanager
def _write_once(
    estimator: Fitter, source: Source, problem: Problem, division: Division
) -> Iterator[FoldFiles]:
    # Only these are read, which for a wide table in an object store saves most of the transfer.
    needed = {field.name for field in (*problem.columns, *problem.row_fields.values())}
    needed.update(name for name in (division.groups, division.time) if name is not None)
    if "" in needed:
        raise InputError("holding rows out needs the column whose name is empty; rename it")
    fields = {field.name: field for field in source.fields if field.name in needed}
    weight = fields[problem.weight.name] if problem.weight else None
    labels = Labels(fields[problem.target.name], weight, problem.target_is_named)
    assignment = replace(
        FoldAssignment.from_fields(fields.values(), labels, division.seed, division.ends),
        groups=None if division.groups is None else fields[division.groups],
        time=None if division.time is None else fields[division.time],
        stratify=division.stratify,
        deals=division.deals,
    )
    check_writable(assignment.names)
    folds = range(assignment.folds)
    with estimator._resources().scratch_directory() as directory:
        paths = [Path(directory, f"fold-{fold}.parquet") for fold in folds]
        with estimator._engine(source) as engine:
            rows = engine.write_folds(source, assignment, paths)
        labels.check_rows(rows)
        yield FoldFiles(source, list(fields), paths, [rows.get(fold, 0) for fold in folds])
