"""Making figures, writing on them and saving them."""

import io
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from sqltree.errors import InputError
from sqltree.storage.atomic import atomic_path

POINTS_PER_INCH = 72
INK = "#1c2329"
MUTED = "#56616b"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For every text that may hold a user's words."""

GUIDE: dict[str, Any] = {"color": "#98a3ad", "linewidth": 1, "linestyle": "--"}
"""For a line that the data is compared with."""

_DPI = 144
_MIN_DPI = 60
_MAX_PIXELS = 50_000_000
# Text stays searchable and takes the viewer's fonts; a fixed salt keeps the bytes the same.
_SVG_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "sqltree"}


class Picture(Figure):
    """A figure that a notebook can show, although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        return render(self, "png")


def new_figure(width: float, height: float, **options: Any) -> Figure:
    """A white figure, with its size in points."""
    inches = width / POINTS_PER_INCH, height / POINTS_PER_INCH
    return Picture(inches, facecolor="white", **options)


def small_axes(x: str, y: str, width: float = 243, height: float = 215) -> Axes:
    """The axes of a new figure, with a faint grid and these titles. Three fit across a page."""
    ax = new_figure(width, height, layout="constrained").add_subplot(facecolor="white")
    ax.set_xlabel(x, size=8.5, color=MUTED)
    ax.set_ylabel(y, size=8.5, color=MUTED)
    ax.tick_params(length=0, labelsize=8, labelcolor=MUTED)
    ax.grid(color="#e8ecef", linewidth=0.8)
    ax.set_axisbelow(True)
    ax.spines[:].set_visible(False)
    return ax


def use_short_numbers(axis: Axis, *, are_shares: bool = False) -> None:
    """Few ticks, each with its whole value: an offset in the corner is easily missed."""
    axis.set_major_locator(
        MaxNLocator(5, steps=[1, 2, 2.5, 5, 10] if are_shares else [1, 2, 5, 10])
    )
    # Adding 0 turns -0.0 into 0.0.
    if are_shares:
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 9) + 0:g}%")
    else:
        axis.set_major_formatter(lambda number, _: f"{number + 0:,.10g}")


def figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def text_width(text: str, size: float, *, bold: bool = False) -> float:
    """In points."""
    font = FontProperties(size=size, weight="bold" if bold else "normal")
    with _any_glyphs():
        return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


def save_figure(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Write the figure to `path`, if there is one, and return it."""
    if path is not None:
        with atomic_path(path) as temporary:
            temporary.write_bytes(render(figure, Path(path).suffix.lower().removeprefix(".")))
    return figure


def render(figure: Figure, file_format: str) -> bytes:
    is_svg = file_format == "svg"
    options: dict[str, Any] = {"metadata": {"Date": None}} if is_svg else {"dpi": _dpi(figure)}
    content = io.BytesIO()
    glyph_warnings = _any_glyphs() if is_svg else nullcontext()
    with matplotlib.rc_context(_SVG_SETTINGS), glyph_warnings:
        figure.savefig(content, format=file_format, **options)
    return content.getvalue()


def _dpi(figure: Figure) -> int:
    width, height = figure.get_size_inches()
    affordable = int(math.sqrt(_MAX_PIXELS / (width * height)))
    if affordable < _MIN_DPI:
        raise InputError(
            f"a picture of {width:,.0f} by {height:,.0f} inches is too large for PNG; "
            "save it as .svg, or give a lower max_depth"
        )
    return min(_DPI, affordable)


@contextmanager
def _any_glyphs() -> Iterator[None]:
    """A character that the font lacks matters only where matplotlib itself has to draw it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from font")
        yield
