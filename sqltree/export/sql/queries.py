"""A table with the model's columns added, as a SELECT or a view."""

from dataclasses import dataclass

from sqltree.errors import InputError
from sqltree.export.sql.assembler import exported_query
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.names import (
    check_distinct,
    dotted,
    quote,
    quote_path,
    result_columns,
    scored_columns,
)
from sqltree.export.sql.reasons import ReasonColumns
from sqltree.export.sql.request import ExportRequest
from sqltree.export.sql.selects import Select
from sqltree.model.outputs import Output
from sqltree.sql.dialects import Dialect
from sqltree.sql.limits import TooLargeError, check_size
from sqltree.sql.names import path_parts

_DEFAULT_ALIAS = "input"


@dataclass(frozen=True)
class Scoring:
    """What a select, a view or a table is to compute, with every name checked and quoted."""

    unscored: Select
    columns: ScoredColumns
    outputs: dict[str, Output]
    reasons: ReasonColumns | None

    @property
    def added(self) -> list[str]:
        """The names of all the columns that it adds."""
        return [*self.outputs, *(self.reasons.names if self.reasons else ())]

    def query(self, request: ExportRequest) -> Select:
        model, dialect = request.model, request.dialect
        return exported_query(
            model, self.outputs, dialect, self.columns, self.unscored, self.reasons
        )


def plan_scoring(request: ExportRequest, table: str = "") -> Scoring:
    """`table` is SQL that takes the place of the request's table."""
    dialect, kept = request.dialect, request.kept
    table = table or quote_path(request.table, "table", dialect)
    # Always an alias: SQLite reads an unknown "name" as a string, unless it is qualified.
    alias = _DEFAULT_ALIAS if request.alias is None else request.alias
    quoted = quote(alias, "alias", dialect)
    check_distinct(kept or [], (), "keep", dialect)
    existing = [*request.columns.values(), *(kept or [])]
    names = result_columns(list(request.added_kinds), request.output_names, existing, dialect)
    items = None
    if kept is not None:
        items = [dotted([(alias, "alias"), (name, "keep")], dialect) for name in kept]
    outputs, reasons = dict(zip(names, request.results.values(), strict=False)), None
    if request.wanted_reasons:
        reasons = ReasonColumns(request.wanted_reasons, names[len(outputs) :])
    return Scoring(
        Select(f"{table} AS {quoted}", quoted, kept=items),
        scored_columns(request.columns, alias, dialect),
        outputs,
        reasons,
    )


def select(request: ExportRequest) -> str:
    return plan_scoring(request).query(request).sql(request.dialect)


def view(request: ExportRequest) -> str:
    """The query repeats the comment, since an engine stores no text from before it."""
    _check_view_names(request)
    check_not_own_source(request)
    grants = request.dialect.keep_grants if request.replace else ""
    return request.dialect.view.format(
        create=request.create("VIEW") + grants,
        query=f"{request.comment}\n{select(request)}",
        name=quote_path(request.name, "name", request.dialect),
        comment=request.comment_literal,
        tag=request.tag,
    )


def check_query_size(statement: str, dialect: Dialect, *, is_view: bool = False) -> None:
    ended, limit = f"{statement};\n", dialect.limits.view_bytes
    advice = "ask for fewer outputs, or train a smaller model"
    check_size(ended, dialect, advice)
    size = len(ended.encode())
    if is_view and limit and size > limit:
        raise TooLargeError(
            f"the view has {size:,} bytes, and the limit of {dialect.name} is {limit:,}", advice
        )


def check_not_own_source(request: ExportRequest) -> None:
    """Replacing the table or view that is read would lose its rows."""

    def quote_parts(path: object, option: str) -> list[str]:
        return [quote(part, option, request.dialect) for part in path_parts(path, option)]

    name, source = quote_parts(request.name, "name"), quote_parts(request.table, "table")
    if name == source:
        raise InputError(f"name and table are both {request.name!r}; give the result another name")
    ends = zip(reversed(name), reversed(source), strict=False)
    if request.replace and all(ours.lower() == theirs.lower() for ours, theirs in ends):
        raise InputError(
            f"name {request.name!r} may be the same as table {request.table!r}, which replace "
            "would lose; give the result another name, or qualify both alike"
        )


def _check_view_names(request: ExportRequest) -> None:
    dialect = request.dialect
    # BigQuery also reads a dot between backticks as a separator.
    if dialect.view_needs_dataset and "." not in quote_path(request.table, "table", dialect):
        raise InputError(
            f"a view in {dialect.name} must name its table's dataset; "
            f"give table as dataset.table or project.dataset.table, not {request.table!r}"
        )
    if dialect.view_in_own_database and len(path_parts(request.name, "name")) > 2:
        raise InputError(
            f"the name of a view in {dialect.name} is at most schema.view; leave the database "
            f"out of name {request.name!r}, and run the statement in that database"
        )
