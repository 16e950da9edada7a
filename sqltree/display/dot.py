"""A tree in Graphviz's DOT language."""

from collections.abc import Iterable

from sqltree.display.cards import Card, build_diagram
from sqltree.model.model import Model

# Graphviz expands backslash codes and HTML entities, also in a plain label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(model: Model, max_depth: int | None = None) -> str:
    """Every node down to `max_depth`, named by its id."""
    diagram = build_diagram(model, max_depth)
    heading = [line for line in (diagram.title, diagram.note) if line]
    lines = [
        f"graph [label={_label(heading)}, labelloc=t, ordering=out, fontname=Helvetica];",
        "node [shape=box, fontname=Helvetica, fontsize=11];",
        "edge [fontname=Helvetica, fontsize=10];",
    ]
    for card in diagram.cards.values():
        lines.append(_node(card))
        lines += [f"{card.node} -> {to} [label={_label([text])}];" for text, to in card.branches]
    return "\n  ".join(["digraph tree {", *lines]) + "\n}"


def _node(card: Card) -> str:
    label = _label([*card.heading, *(detail.text for detail in card.details)])
    style = "rounded,filled,dashed" if card.is_cut else "rounded,filled"
    return f'{card.node} [label={label}, style="{style}", fillcolor="{card.fill}"];'


def _label(lines: Iterable[str]) -> str:
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in lines) + '"'
