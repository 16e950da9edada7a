"""A table, a view or a query as a source whose rows stay in their server."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import pyarrow as pa

from sqltree.errors import InputError, warn
from sqltree.model.columns import Kind
from sqltree.model.values import from_python
from sqltree.sources.arrow_types import field_of, plain_type
from sqltree.sources.batches import CutCounts, Cuts
from sqltree.sources.servers.copying import restore, write_for_copying
from sqltree.sources.servers.server import Column, Relation, Server
from sqltree.sources.source import DATABASE, ArrowStream, EngineTable, Owner, Projection, Source
from sqltree.sql.query import named, select, subquery, union_all
from sqltree.sql.quoting import literal
from sqltree.sql.training.keys import input_names, write_key

_FIRST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class ServerTable(EngineTable):
    """Its owner's `connection` is the `Server`. Its statements run under the user's settings."""

    plural = "tables of one server"

    handle: Relation

    @classmethod
    def from_relation(
        cls, server: Server, relation: Relation, description: str, origin: Mapping[str, object]
    ) -> Self:
        schema = pa.schema((name, column.type) for name, column in relation.columns.items())
        refusal = f"{description} was opened for backend {DATABASE!r}, so no other can read it"
        owner = Owner(DATABASE, server, refusal)
        return cls(schema, description, relation, owner=owner, origin=origin)

    @property
    def server(self) -> Server:
        server: Server = self.owner.connection
        return server

    @property
    def rows(self) -> int:
        [(rows,)] = self.server.rows(select(["count(*)"], self.handle.sql))
        return int(rows)

    def select(self, names: Sequence[str], *clauses: str) -> str:
        """A SELECT of the named columns in their plain types, as in0, in1 and so on."""
        columns = self.handle.columns
        items = {alias: columns[name].plain for name, alias in input_names(names).items()}
        return select(named(items) or ["1 AS nothing"], self.handle.sql, *clauses)

    def stored_as(self, item: str, names: Sequence[str]) -> Self:
        """These columns in a table, or a query in parentheses, that has what `select` gave."""
        schema = pa.schema((name, self.handle.columns[name].type) for name in names)
        return replace(self, schema=schema, handle=_name_inputs(item, schema))

    def derive(self, sql: str, names: Sequence[str]) -> Self:
        """Another query of the same server, with its columns under these names."""
        kinds = {field.name: field.kind for field in self.fields if field.kind}

        def trained(aliases: Sequence[str]) -> dict[str, Kind]:
            return {a: kinds[name] for a, name in zip(aliases, names, strict=True) if name in kinds}

        item, columns = self.server.describe(f"(\n{sql}\n)", trained)
        renamed = Relation(item, dict(zip(names, columns.values(), strict=True)))
        return self.from_relation(self.server, renamed, self.description, self.origin)

    # Taking rows out

    def bring_here(self, subject: str) -> Source:
        need = f"{subject} needs rows of {self.description} in this process"
        if self.server.spec.backend == DATABASE:
            raise InputError(
                f"{need}, and backend {DATABASE!r} lets none leave {self.server.title}; "
                "only fitting, evaluating and scoring into a table there work without rows, and "
                "backend 'duckdb' copies them"
            )
        warn(f"{need}, so they are copied; backend 'duckdb' does that without this warning")
        return self.copy_out()

    def copy_out(self) -> Source:
        server, (item, columns) = self.server, self.handle

        def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            terms = (write_for_copying(columns[name], server.dialect) for name in names)
            sql = select(named(dict(zip(input_names(names).values(), terms, strict=True))), item)
            for batch in server.stream(sql):
                found = zip(names, batch.columns, strict=True)
                yield pa.record_batch({n: restore(each, columns[n].type) for n, each in found})

        return ArrowStream(
            self.schema, self.description, read, origin=self.origin, is_repeatable=False
        )

    def sample(self, names: Sequence[str], limit: int) -> tuple[pa.Table, int]:
        from sqltree.sources.sampling import sample

        return sample(self.bring_here("a report or a partial dependence"), names, limit)

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        return self.bring_here("this call").batches(names)  # type: ignore[no-any-return]

    # Looking at values

    def find_empty(self, names: Sequence[str], min_rows: int = 0) -> list[str]:
        empty = list(names)
        for limit in (f"LIMIT {_FIRST_ROWS}", ""):  # the first rows mostly have values
            if not empty:
                break
            counts = [
                f"count({self._unless_nan(name, a)})" for name, a in input_names(empty).items()
            ]
            total, *values = self._aggregate(counts, empty, limit)
            if total < min_rows:
                return []
            empty = [name for name, count in zip(empty, values, strict=True) if not count]
        return empty

    def count_up_to(self, cuts: Cuts, *, first_only: bool) -> Iterator[CutCounts]:
        dialect, tests = self.server.dialect, []
        for name, alias in input_names(cuts).items():
            value = f"CAST({alias} AS {dialect.type_names[Kind.FLOAT]})"
            bounds = (literal(float(bound), Kind.FLOAT, dialect) for bound in cuts[name])
            tests += [f"count(CASE WHEN {value} <= {bound} THEN 1 END)" for bound in bounds]
        rows, *counts = self._aggregate(tests, list(cuts), f"LIMIT {_FIRST_ROWS}" * first_only)
        unused = iter(counts)
        yield CutCounts(rows, {name: list(islice(unused, len(cuts[name]))) for name in cuts})

    def read_distinct(self, name: str, limit: int) -> Iterator[pa.Array]:
        distinct = (
            f"SELECT DISTINCT in0 FROM {subquery(self.select([name]), 'scanned')} LIMIT {limit}"
        )
        values = self.stored_as(f"({distinct})", [name]).copy_out()
        return (batch[name] for batch in values.batches([name]))

    def _aggregate(
        self, aggregates: Sequence[str], names: Sequence[str], limit: str
    ) -> Sequence[int]:
        """The number of rows, and then the aggregates of the named columns."""
        items = [f"{each} AS found{at}" for at, each in enumerate(["count(*)", *aggregates])]
        [row] = self.server.rows(select(items, subquery(self.select(names, limit), "scanned")))
        return row

    def _unless_nan(self, name: str, column: str) -> str:
        field = field_of(name, self.handle.columns[name].type)
        return write_key(column, field, self.server.dialect) if field.kind is Kind.FLOAT else column

    # Combining

    def cross(self, names: Sequence[str], small: pa.Table) -> EngineTable:
        kinds = [field_of("", each).usable_kind for each in small.schema.types]
        rows = []
        for row in zip(*(column.to_pylist() for column in small.columns), strict=True):
            items = [
                f"{self._write_value(value, kind)} AS small{at}"
                for at, (value, kind) in enumerate(zip(row, kinds, strict=True))
            ]
            rows.append(f"SELECT {', '.join(items)}")
        large = subquery(self.select(names), "large")
        both = f"{large} CROSS JOIN {subquery(union_all(rows), 'small')}"
        items = [*input_names(names).values(), *(f"small{at}" for at in range(len(kinds)))]
        return self.derive(select(items, both), [*names, *small.column_names])

    @classmethod
    def stack(
        cls, parts: Sequence[tuple[Self, Projection]], schema: pa.Schema, description: str
    ) -> EngineTable:
        first = parts[0][0]
        if not all(first.server.is_at(table.server.spec) for table, _ in parts):
            raise InputError(f"{description} must be named by the same URL, or the same connection")
        selects = []
        for table, projection in parts:
            items = {
                f"in{at}": table._project(projection[field.name], field.type)
                for at, field in enumerate(schema)
            }
            selects.append(select(named(items), table.handle.sql))
        relation = _name_inputs(f"({union_all(selects)})", schema)
        return cls.from_relation(first.server, relation, description, first.origin)

    def _project(self, given: str | float | None, wanted: pa.DataType) -> str:
        """A column or a constant as the wanted type, since servers widen by rules of their own."""
        dialect, field = self.server.dialect, field_of("", wanted)
        if not isinstance(given, str):
            return literal(given, field.usable_kind, dialect)
        column = self.handle.columns[given]
        if plain_type(column.type) == plain_type(wanted) or not field.usable_kind.is_number:
            return column.plain
        type_name = dialect.type_names[field.usable_kind]
        if field.digits:
            assert dialect.training
            type_name = dialect.training.decimal_type.format(field.digits, field.scale)
        return f"CAST({column.plain} AS {type_name})"

    def _write_value(self, value: object, kind: Kind) -> str:
        return (
            "NULL"
            if value is None
            else literal(from_python(value, kind), kind, self.server.dialect)
        )


def as_server_table(source: Source) -> ServerTable:
    """For a source that `is_in_server`."""
    assert isinstance(source, ServerTable)
    return source


def _name_inputs(item: str, schema: pa.Schema) -> Relation:
    """Qualified, since `in1 AS in0` would change what `in0` means to ClickHouse."""
    columns = {
        field.name: Column(f"held.in{at}", f"held.in{at}", field.type)
        for at, field in enumerate(schema)
    }
    return Relation(f"{item} AS held", columns)
