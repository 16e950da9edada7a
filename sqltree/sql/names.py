"""Parses names that a user writes as in SQL, such as `bank."v1.2"`."""

import re
from collections.abc import Sequence

from sqltree.errors import InputError

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+:]+://")


def split_names(line: str, separator: str) -> list[str]:
    """The names between separators. One in double quotes may hold any character, as in SQL.

    There are none if the line is malformed.
    """
    mark = re.escape(separator)
    part = rf'"(?:[^"]|"")+"|[^"{mark}][^{mark}]*'
    if not re.fullmatch(rf"(?:{part})(?:{mark}(?:{part}))*", line):
        return []
    names = re.findall(rf"({part})(?:{mark}|\Z)", line)
    return [name[1:-1].replace('""', '"') if name[0] == '"' else name for name in names]


def path_parts(path: object, option: str) -> Sequence[str]:
    """A name that may be qualified: text with dots, or a sequence of its parts."""
    parts = path
    if isinstance(path, str):
        # A URL is refused, since it may hold a password that the SQL would then show.
        parts = [] if _URL.match(path) else split_names(path, ".")
    if not isinstance(parts, Sequence) or not parts:
        raise InputError(
            f'{option} must be a name such as loans, bank.loans or bank."v1.2"; got {path!r}'
        )
    return parts
