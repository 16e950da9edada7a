"""Statements built from named steps, laid out for a person to read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sqltree.sql.algebra import SqlAlgebra

_LINE_WIDTH = 92
# Text is indented as it is built. Indenting it later would alter literals with line breaks.
_NEW_CLAUSE, _NEW_ITEM = "\n    ", "\n        "

SmallTable: TypeAlias = Mapping[str, tuple[str, Sequence[Any]]]
"""Each column's SQL type and its values."""

Supply: TypeAlias = Callable[[SmallTable], str]
"""Hands a small table to the engine, and returns a query that reads it."""

Store: TypeAlias = Callable[[str, str], str]
"""Given a stem and a query, keeps the query's rows in a table, and returns the table's name."""


class Query:
    """A queue of CTEs."""

    def __init__(self, a: SqlAlgebra, **first: str) -> None:
        """`first` are the CTEs to start with, by name."""
        self.a = a
        self._steps: list[str] = []
        self._uses: Counter[str] = Counter()
        for name, sql in first.items():
            self.add(name, sql)

    def add(self, name: str, select: str, *, shared: bool = False) -> str:
        """Add a CTE and return its name, numbered if it was taken. A `shared` one is run once."""
        return self._append(name, select, self.a.syntax.materialized if shared else "")

    def add_scan(self, name: str, select: str) -> str:
        """Add a CTE that has many readers, and does little more than read a table."""
        return self._append(name, select, self.a.syntax.shared_scan)

    def store(self, name: str, select: str, store: Store) -> str:
        """Add a CTE whose rows are stored now. No earlier CTE can be read afterwards."""
        table = store(name, self.finish(select))
        self._steps.clear()
        return self.add_scan(name, f"SELECT * FROM {table}")

    def select(
        self, name: str, items: Iterable[object], source: str, *clauses: str, shared: bool = False
    ) -> str:
        """Add a CTE that is one SELECT, and return its name."""
        return self.add(name, select(items, source, *clauses), shared=shared)

    def add_layers(
        self, source: str, columns: Iterable[str], layers: Iterable[Mapping[str, object]]
    ) -> str:
        """Add a CTE for each layer of new columns, and return the name of the last."""
        terms = unchanged(columns)
        for layer in layers:
            terms |= layer
            source = self.select("computed", named(terms), source, self.a.syntax.fence)
            terms = unchanged(terms)
        return source

    def join_arrays(self, source: str, supply: Supply) -> str:
        """Join to a table any arrays in which the algebra has looked values up."""
        if not self.a.arrays:
            return source
        return f"{source} CROSS JOIN {self.add('arrays', supply(self.a.arrays))}"

    def finish(self, select: str) -> str:
        """The whole statement: the CTEs, and then this SELECT."""
        if not self._steps:
            return select
        return "WITH " + ",\n".join(self._steps) + _NEW_CLAUSE + select

    def _append(self, name: str, select: str, keyword: str) -> str:
        self._uses[name] += 1
        if self._uses[name] > 1:
            name += f"_{self._uses[name]}"
        self._steps.append(f"{name} AS {keyword}({_NEW_CLAUSE}{select}\n)")
        return name


# Select items


def named(terms: Mapping[str, object]) -> list[str]:
    """Select items that give each term its name."""
    return [name if str(term) == name else f"{term} AS {name}" for name, term in terms.items()]


def named_sums(a: SqlAlgebra, terms: Mapping[str, object]) -> list[str]:
    """Select items that give each term's sum its name. The sums must fit in 64 bits."""
    return named({name: a.sum_as_int64(term) for name, term in terms.items()})


def unchanged(columns: Iterable[str]) -> dict[str, object]:
    """Terms that pass these columns on under their own names."""
    return {name: name for name in columns}


# Clauses


def select(items: Iterable[object], source: str, *clauses: str) -> str:
    """A SELECT, on one line if it fits. Empty clauses are left out."""
    texts = [str(item) for item in items]
    head = f"SELECT {', '.join(texts)}"
    if len(head) > _LINE_WIDTH:
        head = "SELECT" + ",".join(_NEW_ITEM + text for text in texts)
    parts = [head, f"FROM {source}", *filter(None, clauses)]
    separator = " " if sum(map(len, parts)) <= _LINE_WIDTH else _NEW_CLAUSE
    return separator.join(parts)


def subquery(sql: str, name: str) -> str:
    """A query as a table to select from. Some engines refuse one that has no name."""
    return f"({sql}) AS {name}"


def semi_join(a: SqlAlgebra, left: str, right: str, keys: Sequence[str]) -> str:
    """The rows of `left` whose keys are in `right`. No join or WHERE may follow."""
    return a.syntax.semi_join.format(left=left, right=right, keys=", ".join(keys))


def where(*conditions: object | None) -> str:
    """A WHERE of the conditions that are not None. Any OR in them must be in parentheses."""
    texts = [str(condition) for condition in conditions if condition is not None]
    return f"WHERE {' AND '.join(texts)}" if texts else ""


def group_by(*names: str) -> str:
    return f"GROUP BY {', '.join(names)}"


def union_all(selects: Iterable[str]) -> str:
    return f"{_NEW_CLAUSE}UNION ALL{_NEW_CLAUSE}".join(selects)


# Small tables


def integer_table(a: SqlAlgebra, **columns: Sequence[int | None]) -> SmallTable:
    return {name: (a.int32_type, values) for name, values in columns.items()}


def inline(a: SqlAlgebra, table: SmallTable) -> str:
    """A query that has a small table written out in it."""
    columns = {name: values for name, (_, values) in table.items()}
    return select(cast_columns(a, table), write_values(a, "given", columns))


def cast_columns(a: SqlAlgebra, table: SmallTable) -> list[str]:
    """Select items that give each column of a small table its type."""
    return named({name: a.cast(name, type_name) for name, (type_name, _) in table.items()})


def write_values(a: SqlAlgebra, name: str, columns: Mapping[str, Sequence[Any]]) -> str:
    """A table of literals to select from. The engine chooses their types."""
    rows = []
    for row in zip(*columns.values(), strict=True):
        literals = ", ".join(_write_value(a, value) for value in row)
        rows.append(f"({literals})")
    return a.syntax.values.format(rows=", ".join(rows), name=name, columns=", ".join(columns))


def _write_value(a: SqlAlgebra, value: Any) -> str:
    if isinstance(value, tuple | np.ndarray):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        return str(a.array(_write_value(a, item) for item in items))
    return str(a.constant(value))
