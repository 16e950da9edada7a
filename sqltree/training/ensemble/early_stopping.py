"""Early stopping: which rows are held out, and when their loss says that boosting should end."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Formula, Layer, T
from sqltree.parameters.settings import WITHOUT_EARLY_STOPPING
from sqltree.training.draws import DRAW
from sqltree.training.ensemble.quantiles import find_quantiles
from sqltree.training.keys import HELD_OUT
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, RowUpdate, StagedRows
from sqltree.training.statistics import OUTCOME, ClassStatistics, Statistics
from sqltree.training.weighting import Weighting


def hold_out(staged: StagedRows, statistics: Statistics, fraction: float) -> None:
    """Add the column `HELD_OUT`: 1.0 in that fraction of each class's rows, and 0.0 in the rest.

    The rows with the lowest draws are held out. Every class keeps a row for training and, if it
    has two, gives at least one.
    """
    rows, classes = statistics.weighting.rows, _count_classes(statistics)

    def draws_by_class(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: _class_of(a, statistics), ROW_VALUE: a.real(a.column(DRAW))}

    sizes = _count_rows(staged, lambda a: _class_of(a, statistics), classes)
    held = math.floor(fraction * rows + 0.5)
    if held in (0, rows) or max(sizes.values()) == 1:
        part = "training" if held == rows else "validation"
        raise InputError(
            f"validation_fraction left none of the {rows:,} rows for {part}; "
            f"move it toward 0.5, or {WITHOUT_EARLY_STOPPING}"
        )
    shares = {label: _share_to_hold_out(size, fraction) for label, size in sizes.items()}
    found = find_quantiles(staged, draws_by_class, shares, Weighting(rows, drops_rows=False))
    thresholds = tuple(found.get(label, 0.0) for label in range(classes))

    def mark(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from draws_by_class(a)
        is_held_out = a.column(ROW_VALUE) < a.look_up(thresholds, a.column(ROW_GROUP))
        yield {HELD_OUT: a.real(a.one_if(is_held_out))}

    staged.update_rows(RowUpdate(mark, (*statistics.staged_names, DRAW, HELD_OUT)))


def keep_every_class(staged: StagedRows, statistics: Statistics, columns: Sequence[str]) -> None:
    """Give back to training any class that is `HELD_OUT` in all its rows. Rows keep `columns`."""
    labels = range(_count_classes(statistics))

    def class_and_part(a: Algebra[T]) -> T:
        return _class_of(a, statistics) * a.constant(2) + a.whole(a.column(HELD_OUT))

    groups = _count_rows(staged, class_and_part, 2 * len(labels))
    trained = {label for label in labels if 2 * label in groups}
    held_out = {label for label in labels if 2 * label + 1 in groups}
    if trained.isdisjoint(held_out):
        raise InputError(
            "the rows that early stopping would hold out have only labels that the others lack; "
            f"raise validation_fraction, or {WITHOUT_EARLY_STOPPING}"
        )

    def unmark(a: Algebra[T]) -> Iterator[Layer[T]]:
        factors = tuple(1.0 if label in trained else 0.0 for label in labels)
        yield {HELD_OUT: a.column(HELD_OUT) * a.look_up(factors, _class_of(a, statistics))}

    if len(trained) < len(labels):
        staged.update_rows(RowUpdate(unmark, columns))


def has_stalled(losses: Sequence[float], patience: int, tol: float) -> bool:
    """Whether the last `patience` losses all fail to beat the best before them by a share `tol`."""
    before, recent = losses[:-patience], losses[-patience:]
    return bool(before) and min(recent) >= min(before) * (1 - tol)


def _share_to_hold_out(rows: int, fraction: float) -> Fraction:
    if rows == 1:  # any share gives that row's own draw as the threshold, which it is not below
        return Fraction(1, 2)
    held = math.floor(fraction * rows + 0.5)
    return Fraction(min(max(held, 1), rows - 1), rows)


def _count_classes(statistics: Statistics) -> int:
    """A regression counts as one class."""
    return len(statistics.classes) if isinstance(statistics, ClassStatistics) else 1


def _class_of(a: Algebra[T], statistics: Statistics) -> T:
    return a.whole(a.column(OUTCOME)) if _count_classes(statistics) > 1 else a.constant(0)


def _count_rows(staged: StagedRows, group: Formula, groups: int) -> dict[int, int]:
    """The number of rows in each group that has any."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: group(a), ROW_VALUE: a.constant(0.0), "counted": a.constant(1)}

    counted = staged.summarize_groups(layers, groups)
    return dict(zip(counted.groups.tolist(), counted.sums[0].tolist(), strict=True))
