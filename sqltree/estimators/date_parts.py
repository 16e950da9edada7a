"""Turns the parameter `date_parts` into the weekdays, months and so on that a fit also tries."""

from collections.abc import Sequence
from dataclasses import replace

from sqltree.errors import InputError, suggest, warn
from sqltree.expr.names import unused_name
from sqltree.model.columns import DatePart, Field, Kind, Part, parts_of
from sqltree.parameters.limits import MAX_FEATURES
from sqltree.training.keys import Problem, key_fields

_NOUNS = {
    Part.WEEKDAY: "weekday",
    Part.MONTH: "month",
    Part.DAY: "day of the month",
    Part.DAY_OF_YEAR: "day of the year",
    Part.HOUR: "hour",
}


def with_date_parts(
    problem: Problem, date_parts: bool | str | Sequence[str], *, is_ensemble: bool
) -> Problem:
    """Add the parts after the other features, so that a column wins where their splits tie."""
    if date_parts is False or (date_parts == "auto" and not is_ensemble):
        return problem
    columns = problem.columns
    chosen = [index for index, field in enumerate(columns) if not _find_obstacle(problem, field)]
    if not isinstance(date_parts, bool | str):
        _check_names(problem, date_parts)
        chosen = [index for index in chosen if columns[index].name in date_parts]
    parts = [DatePart(at, part) for at in chosen for part in parts_of(columns[at].usable_kind)]

    room = MAX_FEATURES - len(problem.features)
    if len(parts) > room:
        fault = (
            f"the dates have {len(parts):,} parts, and the limit beside "
            f"{len(problem.features):,} other features is {room:,}"
        )
        advice = "list in date_parts the columns whose parts you want"
        if date_parts != "auto":
            raise InputError(f"{fault}; {advice}")
        warn(f"{fault}, so none is used; {advice}")
        return problem

    taken = [field.name for field in (*problem.features, *key_fields(problem).values())]
    fields, categorical = [], set(problem.categorical)
    for each in parts:
        name = unused_name(_name_part(each.part, columns[each.column]), taken)
        taken.append(name)
        fields.append(Field(name, Kind.INTEGER, "int64"))
        if each.part.is_categorical:
            categorical.add(name)
    return replace(
        problem,
        features=(*problem.features, *fields),
        categorical=frozenset(categorical),
        derived=(*problem.derived, *parts),
    )


def _find_obstacle(problem: Problem, field: Field) -> str | None:
    """Why a column can have no parts, if it cannot."""
    if not parts_of(field.usable_kind):
        return f"of type {field.type_name}; only a date or a timestamp has parts"
    if field.name in problem.categorical:
        other = "ordinal_features" if field.name in problem.orders else "categorical_features"
        return f"in {other}; remove it from one of the two"
    if field.name in problem.directions:
        return "in monotonic_cst, which a split on a part would break; remove it from one of them"
    return None


def _check_names(problem: Problem, names: Sequence[str]) -> None:
    fields = {field.name: field for field in problem.columns}
    for name in names:
        subject = f"date_parts names {name!r}, which is"
        if name not in fields:
            raise InputError(f"{subject} not among the features; {suggest(name, fields)}")
        # A column with no values has no type to find fault with, and is never split.
        if not fields[name].is_untyped and (obstacle := _find_obstacle(problem, fields[name])):
            raise InputError(f"{subject} {obstacle}")


def _name_part(part: Part, column: Field) -> str:
    is_zoned_hour = part is Part.HOUR and column.kind is Kind.TIMESTAMPTZ
    return f"{'UTC hour' if is_zoned_hour else _NOUNS[part]} of {column.name}"
