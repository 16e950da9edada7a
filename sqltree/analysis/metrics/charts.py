"""The charts of a ranking, such as ROC, gains and calibration. They count every row."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sqltree.analysis.metrics.ranking import CURVE_STEPS, Ranking
from sqltree.display.cards import ACCENT
from sqltree.display.drawing.figures import GUIDE, figure_of, small_axes, use_short_numbers
from sqltree.expr.arrays import Floats

_RESIDUAL_POINTS = 25


def draw_roc(rankings: Sequence[Ranking]) -> Figure:
    ax = small_axes("False positive rate", "True positive rate")
    mixed = [each for each in rankings if each.has_both_sides]
    return _draw_above_diagonal(
        ax,
        [
            (_cumulative_shares(each, "others"), _cumulative_shares(each, "events"))
            for each in mixed
        ],
    )


def draw_gains(rankings: Sequence[Ranking], unit: str, whole: str) -> Figure:
    ax = small_axes(f"Share of {unit}, highest first", f"Share of the {whole} captured")
    return _draw_above_diagonal(
        ax,
        [
            (_cumulative_shares(each, "size"), _cumulative_shares(each, "events"))
            for each in rankings
        ],
    )


def draw_running_mean(ranking: Ranking) -> Figure:
    """The gains of a target that may be negative, whose total cannot be shared out."""
    ax = small_axes("Share of rows, highest first", "Mean target so far")
    means = ranking.cumulative("events")[1:] / ranking.cumulative("size")[1:]
    ax.axhline(means[-1], **GUIDE)
    ax.plot(_cumulative_shares(ranking, "size"), [means[0], *means], color=ACCENT, linewidth=2)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    use_short_numbers(ax.yaxis)
    return figure_of(ax)


def draw_calibration(ranking: Ranking, *, are_shares: bool) -> Figure:
    ax = small_axes("Predicted", "Actual")
    bands = ranking.bands()
    expected, actual = [band.expected for band in bands], [band.actual for band in bands]
    ends = min(*expected, *actual), max(*expected, *actual)
    ax.plot(ends, ends, **GUIDE)
    ax.plot(expected, actual, "o-", color=ACCENT, linewidth=1.5, markersize=4.5)
    for axis in (ax.xaxis, ax.yaxis):
        use_short_numbers(axis, are_shares=are_shares)
    return figure_of(ax)


def draw_coverage(ranking: Ranking, quantile: float) -> Figure:
    ax = small_axes("Predicted", "Coverage")
    bands = ranking.bands()
    expected, covered = [band.expected for band in bands], [band.coverage for band in bands]
    ax.axhline(quantile, **GUIDE)
    ax.plot(expected, covered, "o-", color=ACCENT, linewidth=1.5, markersize=4.5)
    ax.set_ylim(-0.02, 1.02)
    use_short_numbers(ax.xaxis)
    use_short_numbers(ax.yaxis, are_shares=True)
    return figure_of(ax)


def draw_residuals(ranking: Ranking) -> Figure:
    ax = small_axes("Predicted", "Residual")
    parts = ranking.merged_by(lambda each: each.step * _RESIDUAL_POINTS // CURVE_STEPS)
    size, expected, actual, squares = np.array(
        [(part.size, part.expected, part.events, part.squares) for part in parts]
    ).T
    x, mean = expected / size, (actual - expected) / size
    spread = np.sqrt(np.maximum(squares / size - mean**2, 0))
    ax.axhline(0, **GUIDE)
    ax.vlines(x, mean - spread, mean + spread, color=ACCENT, alpha=0.35, linewidth=2)
    ax.plot(x, mean, "o", color=ACCENT, markersize=3.5)
    use_short_numbers(ax.xaxis)
    use_short_numbers(ax.yaxis)
    return figure_of(ax)


def _cumulative_shares(ranking: Ranking, field: str) -> Floats:
    so_far = ranking.cumulative(field)
    shares: Floats = so_far / so_far[-1]
    return shares


def _draw_above_diagonal(ax: Axes, lines: Sequence[tuple[Floats, Floats]]) -> Figure:
    ax.plot([0, 1], [0, 1], **GUIDE)
    for x, y in lines:
        if len(lines) == 1:
            ax.fill_between(x, x, y, color=ACCENT, alpha=0.08, linewidth=0)
        width, alpha = (2, 1) if len(lines) == 1 else (1, 0.5)
        ax.plot(x, y, color=ACCENT, linewidth=width, alpha=alpha)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure_of(ax)
