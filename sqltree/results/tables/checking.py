"""What a result may not be written over. These checks only read, so they serve every database."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from sqltree.errors import InputError, listing
from sqltree.model.matching import name_matcher
from sqltree.results.modes import Mode, no_rows_error
from sqltree.sources.databases.selection import Selection

# The comments of the tables that sqltree made, which are the only ones whose columns it alters.
COMMENT_OF_ONE_RUN = "Predictions written by sqltree"
COMMENT_OF_MANY_RUNS = "Predictions gathered by sqltree"  # by appending or updating

# The columns that describe a prediction, and that would be false beside another one.
DETAILS = re.compile(
    r"probability_.*|leaf(_\d+)?|(reason|contribution)_\d+|model_sha256", re.DOTALL
)
_NUMBERED = re.compile(r"(leaf|reason|contribution)(?:_\d+)?")


@dataclass(frozen=True)
class Request:
    selection: Selection
    mode: Mode
    key: Sequence[str]
    can_update: bool = True
    """Whether the server has the transactions that `Mode.UPDATE` needs."""

    @property
    def replaces_all(self) -> bool:
        return self.mode in (Mode.DEFAULT, Mode.REPLACE)

    @property
    def comment(self) -> str:
        """What one of sqltree's tables says of itself once it is written."""
        return COMMENT_OF_ONE_RUN if self.replaces_all else COMMENT_OF_MANY_RUNS

    def refuse(self, reason: str) -> NoReturn:
        raise InputError(f"cannot write {self.selection.description}: {reason}")


@dataclass(frozen=True)
class Rows:
    """A table, or the rows that are to go into one."""

    sql: str
    """What follows FROM."""
    types: Mapping[str, str]
    """By column, as the database spells them. Generated columns are left out."""


@dataclass(frozen=True)
class Found:
    """What has the table's name already."""

    is_table: bool
    comment: str | None

    @property
    def is_ours(self) -> bool:
        return self.comment in (COMMENT_OF_ONE_RUN, COMMENT_OF_MANY_RUNS)


class ReadTable(Protocol):
    """A table that may not exist yet."""

    name: str
    """Qualified and quoted."""

    def query(self, sql: str) -> list[tuple[Any, ...]]: ...

    def quote(self, column: str) -> str: ...

    def find(self) -> Found | None: ...

    def types(self) -> dict[str, str]:
        """The type of each column that is not generated, as the database spells it."""


@dataclass(frozen=True)
class OldColumns:
    """The table's columns before the change, and what the new rows mean for each."""

    types: Mapping[str, str]
    spelling: Mapping[str, str]
    """For each column of the new rows, its name in the table."""
    superseded: Sequence[str]
    """Details of the earlier predictions, whose values may be lost."""
    unwritten: Sequence[str]
    """The other columns that the new rows lack, whose values must not be lost unasked."""


def check_table(table: ReadTable, request: Request) -> Found | None:
    """Refuse a name that this mode may not write to, whatever the rows."""
    found = table.find()
    if found and not found.is_table:
        request.refuse("it is not an earlier result, nor a table at all; give a table's name")
    if found and found.comment != COMMENT_OF_ONE_RUN and request.mode is Mode.DEFAULT:
        problem = (
            "its rows were added by earlier runs, and would be lost"
            if found.comment == COMMENT_OF_MANY_RUNS
            else "it exists, and is not an earlier result of sqltree's"
        )
        modes = "'replace', 'append' or 'update'" if request.can_update else "'replace' or 'append'"
        request.refuse(
            f"{problem}; give another name, or say what becomes of its rows with mode (--mode): "
            f"{modes}"
        )
    return found


def check_nothing_lost(table: ReadTable, request: Request, new: Rows, columns: OldColumns) -> None:
    """The default mode's refusals, of what would replace one of sqltree's own results."""
    if has_rows(table, table.name) and not has_rows(table, new.sql):
        raise no_rows_error(request.selection.description)
    if lost := find_with_values(table, columns.unwritten):
        remedy = "mode='replace' (--mode replace) gives them up"
        if request.can_update:
            remedy = f"mode='update' with a key (--mode update --key) keeps them, and {remedy}"
        request.refuse(
            f"the values of {listing(lost)} would be lost, since this result has no such "
            f"column; {remedy}"
        )


def has_rows(table: ReadTable, rows: str, condition: str = "true") -> bool:
    return bool(table.query(f"SELECT 1 FROM {rows} WHERE {condition} LIMIT 1"))


def find_with_values(table: ReadTable, names: Sequence[str], condition: str = "true") -> list[str]:
    """Those of the table's columns that are not NULL in all of these rows."""
    if not names:
        return []
    counts = ", ".join(f"count({table.quote(name)})" for name in names)
    [found] = table.query(f"SELECT {counts} FROM {table.name} AS old_rows WHERE {condition}")
    return [name for name, count in zip(names, found, strict=True) if count]


def compare_columns(table: ReadTable, new: Rows, is_ours: bool) -> OldColumns:
    types = table.types()
    spell = name_matcher(types)
    spelling = {name: spell(name) for name in new.types}
    absent = [name for name in types if name not in spelling.values()]
    # Any other column that stays might be the predictions which the details describe.
    rewrites_prediction = "prediction" in types and "prediction" not in absent
    only_details_stay = all(DETAILS.fullmatch(name) for name in absent)
    superseded = []
    if is_ours and (rewrites_prediction or only_details_stay):
        superseded = _find_superseded(table, types, absent, new)
    unwritten = [name for name in absent if name not in superseded]
    return OldColumns(types, spelling, superseded, unwritten)


def _find_superseded(
    table: ReadTable, types: Mapping[str, str], absent: Sequence[str], new: Rows
) -> list[str]:
    """The earlier model's classes, leaves or reasons, where this result has its own."""
    new_series = {_series_of(name) for name in new.types} - {None}
    superseded = [name for name in absent if _series_of(name) in new_series]
    earlier = _probabilities(types)
    other_classes = [name for name in earlier if name in absent]
    # If they do not add up, one of them is the user's own.
    if other_classes and _probabilities(new.types) and _add_up_to_one(table, earlier):
        superseded += other_classes
    return superseded


def _series_of(column: str) -> str | None:
    """For `reason_2` it is "reason"."""
    match = _NUMBERED.fullmatch(column)
    return match[1] if match else None


def _add_up_to_one(table: ReadTable, names: Sequence[str]) -> bool:
    """Whether the columns do so on average, in the rows that have a value in any of them."""
    columns = list(map(table.quote, names))
    sums = ", ".join(f"sum({column})" for column in columns)
    [(rows, *totals)] = table.query(
        f"SELECT count(coalesce({', '.join(columns)})), {sums} FROM {table.name} AS old_rows"
    )
    return math.isclose(math.fsum(total or 0 for total in totals), rows, abs_tol=1e-3)


def _probabilities(types: Mapping[str, str]) -> list[str]:
    return [
        name
        for name, each in types.items()
        if name.startswith("probability_") and re.search("double|float64", each.lower())
    ]
