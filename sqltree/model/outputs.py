"""What scoring can give for a row, and what each result is read from.

A single tree's results are worked out here for each leaf, so an engine only has to look them up.
An ensemble's are derived from its scores. Engines and exports see only which of the two an output
is, and need not ask what kind of model it came from.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from sqltree.errors import InputError, listing
from sqltree.model.classes import (
    Threshold,
    checked_threshold,
    class_names,
    class_of_interest,
    named_class,
)
from sqltree.model.columns import Kind, Value
from sqltree.model.links import IDENTITY
from sqltree.model.model import Method, Model
from sqltree.model.scores import Combination
from sqltree.model.tree import Node

OUTPUTS = ("prediction", "probability", "score", "leaf")
_BY_CLASS = ("probability", "score")


class OutputKind(Enum):
    """What an output is read from."""

    LEAF = auto()
    """A value for each leaf of one tree."""
    SCORE = auto()
    RESPONSE = auto()
    """The inverse link of the scores: a class's probability, or a regression's prediction."""
    CLASS = auto()
    """A value for each class, of which the scores choose one."""
    EXPOSURE = auto()
    """The column that multiplies a response, as a double."""
    CONSTANT = auto()
    """The one value, which every row has."""


@dataclass(frozen=True)
class Output:
    """A result column."""

    kind: Kind
    values: Mapping[int, Value]
    """The result for each leaf's node id, or for each index of a winning class; else empty."""
    reading: OutputKind = OutputKind.LEAF
    index: int = 0
    """Which tree's leaf it is, which score, or which class's probability."""
    cutoff: float = 0.0
    """Of two classes, the second wins where the score is above this."""
    is_negated: bool = False
    """Whether a score changes its sign, to be the log odds of the first of two classes."""


def resolve_output(
    model: Model, output: str = "prediction", label: object = None, threshold: object = None
) -> Output:
    """The output that a caller named.

    `label` replaces the model's class of interest, whose probability or score is given, and which
    is predicted where its probability is above `threshold`.
    """
    _check_options([output], label, threshold)
    checked = checked_threshold(model, threshold, label)
    if output == "leaf":
        _check_has_one_leaf(model)
        return leaf_output(model)
    if output == "score":
        return _score_output(model, label)
    if output == "probability":
        return probability_output(model, _class_asked_for(model, label, output))
    return prediction_output(model, checked)


def named_outputs(
    model: Model, outputs: Sequence[str] | None, label: object = None, threshold: object = None
) -> dict[str, Output]:
    """The columns for the named outputs, or else the prediction and every class's probability.

    Without a class of interest, a probability or score of over two classes is a column for each.
    """
    _check_options(outputs or ["prediction"], label, threshold)
    labels = class_names(model.target)
    is_for_each_class = not outputs or (len(labels) > 2 and named_class(model, label) is None)
    columns: dict[str, Output] = {}
    for name in outputs or ["prediction", "probability"]:
        if name == "prediction" and threshold is not None:
            columns[name] = resolve_output(model, name, label, threshold)
        elif name not in _BY_CLASS:
            columns[name] = resolve_output(model, name)
        elif is_for_each_class:
            columns |= {f"{name}_{each}": resolve_output(model, name, each) for each in labels}
        else:
            columns[name] = resolve_output(model, name, label)
    return columns


def leaf_vote(node: Node, threshold: Threshold | None) -> int:
    """The index of the class that a single tree predicts at a node."""
    if threshold is None:
        return node.vote
    is_above = node.shares[threshold.label] > threshold.probability
    return threshold.label if is_above else 1 - threshold.label


def leaf_output(model: Model, tree: int = 0) -> Output:
    """The node id of the leaf that a row reaches in one tree."""
    return Output(Kind.INTEGER, {leaf: leaf for leaf in model.trees[tree].leaves}, index=tree)


def constant_output(value: Value, kind: Kind) -> Output:
    return Output(kind, {0: value}, OutputKind.CONSTANT)


def score_outputs(model: Model) -> list[Output]:
    """Each of the model's scores. A single tree has those of a forest of one."""
    scores = range(Combination(model).count)
    return [Output(Kind.FLOAT, {}, OutputKind.SCORE, score) for score in scores]


def exposure_outputs(model: Model) -> list[Output]:
    """One output if the model has an exposure, and otherwise none."""
    return [] if model.exposure is None else [Output(Kind.FLOAT, {}, OutputKind.EXPOSURE)]


def prediction_output(model: Model, threshold: Threshold | None = None) -> Output:
    """The predicted label, or a regression's predicted number."""
    if model.is_classifier:
        vote, classes = vote_output(model, threshold), model.target.classes
        labels = {key: classes[int(index)] for key, index in vote.values.items()}
        return replace(vote, kind=model.target.kind, values=labels)
    if model.link is IDENTITY:
        return _regression_score(model)
    return Output(Kind.FLOAT, {}, OutputKind.RESPONSE)


def vote_output(model: Model, threshold: Threshold | None = None) -> Output:
    """The index of the predicted class."""
    if model.method is Method.TREE:
        return _by_leaf(model, Kind.INTEGER, lambda leaf: leaf_vote(leaf, threshold))
    if len(model.target.classes) == 1:
        return _by_leaf(model, Kind.INTEGER, lambda leaf: 0)
    indexes = {index: index for index in range(len(model.target.classes))}
    cutoff = Combination(model).cutoff(threshold)
    return Output(Kind.INTEGER, indexes, OutputKind.CLASS, cutoff=cutoff)


def probability_output(model: Model, index: int) -> Output:
    """The probability of the class with this index."""
    if model.method is Method.TREE:
        return _by_leaf(model, Kind.FLOAT, lambda leaf: leaf.value[index] / leaf.weight)
    if len(model.target.classes) == 1:
        return _by_leaf(model, Kind.FLOAT, lambda leaf: 1.0)
    return Output(Kind.FLOAT, {}, OutputKind.RESPONSE, index)


def _regression_score(model: Model) -> Output:
    if model.method is Method.TREE:
        return _by_leaf(model, Kind.FLOAT, lambda leaf: leaf.value[0])
    return score_outputs(model)[0]


def _by_leaf(model: Model, kind: Kind, result_at: Callable[[Node], Value]) -> Output:
    """An output that depends only on the leaf that a row reaches in the first tree."""
    tree = model.trees[0]
    return Output(kind, {leaf: result_at(tree.nodes[leaf]) for leaf in tree.leaves})


def _check_options(outputs: Sequence[object], label: object, threshold: object) -> None:
    for output in outputs:
        if output not in OUTPUTS:
            raise InputError(f"output {output!r} is not known; choose from {listing(OUTPUTS)}")
    given = listing(map(str, outputs))
    uses_label = threshold is not None or any(output in _BY_CLASS for output in outputs)
    if label is not None and not uses_label:
        raise InputError(
            f"label {label!r} goes with a threshold, or with output 'probability' or 'score', "
            f"not with {given} alone"
        )
    if threshold is not None and "prediction" not in outputs:
        raise InputError(f"threshold goes with output 'prediction', not with {given}")


def _score_output(model: Model, label: object) -> Output:
    """The value before the link. A tree and a forest have none, so theirs is what they predict."""
    if not model.is_classifier:
        if label is not None:
            raise InputError(f"label {label!r} is for a classifier, and this is a regression")
        return _regression_score(model)
    if model.method is not Method.BOOSTING:
        return resolve_output(model, "probability", label)
    index = _class_asked_for(model, label, "score")
    if len(model.target.classes) > 2:
        return score_outputs(model)[index]
    is_first_of_two = index == 0 and len(model.target.classes) == 2
    return replace(score_outputs(model)[0], is_negated=is_first_of_two)


def _check_has_one_leaf(model: Model) -> None:
    if model.method is Method.TREE:
        return
    choices = ["prediction", "score"]
    if model.is_classifier:
        choices.append("probability")
    raise InputError(
        f"a {model.estimator} has no output 'leaf', since a row reaches one in each tree; "
        f"choose from {listing(choices)}, or call apply for the leaves"
    )


def _class_asked_for(model: Model, label: object, output: str) -> int:
    """The index of the class that an output is about."""
    if not model.is_classifier:
        raise InputError("a regression has no output 'probability'; choose 'prediction'")
    if (index := class_of_interest(model, label)) is None:
        choices = listing(class_names(model.target))
        raise InputError(f"output {output!r} needs a label; choose from {choices}")
    return index


def fits_int64(output: Output) -> bool:
    """Integer labels are written in 64 bits if they all fit, and otherwise as 38 digits."""
    return all(-(2**63) <= int(value) < 2**63 for value in output.values.values())
