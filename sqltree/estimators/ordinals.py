"""Finds the order of each ordinal feature: in `ordinal_features`, or in an ordered dictionary."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sqltree.errors import InputError, suggest, warn
from sqltree.model.columns import Kind, Value
from sqltree.model.format import json_value
from sqltree.model.matching import name_matcher
from sqltree.model.records import is_missing, plain_value
from sqltree.model.values import from_label, from_text, to_text
from sqltree.parameters.limits import MAX_CATEGORIES
from sqltree.training.keys import Problem

if TYPE_CHECKING:
    from sqltree.estimators.inputs import TrainingData


def with_orders(
    problem: Problem, given: Mapping[str, Sequence[object]] | None, data: "TrainingData"
) -> Problem:
    """`categorical_features` overrides a dictionary's order, and the `given` orders both."""
    names = [field.name for field in problem.columns]
    match = name_matcher(names)
    declared = {match(name): order for name, order in (given or {}).items()}
    for name in declared:
        if name not in names:
            raise InputError(
                f"ordinal_features names {name!r}, which is not among the features; "
                + suggest(name, names)
            )
    unsettled = problem.categorical - {*declared, *data.choice.categorical}
    for name in data.source.declared.ordered:
        if name not in unsettled:
            continue
        order = data.source.declared.order_of(name)
        if order is None:
            warn(
                f"column {name!r} is marked as ordered, but {data.source.description} does not "
                "keep the order, so its splits ignore it; give it in ordinal_features"
            )
        elif order:
            declared[name] = order
    # A column with no values has no kind to read an order in, and is never split.
    orders = {
        field.name: order_values(field.name, field.usable_kind, declared[field.name])
        for field in problem.columns
        if field.name in declared and not field.is_untyped
    }
    return replace(problem, categorical=problem.categorical | orders.keys(), orders=orders)


def saved_orders(problem: Problem) -> dict[str, list[object]] | None:
    """The value of `ordinal_features` that a model file holds, however the orders were declared."""
    kinds = {field.name: field.usable_kind for field in problem.columns}
    saved = {}
    for name, order in problem.orders.items():
        saved[name] = [json_value(value, kinds[name]) for value in order]
    return saved or None


def order_values(name: str, kind: Kind, order: Sequence[object]) -> tuple[Value, ...]:
    """A column's order, checked and in its own kind."""
    subject = f"the order of {name!r}"
    if len(order) > MAX_CATEGORIES:
        raise InputError(f"{subject} has {len(order):,} values; the limit is {MAX_CATEGORIES:,}")
    try:
        values = tuple(_read_value(item, kind) for item in order)
    except InputError as error:
        raise InputError(f"{subject} does not suit its type, {kind}: {error}") from None
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"{subject} lists {to_text(repeated[0], kind)!r} more than once")
    return values


def _read_value(item: object, kind: Kind) -> Value:
    """Flags and JSON give a value of any kind as text."""
    if isinstance(item, str) and kind is not Kind.STRING:
        value = from_text(item, kind)
        if not is_missing(value):
            return value
    elif not is_missing(item):
        return from_label(plain_value(item), kind)
    raise InputError("a missing value has no place in an order, so leave it out")
