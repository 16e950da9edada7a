"""The commands that explain a saved model on data: `report`, `explain` and `dependence`."""

from typing import Annotated, Any

from typer import Option

from sqltree.analysis.json_values import as_json as json_values
from sqltree.cli.destination import check_destination
from sqltree.cli.flags import EngineParameters
from sqltree.cli.jobs import print_json
from sqltree.cli.models import StoredModel
from sqltree.cli.options import (
    AsJson,
    By,
    DataOptions,
    DataPaths,
    Label,
    ModelPath,
    ReferenceOptions,
    SampleWeight,
    Target,
    Threshold,
)
from sqltree.errors import InputError
from sqltree.model.model import Method


def report(
    model: ModelPath,
    data: DataPaths = None,
    *,
    out: Annotated[str, Option(metavar="FILE", help="The .html file to write.")],
    reference: ReferenceOptions,
    target: Target = None,
    sample_weight: SampleWeight = None,
    label: Label = None,
    threshold: Threshold = None,
    by: By = None,
    stored: StoredModel,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Write the metrics, charts, main effects and drift as one HTML page."""
    old, rows = reference.source(reader), reader.source(data)
    estimator = stored.load(reader.at(model)).set_params(**engine)
    inputs = reader.inputs(model, *(data or ()), *(reference.reference or ()))
    check_destination(reader.at(out), inputs, rows, old)
    estimator.report(
        rows,
        reader.at(out),
        reference=old,
        y=target,
        sample_weight=sample_weight,
        label=label,
        threshold=threshold,
        by=by,
    )


def explain(
    model: ModelPath,
    data: DataPaths = None,
    *,
    row: Annotated[
        int, Option(metavar="N", min=0, help="The row to explain, counting from 0.")
    ] = 0,
    label: Label = None,
    method: Annotated[
        str | None,
        Option(metavar="shap|path", help="Of an ensemble; by default shap. SQL has path's."),
    ] = None,
    stored: StoredModel,
    reader: DataOptions,
) -> None:
    """Show one row's path through a tree, or its largest contributions in an ensemble."""
    from sqltree.analysis.records import read_record_at

    estimator = stored.load(reader.at(model))
    if method is not None and estimator.model_.method is Method.TREE:
        raise InputError("--method is for an ensemble; a single tree shows the row's own path")
    record = read_record_at(estimator._analysis, reader.source(data), row)
    options = {} if method is None else {"method": method}
    print(estimator.explain(record, label=label, **options), flush=True)


def dependence(
    model: ModelPath,
    data: DataPaths = None,
    *,
    feature: Annotated[str, Option(metavar="COLUMN", help="The feature to vary.")],
    label: Label = None,
    sample: Annotated[
        int | None, Option(metavar="ROWS", help="Use only so many rows, drawn at random.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Draw to a .svg or .png file instead.")
    ] = None,
    as_json: AsJson = False,
    stored: StoredModel,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Show how the mean prediction changes with one feature."""
    estimator, rows = stored.load(reader.at(model)).set_params(**engine), reader.source(data)
    if out:
        if as_json:
            raise InputError("give only one of --out and --json")
        check_destination(reader.at(out), reader.inputs(model, *(data or ())), rows)
        estimator.plot_partial_dependence(rows, feature, reader.at(out), label=label, sample=sample)
        return
    table = estimator.partial_dependence(rows, feature, label=label, sample=sample)
    if as_json:
        print_json(json_values(table.to_pylist()))
    else:
        _print_dependence(table)


def _print_dependence(table: Any) -> None:
    from sqltree.display.phrases import label_text, number_text
    from sqltree.display.tables import plain_table

    *keys, means = table.columns
    columns = []
    for key in keys:
        texts = key.cast("string").to_pylist()
        columns.append(["(missing)" if text is None else label_text(text) for text in texts])
    columns.append([number_text(mean) for mean in means.to_pylist()])
    print(plain_table([table.column_names, *zip(*columns, strict=True)]), flush=True)
