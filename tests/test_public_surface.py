"""Programs that were written against a release keep working: its names, arguments and flags stay.

`public_surface.json` describes the latest release. A later one may add to it, and nothing else.
To record a release, run this file with that release on the path, and save what it prints.
"""

import inspect
import json
from pathlib import Path

import typer.main

import sqltree
from sqltree.cli import app

RECORDED = Path(__file__).with_name("public_surface.json")


def result_classes():
    """The classes that public calls return, found by calling, since their modules are private."""
    X, y = [[1], [2]] * 10, [0, 1] * 10
    tree = sqltree.DecisionTreeClassifier().fit(X, y)
    explanation, report = tree.explain({"x0": 1}), sqltree.check(X, y)
    results = [
        tree.evaluate(X, y),
        tree.rules(),
        tree.rules()[0],
        explanation,
        explanation.steps[0],
        tree.cost_complexity_pruning_path(X, y),
        sqltree.cross_validate(tree, X, y, folds=2),
        sqltree.choose_ccp_alpha(tree, X, y, folds=2),
        report,
    ]
    difference, _ = inspect.get_annotations(type(report))["difference"].__args__
    return [*map(type, results), difference]


def arguments_of(function):
    """Each argument's kind and default, and its position if a caller can pass it by position."""
    described = {}
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        kind = argument.kind.description
        place = f" {position}" if "positional" in kind else ""
        default = "" if argument.default is argument.empty else f" = {argument.default!r}"
        described[argument.name] = kind + place + default
    return described


def members_of(cls):
    """Methods with their arguments, attributes, and the bases that `isinstance` can test."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("sqltree")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name, None)
        yield name, arguments_of(member) if inspect.isfunction(member) else {}
    public = [base for base in cls.__mro__[1:] if base not in own or base.__name__ in dir(sqltree)]
    yield "<bases>", {base.__name__: "base" for base in public}
    if cls.__name__ in sqltree.__all__ and inspect.isfunction(cls.__init__):
        yield "__init__", arguments_of(cls)


def flags_of(command, parameters):
    """The default of a flag that sets an estimator's parameter is held with the estimator."""
    arguments = [flag for flag in command.params if flag.param_type_name == "argument"]
    described = {f"argument {at}": f"takes {flag.nargs}" for at, flag in enumerate(arguments)}
    for flag in (flag for flag in command.params if flag not in arguments):
        kind = "switch" if flag.is_flag else "repeated" if flag.multiple else "value"
        is_parameter = flag.name in parameters and command.name != "show"
        default = "" if flag.required else f" = {'...' if is_parameter else flag.default}"
        described |= dict.fromkeys([*flag.opts, *flag.secondary_opts], kind + default)
    return described


def surface():
    found, parameters = {}, set()
    for thing in [*(getattr(sqltree, name) for name in sqltree.__all__), *result_classes()]:
        if not inspect.isclass(thing):
            found[thing.__name__] = arguments_of(thing)
            continue
        found |= {f"{thing.__name__}.{name}": member for name, member in members_of(thing)}
        parameters.update(thing().get_params() if hasattr(thing, "get_params") else ())
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        found[f"$ sqltree {name}".strip()] = flags_of(command, parameters)
    return found


def test_everything_that_was_released_is_still_there():
    recorded, current = json.loads(RECORDED.read_text("utf-8")), surface()
    assert [name for name in recorded if name not in current] == []
    kept = {name: {key: current[name].get(key) for key in recorded[name]} for name in recorded}
    for name, entry in recorded.items():  # what was required may have gained a default
        kept[name] |= {k: text for k, text in entry.items() if kept[name][k] == f"{text} = None"}
    assert kept == recorded

    # A new argument or flag needs a default, or old calls would lack it.
    for name in (name for name in recorded if not name.endswith("<bases>")):
        added = [text for key, text in current[name].items() if key not in recorded[name]]
        assert all(" = " in text for text in added), name


if __name__ == "__main__":
    lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
