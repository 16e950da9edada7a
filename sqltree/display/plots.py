"""Pictures of a model. Matplotlib is optional, so what needs it is imported on use."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from sqltree.display.cards import build_diagram, legible_depth
from sqltree.errors import InputError, SqltreeError
from sqltree.model.classes import Threshold
from sqltree.model.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg")
_MAX_NODES_DRAWN = 1023


class MissingExtraError(SqltreeError, ImportError):
    """An optional dependency is not installed."""


def plot_tree(
    model: Model,
    path: str | os.PathLike[str] | None = None,
    *,
    max_depth: int | None = None,
    ax: "Axes | None" = None,
    threshold: Threshold | None = None,
) -> "Figure":
    """Draw the tree down to `max_depth`, by default as far as stays legible.

    It goes on `ax`, or else on a figure of its own size, and is saved if there is a `path`.
    """
    check_picture(path, ax)
    from sqltree.display.drawing import figures, tree

    depth = legible_depth(model) if max_depth is None else max_depth
    diagram = build_diagram(model, depth, threshold)
    if len(diagram.cards) > _MAX_NODES_DRAWN:
        raise InputError(
            f"max_depth {max_depth} gives {len(diagram.cards):,} nodes, and a picture holds "
            f"{_MAX_NODES_DRAWN:,}; give a lower one, or read the tree as text or rules"
        )
    return figures.save_figure(tree.draw(diagram, ax), path)


def plot_importances(
    model: Model, path: str | os.PathLike[str] | None = None, *, ax: "Axes | None" = None
) -> "Figure":
    """Draw a bar for each of the most important features. `path` and `ax` are as in `plot_tree`."""
    check_picture(path, ax)
    from sqltree.display.drawing import figures, importances

    return figures.save_figure(importances.draw(model, ax), path)


def tree_svg(model: Model) -> str:
    figure = plot_tree(model)
    from sqltree.display.drawing import figures

    return figures.render(figure, "svg").decode()


def check_picture(path: object, ax: object) -> None:
    is_picture_path = isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in _SUFFIXES
    if path is not None and not is_picture_path:
        shown = os.fspath(path) if isinstance(path, os.PathLike) else path
        raise InputError(f"a picture needs a path that ends in .png or .svg; got {shown!r}")
    if find_spec("matplotlib") is None:
        raise MissingExtraError(
            "pictures need matplotlib, which is not installed; run `pip install matplotlib`, "
            "or install sqltree with its extra `plot`"
        )
    from matplotlib.axes import Axes

    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}")
