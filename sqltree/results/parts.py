"""The names of a directory's files, by which a later run tells them from anybody else's."""

import re
import secrets
from pathlib import Path, PurePath

from sqltree.results.modes import Mode

_APPENDED = "-appended"
_PART_NAME = re.compile(rf"part-\d+-[0-9a-f]{{8}}({_APPENDED})?\.sqltree\.(parquet|csv)")


def new_part_pattern(mode: Mode) -> str:
    """A name with `{i}` for the file's number, and no suffix. Each run has names of its own."""
    mark = _APPENDED if mode is Mode.APPEND else ""
    return f"part-{{i}}-{secrets.token_hex(4)}{mark}.sqltree"


def is_part(path: PurePath) -> bool:
    return bool(_PART_NAME.fullmatch(path.name))


def is_appended(part: Path) -> bool:
    return _APPENDED in part.name


def parts_in(directory: Path) -> list[Path]:
    return sorted(filter(is_part, directory.rglob("part-*")))
