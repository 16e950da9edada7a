"""Checks against a dialect's limits. What an engine cannot hold is refused, not approximated."""

import math
import re
import sys
from collections.abc import Iterator
from decimal import Decimal

from sqltree.errors import InputError
from sqltree.model.columns import Kind, Value
from sqltree.model.values import to_text
from sqltree.sql.dialects import Dialect

STATEMENT_BYTES = 2000
"""Room for the words that a statement adds to a query or an expression."""
SCRIPT_STATEMENT_BYTES = 10**6
"""An engine that takes longer statements still needs much memory to plan them."""

_SMALLER = "train a smaller model with max_leaf_nodes, max_depth or ccp_alpha"
# In ClickHouse's SQL: a string, a quoted name, a number, or a name that sqltree gave.
_ATOM = re.compile(
    r"""'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|\b\d[\d.]*(?:e-?\d+)?|\b(?:inf|_x+\d+|sqltree_\w+)\b"""
)
# Once each of those is a question mark: a list of nothing else, and an operator or a call.
_PLAIN_LIST = re.compile(r"\(\?(?:, \?)+\)|\[\?(?:, \?)+\]")
_CALL = re.compile(r"\w\(|<[=>]|[>=+]| [-/%] |\b(?:CASE|AND|OR|IS|IN|NOT(?! IN| NULL))\b")
_NAME = r"\[(?:[^\]]|\]\])*\]"  # in T-SQL's brackets
# In T-SQL: a comment, or else (captured) a string, a number or a name with whatever qualifies it.
_NAME_OR_CONSTANT = re.compile(
    rf"/\*.*?\*/|('(?:[^']|'')*'|\b\d[\d.]*(?:e-?\d+)?|{_NAME}(?:\.{_NAME})*|\b\w+\.\w+|\b_x+\d+)"
)


class TooLargeError(InputError):
    """The SQL would exceed what an engine takes in one statement."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(fault, advice)
        self.fault = fault

    def __str__(self) -> str:
        fault, advice = self.args
        return f"{fault}; export form='table' (--form table), which scores in stages, or {advice}"


def fits(sql: str, dialect: Dialect, *, spare: int = 0) -> bool:
    """Whether one statement can hold the text, and `spare` more bytes."""
    limit = dialect.limits.text_bytes
    return limit is None or len(sql.encode()) + spare <= limit


def check_size(sql: str, dialect: Dialect, advice: str = _SMALLER) -> None:
    for count, limit, unit in _measure(sql, dialect):
        if count > limit:
            about = "" if unit == "bytes" else "about "
            size = f"{about}{count:,} {unit}"
            fault = f"the SQL has {size}, and the limit of {dialect.name} is {limit:,}"
            raise TooLargeError(fault, advice)


def check_columns(count: int, dialect: Dialect) -> None:
    """Check the columns that an expression reads, once `Dialect.own_method` has divided it."""
    limit = dialect.limits.columns_per_method
    if limit is not None and count > limit:
        raise TooLargeError(
            f"the SQL reads {count:,} columns, and the limit of {dialect.name} is {limit:,}",
            "train on fewer features",
        )


def share(sql: str, dialect: Dialect) -> float:
    """How much of one statement of a script the SQL takes up, by the tightest limit."""
    shares = (count / limit for count, limit, _ in _measure(sql, dialect))
    return max([len(sql.encode()) / SCRIPT_STATEMENT_BYTES, *shares])


def _measure(sql: str, dialect: Dialect) -> Iterator[tuple[int, int, str]]:
    """Each count that the engine limits, with the limit and the unit."""
    limits = dialect.limits
    if limits.text_bytes:
        yield len(sql.encode()), limits.text_bytes, "bytes"
    if limits.syntax_nodes:
        yield _count_syntax_nodes(sql), limits.syntax_nodes, "syntax elements"
    if limits.names_and_constants:
        count = sum(1 for captured in _NAME_OR_CONSTANT.findall(sql) if captured)
        yield count, limits.names_and_constants, "identifiers and constants"


def _count_syntax_nodes(sql: str) -> int:
    """As ClickHouse counts: one for a name, literal or list of literals, and two for a call."""
    outline = _PLAIN_LIST.sub("(?)", _ATOM.sub("?", sql))
    return outline.count("?") + 2 * len(_CALL.findall(outline))


def check_name(name: str) -> None:
    if not name or "\0" in name:
        raise InputError(
            f"SQL cannot refer to {name!r}; use a name that is not empty and has no NUL character"
        )


def nearest_double_below(value: float, dialect: Dialect) -> float | None:
    """The greatest double up to `value` that the engine has, if there is one."""
    limits = dialect.limits
    if math.isinf(value) and not limits.has_infinity:
        return sys.float_info.max if value > 0 else None
    if 0 < abs(value) < sys.float_info.min and not limits.has_subnormals:
        return 0.0 if value > 0 else -sys.float_info.min
    return value


def check_double(value: float, dialect: Dialect) -> None:
    if not math.isnan(value) and nearest_double_below(value, dialect) != value:
        raise InputError(
            f"{value} is outside the range of a double in {dialect.name}; "
            "rescale the target, or export output 'leaf'"
        )


def check_digits(value: Decimal, dialect: Dialect) -> None:
    written = to_text(value, Kind.DECIMAL)
    digits = written.lstrip("-0").replace(".", "")
    if dialect.decimal is None:  # it becomes a double, in which only significant digits count
        digits = digits.strip("0")
    places = len(written.partition(".")[2])
    for found, limit, unit in (
        (len(digits), dialect.limits.decimal_digits, "digits"),
        (places, dialect.limits.decimal_places, "digits after the point"),
    ):
        if limit is not None and found > limit:
            raise InputError(
                f"{written} has {found} {unit}, and the limit of {dialect.name} for an exact "
                f"number is {limit}; round its column or cast it to a float, and train again"
            )


def clock_step(dialect: Dialect) -> int:
    """The nanoseconds between one time that the engine has and the next."""
    return int(10 ** (9 - dialect.limits.clock_digits))


def check_temporal(value: Value, kind: Kind, dialect: Dialect) -> None:
    written, limits = to_text(value, kind), dialect.limits
    if kind not in dialect.temporals:
        reason = f"it has no literal of kind {kind}"
    elif kind.has_clock and int(value) % clock_step(dialect):
        reason = f"its limit is {limits.clock_digits} digits after the seconds"
    elif kind is not Kind.TIME and int(written[:4]) not in limits.years:
        reason = f"its limit is the years {limits.years[0]} to {limits.years[-1]}"
    else:
        return
    raise InputError(
        f"{dialect.name} cannot hold {written}: {reason}; "
        "train on the labels as strings, or export output 'leaf'"
    )
