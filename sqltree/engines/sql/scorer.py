"""Scoring, evaluating and assigning folds in any engine that speaks SQL.

Rows are scored by the same expressions that `to_sql` exports.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.folds import FOLD, FoldAssignment
from sqltree.engines.outputs import check_writable, name_outputs
from sqltree.engines.sql.database import Connection
from sqltree.export.sql.assembler import scored_rows
from sqltree.export.sql.conditions import ScoredColumn, ScoredColumns
from sqltree.matching.rows import MatchedRows
from sqltree.model.columns import Field, Kind
from sqltree.model.model import Model
from sqltree.model.outputs import Output, fits_int64
from sqltree.sources import Source
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import named, select, subquery
from sqltree.sql.relation import SqlRelation
from sqltree.sql.training.keys import input_names
from sqltree.training.draws import HASH, NUMBER


class SqlScorer(ABC):
    """The part of an `Engine` that is the same in any SQL. Each adds how it reads and writes."""

    dialect: Dialect
    session: Connection

    def numbers(self, rows: MatchedRows, outputs: Sequence[Output]) -> NDArray[Any]:
        names = rows.names_to_scan()
        order = self._order_columns(rows.source)
        sql = self._select_scored(rows, names, name_outputs(outputs), kept=[], order=order)
        table = self.session.fetch(sql)
        if order:  # sorted here, since the engine would read the rows twice to sort them
            table = table.sort_by([(name, "ascending") for name in order])
        return np.column_stack([column.to_numpy() for column in table.columns[len(order) :]])

    def relation(
        self, rows: MatchedRows, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> SqlRelation:
        sql = self._select_keys_and_outputs(rows, outputs, keys)
        return self._as_relation(sql, [*keys, *outputs])

    def _select_keys_and_outputs(
        self, rows: MatchedRows, outputs: Mapping[str, Output], keys: Mapping[str, Field]
    ) -> str:
        names = list(dict.fromkeys(field.name for field in keys.values()))
        items = named(self._key_terms(keys, names))
        if outputs:
            names = rows.names_to_scan(names)
            return self._select_scored(rows, names, outputs, kept=items, order=())
        return select(items, subquery(self._scan(rows.source, names), "input"))

    def _as_relation(self, sql: str, columns: Sequence[str]) -> SqlRelation:
        return SqlRelation.from_query(self.dialect, sql, columns, self.session.rows, self._store)

    def _store(self, sql: str) -> str:
        """A query for the same rows that can be run many times, if this one cannot."""
        return sql

    @abstractmethod
    def _scan(self, source: Source, names: Sequence[str], *, ordered: bool = False) -> str:
        """A SELECT of the named columns as `input_names`, with the `_order_columns` if asked."""

    @abstractmethod
    def _key(self, column: str, field: Field) -> str:
        """A scanned column as a key; see `sqltree.training.keys`."""

    def _order_columns(self, source: Source) -> Sequence[str]:
        """The columns that restore the source's order, if the engine does not keep it."""
        return ()

    def _select_predictions(
        self,
        rows: MatchedRows,
        kept: Sequence[str],
        outputs: Mapping[str, Output],
        last: Sequence[str],
    ) -> tuple[str, dict[str, str]]:
        """A query for the scored rows, and each column to write as SQL over it, in order."""
        inputs = input_names([*kept, *last])
        check_writable([*inputs, *outputs])
        names = rows.names_to_scan([*kept, *last])
        results = name_outputs(outputs.values())
        order = self._order_columns(rows.source)
        scored = self._select_scored(rows, names, results, list(inputs.values()), order)
        columns = dict(inputs)
        for name, (result, output) in zip(outputs, results.items(), strict=True):
            columns[name] = cast_for_writing(result, output, self.dialect)
        return scored, {name: columns[name] for name in (*kept, *outputs, *last)}

    def _select_rows_with_folds(self, source: Source, assignment: FoldAssignment) -> str:
        """A query for the assignment's columns as `input_names`, and then each row's fold."""
        inputs, keys = input_names(assignment.names), assignment.keys
        kept = list(inputs.values())
        items = [*kept, *named(self._key_terms(keys, list(inputs)))]
        sql = select(items, subquery(self._scan(source, list(inputs)), "input"))
        rows = self._as_relation(sql, [*kept, *keys])
        if assignment.draws_rows:
            rows = rows.with_columns({HASH: assignment.hash(rows.a)})
            rows = rows.numbered(NUMBER, HASH, list(keys))
            rows = rows.select(*kept, *assignment.labels.fields, HASH, NUMBER)
        return assignment.with_folds(rows).select(*kept, FOLD).sql()

    def _select_scored(
        self,
        rows: MatchedRows,
        names: Sequence[str],
        outputs: Mapping[str, Output],
        kept: Sequence[str],
        order: Sequence[str],
    ) -> str:
        """A SELECT of `kept`, `order` and the outputs, over a scan of the named columns."""
        inputs = input_names(names)
        columns = {i: ScoredColumn(f"input.{inputs[f.name]}", f) for i, f in rows.fields.items()}
        scanned = self._scan(rows.source, names, ordered=bool(order))
        return self._select_outputs(rows.model, outputs, columns, scanned, [*kept, *order])

    def _select_outputs(
        self,
        model: Model,
        outputs: Mapping[str, Output],
        columns: ScoredColumns,
        rows: str,
        kept: Sequence[str],
    ) -> str:
        """A SELECT of `kept` and the outputs, over the query `rows`."""
        return scored_rows(model, outputs, self.dialect, columns, rows, kept)

    def _key_terms(self, fields: Mapping[str, Field], names: Sequence[str]) -> dict[str, str]:
        """The SQL of each of these keys, over a scan of the named columns."""
        inputs = input_names(names)
        return {key: self._key(inputs[field.name], field) for key, field in fields.items()}


def cast_for_writing(sql: str, output: Output, dialect: Dialect) -> str:
    """Integer labels get a type that does not vary with their size, and that Parquet holds."""
    if output.kind is not Kind.INTEGER:
        return sql
    assert dialect.training
    wide = dialect.training.decimal_type.format(38, 0)
    type_name = dialect.type_names[Kind.INTEGER] if fits_int64(output) else wide
    return f"CAST({sql} AS {type_name})"
