"""Codes ordinal features in their declared order, so that engines cut them as they cut numbers."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from sqltree.errors import InputError, listing
from sqltree.expr.algebra import Key
from sqltree.model.columns import Field, Value
from sqltree.model.values import to_text
from sqltree.training.binning.codings import Ordinals
from sqltree.training.keys import Problem, key_name, value_of
from sqltree.training.weighting import Weighting

CountValues: TypeAlias = Callable[
    [Mapping[str, Field], int, Weighting], Mapping[str, Mapping[Key, int]]
]
"""An engine's count of the rows that hold each key, for up to so many of a column's commonest."""


def find_ordinals(
    count_values: CountValues, problem: Problem, weighting: Weighting
) -> dict[str, Ordinals]:
    """The coding of each ordinal feature, by its key column."""
    orders = problem.orders
    fields = {key_name(i): field for i, field in enumerate(problem.columns) if field.name in orders}
    # One key more than was declared is enough to show that some key was not.
    limit = max(map(len, orders.values()), default=0) + 1
    return {
        name: _build_ordinals(fields[name], orders[fields[name].name], counts)
        for name, counts in count_values(fields, limit, weighting).items()
    }


def _build_ordinals(field: Field, order: tuple[Value, ...], counts: Mapping[Key, int]) -> Ordinals:
    positions = {value: position for position, value in enumerate(order)}
    values = {key: value_of(key, field) for key in sorted(counts)}
    undeclared = [value for value in values.values() if value not in positions]
    if undeclared:
        kind = field.usable_kind
        raise InputError(
            f"column {field.name!r} holds {listing(to_text(v, kind) for v in undeclared)}, which "
            f"its order lacks: {listing(to_text(v, kind) for v in order)}; list every value in "
            "ordinal_features"
        )
    keys = sorted(values, key=lambda key: positions[values[key]])
    return Ordinals(tuple(keys), order, tuple(positions[values[key]] for key in keys))
