"""`sqltree predict`: scores data with a saved model."""

from typing import Annotated

from typer import BadParameter, Option

import sqltree
from sqltree.cli.flag_text import NAMES, read_kept_columns, read_repeated
from sqltree.cli.flags import EngineParameters
from sqltree.cli.models import StoredModel
from sqltree.cli.options import (
    DataOptions,
    DataPaths,
    Label,
    ModelPath,
    Threshold,
)
from sqltree.display.text import visible
from sqltree.storage.credentials import shown
from sqltree.storage.locations import server_of


def predict(
    model: ModelPath,
    data: DataPaths = None,
    *,
    out: Annotated[
        str | None,
        Option(metavar="PATH", help="A .parquet or .csv file, a directory/, or a database."),
    ] = None,
    into: Annotated[
        str | None,
        Option(metavar="TABLE", help="The table to write, in --out or else in DATA's database."),
    ] = None,
    mode: Annotated[
        str | None,
        Option("--mode", metavar="MODE", help="replace, append or update an earlier result."),
    ] = None,
    key: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns by which update matches rows.")
    ] = None,
    column: Annotated[
        str, Option(metavar="NAME", help="The name of the new column.")
    ] = "prediction",
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    threshold: Threshold = None,
    for_spreadsheet: Annotated[
        bool, Option("--for-spreadsheet", help="Keep CSV cells such as =1+1 from being formulas.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns to copy. By default, all.")
    ] = None,
    leaf: Annotated[bool, Option("--leaf", help="Add the id of each row's leaf.")] = False,
    partition_by: Annotated[
        list[str] | None, Option(metavar="A,B", help="Write a directory for each value of these.")
    ] = None,
    reasons: Annotated[
        int, Option(metavar="N", help="Add the N features that raised each row's score most.")
    ] = 0,
    label: Label = None,
    method: Annotated[
        str, Option(metavar="shap|path", help="How reasons are found. Exported SQL has path's.")
    ] = "shap",
    trace: Annotated[
        bool, Option("--trace", help="Add the model's hash and the time as columns.")
    ] = False,
    stored: StoredModel,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Write the data with a column of predictions added."""
    from sqltree.storage.overlap import check_not_read

    rows = reader.source(data)
    if out is None and into is not None and data and (reader.table or reader.query):
        out = data[0]
    if out is None:
        raise BadParameter("give the file, directory or database to write", param_hint="--out")
    estimator = stored.load(reader.at(model)).set_params(**engine)
    if into is None and not server_of(out):
        check_not_read(reader.at(out), map(reader.at, data or ()))
    written = estimator.predict_to(
        rows,
        sqltree.source(out, table=into, storage_options=reader.options),
        mode=mode,
        key=read_repeated(key, NAMES, "--key"),
        column=column,
        probabilities=probabilities,
        threshold=threshold,
        for_spreadsheet=for_spreadsheet,
        keep=read_kept_columns(keep),
        leaf=leaf,
        partition_by=read_repeated(partition_by, NAMES, "--partition-by"),
        reasons=reasons,
        label=label,
        method=method,
        trace=trace,
    )
    place = shown(out) if into is None else f"table {into} of {shown(out)}"
    print(visible(f"wrote {written:,} {'row' if written == 1 else 'rows'} to {place}"), flush=True)
