"""Keeps a spreadsheet from running the cells of a scored CSV file as formulas.

This works on the bytes that an engine has written, so it is the same for every backend and covers
the header and the predictions too. The `csv` module would lose the difference between a missing
value and an empty string, which only the quotes show.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sqltree.errors import warn
from sqltree.results.destination import Destination
from sqltree.results.stored import record_chunks
from sqltree.storage.atomic import atomic_path
from sqltree.storage.file_kinds import FileFormat, FileKind

_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|inf|Infinity|nan)?"
_FORMULA = re.compile(rf"[=@\t\r]|[+-](?!{_NUMBER}\Z)".encode())
"""The start of a cell that a spreadsheet would run. A signed number, or a lone sign, is none."""
# A quoted cell is matched whole, so that a comma inside it does not seem to start another.
_CELL = re.compile(rb'(?<![^,\n])(?:"(?P<quoted>(?:[^"]++|"")*+)"|(?P<bare>[=+\-@\t][^,\r\n]*+))')
# Text in which nothing after a comma or a line break looks like a formula. Arrow rules those out
# many times faster than `re` finds the cells.
_PLAIN = rf'^(?:(?:[+-]{_NUMBER}|"[+-]{_NUMBER}"|"?[^=+\-@\t\r",\n][^,\n]*|""?)?[,\n])*$'


class FormulaGuard:
    """With `for_spreadsheet` it turns formulas into text. Otherwise it looks for one to warn of."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._example: str | None = None

    def apply(self, path: Path) -> None:
        """Call this on each of the result's files before it is published."""
        if self._destination.form is not FileFormat.CSV:
            return
        if self._destination.for_spreadsheet:
            _keep_as_text(path)
        elif self._example is None:
            self._example = _find_first_formula(path)

    def warn_if_found(self) -> None:
        if self._example:
            warn(
                f"'{self._destination.location}' has cells such as {self._example!r}, which a "
                "spreadsheet would run as formulas; for_spreadsheet=True (--for-spreadsheet) "
                "keeps them text"
            )


def _keep_as_text(path: Path) -> None:
    """Put an apostrophe before each formula."""
    with atomic_path(path, kind=FileKind.CSV) as temporary, temporary.open("wb") as file:
        for chunk in record_chunks(path):
            starts = [start for start, _ in _find_formulas(chunk)]
            pieces = pairwise([0, *starts, len(chunk)])
            file.write(b"'".join(chunk[start:end] for start, end in pieces))


def _find_first_formula(path: Path) -> str | None:
    for chunk in record_chunks(path):
        for _, text in _find_formulas(chunk):
            return text[:40].decode(errors="replace")
    return None


def _find_formulas(chunk: bytes) -> Iterator[tuple[int, bytes]]:
    """The offset and the text of each cell that is a formula, inside any quotes."""
    if pc.match_substring_regex(pa.scalar(chunk), _PLAIN).as_py():
        return
    for cell in _CELL.finditer(chunk):
        group = "bare" if cell["quoted"] is None else "quoted"
        if _FORMULA.match(cell[group]):
            yield cell.start(group), cell[group]
