"""What scoring can give for a row, as one value per leaf."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from sqltree.errors import InputError, listing
from sqltree.model.columns import Kind, Value
from sqltree.model.model import Model, Target
from sqltree.model.values import from_python, from_text, to_text

OUTPUTS = ("prediction", "probability", "leaf")


@dataclass(frozen=True)
class Output:
    """A result column."""

    kind: Kind
    values: Mapping[int, Value]
    """By the leaf's node id."""


def resolve_output(model: Model, output: str = "prediction", label: object = None) -> Output:
    """The output that a caller named. `label` picks the class whose probability is wanted."""
    if output not in OUTPUTS:
        raise InputError(f"output {output!r} is not known; choose from {listing(OUTPUTS)}")
    if label is not None and output != "probability":
        raise InputError(f"label {label!r} goes with output 'probability', not with {output!r}")
    (tree,) = model.trees
    target = model.target
    leaves = {leaf: tree.nodes[leaf] for leaf in tree.leaves}
    if output == "leaf":
        return Output(Kind.INTEGER, {leaf: leaf for leaf in leaves})
    if output == "probability":
        index = _class_index(target, label)
        return Output(Kind.FLOAT, {leaf: node.shares[index] for leaf, node in leaves.items()})
    if model.is_classifier:
        votes = {leaf: target.classes[node.vote] for leaf, node in leaves.items()}
        return Output(target.kind, votes)
    return Output(Kind.FLOAT, {leaf: node.value[0] for leaf, node in leaves.items()})


def _class_index(target: Target, label: object) -> int:
    if not target.classes:
        raise InputError("a regression has no output 'probability'; choose 'prediction' or 'leaf'")
    if label is None and len(target.classes) == 2:
        return 1
    with suppress(ValueError):
        if isinstance(label, str):
            return target.classes.index(from_text(label, target.kind))
        return target.classes.index(from_python(label, target.kind))
    names = [to_text(value, target.kind) for value in target.classes]
    if label is None:
        raise InputError(f"output 'probability' needs a label; choose from {listing(names)}")
    raise InputError(f"label {label!r} is not a class; choose from {listing(names)}")
