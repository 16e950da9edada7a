"""Gives each label a column in a classifier's arrays, also those that the model never saw."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqltree.analysis.metrics.totals import LeafTotals
from sqltree.errors import InputError
from sqltree.expr.algebra import Key
from sqltree.model.columns import Field, Kind, Value
from sqltree.model.model import Model
from sqltree.model.values import from_python, to_python
from sqltree.training.keys import value_of


class SortedLabels(NamedTuple):
    values: Sequence[object]
    """The model's classes and any other labels in the rows, as Python values."""
    key_columns: Mapping[Key, int]
    """The column of each key that the target has in the rows."""
    class_columns: list[int]
    """The column of each of the model's classes."""


def sort_labels(model: Model, target: Field, parts: Iterable[LeafTotals]) -> SortedLabels:
    kind = model.target.kind
    keys = {part.label for part in parts}
    seen = {key: _as_kind(value_of(key, target), kind) for key in keys}
    labels = sorted({*model.target.classes, *seen.values()})
    columns = {label: column for column, label in enumerate(labels)}
    return SortedLabels(
        values=[to_python(label, kind) for label in labels],
        key_columns={key: columns[label] for key, label in seen.items()},
        class_columns=[columns[label] for label in model.target.classes],
    )


def _as_kind(label: Value, kind: Kind) -> Value:
    """Convert a numeric label to the kind of the model's, if it can be: 1.0 is the class 1."""
    if kind.is_number:
        with suppress(InputError):
            return from_python(label, kind)
    return label
