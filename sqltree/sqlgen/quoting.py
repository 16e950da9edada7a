"""Names and values as SQL text. Nothing is escaped anywhere else."""

import math
from decimal import Decimal

from sqltree.errors import InputError
from sqltree.model.columns import Kind, Value
from sqltree.model.values import has_nanoseconds, to_text
from sqltree.sqlgen.dialects import Dialect


def identifier(name: str, dialect: Dialect) -> str:
    if not name or "\0" in name:
        raise InputError(
            f"SQL cannot refer to {name!r}; use a name that is not empty and has no NUL character"
        )
    opening, closing = dialect.identifier_quotes
    return opening + name.replace(closing, closing * 2) + closing


def text(value: str, dialect: Dialect) -> str:
    escapes = str.maketrans(dict(dialect.text_escapes))
    pieces = [f"'{piece.translate(escapes)}'" for piece in value.split("\0")]
    if len(pieces) == 1:
        return pieces[0]
    return dialect.concatenation.format(f", {dialect.nul}, ".join(pieces))


def literal(value: Value | None, kind: Kind, dialect: Dialect, *, nanoseconds: bool = False) -> str:
    """An expression that has exactly this value, whatever the session's settings.

    A clock takes the engine's nanosecond type if the value needs it or `nanoseconds` is set.
    """
    if value is None:
        return f"CAST(NULL AS {dialect.type_names[kind]})"
    if kind is Kind.STRING:
        return text(str(value), dialect)
    if kind is Kind.BOOLEAN:
        return dialect.booleans[bool(value)]
    if kind.is_number:
        number = _number(value, kind, dialect)
        # After another minus, a bare one would start a comment.
        return f"({number})" if number.startswith("-") else number
    is_fine = kind.has_clock and (nanoseconds or has_nanoseconds(value, kind))
    templates = dialect.nanosecond_temporals if is_fine else dialect.temporals
    return templates[kind].format(text(to_text(value, kind), dialect))


def _number(value: Value, kind: Kind, dialect: Dialect) -> str:
    if kind is Kind.FLOAT:
        return _double(float(value), dialect)
    if kind is Kind.DECIMAL:
        return _decimal(Decimal(value), dialect)
    return str(int(value))


def _double(value: float, dialect: Dialect) -> str:
    """The shortest digits that round-trip, with the exponent that makes SQL read a double."""
    if not math.isfinite(value):
        return dialect.non_finite.format(text(repr(value), dialect))
    digits, _, exponent = repr(value).partition("e")
    return f"{digits.removesuffix('.0')}e{int(exponent or 0)}"


def _decimal(value: Decimal, dialect: Dialect) -> str:
    written = to_text(value, Kind.DECIMAL)
    whole, _, fraction = written.partition(".")
    # The zero before the point counts as a digit, and one digit too many makes a double.
    if whole in ("0", "-0") and len(fraction) == dialect.decimal_digits:
        return written.replace("0", "", 1)
    return written
