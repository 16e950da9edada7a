"""Picks out the one row that `explain` explains."""

from typing import Any

from sqltree.analysis.context import AnalysisContext
from sqltree.errors import InputError
from sqltree.model.records import as_record


def read_record(context: AnalysisContext, row: object) -> Any:
    """A table of one row as a record. Anything else is returned unchanged."""
    if as_record(row) is not None or not hasattr(row, "shape"):
        return row
    from sqltree.matching.opening import only_record  # a plain record needs no pyarrow

    return only_record(row, context.model, context.array_width)


def read_record_at(context: AnalysisContext, X: object, position: int) -> Any:
    """One row of the data, counting from 0."""
    source, model = context.open_unmatched(X)
    used = [model.features[index].name for index in model.used_columns]
    rows = 0
    for batch in source.batches([name for name in used if name in source.schema.names]):
        if position < rows + batch.num_rows:
            row = batch.slice(position - rows, 1)
            return read_record(context, row) if batch.num_columns else {}
        rows += batch.num_rows
    raise InputError(f"there is no row {position:,}: the data has {rows:,}, counted from 0")
