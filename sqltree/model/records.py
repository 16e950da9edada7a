"""Reading records, such as dicts, and the plain walk: the definition that SQL must agree with."""

import math
import reprlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sqltree.errors import InputError
from sqltree.model.columns import Derivation, Feature, Kind, Pair, Value
from sqltree.model.date_parts import part_of_value
from sqltree.model.iso_text import read_iso_text
from sqltree.model.matching import (
    MIN_EMPTY_ROWS,
    absence,
    feature_matcher,
    is_compatible,
    mismatch,
    never_missing,
    warn_of_no_values,
)
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.model.per_model import once_per_model
from sqltree.model.scales import check_records
from sqltree.model.scores import Combination
from sqltree.model.tree import MissingSplit, Split, ThresholdSplit, Tree
from sqltree.model.values import from_python, kind_of

Row: TypeAlias = Mapping[int, Value | None]
"""A record that has been read: its values by the index of their feature. None is missing."""

_READY_TYPES = {Kind.FLOAT: float, Kind.INTEGER: int, Kind.BOOLEAN: bool, Kind.STRING: str}


def as_record(row: Any) -> Mapping[str, object] | None:
    """One row by column name, or None if `row` is something else.

    It may be a dict, a pandas Series, a named tuple or a NumPy record.
    """
    if isinstance(row, Mapping):
        if hasattr(row, "shape"):  # SciPy has a sparse matrix that is a dict
            return None
        return row if set(map(type, row)) <= {str} else _with_text_names(row.items())
    if hasattr(row, "iloc") and row.ndim == 1:
        return _with_text_names(zip(row.index.tolist(), row, strict=True))  # quicker than `items`
    if isinstance(row, tuple) and hasattr(row, "_fields"):
        return _with_text_names(zip(row._fields, row, strict=True))
    if isinstance(row, np.void) and row.dtype.names:
        return {name: row[name] for name in row.dtype.names}
    return None


def as_records(rows: object, model: Model) -> Sequence[Any] | None:
    """One record or a list of them as a list, or None if `rows` is another kind of data."""
    if (record := as_record(rows)) is not None:
        return [record]
    if not isinstance(rows, list | tuple):
        return None
    if not rows or isinstance(rows[0], Mapping):
        return rows
    if (first := as_record(rows[0])) is None:
        return None
    if isinstance(rows[0], tuple) and any(column.name not in first for column in model.inputs):
        return None  # like any other tuples, they are matched by position
    return [as_record(row) or row for row in rows]


def plain_value(obj: object) -> object:
    """A band of `pandas.cut` as the text that it was in training. Other values are unchanged."""
    return str(obj) if type(obj).__name__ == "Interval" else obj


def _with_text_names(items: Iterable[tuple[object, object]]) -> dict[str, object]:
    """A frame's column names become strings in training, so a row's do too."""
    record: dict[str, object] = {}
    for key, value in items:
        # For a member of a string enum, `str` would give its name and not its text.
        name = str.__str__(key) if isinstance(key, str) else str(key)
        if name in record:
            raise InputError(f"the row has more than one value named {name!r}")
        record[name] = value
    return record


def numbers_of(
    model: Model, records: Sequence[Mapping[str, object]], outputs: Sequence[Output]
) -> list[list[Value]]:
    """Each record's `outputs` by the plain walk. They are leaves, scores or its exposure."""
    return [walk_row(model, row, outputs) for row in read_rows(model, records)]


def walk_row(model: Model, row: Row, outputs: Sequence[Output]) -> list[Value]:
    """The `outputs` of a record that `read_row` has read."""
    combination = Combination(model)
    leaves = [_find_leaf(tree, row) for tree in model.trees]

    def number(output: Output) -> Value:
        if output.reading is OutputKind.EXPOSURE:
            return exposure_of(model, row)
        if output.reading is OutputKind.LEAF:
            return output.values[leaves[output.index]]
        assert output.reading is OutputKind.SCORE
        return combination.score_at(leaves, output.index)

    return [number(output) for output in outputs]


def exposure_of(model: Model, row: Row) -> float:
    assert model.exposure is not None
    return _as_double(row[model.exposure])


def read_rows(model: Model, records: Sequence[Mapping[str, object]]) -> list[Row]:
    """Read each record, and then warn of any empty or rescaled column."""
    rows: list[Row] = []
    for position, record in enumerate(records):
        try:
            rows.append(read_row(model, record))
        except InputError as error:
            raise InputError(f"record {position}: {error}") from None
    check_records(model, rows)
    if len(rows) >= MIN_EMPTY_ROWS:
        _warn_of_empty_columns(model, rows)
    return rows


def _warn_of_empty_columns(model: Model, rows: Sequence[Row]) -> None:
    empty = [index for index in model.used_columns if all(row[index] is None for row in rows)]
    if empty:
        names = {model.features[index].name for index in empty}
        for name in never_missing(model):
            if name in names:
                warn_of_no_values(name, "the records")


def used_values(model: Model, row: object) -> dict[int, object]:
    """What a record holds for each column that the model uses, by the column's index."""
    if (record := as_record(row)) is None:
        raise InputError(f"expected a dict of column names to values, not {type(row).__name__}")
    names = {index: model.features[index].name for index in model.used_columns}
    if not all(name in record for name in names.values()):
        match = feature_matcher(model, record)
        names = {index: match(name) for index, name in names.items()}
        if absent := [index for index, name in names.items() if name not in record]:
            raise InputError(absence(model.features[absent[0]], record))
    return {index: record[name] for index, name in names.items()}


def read_row(model: Model, record: object) -> dict[int, Value | None]:
    """The value of every used feature, so that a fault does not hide on a path not taken."""
    layout = _layout_of(model)
    if type(record) is not dict or not record.keys() >= layout.names:
        given = used_values(model, record)
        record = {name: given[index] for index, name, _ in layout.columns}
    row: dict[int, Value | None] = {}
    for index, name, ready_type in layout.columns:
        obj = record[name]
        if type(obj) is ready_type and obj == obj:  # NaN is missing
            row[index] = obj  # type: ignore[assignment]
        else:
            row[index] = _read_value(obj, model.features[index], model)
    for index, derivation in layout.derived:
        row[index] = _derive_value(derivation, row, model)
    return row


class _Layout(NamedTuple):
    """What is read from each record of a model."""

    names: frozenset[str]
    columns: list[tuple[int, str, type | None]]
    """Each used column's index and name, and the type whose values need no check or conversion."""
    derived: list[tuple[int, Derivation]]


@once_per_model
def _layout_of(model: Model) -> _Layout:
    columns = []
    for index in model.used_columns:
        feature = model.features[index]
        ready_type = None if feature.missing_range else _READY_TYPES.get(feature.kind)
        columns.append((index, feature.name, ready_type))
    derived = [(at, how) for at in model.used_features if (how := model.features[at].derivation)]
    return _Layout(frozenset(name for _, name, _ in columns), columns, derived)


def _derive_value(derivation: Derivation, row: Row, model: Model) -> Value | None:
    if isinstance(derivation, Pair):
        return _combine_pair(derivation, row)
    value, kind = row[derivation.column], model.features[derivation.column].kind
    return None if value is None else part_of_value(derivation.part, int(value), kind)


def _combine_pair(pair: Pair, row: Row) -> float | None:
    result = pair.combine(*(_as_double(row[index]) for index in pair.columns))
    return None if math.isnan(result) else result


def _as_double(value: Value | None) -> float:
    return math.nan if value is None else float(from_python(value, Kind.FLOAT))


def _read_value(obj: Any, feature: Feature, model: Model) -> Value | None:
    if obj is None or is_missing(obj):
        return None
    if isinstance(obj, str) and (feature.kind is Kind.DATE or feature.kind.has_clock):
        return read_iso_text(obj, feature)
    if feature.kind is Kind.STRING:
        with suppress(UnicodeDecodeError):  # bytes that are not text are refused below
            obj = obj.decode() if isinstance(obj, bytes) else plain_value(obj)
    kind = kind_of(obj)
    if kind is Kind.BOOLEAN and feature.kind.is_number and model.imported_from:
        obj, kind = int(obj), Kind.INTEGER  # as the library that fitted it would
    if kind is None or not is_compatible(feature.kind, kind):
        raise InputError(mismatch(feature, f"{reprlib.repr(obj)} ({kind or type(obj).__name__})"))
    value = from_python(obj, Kind.FLOAT if feature.kind is Kind.FLOAT else kind)
    return None if feature.missing_range and feature.counts_as_missing(float(value)) else value


def is_missing(obj: object) -> bool:
    if isinstance(obj, float | np.floating | datetime | np.datetime64):
        return bool(obj != obj)  # NaN and NaT
    if isinstance(obj, Decimal):
        return obj.is_nan()
    return obj is None or type(obj).__name__ == "NAType"  # pd.NA, without importing pandas


def _find_leaf(tree: Tree, row: Row) -> int:
    index, node = 0, tree.nodes[0]
    while node.split:
        index = node.left if goes_left(node.split, row[node.split.feature]) else node.right
        node = tree.nodes[index]
    return index


def goes_left(split: Split, value: Any) -> bool:
    if value is None:
        return split.missing_left
    if isinstance(split, MissingSplit):
        return True

    def comparable(constant: Value) -> Any:
        # As in SQL: beside a double, a number is a double. Other numbers compare exactly.
        return float(constant) if isinstance(value, float) else constant

    if isinstance(split, ThresholdSplit):
        return bool(value <= comparable(split.threshold))
    at = bisect_left(split.categories, value, key=comparable)
    is_listed = at < len(split.categories) and comparable(split.categories[at]) == value
    return bool(is_listed == split.categories_left)
