"""How a parameter of the estimators is declared, and the kinds of value that one can take.

The declarations themselves are in `settings.py`. Each yields the estimators' keyword argument, its
check, its help, its flag and its form in a model file. The command line reads them to print its
help, so this module imports NumPy only where a value is checked.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeGuard, cast

from sqltree.errors import InputError, listing, suggest
from sqltree.model.columns import OPERATORS
from sqltree.model.model import Method, Target, Task

PAIRS_EXAMPLE = "[('a', '+', 'b'), ('a', '-', 'c')]"
_ORDERS_EXAMPLE = "{'size': ['S', 'M', 'L']}"
_ORDER_FLAG = re.compile(r'("(?:[^"]|"")+"|[^"=]+)=(.+)', re.DOTALL)
_MAX_WHOLE = 2**63 - 1


@dataclass(frozen=True)
class Values:
    """One kind of value that a parameter takes, such as the whole numbers from 1 to 100."""

    description: str
    includes: Callable[[Any], bool]
    normalize: Callable[[Any], Any]
    """Gives a plain Python value, so that equal parameters are saved as equal bytes.

    It may raise an InputError, whose message will follow the parameter's name.
    """
    metavar: str
    from_flag: Callable[[Any], object]
    """Reads the flag's text, or the list of them if `repeats`. Raises ValueError if it cannot."""
    repeats: bool = False
    is_word: bool = False
    task: Task | None = None
    """The only task that takes these values, if the other does not."""
    to_json: Callable[[Any, Target], object] = lambda value, _: value
    from_json: Callable[[Any, Target], object] = lambda value, _: value


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: object
    default: object
    help: str
    accepts: tuple[Values, ...]
    """A value is of the first of these kinds that includes it."""
    kinds: tuple[Method, ...] = tuple(Method)
    tasks: tuple[Task, ...] = tuple(Task)
    """An estimator takes the parameter if both its kind and its task are listed."""
    defaults: Mapping[object, object] = field(default_factory=dict)
    """Exceptions to `default`, for a kind, a task, or a tuple of both."""
    saved: bool = True
    """Whether a model file holds it."""
    saves_default: bool = True
    """False leaves the default out of a model file, which earlier releases can then still read."""

    def default_for(self, kind: Method, task: Task) -> object:
        keys = ((kind, task), kind, task)
        return next((self.defaults[key] for key in keys if key in self.defaults), self.default)

    def values_for(self, task: Task | None) -> list[Values]:
        return [values for values in self.accepts if task is None or values.task in (None, task)]

    def expected(self, task: Task | None = None) -> str:
        """What the parameter takes, in words."""
        *others, last = (values.description for values in self.values_for(task))
        comma = "," if others and " " in others[-1] else ""
        return f"{', '.join(others)}{comma} or {last}" if others else last

    def check(self, value: object, task: Task | None = None) -> Any:
        """The normalized value. Without a task, what either task takes is accepted."""
        choices = self.values_for(task)
        for values in choices:
            if values.includes(value):
                try:
                    return values.normalize(value)
                except InputError as error:
                    raise InputError(f"{self.name} {error}") from None
        if all(values.is_word for values in choices):
            hint = suggest(value, (values.metavar for values in choices))
            raise InputError(f"{self.name} {value!r} is not one of this estimator's; {hint}")
        raise InputError(f"{self.name} must be {self.expected(task)}; got {value!r}")

    def is_saved(self, value: object) -> bool:
        return self.saved and (self.saves_default or value != self.default)

    def to_json(self, value: object, target: Target) -> object:
        return next((v.to_json(value, target) for v in self.accepts if v.includes(value)), value)

    def from_json(self, value: object, target: Target) -> object:
        return next((v.from_json(value, target) for v in self.accepts if v.includes(value)), value)


def parameter(default: object, help: str, *accepts: Values, **scope: Any) -> Any:
    """Declare a dataclass field as a parameter. `scope` holds further fields of `Parameter`."""
    return field(default=default, metadata={"help": help, "accepts": accepts, **scope})


def is_whole(value: object) -> TypeGuard[Integral]:
    """Whether a value is an integer of Python's or NumPy's, and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def whole(low: int, high: int = _MAX_WHOLE) -> Values:
    span = f"of at least {low}" if high == _MAX_WHOLE else f"from {low} to {high:,}"
    return Values(
        f"a whole number {span}", lambda v: is_whole(v) and low <= int(v) <= high, int, "N", int
    )


def number(high: float = math.inf) -> Values:
    span = "a finite number of at least 0" if math.isinf(high) else f"a number from 0 to {high}"
    return Values(span, lambda v: 0 <= _real(v) <= high, _real, "X", float)


def between(low: float, high: float) -> Values:
    span = f"a number above {low} and below {high}"
    return Values(span, lambda v: low < _real(v) < high, _real, "X", float)


def share(of: str | None = None, *, below_one: bool = False) -> Values:
    """A share `of` something can be given as a count too, so there it must not be an integer."""

    def includes(value: object) -> bool:
        is_count = of is not None and is_whole(value)
        return not is_count and (0 < _real(value) < 1 or (_real(value) == 1 and not below_one))

    subject = f"a share of the {of}" if of else "a number"
    bound = "below 1.0" if below_one else "at most 1.0"
    return Values(f"{subject} above 0.0 and {bound}", includes, _real, "SHARE", float)


def word(text: str, task: Task | None = None) -> Values:
    def includes(value: object) -> bool:
        return isinstance(value, str) and value == text

    return Values(repr(text), includes, str, text, _reader(text, text), is_word=True, task=task)


def engine_setting(description: str, metavar: str, read: Callable[[str], object] = str) -> Values:
    """A value that `sqltree.engines` checks, since the engines know their own limits."""
    return Values(description, lambda _: True, lambda value: value, metavar, read)


def _real(value: object) -> float:
    """The value as a float. Anything but a finite number gives NaN, which is in no range."""
    if not isinstance(value, Real | Decimal) or isinstance(value, bool):
        return math.nan
    try:
        real = float(value) + 0.0  # the sum turns -0.0 into 0.0
    except OverflowError:
        return math.nan
    return real if math.isfinite(real) else math.nan


def _reader(spelling: str, value: object) -> Callable[[str], object]:
    def read(text: str) -> object:
        if text.lower() != spelling:
            raise ValueError(text)
        return value

    return read


def _is_boolean(value: object) -> bool:
    import numpy as np

    return isinstance(value, bool | np.bool_)


def _is_collection(value: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _distinct(items: Iterable[Any], given: object) -> list[Any]:
    """Order breaks ties between splits, so a set, whose order differs between runs, is sorted."""
    return sorted(set(items)) if isinstance(given, set | frozenset) else list(dict.fromkeys(items))


def _names(value: object) -> tuple[str, ...]:
    names = list(value) if _is_collection(value) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"must be column names (an array's are 'x0', 'x1', ...); got {value!r}")
    return tuple(_distinct(map(str, names), value))


def _split_names(flag: str) -> list[str]:
    """A flag is a line of CSV, so that a name with a comma in it can be quoted."""
    try:
        names = next(csv.reader([flag], skipinitialspace=True, strict=True))
    except csv.Error:
        names = []
    if not names:
        raise ValueError(f'expected column names, such as a,b or "a,b",c; got {flag!r}')
    return names


def _pair(item: object) -> tuple[str, ...]:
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


def _pairs_from_flags(flags: list[str]) -> object:
    return flags[0] if len(flags) == 1 and "," not in flags[0] else list(map(_split_names, flags))


def _orders(orders: Mapping[object, object]) -> dict[str, list[object]] | None:
    """The values are checked once their column's type is known."""
    checked = {}
    for name, order in orders.items():
        has_order = _is_collection(order) and not isinstance(order, set | frozenset | Mapping)
        if not (isinstance(name, str) and has_order and (values := list(cast(Any, order)))):
            raise InputError(
                f"must map a column's name to a list of its values, as in {_ORDERS_EXAMPLE} "
                f"(an array's columns are 'x0', 'x1', ...); got {name!r}: {order!r}"
            )
        checked[name] = values
    return checked or None


def _orders_from_flags(flags: list[str]) -> object:
    """The values stay text until their column's type is known."""
    orders = {}
    for flag in flags:
        if not (parts := _ORDER_FLAG.fullmatch(flag)):
            raise ValueError(f"expected a column and its values, such as size=S,M,L; got {flag!r}")
        name, values = parts.groups()
        orders[_split_names(name)[0] if name[0] == '"' else name] = _split_names(values)
    if len(orders) < len(flags):
        raise ValueError(f"expected one order for each column; got {listing(flags)}")
    return orders


def _directions(given: Mapping[object, object] | Iterable[object]) -> object:
    """By column name, or as a list with an entry for each feature."""
    by_key = dict(given) if isinstance(given, Mapping) else dict(enumerate(given))
    for key, direction in by_key.items():
        if _real(direction) not in (-1, 0, 1):
            raise InputError(f"must hold only -1, 0 and 1; got {direction!r} for {key!r}")
    directions = [int(_real(direction)) for direction in by_key.values()]
    if isinstance(given, Mapping):
        return dict(zip(_names(list(by_key)), directions, strict=True))
    return directions


def _directions_from_flags(flags: list[str]) -> object:
    try:
        directions = {name: int(sign) for name, sign in (flag.rsplit("=", 1) for flag in flags)}
    except ValueError:
        raise ValueError(f"expected COLUMN=1 or COLUMN=-1; got {listing(flags)}") from None
    if len(directions) < len(flags):
        raise ValueError(f"expected one direction for each column; got {listing(flags)}")
    return directions


def _weights(weights: Mapping[Any, object]) -> dict[Any, float]:
    for label, weight in weights.items():
        if not _real(weight) >= 0:
            raise InputError(f"of {label!r} must be a finite number of at least 0; got {weight!r}")
    return {label: _real(weight) for label, weight in weights.items()}


def _weights_from_flags(flags: list[str]) -> object:
    """The labels stay text until the target's type is known."""
    if flags == ["balanced"]:
        return "balanced"
    try:
        weights = {label: float(weight) for label, weight in (f.rsplit("=", 1) for f in flags)}
    except ValueError:
        raise InputError(
            f"--class-weight must be 'balanced' alone, or LABEL=WEIGHT; got {listing(flags)}"
        ) from None
    if len(weights) < len(flags):
        raise ValueError(f"expected one weight for each label; got {listing(flags)}")
    return weights


def _weights_to_json(weights: Mapping[Any, float], target: Target) -> dict[str, float]:
    """The weight of every class, under its label as text, since JSON has no other kind of key."""
    from sqltree.model.values import to_python, to_text

    kind = target.kind
    return {to_text(c, kind): weights.get(to_python(c, kind), 1.0) for c in target.classes}


def _weights_from_json(weights: Mapping[str, float], target: Target) -> dict[object, float]:
    from sqltree.model.values import from_text, to_python

    kind = target.kind
    return {to_python(from_text(label, kind), kind): weight for label, weight in weights.items()}


def _label_to_json(label: object, target: Target) -> str:
    from sqltree.model.classes import class_index, class_names

    return class_names(target)[class_index(target, label, "pos_label")]


def _label_from_json(label: object, target: Target) -> object:
    from sqltree.model.classes import class_index
    from sqltree.model.values import to_python

    return to_python(target.classes[class_index(target, label, "pos_label")], target.kind)


NONE = Values("None", lambda value: value is None, lambda _: None, "none", _reader("none", None))
BOOLEAN = Values("True or False", _is_boolean, bool, "", bool)
INTEGER = Values("a whole number", is_whole, int, "N", int)
NAME = Values("a column name", lambda value: isinstance(value, str), str, "COLUMN", str)
LABEL = Values(
    "a label of the target",
    lambda value: value is not None and not _is_collection(value),
    lambda label: label,
    "CLASS",
    str,
    to_json=_label_to_json,
    from_json=_label_from_json,
)
NAMES = Values(
    "a column name or a list of them",
    lambda value: value is not None,
    _names,
    "A,B",
    lambda flags: [name for flag in flags for name in _split_names(flag)],
    repeats=True,
)
PAIRS = Values(
    f"a list such as {PAIRS_EXAMPLE}",
    _is_collection,
    lambda pairs: [list(pair) for pair in _distinct(map(_pair, pairs), pairs)] or None,
    "A,+,B",
    _pairs_from_flags,
    repeats=True,
)
ORDERS = Values(
    f"a dict such as {_ORDERS_EXAMPLE}",
    lambda value: isinstance(value, Mapping),
    _orders,
    "COLUMN=A,B",
    _orders_from_flags,
    repeats=True,
)
DIRECTIONS = Values(
    "a dict such as {'debt': 1, 'age': -1}, or a list with 1, -1 or 0 for each feature",
    lambda value: _is_collection(value) and not isinstance(value, set | frozenset),
    _directions,
    "COLUMN=1|-1",
    _directions_from_flags,
    repeats=True,
)
CLASS_WEIGHTS = Values(
    "a dict from label to weight",
    lambda value: isinstance(value, Mapping),
    _weights,
    "LABEL=WEIGHT",
    _weights_from_flags,
    repeats=True,
    to_json=_weights_to_json,
    from_json=_weights_from_json,
)
