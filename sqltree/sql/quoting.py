"""Names and values as SQL text. Nothing is escaped anywhere else."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from sqltree.errors import InputError
from sqltree.model.columns import Kind, Value
from sqltree.model.values import has_nanoseconds, to_text
from sqltree.sql import limits
from sqltree.sql.dialects import Dialect
from sqltree.sql.dialects.record import Quoting

_TINY = 2.0**-512  # a parser that misreads doubles is trusted only down to here


def identifier(name: str, dialect: Dialect) -> str:
    """A column's or a table's name, in the dialect's quotes."""
    limits.check_name(name)
    return _quote(name, dialect.identifiers, dialect)


def text(value: str, dialect: Dialect) -> str:
    """A string literal."""
    return _quote(value, dialect.strings, dialect)


def can_hold(value: str, dialect: Dialect) -> bool:
    """Whether the engine has this string at all."""
    return _find_quoting(value, dialect.strings) is not None


def is_plain(value: str, dialect: Dialect) -> bool:
    """Whether the string takes the dialect's first quoting, which is a literal and not a call."""
    return _find_quoting(value, dialect.strings) is dialect.strings[0]


def literal(value: Value | None, kind: Kind, dialect: Dialect, *, nanoseconds: bool = False) -> str:
    """An expression that has exactly this value, whatever the session's settings, or an error.

    A clock takes the engine's nanosecond type if the value needs it or `nanoseconds` is set.
    """
    if value is None:
        return f"CAST(NULL AS {dialect.type_names[kind]})"
    if kind is Kind.STRING:
        return text(str(value), dialect)
    if kind is Kind.BOOLEAN:
        false, true = dialect.booleans
        return true if value else false
    if kind.is_number:
        number = _write_number(value, kind, dialect)
        # After another minus, a bare one would start a comment.
        return f"({number})" if number.startswith("-") else number
    limits.check_temporal(value, kind, dialect)
    template = dialect.temporals[kind]
    if nanoseconds or has_nanoseconds(value, kind):
        template = dialect.nanosecond_temporals.get(kind, template)
    return fill_temporal(template, value, kind)


def fill_temporal(template: str, value: Value, kind: Kind) -> str:
    """One of a dialect's templates for a date or clock, filled in."""
    iso = to_text(value, Kind.TIMESTAMP if kind is Kind.TIMESTAMPTZ else kind)
    whole, _, fraction = iso.partition(".")
    seconds = format(Decimal(f"{value}e-9"), "f")
    padded = f"{whole}.{fraction:0<9}"
    trimmed = whole + f".{fraction}".rstrip(".0")
    return template.format(iso=iso, padded=padded, trimmed=trimmed, seconds=seconds)


def _find_quoting(value: str, choices: Iterable[Quoting]) -> Quoting | None:
    """The first of the choices that can carry the text."""
    for quoting in choices:
        if not (quoting.unless and re.search(quoting.unless, value)):
            return quoting
    return None


def _quote(value: str, choices: Iterable[Quoting], dialect: Dialect) -> str:
    quoting = _find_quoting(value, choices)
    if quoting is None:
        raise InputError(
            f"{dialect.name} cannot hold the text {value!r}; "
            "remove its control characters, and train again"
        )
    escaped = value.translate(quoting.translation)
    return quoting.template.format(escaped, hex=value.encode(errors="surrogateescape").hex())


def _write_number(value: Value, kind: Kind, dialect: Dialect) -> str:
    if kind is Kind.FLOAT:
        return _write_double(float(value), dialect)
    if kind is Kind.INTEGER and int(value) in dialect.limits.integers:
        return str(int(value))
    return _write_decimal(Decimal(value), dialect)


def _write_double(value: float, dialect: Dialect) -> str:
    """The shortest digits that round-trip, with the exponent that makes SQL read a double."""
    limits.check_double(value, dialect)
    if math.isnan(value):
        return dialect.nan
    if math.isinf(value):
        negative, positive = dialect.infinities
        return positive if value > 0 else negative
    written = repr(value)
    if dialect.misreads_doubles and 0 < abs(value) < _TINY:
        # A power of two scales without rounding.
        return f"({value / _TINY:.16e} * {_TINY:.16e})"
    if dialect.misreads_doubles and Decimal(written) != Decimal(value):
        written = f"{value:.16e}"
    digits, _, exponent = written.partition("e")
    return dialect.double.format(f"{digits.removesuffix('.0')}e{int(exponent or 0)}")


def _write_decimal(value: Decimal, dialect: Dialect) -> str:
    limits.check_digits(value, dialect)
    if dialect.decimal is None:
        return _write_double(float(value), dialect)
    written = to_text(value, Kind.DECIMAL)
    whole, _, fraction = written.partition(".")
    # The zero before the point counts as a digit, and one digit too many makes a double.
    if whole in ("0", "-0") and len(fraction) == dialect.limits.decimal_digits:
        written = written.replace("0", "", 1)
    return dialect.decimal.format(written, scale=len(fraction))
