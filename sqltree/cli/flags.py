"""Makes a flag of each of the estimators' parameters, and lets commands share groups of flags."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass, replace
from typing import Annotated, Any, TypeAlias, get_args, get_origin

from typer import BadParameter, Option
from typer.core import TyperCommand

from sqltree.cli.flag_text import flag_of, read_parameter, spelling_of
from sqltree.jobs.training import BY_CROSS_VALIDATION
from sqltree.model.model import Method
from sqltree.parameters.catalog import PARAMETERS
from sqltree.parameters.declaration import Parameter
from sqltree.parameters.values import Boolean, Integer, Nothing, Word

_FLAGS = {
    **PARAMETERS,
    # These two flags do more than set the parameter.
    "ccp_alpha": replace(
        PARAMETERS["ccp_alpha"],
        help=f"{PARAMETERS['ccp_alpha'].help} cv chooses it by cross-validation.",
        accepts=(*PARAMETERS["ccp_alpha"].accepts, Word(BY_CROSS_VALIDATION)),
    ),
    "random_state": replace(
        PARAMETERS["random_state"],
        help="The seed of an ensemble, a holdout and the folds.",
        accepts=(Integer(),),
        methods=tuple(Method),
    ),
}


class ParameterFlags:
    """A group with a flag for each of the named parameters. Typer only collects their text."""

    def __init__(self, names: Iterable[str]) -> None:
        self.__signature__ = inspect.Signature([_declare_flag(_FLAGS[name]) for name in names])

    def __call__(self, **flags: object) -> dict[str, object]:
        """The parameters that were given. The estimator checks their ranges."""
        return {
            name: read_parameter(_FLAGS[name], text)
            for name, text in flags.items()
            if text is not None
        }


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flat signature that typer reads flags from, since typer has no groups.

    An argument is a group if its type is a dataclass, or is annotated with `ParameterFlags`.
    """
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, argument in inspect.signature(command).parameters.items():
        group = argument.annotation
        if get_origin(group) is Annotated:
            group = get_args(group)[1]
        if isinstance(group, ParameterFlags) or is_dataclass(group):
            groups[name] = group
            flat.extend(inspect.signature(groups[name]).parameters.values())
        else:
            flat.append(argument)

    @functools.wraps(command)
    def expanded(**flags: Any) -> None:
        for name, group in groups.items():
            members = {member: flags.pop(member) for member in inspect.signature(group).parameters}
            flags[name] = group(**members)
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
            if count > 1 and not _may_repeat(flag, set(args)):
                raise BadParameter("it takes one value, and was given several", ctx, flag)
        return super().parse_args(ctx, args)

    def get_help(self, ctx: Any) -> str:
        """Typer 0.20 escapes brackets for rich, even in help that is plain text."""
        return super().get_help(ctx).replace("\\[", "[")


def _may_repeat(flag: Any, args: set[str]) -> bool:
    """A switch may be repeated, but not beside its opposite, as in `--header --no-header`."""
    if flag.is_flag:
        return args.isdisjoint(flag.opts) or args.isdisjoint(flag.secondary_opts)
    return bool(flag.multiple)


def _declare_flag(parameter: Parameter) -> inspect.Parameter:
    """The flag's default is None, so that the estimator's own default applies."""
    flag = flag_of(parameter.name)
    collected: Any = str
    if any(isinstance(kind, Boolean) for kind in parameter.accepts):
        collected, flag = bool, f"{flag}/{flag_of(f'no_{parameter.name}')}"
    elif any(spelling_of(parameter, kind).repeats for kind in parameter.accepts):
        collected = list[str]
    option = Option(flag, metavar=_metavar(parameter), help=_help(parameter), show_default=False)
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[collected | None, option],
    )


def _metavar(parameter: Parameter) -> str:
    kinds = list(parameter.accepts)
    if parameter.default is None:  # "none" is worth showing only where it changes something
        kinds = [kind for kind in kinds if not isinstance(kind, Nothing)]
    return "|".join(spelling_of(parameter, kind).metavar for kind in kinds)


def _help(parameter: Parameter) -> str:
    text = parameter.help
    if len(parameter.methods) < len(Method):
        text = f"{' and '.join(parameter.methods).capitalize()}: {text[0].lower()}{text[1:]}"
    if parameter.default is None and not parameter.defaults:
        return text
    defaults = [str(parameter.default).lower()]
    for scope, default in parameter.defaults.items():
        where = " ".join(scope) if isinstance(scope, tuple) else scope
        defaults.append(f"{where} {default}")
    return f"{text}  [default: {'; '.join(defaults)}]"


_ENGINE = ("backend", "memory_limit", "threads", "temp_directory", "scratch_schema")
AllParameters: TypeAlias = Annotated[dict[str, Any], ParameterFlags(PARAMETERS)]
AllButBackend: TypeAlias = Annotated[
    dict[str, Any], ParameterFlags(name for name in PARAMETERS if name != "backend")
]
EngineParameters: TypeAlias = Annotated[dict[str, Any], ParameterFlags(_ENGINE)]
