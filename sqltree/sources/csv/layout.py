"""Finding the delimiter and the header of a CSV file, and the line at fault in a broken one.

Python's csv module does the parsing here. The choice of delimiter and header is written by hand,
because DuckDB's sniffer and `csv.Sniffer` both take a title such as `Sales;;;` for the header.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from sqltree.errors import InputError
from sqltree.sources.csv.options import Csv, advice
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import reading

_DELIMITERS = "\t;,|"
_SAMPLE_LINES = 500
MAX_LINE_BYTES = 2_000_000  # DuckDB's limit
# A number or a date, unless it is a year, which may well name a column.
_DATA = re.compile(r"(?!(19|20)\d\d$)[-+.]?\d[-\d.,;|/:\s]*")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_UNDECODED = re.compile("[\udc80-\udcff]")


class CsvRow(NamedTuple):
    """A row of fields. `ordinal` counts rows from 0, and `line` counts lines from 1."""

    ordinal: int
    line: int
    fields: list[str]
    filled: int


@dataclass(frozen=True)
class CsvLayout:
    """How one file is cut into rows and columns. `escape` precedes a quote inside quotes."""

    file: File
    encoding: str
    delimiter: str
    escape: str
    header: CsvRow
    """The first row of the table, which holds values unless `has_header`."""
    has_header: bool
    names: list[str]
    quotes_text: bool
    """Whether it puts all text in quotes, as R does, to judge by its header."""
    quotes_all: bool
    """Whether even its numbers are in quotes, so that quotes do not mark text."""
    is_regular: bool = True
    """False if it mixes line ends, or has blank rows of another width than the table's."""

    @property
    def named(self) -> list[str]:
        """The columns, without those that the header leaves blank."""
        return list(filter(None, self.header.fields)) if self.has_header else self.names

    @property
    def skipped_rows(self) -> int:
        return self.header.ordinal if self.has_header else 0


def find_layout(file: File, options: Csv) -> CsvLayout:
    """Choose the delimiter that makes the first lines look most like a table."""
    has_header = options.header is not False
    with reading(f"'{file}' as CSV"), open_text(file, options.encoding) as text:
        lines = list(islice(_lines(text, file), _SAMPLE_LINES))
    # Had the quote closed its field, a delimiter or the end of the line would follow.
    escape = "\\" if any(re.search(r'\\"\w', line) for line in lines) else '"'
    samples: dict[str, list[CsvRow]] = {each: [] for each in options.delimiter or _DELIMITERS}
    for delimiter, sample in samples.items():
        with suppress(csv.Error), _long_fields():
            sample.extend(_rows(lines, delimiter, escape, strict=False))
    tables = {
        each: _without_titles(rows) if has_header else rows
        for each, rows in samples.items()
        if rows
    }
    if not tables or not "".join(lines).strip(_DELIMITERS + " \r\n"):
        raise InputError(f"'{file}' is empty; a CSV file starts with a line of column names")
    # With one column, a delimiter shows only in the line that has a field too many.
    usual = ";" if options.decimal == "," else ","
    delimiter = max(tables, key=lambda each: (_table_score(tables[each]), each == usual))
    header = tables[delimiter][0]
    names = [
        name if name and has_header else f"column{at}" for at, name in enumerate(header.fields)
    ]
    quotes_text = lines[header.line - 1].startswith('"')
    body = filter(str.strip, lines[header.line :])
    quotes_all = all(line.count('"') >= 2 * len(names) for line in body)
    layout = CsvLayout(
        file,
        options.encoding,
        delimiter,
        escape,
        header,
        has_header,
        names,
        quotes_text,
        quotes_all,
    )
    for row in samples[delimiter][: samples[delimiter].index(header) + 1]:
        _check_encoding(layout, row)
    return layout


def check_header(layout: CsvLayout, expected: Collection[str], *, is_scoring: bool) -> None:
    """Refuse a header that looks like a row of values, unless it has an `expected` name.

    If all names are numbers, a fit also needs them to count up, as pandas writes them.
    """
    names = layout.named
    place = f"{layout.file.path.parent}/".lower()  # a partition's folder supplies a column too
    lower = {name.lower() for name in layout.names}
    is_expected = any(name in lower or f"/{name}=" in place for name in map(str.lower, expected))
    if all(map(_NUMBER.fullmatch, names)):
        counts_up = all(map(str.isdigit, names)) and all(
            int(after) == int(before) + 1 for before, after in pairwise(names)
        )
        is_header = is_expected and (is_scoring or counts_up)
    else:
        is_header = is_expected or not expected or not _has_data([layout.header])
    if not is_header:
        raise InputError(
            f"line {layout.header.line:,} of '{layout.file}' looks like values and not like names: "
            f"{layout.delimiter.join(names)[:60]!r}; pass header=False (--no-header) to call the "
            "columns column0, column1, ..., or header=True (--header) if these are their names"
        )


def check_ending(layout: CsvLayout) -> None:
    """Read the whole file quickly, for two faults that DuckDB passes over.

    It drops a last line that is longer than its buffer, and version 1.5 does not notice that a
    compressed file is cut short.
    """
    with open_text(layout.file, layout.encoding) as text:
        while block := text.read(MAX_LINE_BYTES + 1):
            if len(block) > MAX_LINE_BYTES and "\n" not in block and "\r" not in block:
                check_lines(layout)


def check_lines(layout: CsvLayout) -> None:
    """Raise an error for the first line that is neither blank nor a row of the table.

    DuckDB's own errors count rows and not lines, and do not tell a blank line from a ragged one.
    """
    header, row = layout.header, layout.header
    with open_text(layout.file, layout.encoding) as text, _long_fields():
        # The titles are left out, since they may have stray quotes.
        lines = islice(_lines(text, layout.file), header.line - 1, None)
        try:
            for row in _rows(lines, layout.delimiter, layout.escape, header.line):
                _check_encoding(layout, row)
                if len(row.fields) != len(header.fields):
                    raise InputError(
                        f"line {row.line:,} of '{layout.file}' has {len(row.fields):,} field(s), "
                        f"but line {header.line:,} has {len(header.fields):,}: "
                        f"{layout.delimiter.join(row.fields)[:60]!r}; mend the line, or pass "
                        f"delimiter (--delimiter) if fields are not separated by "
                        f"{layout.delimiter!r}"
                    )
        except csv.Error as error:
            cause = "or a value over the limit of 2 MB" if "limit" in str(error) else error
            raise InputError(
                f"'{layout.file}' has a stray or unclosed quote in the row after line {row.line:,} "
                f"({cause}); put that value in quotes, and double each quote inside it"
            ) from None


def compression_of(file: File) -> str | None:
    return {".gz": "gzip", ".zst": "zstd"}.get(file.path.suffix.lower())


def open_text(file: File, encoding: str) -> io.TextIOWrapper:
    stream = file.open_stream(compression_of(file))
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


def _lines(text: io.TextIOWrapper, file: File) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
        if len(line.encode(errors="replace")) > MAX_LINE_BYTES:
            raise InputError(
                f"line {number:,} of '{file}' is longer than 2 MB, the limit for CSV; "
                "shorten it, or save the data as Parquet"
            )
        yield line.removeprefix("\ufeff") if number == 1 else line


@contextmanager
def _long_fields() -> Iterator[None]:
    """Python's parser stops at a field of 128 KB, by a setting that the whole process shares."""
    previous = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _rows(
    lines: Iterable[str], delimiter: str, escape: str, first_line: int = 1, *, strict: bool = True
) -> Iterator[CsvRow]:
    """Parse the rows that are not blank."""
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        escapechar=None if escape == '"' else escape,
        skipinitialspace=delimiter != " ",
        strict=strict,
    )
    line = first_line
    for ordinal, padded in enumerate(reader):
        if any(fields := [field.strip() for field in padded]):
            yield CsvRow(ordinal, line, fields, sum(map(bool, fields)))
        line = first_line + reader.line_num


def _without_titles(rows: list[CsvRow]) -> list[CsvRow]:
    """Drop the rows above the header. In doubt the first row is the header, so none is lost."""
    widths = Counter(len(row.fields) for row in rows)
    width = max(widths, key=lambda each: (widths[each], each))
    full = [row for row in rows if len(row.fields) == width]
    used = sum(map(any, zip(*(row.fields for row in full), strict=True)))
    # Spreadsheets pad a title to the table's width, and pandas leaves its index without a name.
    headers = (r for r in full if 2 * r.filled > used or (not r.fields[0] and r.filled == used - 1))
    start = rows.index(next(headers, rows[0]))
    if width == 1 or _has_data([rows[start]]):
        return rows
    # A row of several fields may be the header of a ragged file. It is a title only if the row
    # after it differs from the rest as names differ from values.
    if any(title.filled > 1 for title in rows[:start]) and not _has_data(rows[start + 1 :]):
        return rows
    return rows[start:]


def _has_data(rows: list[CsvRow]) -> bool:
    return any(_DATA.fullmatch(field) for row in rows for field in row.fields)


def _table_score(rows: list[CsvRow]) -> tuple[float, ...]:
    """Prefer rows that mostly fit the header, then an early header, then many columns."""
    width = len(rows[0].fields)
    share = sum(len(row.fields) == width for row in rows) / len(rows)
    return (share > 0.5, -rows[0].line, share, width) if width > 1 else ()


def _check_encoding(layout: CsvLayout, row: CsvRow) -> None:
    if value := next(filter(_UNDECODED.search, row.fields), None):
        is_data = row.line > layout.header.line and len(row.fields) == len(layout.names)
        column = f" in column {layout.names[row.fields.index(value)]!r}" if is_data else ""
        shown = _UNDECODED.sub("\ufffd", value[:60])
        others = [each for each in ("cp1252", "utf-16") if each != layout.encoding]
        raise InputError(
            f"line {row.line:,} of '{layout.file}' has {shown!r}{column}, which is not "
            f"{layout.encoding}; pass the file's own codec, such as {advice('encoding', *others)}, "
            "or save the file as UTF-8"
        )
