"""A dbt macro that renders to the expression or to a select, character for character."""

import re
from dataclasses import replace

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
    name = request.name
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise InputError(
            "the name of a dbt macro has only ASCII letters, digits and underscores, "
            f"and no digit first; got {name!r}"
        )
    if request.table is not None:
        body = _select(request)
    elif request.keep is None and request.output_names is None:
        body = _escape_for_jinja(request.expression())
    else:
        raise InputError("a dbt macro takes keep and output_names only with a table to score")
    return f"{{% macro {name}() -%}}\n{body}\n{{%- endmacro %}}"


def _select(request: ExportRequest) -> str:
    """`table` names one of dbt's models, or a source and its table."""
    scoring, parts = plan_scoring(request), path_parts(request.table, "table")
    if len(parts) > 2:
        raise InputError(
            f"in a dbt macro, table is a model's name or source.table; got {request.table!r}"
        )
    unscored = replace(scoring.unscored, source=f"{_RELATION} AS {scoring.unscored.alias}")
    query = replace(scoring, unscored=unscored).query(request)
    sql = f"{request.comment}\n{query.sql(request.dialect)}"
    check_query_size(sql, request.dialect)
    arguments = ", ".join(map(_jinja_string, parts))
    function = "ref" if len(parts) == 1 else "source"
    relation = f"{{{{ {function}({arguments}) }}}}"
    return relation.join(map(_escape_for_jinja, sql.split(_RELATION)))


def _escape_for_jinja(sql: str) -> str:
    return _READ_BY_JINJA.sub(lambda found: f"{{{{ {_jinja_string(found[0])} }}}}", sql)


def _jinja_string(text: str) -> str:
    escaped = re.sub(r"[^\w\U00010000-\U0010ffff]", lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"'{escaped}'"
