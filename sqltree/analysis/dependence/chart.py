"""A chart of a partial dependence: a line over ordered values, or a dot for each category."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sqltree.analysis.dependence.means import Dependence
from sqltree.display import phrases
from sqltree.display.cards import PALETTE, shortened
from sqltree.display.drawing import figures
from sqltree.display.drawing.figures import LITERAL, MUTED
from sqltree.display.text import visible
from sqltree.model.columns import Kind

MAX_LABELS = 4
_MAX_NAME_LENGTH, _MAX_CATEGORY_LENGTH = 36, 18
_WIDTH, _HEIGHT, _CATEGORY_PITCH = 420, 280, 15  # points
_NANOSECONDS_PER_HOUR = 3_600 * 10**9
# Well within the years 1 to 9999, which are all that matplotlib can put on an axis.
_FIRST_DAY, _LAST_DAY = np.datetime64("1000-01-01"), np.datetime64("9000-01-01")
_MAX_NUMBER = 1e15
_MAX_GAP = 0.9  # of the axis: a wider one squeezes the other values together
_RANK_TICKS = 3
_MISSING_COLOUR = PALETTE[1]


def draw(
    found: Dependence,
    ax: Axes | None,
    *,
    max_categories: int | None = None,
    shows_missing: bool = True,
) -> Figure:
    feature = found.feature
    is_category = feature.categorical or feature.kind in (Kind.STRING, Kind.BOOLEAN)
    is_ordered = not is_category and len(found.values) > 1
    if ax is None:
        height = _HEIGHT if is_ordered else max(_HEIGHT, _CATEGORY_PITCH * len(found.values))
        ax = figures.small_axes("", "", _WIDTH, height)
    # Of many labels, those that the feature moves most.
    columns = sorted(np.argsort(-np.ptp(found.means, axis=0), kind="stable")[:MAX_LABELS].tolist())
    labels = [_label(found, column) for column in columns]
    name = shortened(visible(feature.name), _MAX_NAME_LENGTH)
    feature_axis, mean_axis = (ax.xaxis, ax.yaxis) if is_ordered else (ax.yaxis, ax.xaxis)
    if is_ordered:
        is_to_scale = _draw_lines(ax, found, columns)
        if not is_to_scale:
            name += " (not to scale)"
        elif feature.kind is Kind.TIME:
            name += " (hour)"
        if shows_missing:
            _draw_missing_levels(ax, found, columns)
    else:
        _draw_dots(ax, found, columns, max_categories, shows_missing)

    feature_axis.set_label_text(name, **LITERAL)
    of_label = f" of {labels[0]}" if len(labels) == 1 else ""
    mean_axis.set_label_text(f"Probability{of_label}" if found.classes else "Prediction", **LITERAL)
    figures.use_short_numbers(mean_axis, are_shares=bool(found.classes))
    _draw_legend(ax, labels, has_missing_levels=is_ordered and shows_missing)
    return figures.figure_of(ax)


def _draw_legend(ax: Axes, labels: Sequence[str], *, has_missing_levels: bool) -> None:
    """A lone label needs no entry, since the axis names it."""
    entries = []
    if len(labels) > 1:
        for colour, label in zip(PALETTE, labels, strict=False):
            entries.append((Line2D([], [], color=colour), label))
    if has_missing_levels:
        colour = MUTED if len(labels) > 1 else _MISSING_COLOUR
        entries.append((Line2D([], [], color=colour, linestyle=":"), "missing"))
    if not entries:
        return
    fits_one_line = sum(map(len, labels)) < 16
    legend = ax.legend(
        *zip(*entries, strict=True),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(entries) if fits_one_line else 2,
        frameon=False,
        fontsize=7.5,
        labelcolor=MUTED,
        borderpad=0,
        borderaxespad=0.3,
        handlelength=1.1,
        handletextpad=0.4,
        columnspacing=0.8,
    )
    for text in legend.get_texts():
        text.set(**LITERAL)


def _draw_missing_levels(ax: Axes, found: Dependence, columns: Sequence[int]) -> None:
    """A missing value has no place on the axis, so its prediction is a dotted line across."""
    colours = PALETTE if len(columns) > 1 else [_MISSING_COLOUR]
    for colour, column in zip(colours, columns, strict=False):
        ax.axhline(found.means[-1, column], color=colour, linestyle=":")


def _draw_lines(ax: Axes, found: Dependence, columns: Sequence[int]) -> bool:
    """Returns whether the values are drawn to scale, and not evenly spaced."""
    values = found.values[:-1]
    x = _positions(values, found.feature.kind)
    is_to_scale = _fits_a_scale(x)
    if not is_to_scale:
        x = np.arange(len(values))
    for colour, column in zip(PALETTE, columns, strict=False):
        ax.plot(x, found.means[:-1, column], "o-", color=colour, linewidth=1.6, markersize=2.8)
    if not is_to_scale:
        ticks = np.unique(np.linspace(0, len(values) - 1, _RANK_TICKS).round().astype(int))
        ax.set_xticks(ticks, _tick_texts(values.take(ticks), found.feature.kind), **LITERAL)
    elif x.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        figures.use_short_numbers(ax.xaxis)
    return is_to_scale


def _fits_a_scale(x: Any) -> bool:
    """False where a stand-in such as 9999-12-31, -999 or infinity lies far from the rest."""
    if x.dtype.kind == "M":
        first, last = x[[0, -1]].astype("datetime64[D]")
        if first < _FIRST_DAY or last > _LAST_DAY:
            return False
    elif np.abs(x).max() > _MAX_NUMBER:
        return False
    gaps = np.diff(x.astype(np.float64))
    return len(gaps) < 2 or bool(gaps.max() <= _MAX_GAP * gaps.sum())


def _tick_texts(values: pa.Array, kind: Kind) -> list[str]:
    if kind.is_number:
        return [f"{number:,.6g}" for number in _positions(values, kind)]
    if kind is Kind.TIME:
        return [text[:8] for text in values.cast(pa.string()).to_pylist()]
    days = _positions(values, kind).astype("datetime64[D]")
    return [str(day) for day in days]


def _draw_dots(
    ax: Axes, found: Dependence, columns: Sequence[int], limit: int | None, shows_missing: bool
) -> None:
    """The most common categories, by their predictions unless they have an order; then missing."""
    shown = sorted(np.argsort(np.negative(found.counts[:-1]), kind="stable")[:limit].tolist())
    if not found.is_ordinal:
        shown.sort(key=lambda at: -found.means[at, columns[0]])
    texts = found.values.cast(pa.string()).to_pylist()
    names = [shortened(visible(texts[at]), _MAX_CATEGORY_LENGTH) for at in shown]
    if shows_missing:
        shown.append(len(texts) - 1)
        names.append("(missing)")
    for colour, column in zip(PALETTE, columns, strict=False):
        ax.plot(found.means[shown, column], range(len(shown)), "o", color=colour, markersize=4.5)
    ax.set_yticks(range(len(shown)), names, **LITERAL)
    ax.set_ylim(len(shown) - 0.5, -0.5)


def _positions(values: pa.Array, kind: Kind) -> Any:
    if kind is Kind.TIME:
        return values.cast(pa.time64("ns")).cast(pa.int64()).to_numpy() / _NANOSECONDS_PER_HOUR
    if not kind.is_number:
        return values.to_numpy(zero_copy_only=False)
    return np.array(values.to_pylist(), np.float64)


def _label(found: Dependence, column: int) -> str:
    if not found.classes:
        return ""
    label = found.target.classes[found.classes[column]]
    return phrases.spell(label, found.target.kind, _MAX_CATEGORY_LENGTH)
