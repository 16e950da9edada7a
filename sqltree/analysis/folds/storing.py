"""Divides a fit's rows for holdouts, folds and early stopping.

The folds are scratch Parquet files or, for rows that stay in a server, a scratch table there.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from sqltree.analysis.folds.fitter import Fitter
from sqltree.engines.folds import MIN_ROWS, FoldAssignment
from sqltree.engines.outputs import check_writable
from sqltree.errors import InputError
from sqltree.matching.arguments import key_column
from sqltree.model.columns import Kind
from sqltree.model.matching import name_matcher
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
    carried: Sequence[str] = ()


@dataclass(frozen=True)
class Folds:
    sizes: Sequence[int]
    open: Callable[[Sequence[int]], Source]
    """Gives the rows of some folds: the columns that the fit reads, and any groups and times."""

    def open_all(self) -> Source:
        return self.open(range(len(self.sizes)))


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
) -> Iterator[Folds]:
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
) -> Iterator[Folds]:
    # Only these are read, which for a wide table in an object store saves most of the transfer.
    needed = {field.name for field in (*problem.columns, *problem.row_fields.values())}
    needed.update(name for name in (division.groups, division.time) if name is not None)
    if "" in needed:
        raise InputError("holding rows out needs the column whose name is empty; rename it")
    carried = frozenset(map(name_matcher(source.schema.names), division.carried)) - needed
    fields = {field.name: field for field in source.fields if field.name in needed | carried}
    weight = fields[problem.weight.name] if problem.weight else None
    labels = Labels(fields[problem.target.name], weight, problem.target_is_named)
    assignment = replace(
        FoldAssignment.from_fields(fields.values(), labels, division.seed, division.ends),
        groups=None if division.groups is None else fields[division.groups],
        time=None if division.time is None else fields[division.time],
        stratify=division.stratify,
        deals=division.deals,
        carried=carried,
    )
    check_writable(assignment.names)
    store = _store_in_server if source.is_in_server else _store_in_files
    with store(estimator, source, assignment) as (rows, read):
        labels.check_rows(rows)
        sizes = [rows.get(fold, 0) for fold in range(assignment.folds)]
        yield Folds(
            sizes, lambda folds: read([fold for fold in folds if sizes[fold]], list(fields))
        )


_Stored: TypeAlias = tuple[Mapping[int, int], Callable[[Sequence[int], Sequence[str]], Source]]
"""The rows of each fold and status, and a way to open some columns of some folds."""


@contextmanager
def _store_in_files(
    estimator: Fitter, source: Source, assignment: FoldAssignment
) -> Iterator[_Stored]:
    def read(folds: Sequence[int], names: Sequence[str]) -> Source:
        """A column with no type was not written, and is added back."""
        files = open_parquet(find_files([paths[fold] for fold in folds]))
        types = {field.name: field.type for field in files.schema}
        schema = pa.schema((name, types.get(name, pa.null())) for name in names)
        return replace(files, schema=schema, owner=source.owner, declared=source.declared)

    with estimator._resources().scratch_directory() as directory:
        paths = [Path(directory, f"fold-{fold}.parquet") for fold in range(assignment.folds)]
        with estimator._engine(source) as engine:
            rows = engine.write_folds(source, assignment, paths)
        yield rows, read


@contextmanager
def _store_in_server(
    estimator: Fitter, source: Source, assignment: FoldAssignment
) -> Iterator[_Stored]:
    from sqltree.engines.server.engine import open_server

    with open_server(estimator._resources(), source) as engine:
        stored = engine.store_folds(source, assignment)
        yield stored.rows, lambda folds, _: stored.open(folds)
