"""Any model's outputs as SQL: one as an expression, or several in a query.

Each tree of an ensemble is written, and computed, once. A query and a DuckDB macro also prepare
each column once, which makes their trees compact. A bare expression does not, so that it can stand
where no subquery or lambda can.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqltree.export.sql.case import case_expression, literals
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.prepared import PreparedColumns
from sqltree.export.sql.sums import Binding, SumWriter, position
from sqltree.expr.names import unused_name
from sqltree.model.columns import Kind
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.sql import limits
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import DUCKDB, Dialect

_PREPARED = "sqltree_prepared"
_SHORTER = (
    "form='select', which is several times shorter, "
    "or train a smaller model with n_estimators, max_depth or min_samples_leaf"
)


@dataclass(frozen=True)
class Query:
    """A SELECT, as SQL: the `added` items, and then the columns of the table that it reads."""

    source: str
    """What follows FROM. The table has the `alias` there."""
    alias: str
    added: Sequence[str] = ()
    kept: Sequence[str] | None = None
    """The items for the table's columns, unless they are all wanted."""
    hidden: Sequence[str] = ()
    """The table's columns that only serve to compute the added ones."""

    def items(self, dialect: Dialect) -> str:
        """Nothing is indented here: a name or a string in an item may hold a line break."""
        columns = dialect.all_columns.format(alias=self.alias)
        if self.hidden:
            columns += dialect.without.format(", ".join(self.hidden))
        return ",\n".join([*self.added, *([columns] if self.kept is None else self.kept)])

    def sql(self, dialect: Dialect) -> str:
        return f"SELECT\n{self.items(dialect)}\nFROM {self.source}"

    def with_hidden(self, values: Mapping[str, str], dialect: Dialect) -> "Query":
        """The same query, of a subquery that adds the `values` to the table."""
        if not values:
            return self
        inner = Query(self.source, self.alias, _named(values)).sql(dialect)
        source = f"(\n{inner}\n) AS {self.alias}"
        return replace(self, source=source, hidden=[*self.hidden, *values])


def expression(model: Model, output: Output, dialect: Dialect, columns: ScoredColumns) -> str:
    """One output of any model. A model beyond the dialect's limits is refused."""
    if output.reading is OutputKind.LEAF:
        return case_expression(model, output, dialect, columns)
    limits.check_columns(len(columns), dialect)
    for indents in (True, False):  # laid out for reading, unless only the bare text fits
        sql = _expression(SumWriter(model, dialect, columns, indents=indents), output, dialect)
        if limits.fits(sql, dialect, spare=limits.STATEMENT_BYTES):
            break
    limits.check_size(sql, dialect, _SHORTER)
    return sql


def macro_body(
    model: Model, columns: ScoredColumns, body: Callable[[Callable[[Output], str]], str]
) -> str:
    """A DuckDB expression over any outputs. `body` is given a function that writes one of them."""
    if model.method is Method.TREE:
        return body(lambda output: case_expression(model, output, DUCKDB, columns))
    row = unused_name("_x", [each.sql for each in columns.values()], as_prefix=True, filler="x")
    prepared = PreparedColumns(model, DUCKDB, columns, qualifier=f"{row}.")
    writer = SumWriter(model, DUCKDB, columns, prepared=prepared)
    bindings = writer.bindings(partial(_reference, dialect=DUCKDB))

    def bind(binding: Binding) -> Sql:
        bindings.append(binding)
        return Sql(_reference(binding, 0, DUCKDB))

    result = body(writer.results(_scores_in(bindings[-1], DUCKDB), bind))
    sql = _within(bindings, result, DUCKDB)
    if not prepared.values:
        return sql
    fields = ",\n".join(f"{name} := {value}" for name, value in prepared.values.items())
    return f"list_transform([struct_pack(\n{fields}\n)], lambda {row}:\n{sql}\n)[1]"


def exported_query(
    model: Model,
    outputs: Mapping[str, Output],
    dialect: Dialect,
    columns: ScoredColumns,
    query: Query,
) -> Query:
    """The `query` with the outputs added, under their quoted names.

    Outputs come first: if the table has a `prediction` too, some engines rename the later one.
    """
    if all(output.reading is OutputKind.LEAF for output in outputs.values()):
        added = _items(outputs, lambda output: case_expression(model, output, dialect, columns))
        return replace(query, added=added)
    prepared = PreparedColumns(model, dialect, columns)
    limits.check_columns(len(prepared.values), dialect)
    writer = SumWriter(model, dialect, columns, prepared=prepared, in_query=True)
    query, reading = with_prepared(query, prepared.values, dialect)
    if not _share_scores(outputs):
        added = _items(outputs, lambda output: reading(_expression(writer, output, dialect)))
        return replace(query.with_hidden(writer.tree_columns, dialect), added=added)

    bindings = writer.bindings(partial(_reference, dialect=dialect))
    query = query.with_hidden(writer.tree_columns, dialect)
    query, scores = _with_bindings(query, bindings, dialect, reading)

    def bind(binding: Binding) -> Sql:
        nonlocal query
        query, (value,) = _with_bindings(query, [binding], dialect)
        return value

    added = _items(outputs, writer.results(scores.__getitem__, bind))
    return replace(query, added=added)


def _with_bindings(
    query: Query, bindings: Sequence[Binding], dialect: Dialect, reading: Callable[[str], str] = str
) -> tuple[Query, list[Sql]]:
    """The query with the last binding's values in each row, and the SQL that reads each of them."""
    syntax = dialect.ensembles
    *earlier, last = bindings
    places = range(len(last.values))
    if syntax.join:
        joins = (_filled(syntax.join, binding, dialect) for binding in bindings)
        query = replace(query, source="\n".join([query.source, *joins]))
        return query, [Sql(_reference(last, at, dialect)) for at in places]
    _check_count(last, syntax.max_packed, dialect)
    whole, each = syntax.packed or (syntax.array, "{}")
    packed = whole.format("\n" + ",\n".join(map(each.format, last.values.values())) + "\n")
    value = reading(_within(earlier, packed, dialect))
    if syntax.carrier:
        join = syntax.carrier.format(value=value, name=last.name)
        query = replace(query, source=f"{query.source}\n{join}")
    else:
        query = query.with_hidden({last.name: value}, dialect)
    item = syntax.carried or syntax.item
    return query, [Sql(item.format(last.name, **position(at))) for at in places]


def with_prepared(
    query: Query, values: Mapping[str, str], dialect: Dialect
) -> tuple[Query, Callable[[str], str]]:
    """The query with prepared columns, and what must be done to an expression that reads them."""
    binding = Binding(_PREPARED, values)
    if not values:
        return query, str
    if join := dialect.compact.join or dialect.ensembles.join:
        return replace(query, source=f"{query.source}\n{_filled(join, binding, dialect)}"), str
    if dialect.without:
        return query.with_hidden(values, dialect), str
    return query, lambda sql: _within([binding], sql, dialect)


def scored_rows(
    model: Model,
    outputs: Mapping[str, Output],
    dialect: Dialect,
    columns: ScoredColumns,
    rows: str,
    kept: Sequence[str] = (),
) -> str:
    """A backend's own SELECT of the `kept` items, and then of the outputs under their names.

    `rows` is a query with internal column names, which `columns` and `kept` know as `input`.
    """
    query = Query(f"({rows}) AS input", "input", kept=())
    if model.method is Method.TREE:
        added = _items(outputs, lambda output: case_expression(model, output, dialect, columns))
        return replace(query, added=[*kept, *added]).sql(dialect)
    prepared = PreparedColumns(model, dialect, columns)
    writer = SumWriter(model, dialect, columns, prepared=prepared, in_query=True)
    query = query.with_hidden(prepared.values, dialect)
    if _share_scores(outputs):
        bindings = writer.bindings(lambda binding, at: list(binding.values)[at])
        for values in (writer.tree_columns, *(binding.values for binding in bindings)):
            query = query.with_hidden(values, dialect)
        scores = list(map(Sql, bindings[-1].values))
        return select_from_scores(writer, outputs, dialect, query, scores, kept)
    added = _items(outputs, lambda output: _expression(writer, output, dialect))
    query = query.with_hidden(writer.tree_columns, dialect)
    return replace(query, added=[*kept, *added]).sql(dialect)


def select_from_scores(
    writer: SumWriter,
    outputs: Mapping[str, Output],
    dialect: Dialect,
    query: Query,
    scores: Sequence[Sql],
    kept: Sequence[str],
) -> str:
    """As `scored_rows`, of a query whose table has the `scores`."""

    def bind(binding: Binding) -> Sql:
        nonlocal query
        query = query.with_hidden(binding.values, dialect)
        (column,) = binding.values
        return Sql(column)

    added = _items(outputs, writer.results(scores.__getitem__, bind))
    return replace(query, added=[*kept, *added]).sql(dialect)


def _share_scores(outputs: Mapping[str, Output]) -> bool:
    return sum(output.reading is not OutputKind.LEAF for output in outputs.values()) > 1


def _expression(writer: SumWriter, output: Output, dialect: Dialect) -> str:
    combination = writer.combination
    needs_one = output.reading in (OutputKind.LEAF, OutputKind.SCORE) or (
        output.reading is OutputKind.RESPONSE and combination.is_forest
    )
    if needs_one or combination.count == 1:
        return writer.result(output, writer.score)
    if dialect.ensembles.keeps_type:
        return _bound(writer, output, dialect)
    if output.reading is not OutputKind.CLASS:
        return _as_double(_bound(writer, output, dialect), dialect)
    indexes = Output(Kind.INTEGER, {index: index for index in output.values}, OutputKind.CLASS)
    vote = _as_double(_bound(writer, indexes, dialect), dialect)
    return writer.choice(vote, list(output.values), list(literals(output, dialect).values()))


def _bound(writer: SumWriter, output: Output, dialect: Dialect) -> str:
    bindings = writer.bindings(partial(_reference, dialect=dialect))
    score_of = _scores_in(bindings[-1], dialect)
    return _within(bindings, writer.result(output, score_of), dialect)


def _within(bindings: Sequence[Binding], body: str, dialect: Dialect) -> str:
    for binding in reversed(bindings):
        body = _filled(dialect.ensembles.within, binding, dialect, body)
    return body


def _filled(template: str, binding: Binding, dialect: Dialect, body: str = "") -> str:
    syntax = dialect.ensembles
    _check_count(binding, syntax.max_bound, dialect)
    type_name = "TEXT" if binding.holds_lists else dialect.type_names[Kind.FLOAT]
    declared = (
        syntax.declaration.format(column=column, type=type_name, index=index)
        for index, column in enumerate(binding.values)
    )
    return template.format(
        name=binding.name,
        body=body,
        values=",\n".join(binding.values.values()),
        named=",\n".join(_named(binding.values)),
        arrays=",\n".join(map(syntax.array.format, binding.values.values())),
        columns=", ".join(binding.values),
        declared=",\n".join(declared),
    )


def _check_count(binding: Binding, limit: int | None, dialect: Dialect) -> None:
    if limit is not None and len(binding.values) > limit:
        things = "trees" if binding.holds_lists else "classes"
        things = "columns" if binding.name == _PREPARED else things
        raise limits.TooLargeError(
            f"the model has {len(binding.values):,} {things}, and this SQL can hold {limit:,} in "
            f"{dialect.name}",
            f"train with fewer {things}",
        )


def _reference(binding: Binding, at: int, dialect: Dialect) -> str:
    syntax = dialect.ensembles
    sql = syntax.reference.format(
        name=binding.name, column=list(binding.values)[at], **position(at)
    )
    return sql if syntax.keeps_type or binding.holds_lists else _as_double(sql, dialect)


def _scores_in(binding: Binding, dialect: Dialect) -> Callable[[int], Sql]:
    return [Sql(_reference(binding, at, dialect)) for at in range(len(binding.values))].__getitem__


def _as_double(sql: str, dialect: Dialect) -> str:
    return f"CAST({sql} AS {dialect.type_names[Kind.FLOAT]})"


def _named(values: Mapping[str, str]) -> list[str]:
    return [f"{value} AS {column}" for column, value in values.items()]


def _items(outputs: Mapping[str, Output], write: Callable[[Output], str]) -> list[str]:
    return [f"{write(output)} AS {name}" for name, output in outputs.items()]
