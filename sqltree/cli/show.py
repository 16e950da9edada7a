"""`sqltree show`: a saved model as text, rules or a picture."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.options import ModelPath
from sqltree.display.text import visible
from sqltree.errors import InputError


def show(
    model: ModelPath,
    *,
    max_depth: Annotated[
        int | None, Option(metavar="N", help="Show only this many levels below the root.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Draw to a .svg or .png file instead.")
    ] = None,
    dot: Annotated[bool, Option("--dot", help="Print the tree as Graphviz DOT.")] = False,
    rules: Annotated[bool, Option("--rules", help="Print each leaf as a rule.")] = False,
    importances: Annotated[
        bool, Option("--importances", help="Show each column's share of the gain.")
    ] = False,
) -> None:
    """Print or draw the tree, its rules or its importances."""
    if dot + rules + importances > 1:
        raise InputError("give only one of --dot, --rules and --importances")
    if out and (dot or rules):
        raise InputError("--out draws a picture; redirect the output of --dot or --rules instead")
    if max_depth is not None and (rules or importances):
        raise InputError("--rules and --importances describe the whole tree; drop --max-depth")
    estimator = sqltree.load(model)
    if out:
        check_destination(out, [model])
        if importances:
            estimator.plot_importances(out)
        else:
            estimator.plot(out, max_depth=max_depth)
    elif importances:
        shares = zip(estimator.model_.columns, estimator.feature_importances_, strict=True)
        for column, share in sorted(shares, key=lambda pair: -pair[1]):
            print(f"{share:7.2%}  {visible(column.name)}", flush=True)
    elif rules:
        print(estimator.rules(), flush=True)
    else:
        print(estimator.to_dot(max_depth) if dot else estimator.to_text(max_depth), flush=True)
