"""The commands that use a saved model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.options import CsvOptions, DataPaths, EngineOptions, ModelPath
from sqltree.display.text import to_text


def predict(
    model: ModelPath,
    data: DataPaths,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet or .csv file to write.")],
    column: Annotated[
        str, Option(metavar="NAME", help="The name of the new column.")
    ] = "prediction",
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    engine: EngineOptions,
    csv: CsvOptions,
) -> None:
    """Write the data with a column of predictions added."""
    estimator = sqltree.load(model).set_params(**asdict(engine))
    check_destination(out, [model, *data])
    estimator.predict_to(csv.source(data), out, column=column, probabilities=probabilities)


def show(
    model: ModelPath,
    *,
    max_depth: Annotated[
        int | None, Option(metavar="N", help="Show only this many levels below the root.")
    ] = None,
) -> None:
    """Print the tree, with each node's statistics."""
    print(to_text(sqltree.load(model).model_, max_depth), flush=True)
