"""The methods that show a model as text or as a picture."""

import os
from typing import TYPE_CHECKING

from sqltree.display.dot import to_dot
from sqltree.display.plots import plot_importances, plot_tree
from sqltree.display.text import one_tree, to_text
from sqltree.estimators.state import EstimatorState

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class DisplayMethods(EstimatorState):
    def to_text(self, *, max_depth: int | None = None, tree: int | None = None) -> str:
        """Return the model as indented text, with each node's test and statistics.

        Args:
            max_depth: How many levels to show below the root. By default, all.
            tree: The one tree of an ensemble to show, counting from 0. By default, all.
        """
        return to_text(self._fitted, max_depth=max_depth, tree=tree)

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        max_depth: int | None = None,
        ax: "Axes | None" = None,
        tree: int | None = None,
    ) -> "Figure":
        """Draw the tree with matplotlib.

        Args:
            path: A `.png` or `.svg` file to save the picture to.
            max_depth: How many levels to draw below the root. By default, as many as stay legible.
            ax: The axes to draw on. By default, those of a new figure.
            tree: For a forest, the tree to show, counting from 0. Boosted trees are refused.
        """
        return plot_tree(one_tree(self._fitted, tree), path, max_depth=max_depth, ax=ax)

    def to_dot(self, *, max_depth: int | None = None, tree: int | None = None) -> str:
        """Return the tree in Graphviz's DOT language.

        Args:
            max_depth: How many levels to include below the root. By default, all.
            tree: For a forest, the tree to show, counting from 0. Boosted trees are refused.
        """
        return to_dot(one_tree(self._fitted, tree), max_depth=max_depth)

    def plot_importances(
        self, path: str | os.PathLike[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw a bar chart of the most important features with matplotlib.

        Args:
            path: A `.png` or `.svg` file to save the chart to.
            ax: The axes to draw on. By default, those of a new figure.
        """
        return plot_importances(self._fitted, path, ax=ax)
