"""The statements that carry a table's rows from one stage to the next.

Each stage copies the table before it, with some columns added and the spent ones left out, and then
drops that table. Nothing is joined back, so the rows need no key.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace

from sqltree.export.sql.prepared import PreparedColumns
from sqltree.export.sql.queries import Scoring
from sqltree.export.sql.request import ExportRequest
from sqltree.export.sql.selects import Select
from sqltree.export.sql.storing import create_result, create_scratch, scratch_table
from sqltree.expr.names import unused_name
from sqltree.sql import limits
from sqltree.sql.algebra import Sql

FULL = 0.9  # of a statement; the rest is for the words around its values
# The most text that a statement puts around one value.
_WORDS_PER_VALUE = " + (CAST(sqltree_0000 AS DOUBLE PRECISION)) AS sqltree_0000,\n"


class Script:
    """Collects values for the open stage. A value can be read once that stage has ended."""

    def __init__(self, request: ExportRequest, scoring: Scoring, prepared: PreparedColumns) -> None:
        self.statements: list[str] = []
        self.capacity = FULL
        """The share of a statement that a stage's values may take up."""
        self.prepared = prepared
        self._request, self._dialect, self._scoring = request, request.dialect, scoring
        self._alias = scoring.unscored.alias
        taken = [*scoring.added, *(column.sql for column in scoring.columns.values())]
        self._prefix = unused_name("sqltree_", [*taken, *(request.kept or [])], as_prefix=True)
        self._stage_count = self._name_count = 0
        self._previous: str | None = None  # the table of the last stage
        self._carried: list[str] = []  # the stored values that are still to be read
        self._outputs: list[str] = []  # the result's columns that earlier stages have added

        # Of the open stage:
        self._added: dict[str, str] = {}
        self._trees: dict[str, str] = {}
        self._spent: list[str] = []
        self._features: set[int] = set()
        self._share = 0.0

    def share(self, sql: str, features: Collection[int] = ()) -> float:
        """How much of a statement the SQL takes up, with the columns of the features it tests."""
        values = self.prepared.values_for(features).values()
        text = "".join([sql, *(value + _WORDS_PER_VALUE for value in values)])
        max_columns = self._dialect.limits.columns_per_method or math.inf
        return max(limits.share(text, self._dialect), len(values) / max_columns)

    def reserve(self, sql: str, features: Collection[int] = ()) -> bool:
        """Take room for SQL that tests these features, or say that the stage is too full."""
        share = self._share + self.share(sql + _WORDS_PER_VALUE, set(features) - self._features)
        if self._share and share > self.capacity:
            return False
        self._share = share
        self._features.update(features)
        return True

    def make_room(self, sql: str, features: Collection[int] = ()) -> None:
        """As `reserve`, in the next stage if need be."""
        if not self.reserve(sql, features):
            self.end_stage()
            self.reserve(sql, features)

    def store(self, sql: str) -> str:
        """Add a value for which there is room, and return the name by which to read it."""
        name = self._new_name()
        self._added[name] = sql
        self._carried.append(name)
        return name

    def tree_column(self, sql: Sql) -> Sql:
        """What stands for a tree in a value of the open stage."""
        if not self._dialect.compact.trees_as_columns:
            return sql
        name = self._new_name()
        self._trees[name] = str(sql)
        return Sql(name)

    def store_output(self, name: str, sql: str) -> None:
        """Add a column of the result, before those that it has so far."""
        self.make_room(f"{sql} AS {name}")
        self._added = {name: sql} | self._added

    def release(self, names: Iterable[str]) -> None:
        """These values are not read after the open stage."""
        for name in names:
            self._carried.remove(name)
            self._spent.append(name)

    def end_stage(self) -> None:
        if not self._added:
            return
        self._stage_count += 1
        name = scratch_table(self._request, str(self._stage_count)).sql
        query = self._query(self._first_columns())
        self.statements += create_scratch(self._request, name, query, self._spent)
        self._drop_previous()
        added_outputs = [each for each in self._added if each in self._scoring.added]
        self._outputs = added_outputs + self._outputs
        self._previous = name
        self._added, self._trees, self._spent = {}, {}, []
        self._features, self._share = set(), 0.0

    def finish(self) -> None:
        """End the last stage, whose table is the result."""
        kept = self._scoring.unscored.kept
        if kept is None:
            query, spent = self._query(None), [*self._spent, *self._carried]
        else:
            query, spent = self._query([*self._outputs, *kept]), []
        self.statements += create_result(self._request, query, spent)
        self._drop_previous()

    def _new_name(self) -> str:
        self._name_count += 1
        return f"{self._prefix}{self._name_count}"

    def _first_columns(self) -> list[str] | None:
        """With `keep`, the first stage leaves out the columns that nothing needs."""
        kept = self._scoring.unscored.kept
        if self._previous or kept is None:
            return None
        fold = self._dialect.fold_case or str
        needed = [*(column.sql for column in self._scoring.columns.values()), *kept]
        return list({fold(item): item for item in needed}.values())

    def _query(self, kept: list[str] | None) -> Select:
        source = self._scoring.unscored.source
        if self._previous:
            source = f"{self._previous} AS {self._alias}"
        values = self.prepared.values_for(self._features)
        query = Select(source, self._alias, kept=kept).with_prepared(values, self._dialect)
        added = [
            f"{query.enclose(sql, self._dialect)} AS {name}" for name, sql in self._added.items()
        ]
        return replace(query.with_hidden(self._trees, self._dialect), added=added)

    def _drop_previous(self) -> None:
        if self._previous:
            self.statements.append(f"DROP TABLE {self._previous}")
