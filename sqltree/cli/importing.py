"""`sqltree import`: another library's model file as one of sqltree's."""

from typing import Annotated

from typer import Argument, Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.flag_text import NAMES, ORDERS, read_repeated
from sqltree.cli.options import StorageOptions
from sqltree.display.text import summary
from sqltree.errors import InputError
from sqltree.model.importers.inputs import library_of_file
from sqltree.model.model import Library


def import_model(
    file: Annotated[
        str, Argument(metavar="FILE", help="LightGBM's text model, or XGBoost's .ubj or .json.")
    ],
    *,
    out: Annotated[str, Option(metavar="FILE", help="Where to save the model, as JSON.")],
    feature_names: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns' names, in order.")
    ] = None,
    categories: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=A,B", help="The values that a column's codes stand for."),
    ] = None,
    booleans: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns that are booleans.")
    ] = None,
    pos_label: Annotated[
        str | None, Option(metavar="CLASS", help="The class of interest. By default, the second.")
    ] = None,
    missing: Annotated[
        float | None, Option(metavar="X", help="XGBoost: a number that counts as missing.")
    ] = None,
    storage: StorageOptions,
) -> None:
    """Convert a LightGBM or XGBoost model file."""
    from sqltree.storage.model_files import local_copy

    hints = {
        "feature_names": read_repeated(feature_names, NAMES, "--feature-names"),
        "categories": read_repeated(categories, ORDERS, "--categories"),
        "booleans": read_repeated(booleans, NAMES, "--booleans"),
        "pos_label": pos_label,
    }
    with local_copy(storage.at(file)) as local:
        library = library_of_file(local)
        check_destination(storage.at(out), [storage.at(file)])
        if library is Library.XGBOOST:
            estimator = sqltree.from_xgboost(local, missing=missing, **hints)
        elif missing is None:
            estimator = sqltree.from_lightgbm(local, **hints)
        else:
            raise InputError("--missing is for XGBoost; a LightGBM model records what is missing")
    estimator.save(storage.at(out))
    print(f"{summary(estimator.model_)}; saved to {out}", flush=True)
