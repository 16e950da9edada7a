"""Draws what a boosted fit measured, round by round."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sqltree.display.cards import PALETTE
from sqltree.display.drawing.figures import GUIDE, figure_of, small_axes, use_short_numbers
from sqltree.model.history import TITLES, join_history
from sqltree.model.model import Model

_WIDTH = 365  # points, so that two fit across a page


def draw(model: Model, names: Sequence[str]) -> Figure:
    """A line for each of these measures. A continued model's begin at its first new round."""
    history, kept = join_history(model), len(model.history[names[0]])
    last_kept = len(model.trees) // len(model.baselines)
    rounds = [last_kept - kept + 1 + index for index in range(len(history[names[0]]))]
    ax = small_axes("Round", "", width=_WIDTH)
    for name in names:
        colour = PALETTE[0 if name == "train_loss" else 1]
        marker = "o" if len(rounds) == 1 else None
        ax.plot(rounds, history[name], color=colour, marker=marker, label=TITLES[name])
    if len(rounds) > kept:
        ax.axvline(last_kept, **GUIDE, label=f"Best round, {last_kept:,}")
    ax.legend(fontsize=8, frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    use_short_numbers(ax.yaxis)
    return figure_of(ax)
