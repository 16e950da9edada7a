"""Choosing an estimator's method and task, for callers that name no class."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

from sqltree.errors import InputError, suggest
from sqltree.model.model import Task
from sqltree.parameters.catalog import PARAMETERS

_Choice = TypeVar("_Choice", bound=StrEnum)


def parse_choice(role: str, name: object, choices: type[_Choice]) -> _Choice:
    names = [choice.value for choice in choices]
    if not isinstance(name, str) or name not in names:
        raise InputError(f"{role} {name!r} is not known; {suggest(name, names)}")
    return choices(name)


def needs_regression(given: Mapping[str, object]) -> bool:
    """Whether only a regressor takes one of these parameters, or its value."""
    for name in given.keys() & PARAMETERS.keys():
        parameter = PARAMETERS[name]
        if parameter.tasks == (Task.REGRESSION,):
            return True
        for kind in parameter.accepts:
            if kind.task is Task.REGRESSION and kind.includes(given[name]):
                return True
    return False
