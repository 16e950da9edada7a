"""A bar chart of the features that matter most."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from sqltree.display import phrases
from sqltree.display.cards import ACCENT, shortened
from sqltree.display.drawing import figures
from sqltree.display.drawing.figures import INK, LITERAL, MUTED
from sqltree.display.text import visible
from sqltree.model.importances import feature_importances
from sqltree.model.model import Model

MAX_BARS = 20
_MAX_NAME_LENGTH = 44
_TEXT_SIZE = 10
_BARS_WIDTH, _BAR_PITCH, _FRAME_HEIGHT = 400, 22, 70  # points
_MARGIN_INCHES = 0.18


def draw(model: Model, ax: Axes | None) -> Figure:
    named = zip(model.features, feature_importances(model), strict=True)
    ranked = sorted(((f.name, share) for f, share in named if share > 0), key=lambda bar: -bar[1])
    names = [shortened(visible(name), _MAX_NAME_LENGTH) for name, _ in ranked[:MAX_BARS]]
    shares = [share for _, share in ranked]
    shown, hidden = shares[:MAX_BARS], shares[MAX_BARS:]
    if ax is None:
        width = _BARS_WIDTH + max((figures.text_width(n, _TEXT_SIZE) for n in names), default=0)
        height = _FRAME_HEIGHT + _BAR_PITCH * len(shown)
        layout = ConstrainedLayoutEngine(w_pad=_MARGIN_INCHES, h_pad=_MARGIN_INCHES)
        ax = figures.new_figure(width, height, layout=layout).add_subplot(facecolor="white")

    bars = ax.barh(range(len(shown)), shown, height=0.7, color=ACCENT)
    ax.bar_label(bars, [*map(phrases.percent, shown)], padding=4, size=9, color=INK, **LITERAL)
    ax.set_yticks(range(len(shown)), names, size=_TEXT_SIZE, color=INK, **LITERAL)
    ax.set(xlim=(0, 1.15 * max(shown, default=1)), ylim=(max(len(shown), 1) - 0.5, -0.5), xticks=[])
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    ax.set_title("Share of the fall in impurity", loc="left", size=12, weight="bold", color=INK)
    candidates = [each for each in model.features if not (each.is_exposure or each.date_part)]
    note = _note(hidden, idle=len(candidates) - len(shares))
    ax.set_xlabel(note, loc="left", size=9, color=MUTED, **LITERAL)
    return figures.figure_of(ax)


def _note(hidden: list[float], idle: int) -> str:
    parts = []
    if hidden:
        parts.append(f"{len(hidden):,} more with {phrases.percent(sum(hidden))} in all")
    if idle:
        parts.append(f"{phrases.counted(idle, 'feature', 'features')} with none")
    return f"Not shown: {', and '.join(parts)}" if parts else ""
