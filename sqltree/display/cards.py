"""Decides the text and colours of each node's box, which matplotlib, Graphviz and HTML all draw."""

import math
import textwrap
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass

from sqltree.display import phrases
from sqltree.display.text import summary, visible
from sqltree.model.classes import Threshold, named_class
from sqltree.model.columns import Kind, Value
from sqltree.model.model import Model
from sqltree.model.outputs import leaf_vote
from sqltree.model.rules import CategorySet
from sqltree.model.tree import CategorySplit, MissingSplit, Node, Split, Tree

_LINE = 26  # the characters on one line of a heading
_MAX_NAME_LENGTH = 44
_MAX_LIST_LENGTH = 56
_MAX_CATEGORY_LENGTH = 22
_MAX_CLASSES_NAMED = 3
_MAX_DEFAULT_WIDTH = 12
_MAX_LEAVES_SHOWN_WHOLE = 16
_MAX_DEFAULT_DEPTH = 6

# Okabe and Ito's colours first, which most colour-blind readers can tell apart.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9c818", "#6a4c93"),
    *("#8c564b", "#7fb800", "#c2185b", "#17becf", "#5c6b73", "#f4978e", "#1b3a6b", "#b39ddb"),
    *("#2e6b1f", "#c9a66b", "#8e0f0f", "#7ad1a8", "#e040fb", "#827717", "#3d5afe", "#ff5252"),
    *("#00695c", "#a0a0a0"),
)
ACCENT = PALETTE[0]
_TINT = 0.24  # the most of a colour that a fill has; the rest is white


@dataclass(frozen=True)
class Detail:
    """A line of small print in a box."""

    text: str
    colour: str | None = None
    """The colour of the class that the text is about, if any."""


@dataclass(frozen=True)
class Card:
    """One node's box."""

    node: int
    depth: int
    heading: tuple[str, ...]
    """The test, the prediction, or what is hidden below; wrapped into lines."""
    details: tuple[Detail, ...]
    bar: tuple[tuple[float, str], ...]
    """Lengths out of 1, with colours: the class shares, or the mean's place among those shown."""
    fill: str
    weight_share: float
    branches: tuple[tuple[str, int], ...]
    """The answer that leads to each child, "yes" first."""
    is_cut: bool
    """Whether the node has children that are not drawn."""


@dataclass(frozen=True)
class Diagram:
    """The boxes of a tree's top levels."""

    title: str
    note: str
    """What is hidden, if anything."""
    cards: dict[int, Card]
    """By node id, parents before their children."""


def legible_depth(model: Model) -> int:
    """The greatest depth at which the picture still fits a page."""
    (tree,) = model.trees
    if len(tree.leaves) <= _MAX_LEAVES_SHOWN_WHOLE:
        return max(tree.depths)
    nodes = Counter(tree.depths)
    bottom_boxes = 1
    for depth in range(_MAX_DEFAULT_DEPTH):
        bottom_boxes += nodes[depth + 1] // 2  # each split puts two boxes in place of one
        if bottom_boxes > _MAX_DEFAULT_WIDTH:
            return depth
    return _MAX_DEFAULT_DEPTH


def build_diagram(
    model: Model, max_depth: int | None, threshold: Threshold | None = None
) -> Diagram:
    """A card for every node down to `max_depth`; None is the whole tree."""
    phrases.check_max_depth(max_depth)
    (tree,) = model.trees
    last = max(tree.depths) if max_depth is None else max_depth
    shown = [index for index, depth in enumerate(tree.depths) if depth <= last]
    means = [tree.nodes[index].value[0] for index in shown]
    span = min(means), max(means)
    cards = {
        index: _card(model, index, tree.depths[index] == last, span, threshold) for index in shown
    }
    hidden = sum(_leaves_below(tree, index) for index, card in cards.items() if card.is_cut)
    note = f"Drawn to max_depth {last}: dashed boxes hide {hidden:,} of the leaves."
    return Diagram(summary(model), note if hidden else "", cards)


def shortened(text: str, max_length: int) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"


def _card(
    model: Model, index: int, is_last: bool, span: tuple[float, float], threshold: Threshold | None
) -> Card:
    """`is_last` says that no deeper level is drawn. `span` is the range of the means shown."""
    (tree,) = model.trees
    node = tree.nodes[index]
    branches: tuple[tuple[str, int], ...] = ()
    if node.split is None:
        heading = [f"predict {_prediction(model, node, threshold)}"]
    elif is_last:
        heading = [f"{_leaves_below(tree, index):,} leaves below"]
    else:
        heading = _test(model, node.split)
        branches = _branches(node, node.split)

    details = [Detail(f"#{index} · {phrases.counted(node.rows, 'row', 'rows')}")]
    if node.weight != node.rows:
        details.append(Detail(f"weight {phrases.amount(node.weight)}"))
    if model.is_classifier:
        details += _class_details(model, node)
        bar = tuple((share, _colour(at)) for at, share in enumerate(node.shares) if share)
        vote = leaf_vote(node, threshold)
        tint = _tinted(_colour(vote), node.shares[vote])
    else:
        if node.split:  # a leaf's heading has its mean
            details.append(Detail(f"mean {phrases.amount(node.value[0])}"))
        low, high = span
        place = (node.value[0] - low) / (high - low) if high > low else 1.0
        bar = ((place, ACCENT),)
        tint = _tinted(ACCENT, 0.15 + place)
    return Card(
        node=index,
        depth=tree.depths[index],
        heading=tuple(heading),
        details=tuple(details),
        bar=bar,
        fill="#ffffff" if branches else tint,
        weight_share=node.weight / tree.nodes[0].weight,
        branches=branches,
        is_cut=is_last and node.split is not None,
    )


def _leaves_below(tree: Tree, index: int) -> int:
    """In preorder, a subtree runs from its root to its rightmost leaf."""
    end = index
    while tree.nodes[end].split:
        end = tree.nodes[end].right
    return bisect_left(tree.leaves, end) - bisect_left(tree.leaves, index) + 1


def _branches(node: Node, split: Split) -> tuple[tuple[str, int], ...]:
    yes, no = (node.left, node.right) if phrases.holds_on_left(split) else (node.right, node.left)
    if isinstance(split, MissingSplit):
        return ("yes", yes), ("no", no)
    if split.missing_left == phrases.holds_on_left(split):
        return ("yes, or missing", yes), ("no", no)
    return ("yes", yes), ("no, or missing", no)


def _test(model: Model, split: Split) -> list[str]:
    feature = model.features[split.feature]
    if isinstance(split, MissingSplit):
        predicate = "is missing"
    elif isinstance(split, CategorySplit) and feature.date_part:
        listed = CategorySet(split.categories, excluded=False)
        predicate = phrases.calendar_predicate(feature.date_part.part, listed)
        feature = model.features[feature.date_part.column]
    elif isinstance(split, CategorySplit):
        predicate = _membership(split.categories, feature.kind)
    else:
        operator = "=" if feature.kind is Kind.BOOLEAN else "≤"
        predicate = f"{operator} {_threshold(split.threshold, feature.kind)}"
    name = shortened(visible(feature.name), _MAX_NAME_LENGTH)
    line = f"{name} {predicate}"
    if len(line) <= _LINE:
        return [line]
    rest = textwrap.wrap(predicate, _LINE, break_long_words=False, break_on_hyphens=False)
    return [*textwrap.wrap(name, _LINE), *rest]


def _membership(categories: tuple[Value, ...], kind: Kind) -> str:
    if len(categories) == 1:
        return f"= {_label(categories[0], kind)}"
    shown: list[str] = []
    for category in categories:
        label = _label(category, kind)
        if shown and len(", ".join([*shown, label])) > _MAX_LIST_LENGTH:
            break
        shown.append(label)
    return f"in {{{phrases.joined(shown, len(categories))}}}"


def _threshold(value: Value, kind: Kind) -> str:
    """A float has six significant digits, or more where that would leave under two decimals."""
    if isinstance(value, float) and math.isfinite(value) and abs(value) < 1e15:
        whole_digits = len(str(abs(int(value))))
        return f"{value:.{max(6, whole_digits + 2)}g}"
    return phrases.spell(value, kind)


def _label(value: Value, kind: Kind) -> str:
    short = shortened(value, _MAX_CATEGORY_LENGTH) if isinstance(value, str) else value
    return phrases.spell(short, kind)


def _prediction(model: Model, node: Node, threshold: Threshold | None) -> str:
    if model.is_classifier:
        return _label(model.target.classes[leaf_vote(node, threshold)], model.target.kind)
    return phrases.amount(node.value[0])


def _class_details(model: Model, node: Node) -> list[Detail]:
    """Every class where there are few; otherwise the class of interest and the heaviest."""
    shares = list(enumerate(node.shares))
    if len(shares) > _MAX_CLASSES_NAMED:
        named = named_class(model)
        shares = [(at, share) for at, share in shares if share or at == named]
        shares.sort(key=lambda entry: (entry[0] != named, -entry[1]))
    target = model.target
    details = [
        Detail(f"{_label(target.classes[at], target.kind)}: {phrases.percent(share)}", _colour(at))
        for at, share in shares[:_MAX_CLASSES_NAMED]
    ]
    if rest := [share for _, share in shares[_MAX_CLASSES_NAMED:]]:
        details.append(Detail(f"{len(rest):,} more: {phrases.percent(sum(rest))}"))
    return details


def _colour(class_index: int) -> str:
    return PALETTE[class_index % len(PALETTE)]


def _tinted(colour: str, strength: float) -> str:
    """Mixed with white, and always pale enough to carry black text."""
    channels = (round(255 - (255 - part) * _TINT * strength) for part in bytes.fromhex(colour[1:]))
    return f"#{bytes(channels).hex()}"
