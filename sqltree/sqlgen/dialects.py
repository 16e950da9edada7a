"""How each engine spells things. A dialect is data; the code that reads it is shared."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqltree.errors import InputError, suggest
from sqltree.model.columns import Kind


@dataclass(frozen=True, eq=False)
class Dialect:
    """One engine's spellings. Templates are filled with `str.format`."""

    name: str

    identifier_quotes: tuple[str, str]
    text_escapes: Mapping[str, str]
    """What stands for a character inside a string literal."""
    nul: str
    """An expression for the NUL character, which would end the statement if written out."""
    concatenation: str

    type_names: Mapping[Kind, str]
    booleans: tuple[str, str]
    """False, then true."""
    non_finite: str
    """A double from the quoted text `inf`, `-inf` or `nan`."""
    temporals: Mapping[Kind, str]
    """A date, or a clock to the microsecond, from quoted ISO text."""
    nanosecond_temporals: Mapping[Kind, str]
    decimal_digits: int
    """The most digits that a decimal literal may have and stay exact."""

    not_nan: str
    """True for every double but NaN, and NULL for NULL."""
    exact_text: str
    """A string or enum column, made to compare byte for byte."""
    exact_time: str
    """A time column of any unit, made to compare with a nanosecond literal."""
    slow_in_lengths: range
    """Lengths at which `list_position` is written in place of IN."""
    list_position: str
    """NULL for a value that is not in the list, and for NULL."""


DUCKDB = Dialect(
    name="duckdb",
    identifier_quotes=('"', '"'),
    text_escapes={"'": "''"},
    nul="chr(0)",
    concatenation="concat({})",
    type_names={
        Kind.INTEGER: "BIGINT",
        Kind.FLOAT: "DOUBLE",
        Kind.DECIMAL: "DECIMAL",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.STRING: "VARCHAR",
        Kind.DATE: "DATE",
        Kind.TIME: "TIME",
        Kind.TIMESTAMP: "TIMESTAMP",
        Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    },
    booleans=("FALSE", "TRUE"),
    non_finite="CAST({} AS DOUBLE)",
    temporals={
        Kind.DATE: "DATE {}",
        Kind.TIME: "TIME {}",
        Kind.TIMESTAMP: "TIMESTAMP {}",
        Kind.TIMESTAMPTZ: "TIMESTAMPTZ {}",
    },
    nanosecond_temporals={
        Kind.TIME: "TIME_NS {}",
        Kind.TIMESTAMP: "TIMESTAMP_NS {}",
        Kind.TIMESTAMPTZ: "TIMESTAMPTZ_NS {}",
    },
    decimal_digits=38,
    # Most writers leave NaN out of a Parquet file's statistics. The optimizer trusts them, and
    # folds `isnan(x)` and comparisons to constants; these two functions it leaves alone.
    not_nan="(isfinite({0}) OR isinf({0}))",
    exact_text='CAST({} AS VARCHAR) COLLATE "binary"',
    exact_time="CAST({} AS TIME_NS)",
    # From five values up, each IN or `list_contains` becomes a join that every row passes through.
    # That pays only for the few lists that are too long to search one value at a time.
    slow_in_lengths=range(5, 1000),
    list_position="list_position([{values}], {column})",
)

_DIALECTS = {dialect.name: dialect for dialect in (DUCKDB,)}


def dialect_named(name: str) -> Dialect:
    if not isinstance(name, str) or name not in _DIALECTS:
        raise InputError(f"dialect {name!r} is not known; {suggest(name, _DIALECTS)}")
    return _DIALECTS[name]
