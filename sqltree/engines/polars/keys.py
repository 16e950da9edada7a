"""Reads a source's columns as keys, the form that `sqltree.training.keys` defines."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from sqltree.engines.polars.scan import scan
from sqltree.engines.polars.session import PolarsSession
from sqltree.export.polars.algebra import POLARS
from sqltree.export.polars.columns import key_of
from sqltree.model.columns import Field
from sqltree.sources import Source
from sqltree.sources.spooling import spool_locally
from sqltree.training.keys import Problem, key_fields, key_terms, source_keys
from sqltree.training.weighting import Weighting


def open_keys(session: PolarsSession, source: Source, problem: Problem) -> "KeyReader":
    """A fit reads its source many times, so one that cannot be read again is copied first."""
    columns = _column_names(key_fields(problem).values())
    return KeyReader(problem, _make_rescannable(session, source, columns))


class KeyReader:
    def __init__(self, problem: Problem, read: Callable[[Sequence[str]], pl.LazyFrame]) -> None:
        """`read` scans the source's columns of the given names."""
        self._problem = problem
        self._fields = key_fields(problem)
        self._read = read
        self._row_keys = list(problem.row_fields)

    def read_all_rows(self, names: Iterable[str] = ()) -> pl.LazyFrame:
        """The named key columns, followed by those that are not features."""
        wanted = list(dict.fromkeys([*names, *self._row_keys]))
        fields = {name: self._fields[name] for name in source_keys(self._problem, wanted)}
        columns = _column_names(fields.values())
        keys = self._read(columns).select(**key_columns(fields, columns))
        return keys.select(**key_terms(POLARS, self._problem, wanted))

    def read_kept_rows(self, names: Iterable[str], weighting: Weighting) -> pl.LazyFrame:
        keys, keeps = self.read_all_rows(names), weighting.keeps(POLARS)
        return keys if keeps is None else keys.filter(keeps)


def _column_names(fields: Iterable[Field]) -> list[str]:
    return list(dict.fromkeys(field.name for field in fields))


def _make_rescannable(
    session: PolarsSession, source: Source, columns: Sequence[str]
) -> Callable[[Sequence[str]], pl.LazyFrame]:
    """A function that scans any of `columns`, and gives the same rows on every call."""
    if source.as_lazy_frame() is None:
        spooled = spool_locally(source, columns, session.directory)
        return lambda names: scan(spooled, names)
    # A caller's query runs once: it may be costly, and may not give the same rows again.
    path = session.directory / "source.parquet"
    session.sink(scan(source, columns), path, compression="lz4", statistics=False)
    copy = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    positions = {name: i for i, name in enumerate(columns)}
    return lambda names: copy.select(
        pl.nth(positions[name]).alias(f"in{i}") for i, name in enumerate(names)
    )


def key_columns(fields: Mapping[str, Field], names: Sequence[str]) -> dict[str, pl.Expr]:
    """The key of each of the `fields`, over a `scan` of the columns `names`."""
    inputs = {name: pl.col(f"in{position}") for position, name in enumerate(names)}
    return {key: key_of(inputs[field.name], field) for key, field in fields.items()}
