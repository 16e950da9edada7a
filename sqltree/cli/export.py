"""`sqltree export`: a saved model as SQL."""

from typing import Annotated, Any

from typer import BadParameter, Option

from sqltree.cli.destination import check_destination
from sqltree.cli.flag_text import NAMES, read_kept_columns, read_repeated
from sqltree.cli.models import StoredModel
from sqltree.cli.options import Label, ModelPath, StorageOptions, Threshold
from sqltree.storage.atomic import atomic_path


def _name_option(help: str) -> Any:
    return Option(metavar="NAME", help=help)


def export(
    model: ModelPath,
    *,
    dialect: Annotated[str, _name_option("The engine that will run it.")] = "duckdb",
    form: Annotated[
        str,
        _name_option("expression, select, view, table, function, macro or dbt."),
    ] = "expression",
    output: Annotated[
        list[str] | None,
        _name_option(
            "prediction, probability, score or leaf. By default the prediction. In a select, view "
            "or table it may be a list, and the default has every probability too."
        ),
    ] = None,
    label: Label = None,
    threshold: Threshold = None,
    table: Annotated[str | None, _name_option("The table to score, such as bank.loans.")] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The view, table, function or macro to define."),
    ] = None,
    alias: Annotated[str | None, _name_option("The table alias that qualifies columns.")] = None,
    column_name: Annotated[
        list[str] | None,
        Option(metavar="FEATURE=COLUMN", help="The column that holds a feature. Repeatable."),
    ] = None,
    output_name: Annotated[
        list[str] | None,
        Option(metavar="DEFAULT=NAME", help="Another name for an added column. Repeatable."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns to copy. By default, all.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace what --name defines if it exists.")
    ] = False,
    reasons: Annotated[
        int, Option(metavar="N", help="Add the N features that raised each row's score most.")
    ] = 0,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write to this file instead of printing.")
    ] = None,
    stored: StoredModel,
    storage: StorageOptions,
) -> None:
    """Print the model as SQL: an expression, a query, a view, a table, a function or a macro."""
    from sqltree.export.sql.forms import as_script

    if out:
        check_destination(storage.at(out), [storage.at(model)])
    sql = stored.load(storage.at(model)).to_sql(
        dialect=dialect,
        form=form,
        output=read_repeated(output, NAMES, "--output"),
        label=label,
        threshold=threshold,
        table=table,
        name=name,
        alias=alias,
        column_names=_read_renames(column_name, "--column-name"),
        output_names=_read_renames(output_name, "--output-name"),
        keep=read_kept_columns(keep),
        replace=replace,
        reasons=reasons,
    )
    script = as_script(sql, dialect=dialect, form=form)
    if out is None:
        print(script, flush=True)
        return
    with atomic_path(storage.at(out)) as temporary:
        temporary.write_text(f"{script}\n", "utf-8", "surrogateescape", newline="\n")


def _read_renames(pairs: list[str] | None, flag: str) -> dict[str, str] | None:
    from sqltree.sql.names import split_names

    renames: dict[str, str] = {}
    for pair in pairs or ():
        match split_names(pair, "="):
            case [old, _] if old in renames:
                raise BadParameter(f"{old!r} is renamed twice", param_hint=flag)
            case [old, new]:
                renames[old] = new
            case _:
                message = f'expected two names, such as old=new or "a=b"=new; got {pair!r}'
                raise BadParameter(message, param_hint=flag)
    return renames or None
