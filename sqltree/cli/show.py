"""`sqltree show`: a saved model as text, rules or a picture."""

from typing import Annotated

from typer import Option

from sqltree.cli.destination import check_destination
from sqltree.cli.models import StoredModel
from sqltree.cli.options import DataOptions, Label, ModelPath
from sqltree.display.text import one_tree, to_text, visible
from sqltree.errors import InputError
from sqltree.model.importances import column_importances


def show(
    model: ModelPath,
    *,
    max_depth: Annotated[
        int | None, Option(metavar="N", help="Show only this many levels below the root.")
    ] = None,
    tree: Annotated[
        int | None, Option(metavar="N", help="Show only this tree of an ensemble, counting from 0.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Draw to a .svg or .png file instead.")
    ] = None,
    dot: Annotated[bool, Option("--dot", help="Print the tree as Graphviz DOT.")] = False,
    rules: Annotated[bool, Option("--rules", help="Print each leaf as a rule.")] = False,
    importances: Annotated[
        bool, Option("--importances", help="Show each column's share of the gain.")
    ] = False,
    label: Label = None,
    data: Annotated[
        list[str] | None,
        Option("--data", metavar="DATA", help="Measure the rules on these rows too. Repeatable."),
    ] = None,
    stored: StoredModel,
    reader: DataOptions,
) -> None:
    """Print or draw the model, its rules or its importances."""
    if [dot, rules, importances].count(True) > 1:
        raise InputError("give only one of --dot, --rules and --importances")
    if out and (dot or rules):
        raise InputError("--out draws a picture; redirect the output of --dot or --rules instead")
    if max_depth is not None and (rules or importances):
        raise InputError("--rules and --importances describe the whole tree; drop --max-depth")
    if tree is not None and importances:
        raise InputError("--importances describes the whole model; drop --tree")
    if (label is not None or data or reader.query) and not rules:
        raise InputError("--label, --data and --query need --rules")
    if out:
        check_destination(reader.at(out), [reader.at(model)])

    estimator = stored.load(reader.at(model))
    fitted = estimator.model_
    if importances and out:
        from sqltree.display.plots import plot_importances

        plot_importances(fitted, reader.at(out))
    elif importances:
        shares = zip(fitted.columns, column_importances(fitted), strict=True)
        for column, share in sorted(shares, key=lambda pair: -pair[1]):
            print(f"{share:7.2%}  {visible(column.name)}", flush=True)
    elif out:
        from sqltree.display.plots import plot_tree

        plot_tree(one_tree(fitted, tree), reader.at(out), max_depth=max_depth)
    elif rules:
        rows = reader.source(data) if data or reader.query else None
        print(estimator.rules(rows, label=label, tree=tree), flush=True)
    elif dot:
        from sqltree.display.dot import to_dot

        print(to_dot(one_tree(fitted, tree), max_depth), flush=True)
    else:
        print(to_text(fitted, max_depth, tree), flush=True)
