"""Draws the boxes and branches of a tree. Lengths are in points, and y grows downwards."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Rectangle
from matplotlib.path import Path

from sqltree.display.cards import Card, Detail, Diagram
from sqltree.display.drawing import figures
from sqltree.display.drawing.figures import INK, LITERAL, MUTED, text_width
from sqltree.display.layout import find_centres

_TITLE_SIZE, _HEADING_SIZE, _DETAIL_SIZE = 12.0, 10.0, 9.0
_HEADING_LINE, _DETAIL_LINE = 13.0, 12.0
_PADDING, _MARGIN, _HEADER = 7.0, 14.0, 40.0
_BAR, _SWATCH = 6.0, 10.0
_MIN_WIDTH, _GAP, _LEVEL_GAP, _ANSWER_HEIGHT = 84.0, 10.0, 44.0, 14.0
_BORDER, _EDGE, _EMPTY_BAR = "#7d8891", "#b4bcc3", "#dfe3e6"


@dataclass(frozen=True)
class _Box:
    centre: float
    top: float
    width: float
    height: float

    @property
    def left(self) -> float:
        return self.centre - self.width / 2

    @property
    def bottom(self) -> float:
        return self.top + self.height


def draw(diagram: Diagram, ax: Axes | None) -> Figure:
    boxes = _boxes(diagram)
    tree_width = max(box.left + box.width for box in boxes.values())
    title_width = text_width(diagram.title, _TITLE_SIZE, bold=True)
    width = max(tree_width, title_width, text_width(diagram.note, _DETAIL_SIZE)) + 2 * _MARGIN
    height = max(box.bottom for box in boxes.values()) + _HEADER + 2 * _MARGIN
    if ax is None:
        ax = figures.new_figure(width, height, layout="none").add_axes((0, 0, 1, 1))

    left = (tree_width - width) / 2
    pen = _prepare_axes(ax, left, -_HEADER - _MARGIN, width, height)
    pen.write(left + _MARGIN, 7 - _HEADER, diagram.title, _TITLE_SIZE, weight="bold")
    pen.write(left + _MARGIN, 23 - _HEADER, diagram.note, _DETAIL_SIZE, color=MUTED)
    for index, card in diagram.cards.items():
        pen.draw_card(card, boxes[index])
        for answer, child in card.branches:
            pen.draw_branch(answer, boxes[index], boxes[child], diagram.cards[child].weight_share)
    return figures.figure_of(ax)


def _boxes(diagram: Diagram) -> dict[int, _Box]:
    cards = diagram.cards
    widths = {index: _width(card) for index, card in cards.items()}
    tallest: dict[int, float] = {}
    for card in cards.values():
        tallest[card.depth] = max(tallest.get(card.depth, 0), _height(card))
    tops = [0.0, *accumulate(tallest[depth] + _LEVEL_GAP for depth in sorted(tallest))]
    return {
        index: _Box(centre, tops[cards[index].depth], widths[index], _height(cards[index]))
        for index, centre in find_centres(cards, widths, _GAP).items()
    }


def _width(card: Card) -> float:
    heading = (text_width(line, _HEADING_SIZE, bold=True) for line in card.heading)
    details = (text_width(detail.text, _DETAIL_SIZE) + _indent(detail) for detail in card.details)
    return max(_MIN_WIDTH, max(*heading, *details) + 2 * _PADDING)


def _indent(detail: Detail) -> float:
    """The room for a square of its colour, if it has one."""
    return _SWATCH if detail.colour else 0


def _height(card: Card) -> float:
    text = len(card.heading) * _HEADING_LINE + len(card.details) * _DETAIL_LINE
    return text + _BAR + 2.5 * _PADDING


@dataclass(frozen=True)
class _Pen:
    """Draws on axes of any size, by scaling type and lines along with the distances."""

    ax: Axes
    scale: float

    def write(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        """`y` is the middle of the line."""
        style = {"color": INK, "va": "baseline", **LITERAL, **style}
        self.ax.text(x, y + 0.35 * size, text, size=size * self.scale, **style)

    def draw_card(self, card: Card, box: _Box) -> None:
        corner = box.left, box.top
        dashes = (0, (4, 2.5)) if card.is_cut else "solid"
        frame = FancyBboxPatch(corner, box.width, box.height, "round,pad=0,rounding_size=5")
        self._add(frame, 0.9, facecolor=card.fill, edgecolor=_BORDER, linestyle=dashes)
        x, y = box.left + _PADDING, box.top + _PADDING
        for line in card.heading:
            self.write(x, y + _HEADING_LINE / 2, line, _HEADING_SIZE, weight="bold")
            y += _HEADING_LINE
        for detail in card.details:
            if detail.colour:
                self._draw_block(x, y + 2.75, 6.5, 6.5, detail.colour)
            colour = INK if detail.colour else MUTED
            middle = y + _DETAIL_LINE / 2
            self.write(x + _indent(detail), middle, detail.text, _DETAIL_SIZE, color=colour)
            y += _DETAIL_LINE
        self._draw_bar(card, x, y + _PADDING / 2, box.width - 2 * _PADDING)

    def draw_branch(self, answer: str, parent: _Box, child: _Box, weight_share: float) -> None:
        """A curve as thick as its share of the weight, which ends at the answer above the child."""
        end = child.top - _ANSWER_HEIGHT
        bend = child.top - (_LEVEL_GAP + _ANSWER_HEIGHT) / 2
        points = [
            (parent.centre, parent.bottom),
            (parent.centre, child.top - _LEVEL_GAP),
            (parent.centre, bend),
            (child.centre, bend),
            (child.centre, end),
        ]
        curve = Path(points, [Path.MOVETO, Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4])
        self._add(PathPatch(curve, fill=False, zorder=0), 0.8 + 5 * weight_share, edgecolor=_EDGE)
        self.write(child.centre, end + _ANSWER_HEIGHT / 2, answer, _DETAIL_SIZE, ha="center")

    def _draw_bar(self, card: Card, x: float, y: float, width: float) -> None:
        self._draw_block(x, y, width, _BAR, _EMPTY_BAR)
        for length, colour in card.bar:
            self._draw_block(x, y, length * width, _BAR, colour)
            x += length * width

    def _draw_block(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self._add(Rectangle((x, y), width, height), 0, facecolor=colour)

    def _add(self, patch: Patch, line_width: float, **style: Any) -> None:
        patch.set(linewidth=line_width * self.scale, **style)
        self.ax.add_artist(patch)  # `add_patch` would work out limits, which are known


def _prepare_axes(ax: Axes, left: float, top: float, width: float, height: float) -> _Pen:
    """Make the axes show this rectangle and nothing else, and give the pen that draws on them."""
    pixels_per_point = min(ax.bbox.width / width, ax.bbox.height / height)
    ax.set(xlim=(left, left + width), ylim=(top + height, top), aspect="equal")
    ax.set_axis_off()
    return _Pen(ax, pixels_per_point * figures.POINTS_PER_INCH / figures.figure_of(ax).dpi)
