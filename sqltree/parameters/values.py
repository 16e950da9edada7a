"""The kinds of value that a parameter can take, each with its check.

The command line imports this module to print its help, so NumPy is imported only inside a check.
"""

import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeGuard

from sqltree.errors import InputError, listing
from sqltree.model.columns import OPERATORS
from sqltree.model.model import Target, Task

PAIRS_EXAMPLE = "[('a', '+', 'b'), ('a', '-', 'c')]"
_ORDERS_EXAMPLE = "{'size': ['S', 'M', 'L']}"
_MAX_WHOLE = 2**63 - 1


class Values(ABC):
    """One kind of value that a parameter takes, such as the whole numbers from 1 to 100."""

    description: str
    task: Task | None = None
    """The only task that takes these values, if the other does not."""

    @abstractmethod
    def includes(self, value: object) -> bool:
        """Whether the value is meant as one of these. `normalize` may still refuse it."""

    def normalize(self, value: Any) -> object:
        """Give a plain Python value, so that equal parameters are saved as equal bytes.

        The message of an InputError that is raised here will follow the parameter's name.
        """
        return value

    def to_json(self, value: Any, target: Target) -> object:
        return value

    def from_json(self, value: Any, target: Target) -> object:
        return value


class Nothing(Values):
    description = "None"

    def includes(self, value: object) -> bool:
        return value is None


class DrawnSeed(Nothing):
    """None as a seed. The model keeps the seed that is drawn, so that the fit can be repeated."""

    def normalize(self, value: None) -> int:
        return secrets.randbits(31)


class Boolean(Values):
    description = "True or False"

    def includes(self, value: object) -> bool:
        import numpy as np

        return isinstance(value, bool | np.bool_)

    def normalize(self, value: object) -> bool:
        return bool(value)


class Integer(Values):
    description = "a whole number"

    def includes(self, value: object) -> bool:
        return is_whole(value)

    def normalize(self, value: Integral) -> int:
        return int(value)


class Count(Integer):
    def __init__(self, low: int, high: int = _MAX_WHOLE) -> None:
        self._low, self._high = low, high
        span = f"of at least {low}" if high == _MAX_WHOLE else f"from {low} to {high:,}"
        self.description = f"a whole number {span}"

    def includes(self, value: object) -> bool:
        return is_whole(value) and self._low <= int(value) <= self._high


class Number(Values):
    """A number from 0 to `high`."""

    def __init__(self, high: float = math.inf) -> None:
        self._high = high
        if math.isinf(high):
            self.description = "a finite number of at least 0"
        else:
            self.description = f"a number from 0 to {high}"

    def includes(self, value: object) -> bool:
        return 0 <= _to_float(value) <= self._high

    def normalize(self, value: object) -> float:
        return _to_float(value)


class Between(Values):
    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high
        self.description = f"a number above {low} and below {high}"

    def includes(self, value: object) -> bool:
        return self._low < _to_float(value) < self._high

    def normalize(self, value: object) -> float:
        return _to_float(value)


class Share(Values):
    """A share `of` something can be given as a count too, so there it must not be an integer."""

    def __init__(self, of: str | None = None, *, below_one: bool = False) -> None:
        self._of, self._below_one = of, below_one
        subject = f"a share of the {of}" if of else "a number"
        bound = "below 1.0" if below_one else "at most 1.0"
        self.description = f"{subject} above 0.0 and {bound}"

    def includes(self, value: object) -> bool:
        if self._of and is_whole(value):
            return False
        share = _to_float(value)
        return 0 < share < 1 or (share == 1 and not self._below_one)

    def normalize(self, value: object) -> float:
        return _to_float(value)


class Word(Values):
    def __init__(self, text: str, task: Task | None = None) -> None:
        self.text, self.task, self.description = text, task, repr(text)

    def includes(self, value: object) -> bool:
        return isinstance(value, str) and value == self.text

    def normalize(self, value: str) -> str:
        return str(value)


class EngineSetting(Values):
    """A value that `sqltree.engines` checks, since the engines know their own limits."""

    def __init__(self, description: str) -> None:
        self.description = description

    def includes(self, value: object) -> bool:
        return True


class Name(Values):
    description = "a column name"

    def includes(self, value: object) -> bool:
        return isinstance(value, str)

    def normalize(self, value: str) -> str:
        return str(value)


class Names(Values):
    description = "a column name or a list of them"

    def includes(self, value: object) -> bool:
        return value is not None

    def normalize(self, value: object) -> tuple[str, ...]:
        names = list(value) if _is_collection(value) else [value]
        if not all(isinstance(name, str) for name in names):
            raise InputError(
                f"must be column names (an array's are 'x0', 'x1', ...); got {value!r}"
            )
        return tuple(_drop_repeats(map(str, names), given=value))


class NamesOrAll(Values):
    description = "True, False or a list of column names"

    def includes(self, value: object) -> bool:
        return Boolean().includes(value) or isinstance(value, Iterable)

    def normalize(self, value: object) -> bool | list[str]:
        if Boolean().includes(value):
            return bool(value)
        return list(Names().normalize(value)) or False


class Pairs(Values):
    description = f"a list such as {PAIRS_EXAMPLE}"

    def includes(self, value: object) -> bool:
        return _is_collection(value)

    def normalize(self, value: Iterable[object]) -> list[list[str]] | None:
        pairs = _drop_repeats(map(_check_pair, value), given=value)
        return [list(pair) for pair in pairs] or None


class Orders(Values):
    """The values in an order are checked later, once their column's type is known."""

    description = f"a dict such as {_ORDERS_EXAMPLE}"

    def includes(self, value: object) -> bool:
        return isinstance(value, Mapping)

    def normalize(self, value: Mapping[object, Any]) -> dict[str, list[object]] | None:
        orders = {}
        for name, order in value.items():
            has_order = _is_collection(order) and not isinstance(order, set | frozenset | Mapping)
            items = list(order) if has_order else []
            if not (isinstance(name, str) and items):
                raise InputError(
                    f"must map a column's name to a list of its values, as in {_ORDERS_EXAMPLE} "
                    f"(an array's columns are 'x0', 'x1', ...); got {name!r}: {order!r}"
                )
            orders[name] = items
        return orders or None


class Directions(Values):
    description = (
        "a dict such as {'debt': 1, 'age': -1}, or a list with 1, -1 or 0 for each feature"
    )

    def includes(self, value: object) -> bool:
        return _is_collection(value) and not isinstance(value, set | frozenset)

    def normalize(self, value: Iterable[object]) -> dict[str, int] | list[int]:
        by_key = dict(value) if isinstance(value, Mapping) else dict(enumerate(value))
        for key, direction in by_key.items():
            if _to_float(direction) not in (-1, 0, 1):
                raise InputError(f"must hold only -1, 0 and 1; got {direction!r} for {key!r}")
        directions = [int(_to_float(direction)) for direction in by_key.values()]
        if isinstance(value, Mapping):
            return dict(zip(Names().normalize(list(by_key)), directions, strict=True))
        return directions


class Label(Values):
    description = "a label of the target"

    def includes(self, value: object) -> bool:
        return value is not None and not _is_collection(value)

    def to_json(self, value: object, target: Target) -> str:
        from sqltree.model.classes import class_index, class_names

        return class_names(target)[class_index(target, value, "pos_label")]

    def from_json(self, value: object, target: Target) -> object:
        from sqltree.model.classes import class_index
        from sqltree.model.values import to_python

        return to_python(target.classes[class_index(target, value, "pos_label")], target.kind)


class ClassWeights(Values):
    description = "a dict from label to weight"

    def includes(self, value: object) -> bool:
        return isinstance(value, Mapping)

    def normalize(self, value: Mapping[object, object]) -> dict[object, float]:
        for label, weight in value.items():
            if not Number().includes(weight):
                raise InputError(
                    f"of {label!r} must be a finite number of at least 0; got {weight!r}"
                )
        return {label: _to_float(weight) for label, weight in value.items()}

    def to_json(self, value: Mapping[object, float], target: Target) -> dict[str, float]:
        """Every class's weight, under its label as text, since JSON has no other kind of key."""
        from sqltree.model.values import to_python, to_text

        kind = target.kind
        return {
            to_text(label, kind): value.get(to_python(label, kind), 1.0) for label in target.classes
        }

    def from_json(self, value: Mapping[str, float], target: Target) -> dict[object, float]:
        from sqltree.model.values import from_text, to_python

        kind = target.kind
        return {to_python(from_text(text, kind), kind): weight for text, weight in value.items()}


def is_whole(value: object) -> TypeGuard[Integral]:
    """Whether a value is an integer of Python's or NumPy's, and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def _to_float(value: object) -> float:
    """Anything but a finite number gives NaN, which is in no range."""
    if not isinstance(value, Real | Decimal) or isinstance(value, bool):
        return math.nan
    try:
        real = float(value) + 0.0  # the sum turns -0.0 into 0.0
    except OverflowError:
        return math.nan
    return real if math.isfinite(real) else math.nan


def _is_collection(value: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _drop_repeats(items: Iterable[Any], given: object) -> list[Any]:
    """Order breaks ties between splits, so a set, whose order differs between runs, is sorted."""
    return sorted(set(items)) if isinstance(given, set | frozenset) else list(dict.fromkeys(items))


def _check_pair(item: object) -> tuple[str, str, str]:
    parts = list(item) if _is_collection(item) else []
    if len(parts) != 3 or not all(isinstance(part, str) for part in parts):
        raise InputError(
            f"must hold triples of a name, an operator and a name, as in {PAIRS_EXAMPLE} "
            f"(an array's columns are 'x0', 'x1', ...); got {item!r}"
        )
    left, operator, right = map(str, parts)
    if operator not in OPERATORS:
        raise InputError(f"has the operator {operator!r}; choose from {listing(OPERATORS)}")
    if left == right:
        raise InputError(f"pairs {left!r} with itself; name two different columns")
    return left, operator, right
