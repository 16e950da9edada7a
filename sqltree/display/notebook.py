"""How a fitted model shows itself in a notebook."""

from sqltree.display.cards import Card, Diagram, build_diagram, legible_depth
from sqltree.display.plots import MissingExtraError, tree_svg
from sqltree.display.tables import html_text
from sqltree.display.text import to_text
from sqltree.model.model import Model


def bundle(model: Model) -> dict[str, str]:
    """The top of the tree by MIME type: as text, and as a picture or else an outline in HTML."""
    depth = legible_depth(model)
    plain = {"text/plain": to_text(model, depth)}
    try:
        return plain | {"image/svg+xml": tree_svg(model)}
    except MissingExtraError:
        return plain | {"text/html": _outline(build_diagram(model, depth))}


def _outline(diagram: Diagram) -> str:
    note = f"<div>{html_text(diagram.note)}</div>" if diagram.note else ""
    return f"<div><b>{html_text(diagram.title)}</b>{note}{_subtree(diagram, 0, '')}</div>"


def _subtree(diagram: Diagram, index: int, answer: str) -> str:
    card = diagram.cards[index]
    line = f"<i>{answer}</i> {_line(card)}"
    if not card.branches:
        return f'<div style="margin-left:1em">{line}</div>'
    children = "".join(_subtree(diagram, child, f"{text}:") for text, child in card.branches)
    return (
        f'<details open=""><summary style="display:list-item">{line}</summary>'
        f'<div style="margin-left:.3em;padding-left:1em;border-left:1px solid #aaa">'
        f"{children}</div></details>"
    )


def _line(card: Card) -> str:
    bar = "".join(
        f'<span style="width:{length:.1%};background:{colour}"></span>'
        for length, colour in card.bar
    )
    details = " · ".join(detail.text for detail in card.details)
    return (
        f"<b>{html_text(' '.join(card.heading))}</b> "
        f'<span style="display:inline-flex;width:5em;height:.6em;background:#ddd">{bar}</span> '
        f"{html_text(details)}"
    )
