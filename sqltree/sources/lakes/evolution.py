"""Finding a table's columns in a file that was written under an earlier schema.

Columns, and the fields of structs, may since have been renamed, added, dropped or widened.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from sqltree.sources.arrow_types import common_type, convert, plain_type

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class ColumnMapping:
    """How a field of the table's schema is known in its files."""

    id_of: Callable[[pa.Field], int | None]
    names_of: Callable[[pa.Field], Collection[str]]
    """These count if the field or the file has no ids."""
    default_of: Callable[[pa.Field], pa.Scalar | None] = lambda _: None
    """The field's value in files that were written before it was added, if that is not NULL."""

    def find(self, wanted: pa.Field, stored: Iterable[pa.Field]) -> int | None:
        """The position of a field among those stored."""
        fields = list(stored)
        ids = list(map(field_id, fields))
        number = self.id_of(wanted)
        if number is not None and any(each is not None for each in ids):
            return ids.index(number) if number in ids else None
        names = self.names_of(wanted)
        folded = set(map(str.casefold, names))
        exact = [at for at, each in enumerate(fields) if each.name in names]
        loose = (at for at, each in enumerate(fields) if each.name.casefold() in folded)
        return exact[0] if exact else next(loose, None)

    def is_readable_as(self, stored: pa.DataType, wanted: pa.DataType) -> bool:
        """Whether an engine's own cast is enough."""
        if not types.is_nested(wanted):
            both = (stored, wanted)
            is_clock = all(map(types.is_timestamp, both))
            return is_clock or common_type(*both) is not None or stored == wanted
        if stored.num_fields != wanted.num_fields:
            return False
        if types.is_struct(stored) != types.is_struct(wanted):
            return False
        pairs = [(stored.field(at), wanted.field(at)) for at in range(wanted.num_fields)]
        is_renamed = types.is_struct(wanted) and any(
            old.name != new.name or self.find(new, stored) != at
            for at, (old, new) in enumerate(pairs)
        )
        return not is_renamed and all(
            self.is_readable_as(old.type, new.type)
            if types.is_nested(new.type)
            else plain_type(old.type) == plain_type(new.type)
            for old, new in pairs
        )

    def evolved(self, column: pa.Array, wanted: pa.DataType) -> pa.Array:
        """A stored column in the table's present type."""
        target = bare_type(wanted)
        if not types.is_nested(wanted) or types.is_null(column.type):
            return convert(column, target)
        nulls = column.is_null()
        if types.is_struct(wanted):
            children = [self._evolve_child(column, each) for each in wanted]
            return pa.StructArray.from_arrays(children, fields=list(target), mask=nulls)
        offsets = pa.array(column.offsets.to_numpy(), pa.int32())
        if types.is_map(wanted):
            keys = self.evolved(column.values.field(0), wanted.key_type)
            items = self.evolved(column.values.field(1), wanted.item_type)
            return pa.MapArray.from_arrays(offsets, keys, items, target, mask=nulls)
        values = self.evolved(column.values, wanted.value_type)
        return pa.ListArray.from_arrays(offsets, values, target, mask=nulls)

    def _evolve_child(self, struct: pa.StructArray, wanted: pa.Field) -> pa.Array:
        """A field of a struct, or its default if it was added after the file was written."""
        position = self.find(wanted, struct.type)
        if position is not None:
            return self.evolved(struct.field(position), wanted.type)
        default = self.default_of(wanted)
        if default is None:
            return pa.nulls(len(struct), bare_type(wanted.type))
        return pa.repeat(default, len(struct))


def field_id(field: pa.Field) -> int | None:
    number = int((field.metadata or {}).get(_FIELD_ID, -1))
    return number if number >= 0 else None


def bare_type(declared: pa.DataType) -> pa.DataType:
    """A type of the table's schema, without the ids and constraints on its fields."""
    if types.is_struct(declared):
        return pa.struct([(each.name, bare_type(each.type)) for each in declared])
    if types.is_map(declared):
        return pa.map_(bare_type(declared.key_type), bare_type(declared.item_type))
    if types.is_nested(declared):
        return pa.list_(bare_type(declared.value_type))
    return pa.binary() if types.is_large_binary(declared) else plain_type(declared)
