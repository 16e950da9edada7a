"""Describing Parquet files from their footers, and finding the one that an engine cannot read."""

import base64
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sqltree.errors import EngineError, InputError
from sqltree.model.columns import Kind
from sqltree.model.matching import trained_kinds
from sqltree.model.model import Model
from sqltree.sources.arrow_types import convert, plain_type
from sqltree.sources.file_groups import FileGroup, parquet_reader
from sqltree.sources.partitions import find_partitions, with_partitions
from sqltree.sources.schemas import (
    Declarations,
    check_names,
    files_lacking,
    find_respellings,
    first_chunk,
    rename_fields,
    unify,
)
from sqltree.sources.source import ParquetFiles, Source
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File, for_each

_INSTANT = pa.timestamp("us", "UTC")
_ZONELESS = pa.timestamp("us")


class Footer(NamedTuple):
    group: FileGroup
    """The file as a group of one."""
    declared: Declarations
    rows: int
    stored: pa.Schema
    """With the ids of its fields."""


def open_parquet(
    files: FileSet, wanted: Collection[str] = (), model: Model | None = None
) -> ParquetFiles:
    """Read every footer, and no data."""
    singles, declared, rows, _ = zip(*for_each(read_footer, files.files), strict=True)
    singles = _with_instants(_spelt_alike(singles), model)
    groups = group_files(singles)
    partitions = find_partitions(files, [single.schema for single in singles], wanted, model)
    stored = unify((group.files[0], group.schema) for group in groups)
    filled = [(each.files[0], each.schema) for each, n in zip(singles, rows, strict=True) if n]
    return ParquetFiles(
        with_partitions(stored, partitions),
        files.description,
        groups,
        partitions,
        sum(rows),
        files=files,
        lacking=files_lacking(stored.names, filled),
        declared=Declarations.merge(declared),
    )


def group_files(singles: Sequence[FileGroup]) -> tuple[FileGroup, ...]:
    """Only neighbours are grouped, which keeps the rows in the order of the files."""
    runs = groupby(singles, key=lambda single: replace(single, files=()))
    return tuple(replace(key, files=tuple(each.files[0] for each in run)) for key, run in runs)


def name_damaged_file(
    source: Source,
    names: Sequence[str],
    read: Callable[[Source, Sequence[str]], None],
    other_backend: str,
) -> None:
    """Have an engine `read` each Parquet file alone, and raise for the first column that fails."""

    def try_reading(single: Source, columns: Sequence[str]) -> EngineError | None:
        try:
            read(single, columns)
        except EngineError as error:
            return error
        return None

    for file, single in source.split_by_file():
        if not names or try_reading(single, names) is None:
            continue
        for name in names:
            if error := try_reading(single, [name]):
                problem = f"cannot read column {name!r} of '{file}': {error}"
                if _arrow_reads(single, name):
                    problem += f"; the file is not damaged, so use backend {other_backend!r}"
                raise InputError(problem) from error


def _arrow_reads(source: Source, name: str) -> bool:
    try:
        for batch in source.batches([name]):
            batch.validate(full=True)
    except (InputError, pa.ArrowInvalid):
        return False
    return True


def read_footer(file: File) -> Footer:
    with parquet_reader(file) as reader:
        stored, footer = reader.schema_arrow, reader.metadata
        check_names(stored.names, f"'{file}'")
        types = dict(zip(stored.names, stored.types, strict=True))
        flat = _flat_columns(reader.schema)
        if pa.binary() in stored.types:  # ENUM is text, which pyarrow takes for binary
            types |= {c.name: pa.string() for c in flat.values() if c.logical_type.type == "ENUM"}
        row_groups = list(map(footer.row_group, range(footer.num_row_groups)))
        int96 = frozenset(each.name for each in flat.values() if each.physical_type == "INT96")
        split = frozenset(
            each.name
            for at, each in flat.items()
            if each.physical_type == "FIXED_LEN_BYTE_ARRAY"
            and any("BYTE_STREAM_SPLIT" in rows.column(at).encodings for rows in row_groups)
        )
        is_sorted = any(rows.sorting_columns for rows in row_groups)
        total = sum(rows.num_rows for rows in row_groups)  # some writers leave the footer's at 0
        group = FileGroup(
            pa.schema(types), (file,), int96, split, is_sorted, total != footer.num_rows
        )
        # pyarrow restores only dictionaries of text. The schema that it wrote has the others.
        if written := (footer.metadata or {}).get(b"ARROW:schema"):
            original = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
            stored = original.with_metadata(stored.metadata or {})
        declared = Declarations.from_schema(stored, partial(_first_chunk, file))
        return Footer(group, declared, total, reader.schema_arrow)


def _first_chunk(file: File, name: str) -> list[pa.Array]:
    """Even one row comes with the whole dictionary of its row group."""
    with parquet_reader(file) as reader:
        chunks = first_chunk(reader.iter_batches(1, columns=[name]), name)
        (at,) = (at for at, each in _flat_columns(reader.schema).items() if each.name == name)
        if chunks and not reader.metadata.row_group(0).column(at).has_dictionary_page:
            # The reader has made up a dictionary, in the order of the rows.
            return [convert(chunk, plain_type(chunk.type)) for chunk in chunks]
        return chunks


def _spelt_alike(singles: Sequence[FileGroup]) -> Sequence[FileGroup]:
    """Give a column one name, in whatever letter case each file has it."""
    if not (names := find_respellings(single.schema for single in singles)):
        return singles
    return [
        replace(
            single,
            schema=rename_fields(single.schema, names),
            int96=frozenset(names.get(name, name) for name in single.int96),
            byte_stream_split=frozenset(names.get(n, n) for n in single.byte_stream_split),
            stored_names={names[name]: name for name in single.schema.names if name in names},
        )
        for single in singles
    ]


def _with_instants(singles: Sequence[FileGroup], model: Model | None) -> tuple[FileGroup, ...]:
    """INT96 timestamps are instants, unless the model or another file has them without a zone."""
    if not (names := {name for single in singles for name in single.int96}):
        return tuple(singles)
    zoneless = {
        name for name, kind in trained_kinds(model, names).items() if kind is Kind.TIMESTAMP
    }
    zoneless.update(
        field.name
        for single in singles
        for field in single.schema
        if field.name not in single.int96
        and pa.types.is_timestamp(field.type)
        and not field.type.tz
    )
    types = {name: _ZONELESS if name in zoneless else _INSTANT for name in names}

    def retyped(single: FileGroup) -> FileGroup:
        fields = (
            f.with_type(types[f.name]) if f.name in single.int96 else f for f in single.schema
        )
        return replace(single, schema=pa.schema(fields))

    return tuple(map(retyped, singles))


def _flat_columns(schema: pq.ParquetSchema) -> dict[int, pq.ColumnSchema]:
    """The columns that are not part of a struct or a list, by their position in a row group."""
    return {at: c for at, c in enumerate(schema) if c.path == c.name and not c.max_repetition_level}
