"""Opens two tables, has an engine count the values of each, and warns of what has changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa

from sqltree.analysis.context import AnalysisContext
from sqltree.analysis.drift import wording
from sqltree.analysis.drift.compared_table import PREDICTION, ComparedTable
from sqltree.analysis.drift.counts import Counts, counts_of
from sqltree.analysis.drift.shifts import Shift, category_shift, ordered_shift
from sqltree.display.rules import arrow_labels
from sqltree.errors import InputError, each_warning_once, warn
from sqltree.model.classes import class_of_interest
from sqltree.model.columns import Feature
from sqltree.model.model import Model
from sqltree.model.profile import Bands
from sqltree.sources import open_source
from sqltree.sources.sampling import sample
from sqltree.training.keys import key_name


@each_warning_once()
def measure_drift(context: AnalysisContext, reference: object, new: object) -> list[Shift]:
    """A shift for each column, and a last one for the prediction."""
    everything = range(len(context.model.columns))
    with _open_table(context, reference, "the reference", everything, is_sampled=True) as table:
        sampled = sample(table.source, table.sampled_names())
        if not sampled.rows:
            raise InputError("the data has no rows")
        with context.engine(table.source) as engine:
            edges = table.find_edges(engine, sampled.source())
            before = table.count(engine, edges)
            before[PREDICTION] = table.count_predictions(engine, edges)
    opened = _open_table(context, new, "the new rows", everything, is_sampled=True)
    with opened as table, context.engine(table.source) as engine:
        after = {PREDICTION: table.count_predictions(engine, edges)}
        _check_has_rows(after)
        after |= table.count(engine, edges)
    shifts = _compare(table.columns() | {PREDICTION: table.predicted}, before, after)
    for message in wording.warnings(shifts):
        warn(message)
    return shifts


@each_warning_once()
def measure_drift_from_training(context: AnalysisContext, new: object) -> list[Shift]:
    """A shift for each column in the model's profile."""
    profile = context.model.profile
    if profile is None:
        raise InputError(
            "the model has no profile of its training rows, since it was imported or saved by an "
            "earlier release; give those rows as the reference (--reference)"
        )
    before = {key_name(index): counts_of(column) for index, column in profile.items()}
    edges = {key_name(at): each.edges for at, each in profile.items() if isinstance(each, Bands)}
    opened = _open_table(context, new, "the new rows", list(profile), is_sampled=False)
    with opened as table, context.engine(table.source) as engine:
        after = table.count(engine, edges) if profile else {}
        _check_has_rows(after)
    shifts = _compare(table.columns(), before, after)
    for message in wording.warnings(shifts, has_prediction=False):
        warn(message)
    return shifts


def _check_has_rows(counts: Mapping[str, Counts]) -> None:
    if any(not each.rows for each in counts.values()):
        raise InputError("the data has no rows")


def _compare(
    columns: Mapping[str, Feature], before: Mapping[str, Counts], after: Mapping[str, Counts]
) -> list[Shift]:
    shifts = []
    for key, column in columns.items():
        compare = category_shift if column.has_categories else ordered_shift
        shifts.append(compare(column.name, before[key], after[key]))
    return shifts


def shifts_to_arrow(shifts: Sequence[Shift], model: Model | None) -> pa.Table:
    """`model` is given if the last shift is that of its prediction."""
    numbers = ("psi", "missing_before", "missing_after", "unseen")
    schema = pa.schema([("feature", pa.string()), *((name, pa.float64()) for name in numbers)])
    table = pa.Table.from_pylist([shift._asdict() for shift in shifts], schema)
    if model is None or len(model.target.classes) != 2:
        return table
    # Only the last row, the prediction's, is about a class.
    indexes: list[int | None] = [None] * len(shifts)
    indexes[-1] = class_of_interest(model)
    labels = arrow_labels(model.target).take(pa.array(indexes, pa.int64()))
    return table.append_column("label", labels)


@contextmanager
def _open_table(
    context: AnalysisContext, X: object, role: str, compared: Sequence[int], *, is_sampled: bool
) -> Iterator[ComparedTable]:
    """An error within the block says which table it is about. A sample takes rows from a server."""
    model = context.model
    names = [column.name for column in model.inputs]
    try:
        # Opened beforehand, so that an empty column is not also reported as it is in scoring.
        opened = open_source(context.as_data(X), names, model)
        rows = context.open(opened.bring_here("measuring drift") if is_sampled else opened)
        with context.rereadable(rows.source, [each.name for each in rows.model.inputs]) as source:
            yield ComparedTable(rows.with_source(source), compared)
    except InputError as error:
        raise type(error)(f"in {role}, {error}") from None
