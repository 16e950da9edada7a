"""What a fit's statements need from a dialect, beyond what an exported model does."""

from dataclasses import dataclass

from sqltree.sqlgen.dialects import DUCKDB, Dialect


@dataclass(frozen=True)
class Spelling:
    """Templates are filled with `str.format`."""

    dialect: Dialect
    small_integers: tuple[tuple[int, str], ...]
    """Integer types, narrowest first, each with the greatest value that it holds."""
    wide_integer: str
    word: str | None
    """The unsigned 64-bit type, if there is one."""
    floor: str
    """Takes a double of any size, and gives a double."""
    flags_type: str
    """A row of flags, cast from the text of its ones and zeros."""
    flag_is_set: str
    element: str
    """The item of an array at an index that counts from 0."""
    array: str
    array_type: str
    has_enums: bool
    streams_windows: bool
    """Whether a window with no ORDER BY of its own sees a sorted subquery's rows in order."""
    shared: str
    """What makes a CTE that is read several times run once."""

    def integer_holding(self, greatest: int) -> str:
        return next(name for limit, name in self.small_integers if greatest <= limit)


DUCKDB_SPELLING = Spelling(
    dialect=DUCKDB,
    small_integers=(
        (2**8 - 1, "UTINYINT"),
        (2**16 - 1, "USMALLINT"),
        (2**31 - 1, "INTEGER"),
        (2**63 - 1, "BIGINT"),
    ),
    wide_integer="HUGEINT",
    word="UBIGINT",
    floor="floor({})",
    flags_type="BIT",
    flag_is_set="get_bit({flags}, CAST({position} AS INTEGER)) = 1",
    element="{array}[CAST({index} AS BIGINT) + 1]",
    array="[{}]",
    array_type="{}[]",
    has_enums=True,
    streams_windows=True,
    shared="MATERIALIZED ",
)
