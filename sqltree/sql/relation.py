"""A `Relation` as SQL: each step is a CTE."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from typing import Any, Self

from sqltree.expr import relation
from sqltree.expr.algebra import Layer
from sqltree.expr.relation import ROWS, Aggregates, overall, running
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import Query, group_by, inline, integers, named, same, select, where


class _RowAlgebra(SqlAlgebra):
    def exp(self, term: Sql) -> Sql:
        return Sql(f"exp({term})")

    def argmax(self, terms: Sequence[Sql]) -> Sql:
        greatest = f"greatest({', '.join(map(str, terms))})"
        return Sql(f"array_position({self.array(terms)}, {greatest})") - self.constant(1)

    def text_words(self, text: Sql) -> Sequence[Sql]:
        letters = self.constant(relation.HEX_LETTERS.upper())
        digits = self.constant(relation.LETTER_DIGITS)
        ends = (f"{end}(hex({text}), {relation.END_DIGITS})" for end in ("left", "right"))
        numbers = (self.whole(Sql(f"'0' || translate({end}, {letters}, {digits})")) for end in ends)
        return [Sql(f"length(hex({text}))"), *numbers]


@dataclass(frozen=True)
class SqlRelation:
    a: _RowAlgebra
    columns: tuple[str, ...]
    _steps: Mapping[str, str]
    """The CTEs by name, of which the last holds the rows."""
    _serial: Iterator[int]
    _run: Callable[[str], list[tuple[Any, ...]]]
    _store: Callable[[str], str]

    @classmethod
    def of(
        cls,
        dialect: Dialect,
        sql: str,
        columns: Iterable[str],
        run: Callable[[str], list[tuple[Any, ...]]],
        store: Callable[[str], str],
    ) -> Self:
        """The rows of a query. `store` turns a query into one that can be run many times."""
        return cls(_RowAlgebra(dialect), tuple(columns), {"source": sql}, count(1), run, store)

    def sql(self, *clauses: str) -> str:
        return Query(self.a, **self._steps).finish(select(self.columns, self._table, *clauses))

    def with_columns(self, *layers: Layer[Sql]) -> Self:
        rows = self
        for layer in layers:
            source = rows._table
            if self.a.arrays:
                source += f" CROSS JOIN ({inline(self.a, self.a.arrays)}) AS arrays"
                self.a.arrays.clear()
            rows = rows._then("computed", same(rows.columns) | dict(layer), source)
        return rows

    def select(self, *names: str) -> Self:
        return self._then("selected", same(names), self._table)

    def filter(self, condition: Sql) -> Self:
        return self._then("filtered", same(self.columns), self._table, where(condition))

    def grouped(self, keys: Sequence[str], aggregates: Aggregates[Sql]) -> Self:
        calls = {name: f"{function}({term})" for name, (function, term) in aggregates.items()}
        items = same(keys) | {ROWS: "count(*)"} | calls
        return self._then("grouped", items, self._table, group_by(*keys) if keys else "")

    def unpivoted(self, kept: Sequence[str], key: str, value: str, array: Sql, length: int) -> Self:
        rows = self.with_columns({value: array}).select(*kept, value)
        indexes = inline(self.a, integers(**{key: range(length)}))
        items = same([*kept, key]) | {value: self.a.element(value, key)}
        return rows._then("unpivoted", items, f"{rows._table} CROSS JOIN ({indexes}) AS copies")

    def numbered(self, name: str, partition: str, order: Sequence[str]) -> Self:
        keys = ", ".join(f"{key} NULLS LAST" for key in order)
        number = f"row_number() OVER (PARTITION BY {partition} ORDER BY {keys})"
        return self._then("numbered", same(self.columns) | {name: number}, self._table)

    def accumulated(self, partition: Sequence[str], order: str, names: Sequence[str]) -> Self:
        # The overall sum has no order or frame: with them, DuckDB runs out of memory on many rows.
        whole = f"PARTITION BY {', '.join(partition)}"
        so_far = f"{whole} ORDER BY {order} ROWS UNBOUNDED PRECEDING"
        items = same(self.columns)
        for name in names:
            items[running(name)] = f"sum({name}) OVER ({so_far})"
            items[overall(name)] = f"sum({name}) OVER ({whole})"
        return self._then("accumulated", items, self._table)

    def joined(self, other: Self, keys: Sequence[str]) -> Self:
        items = {name: f"theirs.{name}" for name in other.columns}
        items |= {name: f"ours.{name}" for name in self.columns}
        matches = " AND ".join(f"ours.{key} IS NOT DISTINCT FROM theirs.{key}" for key in keys)
        source = f"{self._table} AS ours LEFT JOIN {other._table} AS theirs ON {matches}"
        return replace(self, _steps={**self._steps, **other._steps})._then("joined", items, source)

    def stored(self) -> Self:
        return replace(self, _steps={f"stored{next(self._serial)}": self._store(self.sql())})

    def fetch(self, limit: int | None = None) -> list[dict[str, Any]]:
        rows = self._run(self.sql("" if limit is None else f"LIMIT {limit}"))
        # Some drivers return their widest integers as decimals.
        values = ((int(v) if isinstance(v, Decimal) else v for v in row) for row in rows)
        return [dict(zip(self.columns, row, strict=True)) for row in values]

    @property
    def _table(self) -> str:
        return list(self._steps)[-1]

    def _then(self, name: str, items: Mapping[str, object], source: str, *clauses: str) -> Self:
        step = {f"{name}{next(self._serial)}": select(named(items), source, *clauses)}
        return replace(self, columns=tuple(items), _steps={**self._steps, **step})
