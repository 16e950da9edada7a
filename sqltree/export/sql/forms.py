"""A model as SQL for someone else to run, in one of several forms."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sqltree.errors import InputError, listing
from sqltree.export.sql.dbt import dbt_macro
from sqltree.export.sql.queries import check_query_size, select, view
from sqltree.export.sql.request import ExportRequest
from sqltree.export.sql.routines import duckdb_macro, postgres_function
from sqltree.export.sql.tables import table
from sqltree.model.model import Model
from sqltree.sql.dialects import Dialect, dialect_named
from sqltree.sql.dialects.common import UNSAFE_IN_NAMES

_COMMON_OPTIONS = ("output", "label", "threshold", "column_names")
_QUERY_OPTIONS = ("alias", "output_names", "keep", "reasons")


@dataclass(frozen=True)
class ExportForm:
    """The function that writes a form, and the options that it needs and takes."""

    write: Callable[[ExportRequest], str]
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    only_dialect: str | None = None
    is_statement: bool = True


FORMS: Mapping[str, ExportForm] = {
    "expression": ExportForm(ExportRequest.expression, takes=("alias",), is_statement=False),
    "select": ExportForm(select, needs=("table",), takes=_QUERY_OPTIONS),
    "view": ExportForm(view, needs=("name", "table"), takes=(*_QUERY_OPTIONS, "replace")),
    "table": ExportForm(table, needs=("name", "table"), takes=(*_QUERY_OPTIONS, "replace")),
    "function": ExportForm(postgres_function, ("name",), ("replace",), only_dialect="postgres"),
    "macro": ExportForm(duckdb_macro, ("name",), ("replace",), only_dialect="duckdb"),
    "dbt": ExportForm(dbt_macro, ("name",), ("table", *_QUERY_OPTIONS), is_statement=False),
}


def to_sql(
    model: Model, *, dialect: str = "duckdb", form: str = "expression", **options: Any
) -> str:
    """The model in one form, with no closing semicolon. See `ExportRequest` for the options."""
    request = ExportRequest(model, dialect_named(dialect), **options)
    chosen = _form_named(form, request.dialect.name)
    given = [name for name, value in options.items() if value is not None and value is not False]
    if "reasons" in given and not request.wanted_reasons:
        given.remove("reasons")
    _check_options(form, given)
    sql = chosen.write(request)
    _check_printable(sql, request.dialect)
    if chosen.is_statement and form != "table":  # a script looks after each of its statements
        sql = f"{request.comment}\n{sql}"
        check_query_size(sql, request.dialect, is_view=form == "view")
    return sql


def as_script(sql: str, *, dialect: str, form: str) -> str:
    """What `to_sql` gave, for an engine's command-line client to read as UTF-8."""
    if not FORMS[form].is_statement:
        return sql
    # A client assumes the locale's or the database's encoding, and misread strings match nothing.
    declaration = dialect_named(dialect).declare_utf8
    return f"{declaration};\n{sql};" if declaration and not sql.isascii() else f"{sql};"


def _form_named(name: object, dialect: str) -> ExportForm:
    choices = [key for key, form in FORMS.items() if form.only_dialect in (None, dialect)]
    if not isinstance(name, str) or name not in FORMS:
        raise InputError(f"form {name!r} is not known; choose from {listing(choices)}")
    if name not in choices:
        raise InputError(
            f"form {name!r} is only for dialect {FORMS[name].only_dialect!r}; "
            f"for {dialect!r}, choose from {listing(choices)}"
        )
    return FORMS[name]


def _check_printable(sql: str, dialect: Dialect) -> None:
    """Every dialect escapes its strings, so a control character that is left is in a name."""
    if found := re.search(UNSAFE_IN_NAMES, sql):
        around = sql[max(found.start() - 20, 0) : found.end() + 20]
        raise InputError(
            f"a name holds the control character {found[0]!r}, which {dialect.name} cannot escape, "
            f"in {around!r}; rename it, or give another name with column_names or output_names"
        )


def _check_options(name: str, given: list[str]) -> None:
    form = FORMS[name]
    allowed = (*form.needs, *form.takes, *_COMMON_OPTIONS)
    for option in given:
        if option not in allowed:
            owners = [key for key, other in FORMS.items() if option in other.needs + other.takes]
            raise InputError(
                f"{option} does not apply to form {name!r}, which takes {listing(allowed)}; "
                f"the forms that take it are {listing(owners)}"
            )
    if absent := [option for option in form.needs if option not in given]:
        raise InputError(f"form {name!r} needs a {' and a '.join(absent)}")
