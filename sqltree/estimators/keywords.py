"""Gives each public estimator its keyword arguments and their help, from the declarations."""

import inspect
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

from sqltree.parameters import settings

# A type checker cannot run `with_parameters`, so it is shown the declaring classes as bases. It
# sees every keyword with its type, including the few that only a sibling estimator takes.
if TYPE_CHECKING:
    CommonKeywords = settings.FitOptions
    TreeKeywords = settings.Settings
    ForestKeywords = settings.ForestSettings
    BoostingKeywords = settings.BoostingSettings
else:
    CommonKeywords = TreeKeywords = ForestKeywords = BoostingKeywords = object

_Class = TypeVar("_Class", bound=type[Any])


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: _Class) -> _Class:
    """Make a dataclass of the parameters that suit the class's kind of model and its task.

    The constructor only stores its arguments, as scikit-learn requires, and `fit` checks them.
    Their help replaces `{parameters}` in the docstring.
    """
    kind, task, lines = cls._kind, cls._task, ["Args:"]
    for name, parameter in settings.PARAMETERS.items():
        if kind in parameter.kinds and task in parameter.tasks:
            default = parameter.default_for(kind, task)
            cls.__annotations__[name] = parameter.annotation
            setattr(cls, name, default)
            lines += _wrapped(f"{name}: {parameter.expected(task)}; default {default!r}.", 4)
            lines += _wrapped(parameter.help, 8)
    cls._public_name = cls.__name__
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").replace("{parameters}", "\n".join(lines))
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    cls.__module__ = "sqltree"  # pickle and skops record it, and only this one is public
    return cls


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, 88, initial_indent=" " * indent, subsequent_indent=" " * 8)
