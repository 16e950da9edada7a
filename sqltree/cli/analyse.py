"""The commands that explain a saved model on data: `report`, `explain`, `dependence`, `drift`."""

import json
from typing import Annotated, Any

from typer import Option

import sqltree
from sqltree.cli.destination import check_destination
from sqltree.cli.flags import EngineParameters
from sqltree.cli.options import (
    By,
    DataOptions,
    DataPaths,
    Label,
    ModelPath,
    SampleWeight,
    Target,
    Threshold,
)
from sqltree.errors import InputError

_AsJson = Annotated[bool, Option("--json", help="Print JSON, for a script.")]
_REFERENCE_HELP = "The rows to measure drift from, such as the training data. Repeatable."
_ReferenceTable = Annotated[
    str | None, Option(metavar="NAME", help="The table, if the reference is a database.")
]
_ReferenceVersion = Annotated[
    str | None, Option(metavar="VERSION", help="The version, if the reference is a lake table.")
]


def report(
    model: ModelPath,
    data: DataPaths = None,
    *,
    out: Annotated[str, Option(metavar="FILE", help="The .html file to write.")],
    reference: Annotated[list[str] | None, Option(metavar="DATA", help=_REFERENCE_HELP)] = None,
    reference_table: _ReferenceTable = None,
    reference_version: _ReferenceVersion = None,
    target: Target = None,
    sample_weight: SampleWeight = None,
    label: Label = None,
    threshold: Threshold = None,
    by: By = None,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Write the metrics, charts, main effects and drift as one HTML page."""
    if not reference and (reference_table or reference_version):
        raise InputError("--reference-table and --reference-version need --reference")
    estimator = sqltree.load(reader.at(model)).set_params(**engine)
    rows, old = reader.source(data), None
    if reference:
        old = reader.other_source(reference, reference_table, version=reference_version)
    inputs = reader.inputs(model, *(data or ()), *(reference or ()))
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
    reader: DataOptions,
) -> None:
    """Show one row's path through a tree, or its largest contributions in an ensemble."""
    from sqltree.analysis.records import read_record_at

    estimator: Any = sqltree.load(reader.at(model))
    record = read_record_at(estimator._analysis, reader.source(data), row)
    print(estimator.explain(record, label=label), flush=True)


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
    as_json: _AsJson = False,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Show how the mean prediction changes with one feature."""
    estimator, rows = sqltree.load(reader.at(model)).set_params(**engine), reader.source(data)
    if out:
        if as_json:
            raise InputError("give only one of --out and --json")
        check_destination(reader.at(out), reader.inputs(model, *(data or ())), rows)
        estimator.plot_partial_dependence(rows, feature, reader.at(out), label=label, sample=sample)
        return
    table = estimator.partial_dependence(rows, feature, label=label, sample=sample)
    if as_json:
        _print_json(table)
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


def drift(
    model: ModelPath,
    data: DataPaths = None,
    *,
    reference: Annotated[list[str], Option(metavar="DATA", help=_REFERENCE_HELP)],
    reference_table: _ReferenceTable = None,
    reference_version: _ReferenceVersion = None,
    as_json: _AsJson = False,
    engine: EngineParameters,
    reader: DataOptions,
) -> None:
    """Compare each feature, and the prediction, with a reference."""
    from sqltree.analysis.drift.compare import measure_drift, shifts_to_arrow
    from sqltree.analysis.drift.wording import shift_table
    from sqltree.display.phrases import label_text
    from sqltree.display.tables import plain_table

    estimator = sqltree.load(reader.at(model)).set_params(**engine)
    old = reader.other_source(reference, reference_table, version=reference_version)
    shifts = measure_drift(estimator._analysis, old, reader.source(data))
    table = shifts_to_arrow(shifts, estimator.model_)
    if as_json:
        _print_json(table)
        return
    print(plain_table(shift_table(shifts)), flush=True)
    if "label" in table.column_names:
        label = label_text(table["label"][-1])
        print(f"The prediction is the probability of label {label}.", flush=True)


def _print_json(table: Any) -> None:
    from sqltree.analysis.json_values import as_json

    print(json.dumps(as_json(table.to_pylist()), indent=2), flush=True)
