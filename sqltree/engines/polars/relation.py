"""A `Relation` as a Polars query. Its numbers and running sums are sorted in memory."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from sqltree.engines.polars.session import PolarsSession
from sqltree.export.polars.algebra import POLARS, layered
from sqltree.expr.algebra import Layer
from sqltree.expr.relation import ROWS, Aggregates, overall, running


@dataclass(frozen=True)
class PolarsRelation:
    a = POLARS
    session: PolarsSession
    frame: pl.LazyFrame

    def with_columns(self, *layers: Layer[pl.Expr]) -> Self:
        return replace(self, frame=layered(self.frame, layers))

    def select(self, *names: str) -> Self:
        return replace(self, frame=self.frame.select(names))

    def filter(self, condition: pl.Expr) -> Self:
        return replace(self, frame=self.frame.filter(condition))

    def grouped(self, keys: Sequence[str], aggregates: Aggregates[pl.Expr]) -> Self:
        # The terms become columns first, since a constant would be summed only once.
        terms = self.frame.with_columns(**{name: term for name, (_, term) in aggregates.items()})
        calls = {ROWS: pl.len().cast(pl.Int64)}
        for name, (function, _) in aggregates.items():
            calls[name] = getattr(pl.col(name), function)()
        frame = terms.group_by(keys).agg(**calls) if keys else terms.select(**calls)
        return replace(self, frame=frame)

    def unpivoted(
        self, kept: Sequence[str], key: str, value: str, array: pl.Expr, length: int
    ) -> Self:
        indexes = pl.lit(list(range(length)), pl.List(pl.Int32)).alias(key)
        lists = self.frame.select(*kept, indexes, array.alias(value))
        return replace(self, frame=lists.explode(key, value, empty_as_null=False))

    def numbered(self, name: str, partition: str, order: Sequence[str]) -> Self:
        number = pl.int_range(1, pl.len() + 1, dtype=pl.Int64).over(partition).alias(name)
        return replace(self, frame=self.frame.sort(order, nulls_last=True).with_columns(number))

    def accumulated(self, partition: Sequence[str], order: str, names: Sequence[str]) -> Self:
        added = {running(name): pl.col(name).cum_sum().over(partition) for name in names}
        added |= {overall(name): pl.col(name).sum().over(partition) for name in names}
        return replace(self, frame=self.frame.sort(order).with_columns(**added))

    def joined(self, other: Self, keys: Sequence[str]) -> Self:
        frame = self.frame.join(other.frame, on=keys, how="left", nulls_equal=True)
        return replace(self, frame=frame)

    def stored(self) -> Self:
        path = self.session.directory / f"stored-{uuid.uuid4().hex}.arrow"
        return replace(self, frame=self.session.store(self.frame, path))

    def fetch(self, limit: int | None = None) -> list[dict[str, Any]]:
        frame = self.frame if limit is None else self.frame.head(limit)
        return self.session.collect(frame).to_dicts()
