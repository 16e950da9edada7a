"""Rows of text as a table, for a terminal or as HTML."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

_MAX_COLUMN_WIDTH = 72


@dataclass(frozen=True)
class TableColumn:
    title: str
    cells: Sequence[str]
    """A cell may have several lines."""
    is_number: bool = False


def plain_table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of short cells, of which the first is aligned left, and the others right."""
    return "\n".join(_align(rows, [column > 0 for column in range(len(rows[0]))]))


def text_table(columns: Sequence[TableColumn]) -> str:
    """Long cells are wrapped, and the titles are underlined."""
    lines: list[Sequence[str]] = []
    for row in zip(*([column.title, *column.cells] for column in columns), strict=True):
        lines += zip_longest(*map(_wrap, row), fillvalue="")
    lines.insert(1, ["-" * width for width in _widths(lines)])
    return "\n".join(_align(lines, [column.is_number for column in columns]))


def html_table(columns: Sequence[TableColumn], caption: str) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        parts = (
            f'<{tag} style="text-align:{"right" if column.is_number else "left"};'
            f'vertical-align:top;white-space:pre-wrap">{html_text(cell)}</{tag}>'
            for column, cell in zip(columns, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    head = row("th", [column.title for column in columns])
    rows = zip(*(column.cells for column in columns), strict=True)
    return (
        f'<table><caption style="text-align:left">{html_text(caption)}</caption>'
        f"<thead>{head}</thead><tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>"
    )


def html_text(text: str) -> str:
    """Escaped, and with each dollar sign apart, or a notebook would typeset what lies between."""
    return escape(text).replace("$", "<span>$</span>")


def _align(rows: Sequence[Sequence[str]], aligns_right: Sequence[bool]) -> Iterator[str]:
    widths = _widths(rows)
    for row in rows:
        cells = []
        for cell, width, is_right in zip(row, widths, aligns_right, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if is_right else cell + padding)
        yield "  ".join(cells).rstrip()


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def _width(text: str) -> int:
    """In a terminal, where an East Asian character is as wide as two others."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrap(cell: str) -> list[str]:
    return [
        piece
        for line in cell.split("\n")
        for piece in textwrap.wrap(
            line, _MAX_COLUMN_WIDTH, subsequent_indent="      ", break_on_hyphens=False
        )
    ]
