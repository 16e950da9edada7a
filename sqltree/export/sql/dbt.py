"""A dbt macro that renders to a select or to the expression, character for character."""

import re

from sqltree.errors import InputError
from sqltree.export.sql.queries import check_query_size, plan_scoring
from sqltree.export.sql.request import ExportRequest
from sqltree.sql.dialects.common import UNSAFE_IN_NAMES
from sqltree.sql.names import path_parts

# Every Jinja tag opens with a brace, and Jinja turns other line ends into "\n". A raw block would
# not do, since a value can hold the tag that ends it. Control characters are escaped too.
_READ_BY_JINJA = re.compile(rf"[{{\r\u2028\u2029]|{UNSAFE_IN_NAMES}")
_RELATION = "\0"  # no name or literal holds this character


def dbt_macro(request: ExportRequest) -> str:
    """It scores the relation that it is given. With none: `table`, or else it is the expression."""
    name = request.name
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise InputError(
            "the name of a dbt macro has only ASCII letters, digits and underscores, "
            f"and no digit first; got {name!r}"
        )
    if request.table is not None:
        body = _select(request, f"relation or {_reference(request.table)}")
    elif request.needs_query:
        refusal = _raise(f"{name} needs a relation to score, such as ref('loans')")
        body = _by_relation(_select(request, "relation"), refusal)
    else:
        expression = _escape_for_jinja(request.expression())
        try:
            select = _select(request, "relation")
        except InputError as error:  # it may never be called so, and dbt reports it if it is
            select = _raise(str(error))
        body = _by_relation(select, expression)
    return f"{{% macro {name}(relation=none) -%}}\n{body}\n{{%- endmacro %}}"


def _by_relation(with_one: str, without: str) -> str:
    return (
        f"{{%- if relation is not none -%}}\n{with_one}\n{{%- else -%}}\n{without}\n{{%- endif %}}"
    )


def _raise(message: str) -> str:
    return f"{{{{ exceptions.raise_compiler_error({_jinja_string(message)}) }}}}"


def _reference(table: object) -> str:
    """`table` names one of dbt's models, or a source and its table."""
    parts = path_parts(table, "table")
    if len(parts) > 2:
        raise InputError(f"in a dbt macro, table is a model's name or source.table; got {table!r}")
    function = "ref" if len(parts) == 1 else "source"
    return f"{function}({', '.join(map(_jinja_string, parts))})"


def _select(request: ExportRequest, relation: str) -> str:
    """`relation` is Jinja."""
    query = plan_scoring(request, _RELATION).query(request)
    sql = f"{request.comment}\n{query.sql(request.dialect)}"
    check_query_size(sql, request.dialect)
    return f"{{{{ {relation} }}}}".join(map(_escape_for_jinja, sql.split(_RELATION)))


def _escape_for_jinja(sql: str) -> str:
    return _READ_BY_JINJA.sub(lambda found: f"{{{{ {_jinja_string(found[0])} }}}}", sql)


def _jinja_string(text: str) -> str:
    escaped = re.sub(r"[^\w \U00010000-\U0010ffff]", lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"'{escaped}'"
