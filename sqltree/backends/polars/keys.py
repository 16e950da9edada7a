"""A source's columns as keys; see `sqltree.training.keys`."""

from collections.abc import Iterable

import polars as pl

from sqltree.backends.polars.algebra import POLARS
from sqltree.backends.polars.scan import scan
from sqltree.backends.sources import Source
from sqltree.model.columns import Field, Kind
from sqltree.training.keys import TARGET, WEIGHT, key_fields
from sqltree.training.settings import Problem
from sqltree.training.weighting import Weighting


class Keys:
    def __init__(self, source: Source, problem: Problem) -> None:
        self.fields = key_fields(problem)
        self._source = source
        self._row_keys = [TARGET, WEIGHT] if problem.weight else [TARGET]

    def of_all_rows(self, names: Iterable[str] = ()) -> pl.LazyFrame:
        """These key columns, with the target and the weight."""
        fields = {name: self.fields[name] for name in (*names, *self._row_keys)}
        columns = list(dict.fromkeys(field.name for field in fields.values()))
        inputs = {column: pl.col(f"in{i}") for i, column in enumerate(columns)}
        keys = {name: _key(inputs[field.name], field) for name, field in fields.items()}
        return scan(self._source, columns).select(**keys)

    def of_kept_rows(self, names: Iterable[str], weighting: Weighting) -> pl.LazyFrame:
        keys, keeps = self.of_all_rows(names), weighting.keeps(POLARS)
        return keys if keeps is None else keys.filter(keeps)


def key_type(field: Field) -> type[pl.DataType]:
    if field.kind in (Kind.FLOAT, Kind.STRING):
        return pl.Float64 if field.kind is Kind.FLOAT else pl.String
    return pl.Int128 if field.is_wide else pl.Int64


def _key(column: pl.Expr, field: Field) -> pl.Expr:
    match field.kind:
        case Kind.FLOAT:
            # Polars drops an added 0.0, which would otherwise turn -0.0 into 0.0.
            column = pl.when(column == 0).then(0).otherwise(column).fill_nan(None)
        case Kind.TIME:
            column = column.to_physical() // 10 ** (9 - field.scale)
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            column = column.dt.epoch("ns" if field.scale == 9 else "us")
        case Kind.INTEGER | Kind.DECIMAL | Kind.DATE:
            column = column.to_physical()
    return column.cast(key_type(field))
