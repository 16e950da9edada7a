"""A `Relation` as SQL: each step is a CTE."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from typing import Any, Self

from sqltree.expr.algebra import Layer
from sqltree.expr.relation import ROWS, Aggregates, overall, running
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import (
    Query,
    group_by,
    inline,
    integer_table,
    named,
    select,
    subquery,
    unchanged,
    where,
)


@dataclass(frozen=True)
class SqlRelation:
    a: SqlAlgebra
    columns: tuple[str, ...]
    _steps: Mapping[str, str]
    """The CTEs by name, of which the last holds the rows."""
    _step_numbers: Iterator[int]
    """Relations from one query share these, so that their steps can meet in a join."""
    _run: Callable[[str], list[tuple[Any, ...]]]
    _store: Callable[[str], str]

    @classmethod
    def from_query(
        cls,
        dialect: Dialect,
        sql: str,
        columns: Iterable[str],
        run: Callable[[str], list[tuple[Any, ...]]],
        store: Callable[[str], str],
    ) -> Self:
        """The rows of a query. `store` turns a query into one that can be run many times."""
        return cls(SqlAlgebra(dialect), tuple(columns), {"source": sql}, count(1), run, store)

    def sql(self, *clauses: str) -> str:
        return Query(self.a, **self._steps).finish(select(self.columns, self._table, *clauses))

    def with_columns(self, *layers: Layer[Sql]) -> Self:
        rows = self
        for layer in layers:
            source = rows._table
            if self.a.arrays:
                source += f" CROSS JOIN {subquery(inline(self.a, self.a.arrays), 'arrays')}"
                self.a.arrays.clear()
            terms = unchanged(rows.columns) | dict(layer)
            rows = rows._with_step("computed", terms, source, self.a.syntax.fence)
        return rows

    def select(self, *names: str) -> Self:
        return self._with_step("selected", unchanged(names), self._table)

    def filter(self, condition: Sql) -> Self:
        return self._with_step("filtered", unchanged(self.columns), self._table, where(condition))

    def grouped(self, keys: Sequence[str], aggregates: Aggregates[Sql]) -> Self:
        calls = {name: f"{function}({term})" for name, (function, term) in aggregates.items()}
        terms = unchanged(keys) | {ROWS: "count(*)"} | calls
        return self._with_step("grouped", terms, self._table, group_by(*keys) if keys else "")

    def unpivoted(self, kept: Sequence[str], key: str, value: str, array: Sql, length: int) -> Self:
        rows = self.with_columns({value: array}).select(*kept, value)
        indexes = inline(self.a, integer_table(self.a, **{key: range(length)}))
        source = f"{rows._table} CROSS JOIN {subquery(indexes, 'copies')}"
        terms = unchanged([*kept, key]) | {value: self.a.element(value, key)}
        return rows._with_step("unpivoted", terms, source)

    def numbered(self, name: str, partition: str, order: Sequence[str]) -> Self:
        keys = ", ".join(f"{key} NULLS LAST" for key in order)
        number = f"row_number() OVER (PARTITION BY {partition} ORDER BY {keys})"
        return self._with_step("numbered", unchanged(self.columns) | {name: number}, self._table)

    def accumulated(self, partition: Sequence[str], order: str, names: Sequence[str]) -> Self:
        # The overall sum has no order or frame: with them, DuckDB runs out of memory on many rows.
        whole = f"PARTITION BY {', '.join(partition)}"
        so_far = f"{whole} ORDER BY {order} ROWS UNBOUNDED PRECEDING"
        terms = unchanged(self.columns)
        for name in names:
            terms[running(name)] = f"sum({name}) OVER ({so_far})"
            terms[overall(name)] = f"sum({name}) OVER ({whole})"
        return self._with_step("accumulated", terms, self._table)

    def joined(self, other: Self, keys: Sequence[str]) -> Self:
        terms = {name: f"theirs.{name}" for name in other.columns}
        terms |= {name: f"ours.{name}" for name in self.columns}
        same = self.a.syntax.same_or_both_null
        matches = " AND ".join(same.format(f"ours.{key}", f"theirs.{key}") for key in keys)
        source = f"{self._table} AS ours LEFT JOIN {other._table} AS theirs ON {matches}"
        both = replace(self, _steps={**self._steps, **other._steps})
        return both._with_step("joined", terms, source)

    def stored(self) -> Self:
        return replace(self, _steps={self._new_name("stored"): self._store(self.sql())})

    def fetch(self, limit: int | None = None) -> list[dict[str, Any]]:
        rows = self._run(self.sql("" if limit is None else f"LIMIT {limit}"))
        return [dict(zip(self.columns, map(decimal_to_int, row), strict=True)) for row in rows]

    @property
    def _table(self) -> str:
        return list(self._steps)[-1]

    def _new_name(self, stem: str) -> str:
        return f"{stem}{next(self._step_numbers)}"

    def _with_step(
        self, stem: str, terms: Mapping[str, object], source: str, *clauses: str
    ) -> Self:
        step = {self._new_name(stem): select(named(terms), source, *clauses)}
        return replace(self, columns=tuple(terms), _steps={**self._steps, **step})


def decimal_to_int(value: Any) -> Any:
    """Some drivers return their widest integers as decimals. Any other value stays as it is."""
    return int(value) if isinstance(value, Decimal) else value
