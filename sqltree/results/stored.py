"""What a Parquet or CSV file of results holds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.storage.file_kinds import FileFormat
from sqltree.storage.filesystem import File
from sqltree.storage.library_errors import writing

_CHUNK_BYTES = 2**20
_HEAD_BYTES = 2**17  # which is the longest cell that the csv module takes


@dataclass(frozen=True)
class Contents:
    names: Sequence[str] = ()
    has_rows: bool = False
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """By name. A CSV file has none."""


def peek(file: File, form: FileFormat) -> Contents:
    """Read the header or the footer. It is empty for no file, or one in another format."""
    with writing(f"'{file}'"):
        if not file.is_file():
            return Contents()
        with file.open() as stream:
            if form is FileFormat.CSV:
                head = stream.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
                records = list(islice(csv.reader(io.StringIO(head, newline="")), 2))
                return Contents(records[0], len(records) > 1) if records else Contents()
            try:
                footer = pq.ParquetFile(stream)
            except pa.ArrowInvalid:
                return Contents()
            schema = footer.schema_arrow
            types = {each.name: each.type for each in schema}
            return Contents(schema.names, footer.metadata.num_rows > 0, types)


def has_values(file: File, name: str) -> bool:
    """Whether a column of a Parquet file has any value that is not missing."""
    with writing(f"'{file}'"), file.open() as stream:
        batches = pq.ParquetFile(stream).iter_batches(columns=[name])
        return any(batch[name].null_count < batch.num_rows for batch in batches)


def count_rows(path: Path, form: FileFormat) -> int:
    """Count the rows of a file that an engine has just written."""
    if form is FileFormat.PARQUET:
        return int(pq.read_metadata(path).num_rows)
    records = 0
    for chunk in record_chunks(path):
        outside_quotes = chunk.split(b'"')[::2]
        records += sum(text.count(b"\n") for text in outside_quotes)
    return max(records - 1, 0)  # the first is the header


def record_chunks(path: Path) -> Iterator[bytes]:
    """Whole records of CSV. A line break is inside a cell while the number of quotes is odd."""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            lines = [chunk + file.readline()]
            quotes = lines[0].count(b'"')
            while quotes % 2 and (line := file.readline()):
                lines.append(line)
                quotes += line.count(b'"')
            yield b"".join(lines)
