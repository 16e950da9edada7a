"""Refuses staged rows whose target or exposure the fit's loss cannot take."""

import sys
from collections.abc import Iterator

from sqltree.errors import InputError
from sqltree.expr.algebra import Algebra, Formula, Layer, T
from sqltree.parameters.settings import Settings
from sqltree.training.counted_rows import target_phrase
from sqltree.training.keys import EXPOSURE, Problem
from sqltree.training.objectives import find_target_range
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, StagedRows
from sqltree.training.statistics import OUTCOME, MeanStatistics
from sqltree.training.target_range import exposure_error


def check_ranges(staged: StagedRows, problem: Problem, settings: Settings) -> None:
    statistics = staged.plan.statistics
    restriction = find_target_range(settings)
    if restriction is None or not isinstance(statistics, MeanStatistics):
        return
    loss, allowed = restriction
    rows = statistics.weighting.rows
    target = target_phrase(problem.target.name, is_named=problem.target_is_named)
    lowest, highest = statistics.span
    if not allowed.holds(lowest):
        outside, _ = _count_where(staged, OUTCOME, lambda a: allowed.excludes(a, a.column(OUTCOME)))
        raise allowed.error(target, loss, outside, rows, lowest)
    if not highest:
        raise InputError(f"{target} is zero in every row, but {loss} needs some positive values")
    if problem.exposure:
        outside, example = _count_where(staged, EXPOSURE, _is_bad_exposure)
        if outside:
            raise exposure_error(problem.exposure.name, outside, rows, example)


def _is_bad_exposure(a: Algebra[T]) -> T:
    exposure = a.column(EXPOSURE)
    return (exposure <= a.constant(0.0)) | (exposure > a.constant(sys.float_info.max))


def _count_where(staged: StagedRows, column: str, condition: Formula) -> tuple[int, float]:
    """How many rows meet the condition, and the column's least value in them."""

    def layers(a: Algebra[T]) -> Iterator[Layer[T]]:
        group = a.where(condition(a), a.constant(0), a.constant(-1))
        yield {ROW_GROUP: group, ROW_VALUE: a.column(column), "counted": a.constant(1)}

    found = staged.summarize_groups(layers, 1)
    if not len(found.groups):
        return 0, 0.0
    return found.sums[0].item(), found.lowest.item()
