"""How a parameter is declared. The declarations themselves are in `catalog.py`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, dataclass_transform

from sqltree.errors import InputError, suggest
from sqltree.model.model import Method, Target, Task
from sqltree.parameters.values import Values, Word

_Class = TypeVar("_Class", bound=type)


@dataclass(frozen=True)
class Parameter:
    name: str
    accepts: tuple[Values, ...]
    """A value is of the first of these kinds that includes it."""
    default: object = None
    help: str = ""
    annotation: object = object
    methods: tuple[Method, ...] = tuple(Method)
    tasks: tuple[Task, ...] = tuple(Task)
    """An estimator takes the parameter if both its method and its task are listed."""
    defaults: Mapping[object, object] = field(default_factory=dict)
    """Exceptions to `default`, for a method, a task, or a tuple of both."""
    saved: bool = True
    """Whether a model file holds it."""
    saves_default: bool = True
    """False leaves the default out of a model file, which earlier releases can then still read."""

    def default_for(self, method: Method, task: Task) -> object:
        for scope in ((method, task), method, task):
            if scope in self.defaults:
                return self.defaults[scope]
        return self.default

    def expected(self, task: Task | None = None) -> str:
        """What the parameter takes, in words."""
        *others, last = (kind.description for kind in self._accepted_for(task))
        if not others:
            return last
        comma = "," if " " in others[-1] else ""
        return f"{', '.join(others)}{comma} or {last}"

    def check(self, value: object, task: Task | None = None) -> Any:
        """Return the normalized value. Without a task, what either task takes is accepted."""
        kinds = self._accepted_for(task)
        for kind in kinds:
            if kind.includes(value):
                try:
                    return kind.normalize(value)
                except InputError as error:
                    raise InputError(f"{self.name} {error}") from None
        words = [kind.text for kind in kinds if isinstance(kind, Word)]
        if len(words) == len(kinds):
            hint = suggest(value, words)
            raise InputError(f"{self.name} {value!r} is not one of this estimator's; {hint}")
        raise InputError(f"{self.name} must be {self.expected(task)}; got {value!r}")

    def is_saved(self, value: object) -> bool:
        return self.saved and (self.saves_default or value != self.default)

    def to_json(self, value: object, target: Target) -> object:
        kind = self._kind_of(value)
        return kind.to_json(value, target) if kind else value

    def from_json(self, value: object, target: Target) -> object:
        """A value that is of no accepted kind is left for `check` to refuse."""
        kind = self._kind_of(value)
        return kind.from_json(value, target) if kind else value

    def _accepted_for(self, task: Task | None) -> list[Values]:
        return [kind for kind in self.accepts if task is None or kind.task in (None, task)]

    def _kind_of(self, value: object) -> Values | None:
        return next((kind for kind in self.accepts if kind.includes(value)), None)


def parameter(
    default: object,
    help: str,
    *accepts: Values,
    defaults: Mapping[object, object] | None = None,
    saves_default: bool = True,
) -> Any:
    """A field of a class that `declare` decorates, which supplies its name and its type."""
    return Parameter(
        "", accepts, default, help, defaults=defaults or {}, saves_default=saves_default
    )


@dataclass_transform(kw_only_default=True, eq_default=False)
def declare(
    *,
    methods: tuple[Method, ...] = tuple(Method),
    tasks: tuple[Task, ...] = tuple(Task),
    saved: bool = True,
) -> Callable[[_Class], _Class]:
    """Declare a class's fields as parameters of the estimators of these methods and tasks.

    Those estimators inherit the class. A type checker reads it as a dataclass, and so knows their
    keywords. At run time it only holds the declarations, and each heir makes its own dataclass.
    """

    def complete(cls: _Class) -> _Class:
        for name, annotation in inspect.get_annotations(cls).items():
            named = replace(getattr(cls, name), name=name, annotation=annotation)
            setattr(cls, name, replace(named, methods=methods, tasks=tasks, saved=saved))
        return cls

    return complete


def find_parameters(cls: type) -> dict[str, Parameter]:
    """The parameters that a class and its bases declare."""
    return {
        name: member
        for base in cls.__mro__
        for name, member in vars(base).items()
        if isinstance(member, Parameter)
    }


def make_dataclass(cls: type, defaults: Mapping[str, object], *, frozen: bool) -> None:
    """Turn inherited parameters into the class's own fields, in the order of `defaults`."""
    declared = find_parameters(cls)
    cls.__annotations__ = {name: declared[name].annotation for name in defaults}
    for name, default in defaults.items():
        setattr(cls, name, default)
    dataclass(kw_only=True, eq=False, repr=False, frozen=frozen)(cls)
