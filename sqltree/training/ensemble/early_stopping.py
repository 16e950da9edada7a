"""Early stopping: which rows are held out, and when their loss says that boosting should end."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Formula, Layer, T
from sqltree.training.draws import DRAW
from sqltree.training.ensemble.quantiles import find_quantiles
from sqltree.training.keys import HELD_OUT
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, RowUpdate, StagedRows
from sqltree.training.statistics import OUTCOME, ClassStatistics, Statistics
from sqltree.training.weighting import Weighting


def hold_out(staged: StagedRows, statistics: Statistics, fraction: float) -> None:
    """Add `HELD_OUT`, which is 1.0 for that fraction of each class: its rows of least draw.

    Every class keeps a row for training and, if it has two, gives at least one.
    """
    rows, classes = statistics.weighting.rows, _classes(statistics)

    def by_class(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: _class_of(a, statistics), ROW_VALUE: a.real(a.column(DRAW))}

    sizes = _count_rows(staged, lambda a: _class_of(a, statistics), classes)
    held = math.floor(fraction * rows + 0.5)
    if held in (0, rows) or max(sizes.values()) == 1:
        part = "training" if held == rows else "validation"
        raise InputError(
            f"validation_fraction left none of the {rows:,} rows for {part}; "
            "move it toward 0.5, or turn early stopping off with n_iter_no_change=None"
        )
    # For a class of one row, any share gives that row's draw, and no draw is below itself.
    shares = dict.fromkeys(sizes, Fraction(1, 2)) | {
        label: Fraction(min(max(math.floor(fraction * size + 0.5), 1), size - 1), size)
        for label, size in sizes.items()
        if size > 1
    }
    found = find_quantiles(staged, by_class, shares, Weighting(rows, drops_rows=False))
    edges = tuple(found.get(label, 0.0) for label in range(classes))

    def marked(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield from by_class(a)
        yield {
            HELD_OUT: a.real(a.one_if(a.column(ROW_VALUE) < a.look_up(edges, a.column(ROW_GROUP))))
        }

    staged.update_rows(RowUpdate(marked, (*statistics.staged_names, DRAW, HELD_OUT)))


def keep_every_class(staged: StagedRows, statistics: Statistics, columns: Sequence[str]) -> None:
    """Give back to training any class that is `HELD_OUT` in all its rows. Rows keep `columns`."""
    classes = _classes(statistics)

    def class_and_part(a: Algebra[T]) -> T:
        return _class_of(a, statistics) * a.constant(2) + a.whole(a.column(HELD_OUT))

    present = _count_rows(staged, class_and_part, 2 * classes)
    is_trained = tuple(float(2 * label in present) for label in range(classes))
    if not any(is_trained[label] and 2 * label + 1 in present for label in range(classes)):
        raise InputError(
            "the rows that early stopping would hold out have only labels that the others lack; "
            "raise validation_fraction, or turn early stopping off with n_iter_no_change=None"
        )

    def marked(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {HELD_OUT: a.column(HELD_OUT) * a.look_up(is_trained, _class_of(a, statistics))}

    if not all(is_trained):
        staged.update_rows(RowUpdate(marked, columns))


def has_stalled(losses: Sequence[float], patience: int, tol: float) -> bool:
    """Whether the last `patience` losses all fail to beat the best before them by a share `tol`."""
    before, recent = losses[:-patience], losses[-patience:]
    return bool(before) and min(recent) >= min(before) * (1 - tol)


def _classes(statistics: Statistics) -> int:
    """A regression counts as one class."""
    return len(statistics.classes) if isinstance(statistics, ClassStatistics) else 1


def _class_of(a: Algebra[T], statistics: Statistics) -> T:
    return a.whole(a.column(OUTCOME)) if _classes(statistics) > 1 else a.constant(0)


def _count_rows(staged: StagedRows, group: Formula, groups: int) -> dict[int, int]:
    """For each group that has rows."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        yield {ROW_GROUP: group(a), ROW_VALUE: a.constant(0.0), "counted": a.constant(1)}

    counted = staged.summarize_groups(layers, groups)
    return dict(zip(counted.groups.tolist(), counted.sums[0].tolist(), strict=True))
