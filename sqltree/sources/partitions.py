"""Hive partitions: columns whose values are in directory names, such as `year=2024/`.

They are parsed here because DuckDB, Polars, Spark and Arrow disagree on which directories count
and on their types: `01` is text to one and a number to another.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.columns import Kind
from sqltree.model.matching import name_matcher, trained_kinds
from sqltree.model.model import Model
from sqltree.storage.file_sets import FileSet
from sqltree.storage.filesystem import File

Partitions: TypeAlias = Mapping[str, Mapping[File, pa.Scalar]]
"""For each partition column, its value in each file."""

_MISSING = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_BOOLEANS = {"true": True, "false": False, "True": True, "False": False}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*")
_NUMBERS = (pa.int64(), pa.uint64(), pa.float64())
_ARROW_TYPES = {
    Kind.STRING: (pa.string(),),
    Kind.INTEGER: _NUMBERS,
    Kind.FLOAT: (pa.float64(),),
    Kind.BOOLEAN: (pa.bool_(),),
    Kind.DATE: (pa.date32(),),
    Kind.TIMESTAMP: (pa.timestamp("us"), pa.timestamp("ns")),
    Kind.TIMESTAMPTZ: (pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")),
}
_PARSERS: dict[Kind, Callable[[str], object]] = {
    Kind.DECIMAL: Decimal,
    Kind.TIME: time.fromisoformat,
}


def find_partitions(
    files: FileSet, schemas: Sequence[pa.Schema], wanted: Collection[str], model: Model | None
) -> Partitions:
    """The partition columns, given the schema of each file, in the kinds that `model` knows.

    A directory above the root is only where the data happens to be, unless its key is `wanted`.
    """
    above = _pairs(files.root.parts)
    # A wanted name means a stored column before it means a key that is spelt in another case.
    match = name_matcher([*above, *(name for schema in schemas for name in schema.names)])
    asked = set(map(match, wanted))
    above = {key: text for key, text in above.items() if key in asked}
    depth = len(files.root.parts)
    pairs = [above | _pairs(path.parts[depth:-1]) for path in files.paths]
    keys = list(dict.fromkeys(key for each in pairs for key in each))
    kinds = trained_kinds(model, keys)
    partitions = {}
    for key in keys:
        if not _is_stored(key, files.files, schemas):
            values = _typed([each.get(key) for each in pairs], kinds.get(key))
            partitions[key] = dict(zip(files.files, values, strict=True))
    return partitions


def with_partitions(schema: pa.Schema, partitions: Partitions) -> pa.Schema:
    """The stored columns, then the partition columns."""
    added = [(key, next(iter(values.values())).type) for key, values in partitions.items()]
    return pa.schema([*schema, *added])


def with_unstored(
    batch: pa.RecordBatch, names: Iterable[str], file: File, partitions: Partitions
) -> pa.RecordBatch:
    """Add the named columns that a file does not store: its partitions' values, or else nulls."""
    for name in set(names).difference(batch.schema.names):
        value = partitions[name][file] if name in partitions else pa.scalar(None)
        batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
    return batch


def _pairs(directories: Sequence[str]) -> dict[str, str | None]:
    parts = (name.partition("=") for name in directories)
    return {
        unquote(key): None if text in _MISSING else unquote(text)
        for key, equals, text in parts
        if key and equals
    }


def _is_stored(key: str, files: Sequence[File], schemas: Sequence[pa.Schema]) -> bool:
    """Some writers keep the column in the files too, where it has its true type."""
    storing, lacking = [], []
    for file, schema in zip(files, schemas, strict=True):
        if schema.get_field_index(key) >= 0:
            storing.append(file)
        else:
            lacking.append(file)
    if storing and lacking:
        raise InputError(
            f"partition column {key!r} is also stored in '{storing[-1]}' but not in "
            f"'{lacking[-1]}'; store it in every file or in none"
        )
    return bool(storing)


def _typed(texts: Sequence[str | None], trained: Kind | None) -> pa.Array:
    """The values in the kind that a model was trained on, if they can be, or else in their own.

    That is the first type in which every value is spelt as the type spells it: `01` is a string.
    """
    present = [text for text in texts if text is not None]
    if not present:
        return pa.nulls(len(texts))
    kinds = [trained] if trained else []
    if all(map(_TIMESTAMP.fullmatch, present)):
        kinds += [Kind.TIMESTAMP, Kind.TIMESTAMPTZ]
    for arrow_type in (each for kind in kinds for each in _ARROW_TYPES.get(kind, ())):
        with suppress(pa.ArrowInvalid):
            return pa.array(texts, pa.string()).cast(arrow_type)
    guesses: tuple[Callable[[str], object], ...] = (int, float, _BOOLEANS.get, date.fromisoformat)
    parsers = [_PARSERS[kind] for kind in kinds if kind in _PARSERS]
    parsers += [partial(_exactly, guess) for guess in guesses]
    for parse in parsers:
        with suppress(ValueError, ArithmeticError, TypeError):
            return pa.array([None if text is None else parse(text) for text in texts])
    return pa.array(texts, pa.string())


def _exactly(parse: Callable[[str], object], text: str) -> object:
    """The parsed value, if it would be spelt as `text` again."""
    value = parse(text)
    spelling = str(value)
    is_same = text in (spelling, spelling.removesuffix(".0")) or isinstance(value, bool)
    if not is_same or text in ("None", "nan", "inf", "-inf"):
        raise ValueError(text)
    return value
