"""Makes a flag of each of the estimators' parameters, and lets commands share groups of flags."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import is_dataclass, replace
from typing import Annotated, Any, TypeAlias

from typer import BadParameter, Option
from typer.core import TyperCommand

from sqltree.errors import InputError
from sqltree.model.model import Method
from sqltree.parameters.declaration import BOOLEAN, INTEGER, NONE, Parameter, Values, word
from sqltree.parameters.settings import PARAMETERS

BY_CROSS_VALIDATION = "cv"

_ALPHA, _SEED = PARAMETERS["ccp_alpha"], PARAMETERS["random_state"]
_PARAMETERS = {
    **PARAMETERS,
    # These two flags do more than set the parameter.
    _ALPHA.name: replace(
        _ALPHA,
        help=f"{_ALPHA.help} cv chooses it by cross-validation.",
        accepts=(*_ALPHA.accepts, word(BY_CROSS_VALIDATION)),
    ),
    _SEED.name: replace(
        _SEED,
        help="The seed of an ensemble, a holdout and the folds.",
        accepts=(INTEGER,),
        kinds=tuple(Method),
    ),
}


class ParameterFlags:
    """A group with a flag for each of the named parameters. Typer only collects their text."""

    def __init__(self, names: Iterable[str]) -> None:
        self.__signature__ = inspect.Signature([_option(_PARAMETERS[name]) for name in names])

    def __call__(self, **flags: object) -> dict[str, object]:
        """The parameters that were given. The estimator checks their ranges."""
        return {n: _read(_PARAMETERS[n], flag) for n, flag in flags.items() if flag is not None}


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flat signature that typer reads flags from, since typer has no groups.

    An argument is a group if its type is a dataclass, or is annotated with `ParameterFlags`.
    """
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, argument in inspect.signature(command).parameters.items():
        group = getattr(argument.annotation, "__metadata__", [argument.annotation])[0]
        if isinstance(group, ParameterFlags) or is_dataclass(group):
            groups[name] = group
            flat.extend(inspect.signature(groups[name]).parameters.values())
        else:
            flat.append(argument)

    @functools.wraps(command)
    def expanded(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{n: flags.pop(n) for n in inspect.signature(group).parameters})
        command(**flags)

    keywords = [argument.replace(kind=argument.KEYWORD_ONLY) for argument in flat]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {argument.name: argument.annotation for argument in flat}
    return expanded


class StrictCommand(TyperCommand):
    """A command that refuses two values for one flag, of which typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter[Any](given).items():
            is_contradicted = {*flag.opts} & {*args} and {*flag.secondary_opts} & {*args}
            if count > 1 and (is_contradicted if flag.is_flag else not flag.multiple):
                raise BadParameter("it takes one value, and was given several", ctx, flag)
        return super().parse_args(ctx, args)

    def get_help(self, ctx: Any) -> str:
        """Typer 0.20 escapes brackets for rich, even in help that is plain text."""
        return super().get_help(ctx).replace("\\[", "[")


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def read_flag(given: list[str] | None, values: Values, flag: str) -> Any:
    """The value of a repeatable flag that is no estimator's parameter."""
    try:
        return values.from_flag(given) if given else None
    except ValueError as error:
        raise BadParameter(str(error), param_hint=flag) from None


def _option(parameter: Parameter) -> inspect.Parameter:
    """The flag's declaration. Its default is None, so that the estimator's own default applies."""
    flag, help = flag_of(parameter.name), parameter.help
    if len(parameter.kinds) < len(Method):
        help = f"{' and '.join(parameter.kinds).capitalize()}: {help[0].lower()}{help[1:]}"
    text: Any = list[str] if any(values.repeats for values in parameter.accepts) else str
    if BOOLEAN in parameter.accepts:
        text, flag = bool, f"{flag}/--no-{flag[2:]}"
    # "none" is worth showing only where it is not the default.
    metavar = "|".join(v.metavar for v in parameter.accepts if v != NONE or parameter.default)
    option = Option(flag, metavar=metavar, help=help + _defaults(parameter), show_default=False)
    annotation = Annotated[text | None, option]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(parameter.name, kind, default=None, annotation=annotation)


def _defaults(parameter: Parameter) -> str:
    exceptions = [
        f"{' '.join(scope) if isinstance(scope, tuple) else scope} {default}"
        for scope, default in parameter.defaults.items()
    ]
    if parameter.default is None and not exceptions:
        return ""
    return f"  [default: {'; '.join([str(parameter.default).lower(), *exceptions])}]"


def _read(parameter: Parameter, given: object) -> object:
    """The value that a flag's text stands for. Malformed text is a usage error."""
    flag = flag_of(parameter.name)
    if repeated := next((values for values in parameter.accepts if values.repeats), None):
        try:
            return repeated.from_flag(given)
        except InputError:
            raise
        except ValueError as error:
            raise BadParameter(str(error), param_hint=flag) from None
    for values in parameter.accepts:
        with suppress(ValueError):
            return values.from_flag(given)
    if all(values.is_word for values in parameter.accepts):
        return given  # the estimator's check suggests the nearest word
    raise BadParameter(f"expected {parameter.expected()}; got {given!r}", param_hint=flag)


_ENGINE = ("backend", "memory_limit", "threads", "temp_directory")
AllParameters: TypeAlias = Annotated[dict[str, Any], ParameterFlags(PARAMETERS)]
AllButBackend: TypeAlias = Annotated[
    dict[str, Any], ParameterFlags(name for name in PARAMETERS if name != "backend")
]
EngineParameters: TypeAlias = Annotated[dict[str, Any], ParameterFlags(_ENGINE)]
