"""Checking one schema, reading what it declares, and merging the schemas of several files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Self, TypeAlias

import pyarrow as pa

from sqltree.errors import InputError, listing
from sqltree.sources.arrow_types import common_type, readable_type
from sqltree.storage.filesystem import File

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")

_Sample: TypeAlias = Callable[[], Sequence[pa.Array]]
"""Reads some chunks of a column, for their dictionaries, which a schema does not hold."""


@dataclass(frozen=True)
class Declarations:
    """What the author of a table said about its columns, apart from their types."""

    categorical: frozenset[str] = frozenset()
    """The dictionary columns, such as pandas' categoricals."""
    index: frozenset[str] = frozenset()
    """The columns in which pandas stored a frame's index."""
    ordered: Mapping[str, tuple[_Sample, ...]] = field(default_factory=dict)
    """The dictionary columns that are marked as ordered, with a sample from each file."""

    @classmethod
    def from_schema(cls, schema: pa.Schema, sample: Callable[[str], Sequence[pa.Array]]) -> Self:
        """`sample` reads the first chunks of a column. Only a fit calls it, and at most once."""
        index = set(filter(_UNNAMED_INDEX.fullmatch, schema.names))
        with suppress(ValueError, KeyError, TypeError):  # another writer's, or none
            # A range is described by a dict, and not stored.
            index.update(n for n in schema.pandas_metadata["index_columns"] if isinstance(n, str))
        types = {each.name: each.type for each in schema if pa.types.is_dictionary(each.type)}
        ordered = {name: (cache(partial(sample, name)),) for name in types if types[name].ordered}
        return cls(frozenset(types), frozenset(index), dict(ordered))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """What any one of several files declares."""
        categorical = frozenset(name for part in parts for name in part.categorical)
        ordered = {
            name: tuple(sample for part in parts for sample in part.ordered.get(name, ()))
            for name in dict.fromkeys(name for part in parts for name in part.ordered)
        }
        return cls(categorical, frozenset(name for part in parts for name in part.index), ordered)

    def order_of(self, name: str) -> list[object] | None:
        """The values of an `ordered` column, or None if it is read without its dictionary.

        Where chunks differ, the longest dictionary must have the others' values in their order.
        """
        orders = set()
        for sample in self.ordered[name]:
            for chunk in sample():
                if not pa.types.is_dictionary(chunk.type):
                    return None
                orders.add(tuple(chunk.dictionary.drop_null().to_pylist()))
        longest, *others = sorted(orders, key=len, reverse=True) or [()]
        for order in others:
            shared = set(order)
            if tuple(value for value in longest if value in shared) != order:
                raise InputError(
                    f"column {name!r} is ordered as {listing(longest)} in one part of the data, "
                    f"and as {listing(order)} in another; give its order in ordinal_features"
                )
        return list(longest)


def first_chunk(batches: Iterable[pa.RecordBatch], name: str) -> list[pa.Array]:
    """A sample of a column for `Declarations`: its first chunk that has rows, if any has."""
    return next(([batch.column(name)] for batch in batches if batch.num_rows), [])


def check_names(names: Sequence[str], owner: str) -> None:
    """Refuse a table whose columns cannot be told apart by name."""
    if not names:
        raise InputError(f"{owner} has no columns")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{owner} has more than one column named {listing(repeated)}; give each its own name"
        )


def readable_schema(stored: pa.Schema, owner: str) -> pa.Schema:
    """The checked schema, without metadata, in types that every engine can read."""
    check_names(stored.names, owner)
    return pa.schema([(each.name, readable_type(each.type)) for each in stored])


def find_respellings(schemas: Iterable[pa.Schema]) -> dict[str, str]:
    """For a name that an earlier file has in another letter case, the earlier spelling.

    Names that one file holds side by side are different columns, and stay as they are.
    """
    first: dict[str, str] = {}
    spellings: dict[str, str] = {}
    side_by_side: set[str] = set()
    for names in dict.fromkeys(tuple(schema.names) for schema in schemas):
        counts = Counter(map(str.casefold, names))
        side_by_side |= {folded for folded, count in counts.items() if count > 1}
        spellings |= {name: first.setdefault(name.casefold(), name) for name in names}
    return {
        name: earlier
        for name, earlier in spellings.items()
        if name != earlier and name.casefold() not in side_by_side
    }


def rename_fields(schema: pa.Schema, names: Mapping[str, str]) -> pa.Schema:
    """The schema with some of its columns under new names."""
    if not names:
        return schema
    return pa.schema(each.with_name(names.get(each.name, each.name)) for each in schema)


def files_lacking(
    names: Iterable[str], files: Iterable[tuple[File, pa.Schema]]
) -> dict[str, list[File]]:
    """For each of the columns that some of the files do not store, those files."""
    every = set(names)
    lacking: dict[str, list[File]] = {}
    for file, schema in files:
        for name in every.difference(schema.names):
            lacking.setdefault(name, []).append(file)
    return lacking


def unify(files: Iterable[tuple[File, pa.Schema]]) -> pa.Schema:
    """Every column of every file, in order of first appearance, each wide enough for all."""
    unified: dict[str, pa.DataType] = {}
    first_files: dict[str, dict[pa.DataType, File]] = {}
    for file, schema in files:
        for name, stored in zip(schema.names, schema.types, strict=True):
            seen = first_files.setdefault(name, {})
            common = common_type(unified.get(name, stored), stored)
            if common is None:
                raise _conflict(name, seen, stored, file)
            unified[name] = common
            seen.setdefault(stored, file)
    return pa.schema(unified)


def _conflict(
    name: str, seen: dict[pa.DataType, File], stored: pa.DataType, file: File
) -> InputError:
    earlier = next((each for each in seen if common_type(each, stored) is None), list(seen)[-1])
    return InputError(
        f"column {name!r} is {earlier} in '{seen[earlier]}' but {stored} in '{file}'; "
        "rewrite one of them so that the types agree"
    )
