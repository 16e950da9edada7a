"""The statements that store a query's rows: in a scratch table, or as a script's result.

An earlier result is not touched until the new rows are all there.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqltree.export.sql.names import quote, quote_path, renamed
from sqltree.export.sql.request import ExportRequest
from sqltree.export.sql.selects import Select
from sqltree.model.columns import Kind
from sqltree.sql.dialects import Dialect
from sqltree.sql.names import path_parts
from sqltree.sql.quoting import text


@dataclass(frozen=True)
class TableName:
    """A table's name in each of the spellings that a dialect's templates use."""

    sql: str
    bare: str
    """Without its schema."""
    text: str
    """A string that holds `sql`."""
    bare_text: str
    """A string that holds the name as the catalog has it."""
    schema_text: str
    """The same for its schema, or NULL if none is named."""


def scratch_table(request: ExportRequest, suffix: str) -> TableName:
    """Beside the result, and named unlike any other script's tables."""
    *schema, _ = path_parts(request.name, "name")
    return _spell([*schema, f"{request.tag}_{suffix}"], request.dialect)


def create_scratch(
    request: ExportRequest, name: str, query: Select, spent: Collection[str]
) -> list[str]:
    """A run that failed may have left the table behind."""
    # ClickHouse leaves no half-filled table only if it is asked to replace one.
    verb = "CREATE" if request.dialect.tables.swap else "CREATE OR REPLACE"
    return [f"DROP TABLE IF EXISTS {name}", *_create(request, verb, name, query, spent)]


def start_script(request: ExportRequest) -> list[str]:
    return _fill(request.dialect.tables.before_swap, request) if request.replace else []


def create_result(request: ExportRequest, query: Select, spent: Collection[str] = ()) -> list[str]:
    dialect = request.dialect
    name = quote_path(request.name, "name", dialect)
    if not request.replace:
        return _create(request, "CREATE", name, query, spent)
    if not dialect.tables.swap:
        return _create(request, "CREATE OR REPLACE", name + dialect.keep_grants, query, spent)
    new = create_scratch(request, scratch_table(request, "new").sql, query, spent)
    return [*new, *_fill(dialect.tables.swap, request)]


def _create(
    request: ExportRequest, verb: str, name: str, query: Select, spent: Collection[str]
) -> list[str]:
    """The statements that store a query's result, without the `spent` columns."""
    dialect = request.dialect
    syntax = dialect.tables
    if dialect.without:
        query = replace(query, hidden=[*query.hidden, *spent])
    items, source = query.items(dialect), query.source
    if spent and syntax.excluding:
        items = "*"
        source = syntax.excluding.format(query=query.sql(dialect), columns=", ".join(spent))
    create = syntax.create.format(
        verb=verb,
        name=name,
        options=_table_options(request),
        items=items,
        source=source,
        comment=request.comment_literal,
        tag=request.tag,
    )
    statements = [create]
    if syntax.drops_columns:
        statements += [f"ALTER TABLE {name} DROP COLUMN {column}" for column in spent]
    return statements


def _table_options(request: ExportRequest) -> str:
    if not request.dialect.tables.options_for_names:
        return ""
    pattern, options = request.dialect.tables.options_for_names
    names = [*_output_kinds(request), *request.columns.values(), *(request.kept or [])]
    return options if any(re.search(pattern, name) for name in names) else ""


def _output_kinds(request: ExportRequest) -> dict[str, Kind]:
    names = renamed(list(request.added_kinds), request.output_names, "output_names")
    return {names[default]: kind for default, kind in request.added_kinds.items()}


def _fill(templates: Sequence[str], request: ExportRequest) -> list[str]:
    """Fill in the dialect's statements that give the result the rows of a new table."""
    dialect = request.dialect
    tables = {role: scratch_table(request, role) for role in ("new", "spare", "filled")}
    old = _spell(path_parts(request.name, "name"), dialect)
    # The type of a decimal or a clock also depends on its digits.
    columns = {
        name: f"{quote(name, 'output_names', dialect)} {dialect.type_names[kind]}"
        for name, kind in _output_kinds(request).items()
        if kind is not Kind.DECIMAL and not kind.has_clock
    }
    addable = ", ".join(text(name, dialect) for name in columns)
    common = {"old": old, "tag": request.tag, "addable": addable, **tables}
    common["comment"] = request.comment_literal
    statements = []
    for template in templates:
        if "{column}" in template:
            statements += [template.format(column=column, **common) for column in columns.values()]
        else:
            statements.append(template.format(**common))
    return statements


def _spell(parts: Sequence[str], dialect: Dialect) -> TableName:
    sql = quote_path(parts, "name", dialect)
    return TableName(
        sql=sql,
        bare=quote_path(parts[-1:], "name", dialect),
        text=text(sql, dialect),
        bare_text=text(parts[-1], dialect),
        schema_text=text(parts[-2], dialect) if len(parts) > 1 else "NULL",
    )
