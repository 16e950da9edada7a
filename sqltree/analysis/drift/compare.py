"""Opens two tables, has an engine count the values of each, and warns of what has changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.drift import wording
from sqltree.analysis.drift.compared_table import ComparedTable, is_categorical
from sqltree.analysis.drift.shifts import Shift, category_shift, ordered_shift
from sqltree.display.rules import arrow_labels
from sqltree.errors import InputError, each_warning_once, warn
from sqltree.model.classes import class_of_interest
from sqltree.model.model import Model
from sqltree.sources import open_source
from sqltree.sources.sampling import sample


@each_warning_once()
def measure_drift(context: AnalysisContext, reference: object, new: object) -> list[Shift]:
    """A shift for each column, and a last one for the prediction."""
    with _open_table(context, reference, "the reference") as table:
        sampled = sample(table.source, table.sampled_names())
        if not sampled.rows:
            raise InputError("the data has no rows")
        with context.engine(table.source) as engine:
            edges = table.find_edges(engine, sampled.source())
            before = table.count(engine, edges)
    with _open_table(context, new, "the new rows") as table, context.engine(table.source) as engine:
        after = table.count(engine, edges)

    shifts = []
    for key, column in table.columns().items():
        compare = category_shift if is_categorical(column) else ordered_shift
        shifts.append(compare(column.name, before[key], after[key]))
    for message in wording.warnings(shifts):
        warn(message)
    return shifts


def shifts_to_arrow(shifts: Sequence[Shift], model: Model) -> pa.Table:
    numbers = ("psi", "missing_before", "missing_after", "unseen")
    schema = pa.schema([("feature", pa.string()), *((name, pa.float64()) for name in numbers)])
    table = pa.Table.from_pylist([shift._asdict() for shift in shifts], schema)
    if len(model.target.classes) != 2:
        return table
    # Only the last row, the prediction's, is about a class.
    indexes: list[int | None] = [None] * len(shifts)
    indexes[-1] = class_of_interest(model)
    labels = arrow_labels(model.target).take(pa.array(indexes, pa.int64()))
    return table.append_column("label", labels)


@contextmanager
def _open_table(context: AnalysisContext, X: object, role: str) -> Iterator[ComparedTable]:
    """An error within the block says which of the two tables it is about."""
    model = context.model
    names = [column.name for column in model.inputs]
    try:
        # Opened beforehand, so that an empty column is not also reported as it is in scoring.
        opened = open_source(context.as_data(X), names, model)
        rows = context.open(opened.bring_here("measuring drift"))
        with context.rereadable(rows.source, [each.name for each in rows.model.inputs]) as source:
            yield ComparedTable(rows.with_source(source))
    except InputError as error:
        raise type(error)(f"in {role}, {error}") from None
