"""A script that creates the scored table: in one statement if that fits, and else in stages."""

from contextlib import suppress

from sqltree.errors import InputError
from sqltree.export.sql.prepared import prepare_columns
from sqltree.export.sql.queries import Scoring, check_not_own_source, plan_scoring
from sqltree.export.sql.request import ExportRequest
from sqltree.export.sql.script import Script
from sqltree.export.sql.staged_scoring import score_in_stages
from sqltree.export.sql.storing import create_result, start_script
from sqltree.sql import limits

SEPARATOR = ";\n\n"
"""Stands between statements and nowhere else, so that a caller can split the script at it."""


def table(request: ExportRequest) -> str:
    check_not_own_source(request)
    scoring = plan_scoring(request)
    statements = start_script(request)
    statements += _at_once(request, scoring) or _in_stages(request, scoring)
    if any(SEPARATOR in statement for statement in statements):
        raise InputError(
            "a name holds a semicolon and an empty line, which end a statement of the script; "
            "rename it"
        )
    return SEPARATOR.join(f"{request.comment}\n{statement}" for statement in statements)


def _at_once(request: ExportRequest, scoring: Scoring) -> list[str] | None:
    """The statements that score all rows with one query, or None if that is too large."""
    with suppress(limits.TooLargeError):
        statements = create_result(request, scoring.query(request))
        longest = max(statements, key=len)
        if limits.share(f"{request.comment}\n{longest};\n", request.dialect) <= 1:
            return statements
    return None


def _in_stages(request: ExportRequest, scoring: Scoring) -> list[str]:
    prepared = prepare_columns(request.model, request.dialect, scoring.columns)
    script = Script(request, scoring, prepared)
    score_in_stages(script, request.model, request.dialect, scoring)
    try:
        for statement in script.statements:
            limits.check_size(f"{request.comment}\n{statement};\n", request.dialect)
    except limits.TooLargeError as error:
        raise InputError(
            f"{error.fault}, even in stages; one category, label or name is too long for it"
        ) from None
    return script.statements
