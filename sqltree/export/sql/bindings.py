"""Values that SQL computes once for each row and then reads by name, in each dialect's syntax."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqltree.export.sql.conditions import ScoredColumns
from sqltree.expr.names import unused_name
from sqltree.model.columns import Kind
from sqltree.sql import limits
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import Dialect


@dataclass(frozen=True)
class Binding:
    """Some values under one name."""

    name: str
    values: Mapping[str, str]
    """The SQL of each value, by the name of its column."""
    one_for_each: str = "classes"
    """What the model has a value for, in the error that says there are too many."""
    holds_lists: bool = False


def new_binding(noun: str, values: Sequence[Sql], columns: ScoredColumns) -> Binding:
    """Name the values after `noun`, and unlike any of the columns that are scored."""
    prefix = unused_prefix(f"{noun}_", columns)
    named = {f"{prefix}{index}": str(value) for index, value in enumerate(values)}
    return Binding(unused_prefix(f"sqltree_{noun}", columns), named)


def unused_prefix(wanted: str, columns: ScoredColumns, filler: str = "_") -> str:
    taken = [column.sql for column in columns.values()]
    return unused_name(wanted, taken, as_prefix=True, filler=filler)


def refer_to(binding: Binding, dialect: Dialect) -> list[Sql]:
    """The SQL that reads each value, where a join or `bind_around` has bound it."""
    syntax = dialect.ensembles
    references = []
    for index, column in enumerate(binding.values):
        sql = syntax.reference.format(name=binding.name, column=column, **position(index))
        if not (syntax.keeps_type or binding.holds_lists):
            sql = cast_to_double(sql, dialect)
        references.append(Sql(sql))
    return references


def bind_around(body: str, bindings: Sequence[Binding], dialect: Dialect) -> str:
    """An expression that computes the bindings in order, and then `body`."""
    for binding in reversed(bindings):
        body = fill_template(dialect.ensembles.within, binding, dialect, body)
    return body


def fill_template(template: str, binding: Binding, dialect: Dialect, body: str = "") -> str:
    """Give one of the dialect's templates the values, in every spelling that it may ask for."""
    syntax = dialect.ensembles
    check_count(binding, syntax.max_bound, dialect)
    type_name = "TEXT" if binding.holds_lists else dialect.type_names[Kind.FLOAT]
    declared = (
        syntax.declaration.format(column=column, type=type_name, index=index)
        for index, column in enumerate(binding.values)
    )
    return template.format(
        name=binding.name,
        body=body,
        values=",\n".join(binding.values.values()),
        named=",\n".join(select_items(binding.values)),
        arrays=",\n".join(map(syntax.array.format, binding.values.values())),
        columns=", ".join(binding.values),
        declared=",\n".join(declared),
    )


def check_count(binding: Binding, limit: int | None, dialect: Dialect) -> None:
    if limit is not None and len(binding.values) > limit:
        raise limits.TooLargeError(
            f"the model has {len(binding.values):,} {binding.one_for_each}, and this SQL can hold "
            f"{limit:,} in {dialect.name}",
            f"train with fewer {binding.one_for_each}",
        )


def select_items(values: Mapping[str, str]) -> list[str]:
    return [f"{value} AS {name}" for name, value in values.items()]


def position(index: int) -> dict[str, int]:
    """A position in a list for a dialect's template: `index` counts from 0, and `place` from 1."""
    return {"index": index, "place": index + 1}


def cast_to_double(sql: str, dialect: Dialect) -> str:
    return f"CAST({sql} AS {dialect.type_names[Kind.FLOAT]})"
