"""The functions of doubles that a model's link needs, as SQL."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqltree.expr.algebra import Key, choose_by, interpolate
from sqltree.model.columns import Kind
from sqltree.model.links import in_groups
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import literal

_MAX_ARGUMENTS = 100  # SQLite and Trino allow 127


@dataclass(frozen=True)
class SqlDoubles:
    """Implements `sqltree.model.links.Doubles`."""

    dialect: Dialect

    def constant(self, value: Key) -> Sql:
        return Sql(literal(value, Kind.FLOAT, self.dialect))

    def exp(self, term: Sql) -> Sql:
        return Sql(self.dialect.ensembles.exp.format(term))

    def greatest(self, terms: Sequence[Sql]) -> Sql:
        def call(some: Sequence[Sql]) -> Sql:
            return Sql(f"{self.dialect.ensembles.greatest}({', '.join(map(str, some))})")

        return in_groups(terms, call, _MAX_ARGUMENTS)

    def clamp(self, term: Sql, bound: float) -> Sql:
        syntax = self.dialect.ensembles
        raised = f"{syntax.greatest}({term}, {self.constant(-bound)})"
        return Sql(f"{syntax.least}({raised}, {self.constant(bound)})")

    def unless_negative(self, term: Sql) -> Sql:
        test = f"{term} >= 0"
        if self.dialect.has_nan:
            test += f" AND {self.dialect.not_nan.format(term)}"
        return Sql(f"(CASE WHEN {test} THEN {term} END)")

    def where(self, condition: Sql, then: Sql, otherwise: Sql) -> Sql:
        return Sql(f"CASE WHEN {condition} THEN {then} ELSE {otherwise} END")

    def interpolate(self, term: Sql, xs: Sequence[float], ys: Sequence[float]) -> Sql:
        """In an engine that limits the size of a method, each stretch of the curve has its own."""
        size = self.dialect.limits.splits_per_method
        if size is None:
            return interpolate(self, term, xs, ys)
        starts = range(0, len(xs), size)
        stretches = (
            interpolate(self, term, xs[at : at + size + 1], ys[at : at + size + 1]) for at in starts
        )
        methods = [Sql(self.dialect.own_method.format(stretch)) for stretch in stretches]
        return choose_by(self, term, [xs[at] for at in starts[1:]], methods)
