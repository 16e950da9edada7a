"""Gives each public estimator its constructor and its help, from the parameters it inherits."""

import inspect
import textwrap
from typing import Any, TypeVar, dataclass_transform

from sqltree.parameters.catalog import parameters_of
from sqltree.parameters.declaration import make_dataclass

_Class = TypeVar("_Class", bound=type[Any])


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: _Class) -> _Class:
    """Make a dataclass, with the defaults of the class's method and task.

    The constructor only stores its arguments, as scikit-learn requires, and `fit` checks them.
    Their help replaces `{parameters}` in the docstring.
    """
    defaults, lines = {}, ["Args:"]
    for parameter in parameters_of(cls):
        name, expected = parameter.name, parameter.expected(cls._task)
        defaults[name] = parameter.default_for(cls._method, cls._task)
        lines += _wrap(f"{name}: {expected}; default {defaults[name]!r}.", indent=4)
        lines += _wrap(parameter.help, indent=8)
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").replace("{parameters}", "\n".join(lines))
    make_dataclass(cls, defaults, frozen=False)
    cls.__module__ = "sqltree"  # pickle and skops record it, and only this one is public
    return cls


def _wrap(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, 88, initial_indent=" " * indent, subsequent_indent=" " * 8)
