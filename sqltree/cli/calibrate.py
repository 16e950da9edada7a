"""`sqltree calibrate`: a copy of a saved model, with probabilities that fit other rows."""

from typing import Annotated

from typer import Option

from sqltree.cli.destination import check_destination
from sqltree.cli.flags import EngineParameters
from sqltree.cli.models import StoredModel
from sqltree.cli.options import DataOptions, DataPaths, ModelPath, SampleWeight, Target
from sqltree.display.text import summary
from sqltree.errors import InputError


def calibrate(
    model: ModelPath,
    data: DataPaths = None,
    *,
    out: Annotated[str, Option(metavar="FILE", help="Where to save the calibrated model.")],
    target: Target = None,
    sample_weight: SampleWeight = None,
    method: Annotated[
        str, Option(metavar="sigmoid|isotonic", help="The kind of curve to fit.")
    ] = "sigmoid",
    stored: StoredModel,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Calibrate a model's probabilities on rows that it was not trained on."""
    from sqltree.estimators.base import Classifier

    estimator, rows = stored.load(reader.at(model)).set_params(**engine), reader.source(data)
    if not isinstance(estimator, Classifier):
        raise InputError("calibration needs a model of two classes, and this one is a regression")
    check_destination(reader.at(out), [reader.at(model), *reader.inputs(*(data or ()))], rows)
    calibrated = estimator.calibrated(rows, target, method, sample_weight=sample_weight)
    calibrated.save(reader.at(out))
    print(f"{summary(calibrated.model_)}; saved to {out}", flush=True)
