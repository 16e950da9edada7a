"""What each engine asks of names and of whole statements."""

import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def _ascii_lower(name: str) -> str:
    return name.translate(_ASCII_LOWER)


@dataclass(frozen=True)
class Rules:
    fold: Callable[[str], str] = str.lower
    """Where the dialect ignores case, two column names are one if this makes them equal."""
    longest_name: int | None = None
    name_unit: str = "characters"
    """What `longest_name` counts: "characters", "bytes" or "UTF-16 units"."""
    altered_names: tuple[str, str] | None = None
    """A pattern for the result names that the engine would change, and the same in words."""
    path_clause: tuple[str, str] | None = None
    """What keeps a part of a dotted name from being quoted, and a clause for the name as text."""
    all_columns: str = "{alias}.*"
    view_bytes: int | None = None
    """The longest view, where that is shorter than the longest statement."""
    replace: str | None = "CREATE OR REPLACE"
    declare_utf8: str | None = None
    """A statement that tells the server how a client's script is encoded."""


RULES: Mapping[str, Rules] = {
    "duckdb": Rules(fold=_ascii_lower),
    "postgres": Rules(
        longest_name=63, name_unit="bytes", declare_utf8="SET client_encoding = 'UTF8'"
    ),
    "sqlite": Rules(fold=_ascii_lower, replace=None),
    "mysql": Rules(
        longest_name=64,
        altered_names=(
            r"\A[\x00-\x20\x7f]|[\t-\r ]\Z|[\U00010000-\U0010ffff]",
            "white space at either end, or a character beyond U+FFFF",
        ),
        declare_utf8="SET NAMES utf8mb4",
    ),
    "clickhouse": Rules(),
    # `${x}` is replaced even between backticks, and IDENTIFIER cannot stand beside a dot.
    "spark": Rules(longest_name=255, path_clause=("${", "IDENTIFIER({})"), all_columns="*"),
    "bigquery": Rules(longest_name=300, view_bytes=256_000),
    "snowflake": Rules(longest_name=255),
    "trino": Rules(),
    "sqlserver": Rules(
        fold=lambda name: name.lower().rstrip(" "),
        longest_name=128,
        name_unit="UTF-16 units",
        replace="CREATE OR ALTER",
    ),
}
