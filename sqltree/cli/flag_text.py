"""Reads a flag's text as a value, and says how the help shows what a flag takes.

A reader raises ValueError for text that it cannot read. The estimator checks the value's range.
"""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from typer import BadParameter

from sqltree.errors import InputError, listing
from sqltree.parameters import values
from sqltree.parameters.declaration import Parameter

_ORDER = re.compile(r'("(?:[^"]|"")+"|[^"=]+)=(.+)', re.DOTALL)


@dataclass(frozen=True)
class Spelling:
    """How one kind of value is written on the command line."""

    metavar: str
    read: Callable[[Any], object]
    repeats: bool = False
    """Whether the flag may be given several times. `read` then gets the list of its texts."""


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def spelling_of(parameter: Parameter, kind: values.Values) -> Spelling:
    """`kind` is one of those that the parameter accepts."""
    if isinstance(kind, values.Word):
        return _spell_word(kind.text, kind.text)
    if isinstance(kind, values.EngineSetting):
        return _ENGINE_SPELLINGS[parameter.name]
    return _SPELLINGS[type(kind)]


def read_parameter(parameter: Parameter, given: Any) -> object:
    """The value that a parameter's flag stands for. Malformed text is a usage error."""
    flag = flag_of(parameter.name)
    spellings = [spelling_of(parameter, kind) for kind in parameter.accepts]
    for spelling in spellings:
        if spelling.repeats:
            return read_repeated(given, spelling, flag)
    for spelling in spellings:
        with suppress(ValueError):
            return spelling.read(given)
    if all(isinstance(kind, values.Word) for kind in parameter.accepts):
        return given  # the estimator's check suggests the nearest word
    raise BadParameter(f"expected {parameter.expected()}; got {given!r}", param_hint=flag)


def read_repeated(texts: list[str] | None, spelling: Spelling, flag: str) -> Any:
    """The value of a flag that may be repeated, or None if it was not given."""
    if not texts:
        return None
    try:
        return spelling.read(texts)
    except InputError:  # it is a ValueError too, but not one of usage
        raise
    except ValueError as error:
        raise BadParameter(str(error), param_hint=flag) from None


def read_kept_columns(texts: list[str] | None) -> Any:
    """The value of `--keep`, for which an empty text means no columns."""
    return [] if texts == [""] else read_repeated(texts, NAMES, "--keep")


def _spell_word(word: str, value: object) -> Spelling:
    return Spelling(word, partial(_read_word, word, value))


def _read_word(word: str, value: object, text: str) -> object:
    if text.lower() != word:
        raise ValueError(text)
    return value


def _split_names(text: str) -> list[str]:
    """The text is a line of CSV, so that a name with a comma in it can be quoted."""
    try:
        names = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error:
        names = []
    if not names:
        raise ValueError(f'expected column names, such as a,b or "a,b",c; got {text!r}')
    return names


def _read_names(texts: list[str]) -> list[str]:
    return [name for text in texts for name in _split_names(text)]


def _read_names_or_all(texts: list[str]) -> object:
    """A column that has the name of one of the words is told from it by quotes."""
    words = {"auto": "auto", "true": True, "false": False}
    if len(texts) == 1 and texts[0].lower() in words:
        return words[texts[0].lower()]
    return _read_names(texts)


def _read_pairs(texts: list[str]) -> str | list[list[str]]:
    if len(texts) == 1 and "," not in texts[0]:
        return texts[0]  # a word, such as "sum"
    return [_split_names(text) for text in texts]


def _read_orders(texts: list[str]) -> dict[str, list[str]]:
    """The values stay text until their column's type is known."""
    orders = {}
    for text in texts:
        parts = _ORDER.fullmatch(text)
        if not parts:
            raise ValueError(f"expected a column and its values, such as size=S,M,L; got {text!r}")
        name, order = parts[1], _split_names(parts[2])
        if name.startswith('"'):
            name = _split_names(name)[0]
        orders[name] = order
    if len(orders) < len(texts):
        raise ValueError(f"expected one order for each column; got {listing(texts)}")
    return orders


def _read_assignments(texts: list[str], read: Callable[[str], float]) -> dict[str, float]:
    """Each text is NAME=NUMBER, and the name may hold a sign of equality too."""
    numbers = {}
    for text in texts:
        name, number = text.rsplit("=", 1)
        numbers[name] = read(number)
    return numbers


def _read_directions(texts: list[str]) -> dict[str, float]:
    try:
        directions = _read_assignments(texts, int)
    except ValueError:
        raise ValueError(f"expected COLUMN=1 or COLUMN=-1; got {listing(texts)}") from None
    if len(directions) < len(texts):
        raise ValueError(f"expected one direction for each column; got {listing(texts)}")
    return directions


def _read_class_weights(texts: list[str]) -> str | dict[str, float]:
    """The labels stay text until the target's type is known."""
    if texts == ["balanced"]:
        return "balanced"
    try:
        weights = _read_assignments(texts, float)
    except ValueError:
        raise InputError(
            f"--class-weight must be 'balanced' alone, or LABEL=WEIGHT; got {listing(texts)}"
        ) from None
    if len(weights) < len(texts):
        raise ValueError(f"expected one weight for each label; got {listing(texts)}")
    return weights


NAMES = Spelling("A,B", _read_names, repeats=True)
ORDERS = Spelling("COLUMN=A,B", _read_orders, repeats=True)

_SPELLINGS: dict[type[values.Values], Spelling] = {
    values.Nothing: _spell_word("none", None),
    values.Boolean: Spelling("", bool),
    values.Integer: Spelling("N", int),
    values.Count: Spelling("N", int),
    values.Number: Spelling("X", float),
    values.Between: Spelling("X", float),
    values.Share: Spelling("SHARE", float),
    values.Name: Spelling("COLUMN", str),
    values.Label: Spelling("CLASS", str),
    values.Names: NAMES,
    values.NamesOrAll: Spelling("true|false|A,B", _read_names_or_all, repeats=True),
    values.Orders: ORDERS,
    values.Pairs: Spelling("A,+,B", _read_pairs, repeats=True),
    values.Directions: Spelling("COLUMN=1|-1", _read_directions, repeats=True),
    values.ClassWeights: Spelling("LABEL=WEIGHT", _read_class_weights, repeats=True),
}
_ENGINE_SPELLINGS = {
    "backend": Spelling("NAME", str),
    "memory_limit": Spelling("SIZE", str),
    "threads": Spelling("N", int),
    "temp_directory": Spelling("DIR", str),
    "scratch_schema": Spelling("NAME", str),
}
