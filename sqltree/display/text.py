"""Writes a fitted model as an indented tree, one node to a line."""

from collections.abc import Iterator
from dataclasses import replace

from sqltree.display.phrases import (
    MAX_CATEGORIES_SHOWN,
    amount,
    calendar_predicate,
    check_max_depth,
    counted,
    float32_above,
    holds_on_left,
    joined,
    prediction,
    spell,
    without_noise,
)
from sqltree.errors import InputError
from sqltree.model.columns import Kind
from sqltree.model.links import IDENTITY, LOG
from sqltree.model.model import Library, Method, Model
from sqltree.model.rules import CategorySet
from sqltree.model.tree import CategorySplit, MissingSplit, Node, Split, Tree
from sqltree.parameters.values import is_whole

_MAX_CLASSES_SHOWN = 5
# Unbounded indentation would make a deep tree's text quadratic in its depth.
_MAX_INDENT = 32


def to_text(model: Model, max_depth: int | None = None, tree: int | None = None) -> str:
    """Every node down to `max_depth`, with its test and what training saw there.

    `tree` picks one of an ensemble's.
    """
    check_max_depth(max_depth)
    lines = [summary(model)]
    if model.baselines:
        model = _toward_class_of_interest(model)
        lines.append(f"baseline {', '.join(map(amount, model.baselines))}")
    if model.link is LOG:
        factors = (f"{visible(f.name)} * " for f in model.features if f.is_exposure)
        lines.append(f"prediction = {''.join(factors)}exp(baseline + what the trees add)")
    if model.is_calibrated:
        lines.append("the trees give the score from before calibration")
    for feature in (model.features[index] for index in model.used_columns):
        if feature.missing_range:
            middle = feature.missing_range[0] / 2 + feature.missing_range[1] / 2
            lines.append(f"{visible(feature.name)} counts {amount(middle)} as missing")
    shown = range(len(model.trees)) if tree is None else [_checked_tree(model, tree)]
    for index in shown:
        if model.method is not Method.TREE:
            lines += ["", _tree_title(model, index)]
        lines.extend(_tree_lines(model, model.trees[index], max_depth))
    return "\n".join(lines)


def one_tree(model: Model, tree: int | None) -> Model:
    """The tree that a picture or rules show. A forest's tree is a model in its own right."""
    if model.method is Method.BOOSTING:
        raise InputError(
            "a boosted tree predicts nothing alone, so it has no picture or rules; "
            "read it as text, or look at the importances"
        )
    if tree is None and model.method is Method.FOREST:
        last = len(model.trees) - 1
        raise InputError(
            f"pictures and rules are of one tree; give tree (--tree), from 0 to {last}"
        )
    chosen = model.trees[_checked_tree(model, 0 if tree is None else tree)]
    return replace(model.with_method(Method.TREE), trees=(chosen,), ensemble_rows=0, link=IDENTITY)


def _checked_tree(model: Model, tree: object) -> int:
    if not is_whole(tree) or not 0 <= int(tree) < len(model.trees):
        last = len(model.trees) - 1
        raise InputError(f"tree must be a whole number from 0 to {last}; got {tree!r}")
    return int(tree)


def summary(model: Model) -> str:
    """One line that says what a model predicts and how large it is."""
    target = "" if model.target.name is None else f" of {visible(model.target.name)}"
    if model.method is Method.TREE:
        size = counted(model.training_rows, "row", "rows")
    else:
        size = counted(len(model.trees), "tree", "trees")
    leaves = counted(sum(len(tree.leaves) for tree in model.trees), "leaf", "leaves")
    depth = max(max(tree.depths) for tree in model.trees)
    origin = f" from {model.imported_from}" if model.imported_from else ""
    line = f"{model.estimator}{target}{origin}: {size}, {leaves}, depth {depth}"
    if model.is_calibrated:
        line += f", {model.link.name} calibration"
    named = _named_class(model)
    if named is None:
        return line
    return f"{line}, class of interest {spell(model.target.classes[named], model.target.kind)}"


def visible(text: str) -> str:
    """The text with line breaks, terminal escapes and other unprintable characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _named_class(model: Model) -> int | None:
    from sqltree.model.classes import named_class  # `sqltree --help` does without NumPy

    return named_class(model)


def _toward_class_of_interest(model: Model) -> Model:
    """Boosting holds the log odds of the second of two classes. The first's are their negative."""
    if len(model.target.classes) != 2 or _named_class(model) != 0:
        return model
    trees = (  # subtraction, unlike negation, gives no -0.0
        Tree(tuple(replace(node, value=(0.0 - node.value[0],)) for node in tree.nodes))
        for tree in model.trees
    )
    return replace(model, baselines=(0.0 - model.baselines[0],), trees=tuple(trees))


def _tree_title(model: Model, index: int) -> str:
    classes = model.target.classes
    if not model.baselines or not classes:
        return f"tree {index}"
    if len(classes) > 2:
        label = classes[index % len(classes)]
    else:
        label = classes[0 if _named_class(model) == 0 else -1]
    return f"tree {index}, for class {spell(label, model.target.kind)}"


def _tree_lines(model: Model, tree: Tree, max_depth: int | None) -> Iterator[str]:
    # Each entry is a node, what precedes it on its line, and what precedes its descendants.
    pending = [(0, "", "")]
    while pending:
        index, lead, indent = pending.pop()
        node, depth = tree.nodes[index], tree.depths[index]
        if depth > _MAX_INDENT:
            lead += f"(depth {depth}) "
        yield f"{lead}[{index}] {_heading(model, node)}  |  {_statistics(model, node)}"
        if not node.split:
            continue
        if depth == max_depth:
            yield f"{indent}└─ ..."
            continue
        yes, no = (node.left, node.right) if holds_on_left(node.split) else (node.right, node.left)
        rail, gap = ("│  ", "   ") if depth < _MAX_INDENT else ("", "")
        pending.append((no, f"{indent}└─ no: ", indent + gap))
        pending.append((yes, f"{indent}├─ yes: ", indent + rail))


def _heading(model: Model, node: Node) -> str:
    if node.split:
        return _test(model, node.split)
    if model.method is Method.BOOSTING:
        return f"add {amount(node.value[0])}"
    return f"predict {prediction(model, node)}"


def _test(model: Model, split: Split) -> str:
    feature = model.features[split.feature]
    name = visible(feature.name)
    if isinstance(split, MissingSplit):
        return f"{name} is missing"
    if isinstance(split, CategorySplit) and feature.date_part:
        listed = CategorySet(split.categories, excluded=False)
        column = visible(model.features[feature.date_part.column].name)
        test = f"{column} {calendar_predicate(feature.date_part.part, listed)}"
    elif isinstance(split, CategorySplit):
        shown = [spell(value, feature.kind) for value in split.categories[:MAX_CATEGORIES_SHOWN]]
        test = f"{name} in {{{joined(shown, len(split.categories))}}}"
    elif model.imported_from is Library.XGBOOST and (bound := float32_above(split.threshold)):
        # Its conditions are values of the column, which a rounded `<=` would put on the wrong side.
        # Rounds that continue such a model have ordinary thresholds.
        test = f"{name} < {bound}"
    else:
        operator = "=" if feature.kind is Kind.BOOLEAN else "<="
        test = f"{name} {operator} {spell(without_noise(split.threshold), feature.kind)}"
    answer = "yes" if split.missing_left == holds_on_left(split) else "no"
    return f"{test} (missing: {answer})"


def _statistics(model: Model, node: Node) -> str:
    parts = [f"rows {node.rows:,}"] if node.rows else []
    if model.method is Method.BOOSTING:
        is_scikit_learns = model.imported_from is Library.SCIKIT_LEARN and not node.cover
        noun = "weight" if is_scikit_learns else "hessian"
        parts.append(f"{noun} {amount(node.weight)}")
    else:
        if node.weight != node.rows:
            parts.append(f"weight {amount(node.weight)}")
        if model.is_classifier:
            parts.append(f"classes {{{_class_weights(model, node)}}}")
        else:
            parts.append(f"mean {amount(node.value[0])}")
        parts.append(f"impurity {node.impurity:.4g}")
    if node.split:
        parts.append(f"gain {node.gain:.4g}")
    return ", ".join(parts)


def _class_weights(model: Model, node: Node) -> str:
    """Every class where there are few; otherwise the heaviest of those that the node holds."""
    classes = list(zip(model.target.classes, node.value, strict=True))
    if len(classes) > _MAX_CLASSES_SHOWN:
        classes = sorted((entry for entry in classes if entry[1]), key=lambda entry: -entry[1])
    shown = [
        f"{spell(label, model.target.kind)}: {amount(weight)}"
        for label, weight in classes[:_MAX_CLASSES_SHOWN]
    ]
    return joined(shown, len(classes))
