"""Reads the task, and the type of the labels, from the target: flags and JSON have only text."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sqltree.errors import InputError, listing, warn
from sqltree.matching.columns import ColumnsByName
from sqltree.model.columns import Kind
from sqltree.model.model import Task
from sqltree.parameters.choices import needs_regression

if TYPE_CHECKING:
    from sqltree.sources import Source

MAX_NUMERIC_CLASSES = 20


def class_weight_from_text(
    weights: Mapping[str, object], source: "Source", target: str
) -> dict[object, object]:
    """Convert the labels of `class_weight` from text to the target's type."""
    from sqltree.model.values import from_text, to_python

    # The fit refuses a target that has no kind, and says why.
    kind = ColumnsByName(source.fields).get(target, "target").kind or Kind.STRING
    try:
        return {to_python(from_text(text, kind), kind): weight for text, weight in weights.items()}
    except ValueError:
        raise InputError(
            f"class weights must be for labels of kind {kind}; got {listing(weights)}"
        ) from None


def infer_task(data: object, target: str, parameters: Mapping[str, object] | None = None) -> Task:
    """Choose regression for a target of numbers, unless they are whole and few.

    Such numbers are counts too, if one of the `parameters` is only for a regression.
    Only the target column is read, a batch at a time, and only until the answer is known.
    `data` is anything that `fit` takes, but a one-shot stream is used up.
    """
    from sqltree.sources import open_source

    source = open_source(data, wanted=[target])
    field = ColumnsByName(source.fields).get(target, "target")
    if not (field.kind and field.kind.is_number):
        return Task.CLASSIFICATION
    if needs_regression(parameters or {}):
        return Task.REGRESSION
    labels = _find_whole_labels(_read_numbers(source, field.name))
    if labels is None:
        return Task.REGRESSION
    if len(labels) > 2:
        warn(
            f"target {target!r} holds {len(labels)} whole numbers from {min(labels)} to "
            f"{max(labels)}, which are taken for classes; if they are counts or amounts, set the "
            "task to regression (--task regression), and otherwise to classification"
        )
    return Task.CLASSIFICATION


def _find_whole_labels(numbers: Iterable[Any]) -> set[int] | None:
    """The distinct numbers, or None if they are too many to be labels or are not all whole."""
    seen = set()
    for number in numbers:
        if number is None or math.isnan(number):
            continue
        if math.isinf(number) or number != int(number):
            return None
        seen.add(int(number))
        if len(seen) > MAX_NUMERIC_CLASSES:
            return None
    return seen


def _read_numbers(source: "Source", name: str) -> Iterator[Any]:
    """Every value of a column at least once, or else more values than labels can have."""
    from sqltree.sources.arrow_types import convert, readable_type

    limit = MAX_NUMERIC_CLASSES + 3  # NULL, NaN and one too many
    for chunk in source.read_distinct(name, limit):
        yield from convert(chunk, readable_type(chunk.type)).unique().to_pylist()
