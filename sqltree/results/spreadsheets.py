"""Keeps a spreadsheet from running the cells of a scored CSV file as formulas.

This works on the bytes that an engine has written, so it is the same for every backend and covers
the header and the predictions too. The `csv` module would lose the difference between a missing
value and an empty string, which only the quotes show.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sqltree.errors import warn
from sqltree.results.stored import record_chunks
from sqltree.storage.atomic import atomic_path
from sqltree.storage.file_kinds import FileKind
from sqltree.storage.locations import Location

_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|inf|Infinity|nan)?"
_FORMULA = re.compile(rf"[=@\t\r]|[+-](?!{_NUMBER}\Z)".encode())
"""The start of a cell that a spreadsheet would run. A signed number, or a lone sign, is none."""
# A quoted cell is matched whole, so that a comma inside it does not seem to start another.
_CELL = re.compile(rb'(?<![^,\n])(?:"((?:[^"]++|"")*+)"|([=+\-@\t][^,\r\n]*+))')
# Text in which nothing after a comma or a line break looks like a formula. Arrow rules those out
# many times faster than `re` finds the cells.
_PLAIN = rf'^(?:(?:[+-]{_NUMBER}|"[+-]{_NUMBER}"|"?[^=+\-@\t\r",\n][^,\n]*|""?)?[,\n])*$'


@contextmanager
def guarding_formulas(result: Location, for_spreadsheet: bool) -> Iterator[Callable[[Path], None]]:
    """A function to call on each CSV file before it is published. A warning comes afterwards."""
    found: list[str | None] = []
    yield _keep_as_text if for_spreadsheet else lambda path: found.append(_first_formula(path))
    if text := next(filter(None, found), None):
        warn(
            f"'{result}' has cells such as {text!r}, which a spreadsheet would run as formulas; "
            "for_spreadsheet=True (--for-spreadsheet) keeps them text"
        )


def _keep_as_text(path: Path) -> None:
    """Put an apostrophe before each formula."""
    with atomic_path(path, kind=FileKind.CSV) as temporary, temporary.open("wb") as file:
        for chunk in record_chunks(path):
            starts = [cell.start(cell.lastindex or 0) for cell in _formulas(chunk)]
            pieces = zip([0, *starts], [*starts, len(chunk)], strict=True)
            file.write(b"'".join(chunk[start:end] for start, end in pieces))


def _first_formula(path: Path) -> str | None:
    cells = (cell for chunk in record_chunks(path) for cell in _formulas(chunk))
    return next((cell[cell.lastindex or 0][:40].decode(errors="replace") for cell in cells), None)


def _formulas(chunk: bytes) -> Iterator[re.Match[bytes]]:
    """The cells that are formulas. In each match, the last group is the cell's text."""
    if not pc.match_substring_regex(pa.scalar(chunk), _PLAIN).as_py():
        cells = _CELL.finditer(chunk)
        yield from (cell for cell in cells if _FORMULA.match(cell[cell.lastindex or 0]))
