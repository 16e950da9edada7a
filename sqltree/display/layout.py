"""Places a tree's boxes: each parent midway above its children, and subtrees packed closely."""

from collections.abc import Mapping

from sqltree.display.cards import Card

_Outline = list[tuple[float, float]]
"""A subtree's left and right edge at each of its levels, measured from its root's centre."""


def find_centres(
    cards: Mapping[int, Card], widths: Mapping[int, float], gap: float
) -> dict[int, float]:
    """The horizontal centre of each box. The leftmost edge is at 0."""
    outlines: dict[int, _Outline] = {}
    reach = {}  # how far to either side of a parent its children are
    for index, card in reversed(list(cards.items())):  # children before their parents
        outline = [(-widths[index] / 2, widths[index] / 2)]
        if card.branches:
            first, second = (outlines.pop(child) for _, child in card.branches)
            overlap = max(one[1] - other[0] for one, other in zip(first, second, strict=False))
            reach[index] = (overlap + gap) / 2
            outline += _side_by_side(_moved(first, -reach[index]), _moved(second, reach[index]))
        outlines[index] = outline

    found = {0: -min(left for left, _ in outlines[0])}
    for index, card in cards.items():
        if card.branches:
            (_, yes), (_, no) = card.branches
            found[yes] = found[index] - reach[index]
            found[no] = found[index] + reach[index]
    return found


def _moved(outline: _Outline, distance: float) -> _Outline:
    return [(left + distance, right + distance) for left, right in outline]


def _side_by_side(first: _Outline, second: _Outline) -> _Outline:
    """Below the shallower of two subtrees, both edges are the deeper one's."""
    shared = [(left, right) for (left, _), (_, right) in zip(first, second, strict=False)]
    return shared + first[len(shared) :] + second[len(shared) :]
