"""The class of interest: the one that a threshold, a probability or a reason is about."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

from sqltree.errors import InputError, listing, warn
from sqltree.model.columns import Kind
from sqltree.model.model import Method, Model, Target
from sqltree.model.tree import Tree
from sqltree.model.values import from_label, from_text, to_text


@dataclass(frozen=True)
class Threshold:
    """Of two classes, the one at index `label` is predicted where its probability is above this."""

    probability: float
    label: int


def class_names(target: Target) -> list[str]:
    return [to_text(label, target.kind) for label in target.classes]


def class_index(target: Target, label: object, option: str = "label") -> int:
    """The index of a class, which may be given as text. Errors call it `option`."""
    if not target.classes:
        raise InputError(f"{option} {label!r} is for a classifier; a regression has no classes")
    with suppress(ValueError):
        if isinstance(label, str):
            return target.classes.index(from_text(label, target.kind))
        return target.classes.index(from_label(label, target.kind))
    choices = listing(class_names(target))
    raise InputError(f"{option} {label!r} is not a class; choose from {choices}")


def named_class(model: Model, label: object = None) -> int | None:
    """The index of the class that a call's `label` names, or else the model's `pos_label`."""
    if label is not None:
        return class_index(model.target, label)
    if (saved := model.parameters.get("pos_label")) is not None:
        return class_index(model.target, saved, "pos_label")
    return None


def class_of_interest(model: Model, label: object = None) -> int | None:
    """The named class, or else the second of two. None if there is neither."""
    named = named_class(model, label)
    return 1 if named is None and len(model.target.classes) == 2 else named


def is_class_in_doubt(model: Model, label: object = None) -> bool:
    """Whether the second class is unlikely to be the one meant, and no other is named.

    The class of interest is nearly always the rarer one. Numbers and booleans say which is the
    event, but text is only in alphabetical order, which puts "good" after "bad".
    """
    target = model.target
    if len(target.classes) != 2 or target.kind is not Kind.STRING:
        return False
    return named_class(model, label) is None and _is_second_commoner(model)


def check_class_is_clear(
    model: Model, label: object, subject: str, *, takes_label: bool = True
) -> None:
    """Refuse `subject`, such as "threshold", which would decide wrongly for the wrong class."""
    if doubt := _find_doubt(model, label, takes_label):
        first, second, remedy = doubt
        raise InputError(f"{subject} could be about {first!r} or {second!r}; {remedy}")


def warn_of_assumed_class(
    model: Model, label: object, subject: str, *, takes_label: bool = True
) -> None:
    """Say which class `subject` is about, where that is in doubt and its result cannot say."""
    if doubt := _find_doubt(model, label, takes_label):
        first, second, remedy = doubt
        warn(f"{subject} is about {second!r}, which sorts last, and not {first!r}; {remedy}")


def _find_doubt(model: Model, label: object, takes_label: bool) -> tuple[str, str, str] | None:
    """If the class is in doubt, the names of the two and advice on how to choose one."""
    if not is_class_in_doubt(model, label):
        return None
    first, second = class_names(model.target)
    remedy = f"name the class of interest, such as pos_label={first!r} (--pos-label) when fitting"
    if takes_label:
        remedy += f", or label={first!r} (--label) in this call"
    return first, second, remedy


def checked_threshold(model: Model, threshold: object, label: object = None) -> Threshold | None:
    """A caller's threshold, or None if it changes nothing."""
    if threshold is None:
        return None
    classes = len(model.target.classes)
    if classes != 2:
        found = f"has {classes}" if classes else "is a regression"
        raise InputError(f"threshold needs a model of two classes, and this one {found}")
    if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
        raise InputError(f"threshold must be a probability between 0 and 1; got {threshold!r}")
    is_about_first = named_class(model, label) == 0
    if threshold == 0.5 and not is_about_first:
        return None
    check_class_is_clear(model, label, "threshold")
    return Threshold(float(threshold), 0 if is_about_first else 1)


def _is_second_commoner(model: Model) -> bool:
    """Whether the second of two classes had more of the training rows, before `class_weight`."""
    if model.parameters.get("class_weight") is not None and not model.class_weights:
        return True  # an old file does not say how to undo the weights, so either may be
    first_factor, second_factor = model.class_weights or (1.0, 1.0)
    if model.method is Method.BOOSTING:
        # Another library may start from any score, and leave the rest to its first trees.
        steps = sum(map(_mean_step, model.trees)) if model.imported_from else 0.0
        log_odds = min(model.baselines[0] + steps, 100.0)  # capped, so that exp cannot overflow
        first, second = 1.0, math.exp(log_odds)
    else:
        first = sum(tree.nodes[0].value[0] for tree in model.trees)
        second = sum(tree.nodes[0].value[1] for tree in model.trees)
    # A forest's roots hold resamples, whose counts differ by chance where the table's are equal.
    rows = sum(tree.nodes[0].rows for tree in model.trees)
    margin = 8 / math.sqrt(rows) if model.method is Method.FOREST and rows else 1e-9
    return second * first_factor > first * second_factor * (1 + margin)


def _mean_step(tree: Tree) -> float:
    """What a boosted tree added to the score of an average training row."""
    leaves = [tree.nodes[leaf] for leaf in tree.leaves]
    sizes = [leaf.rows or leaf.weight for leaf in leaves]
    total = sum(size * leaf.value[0] for size, leaf in zip(sizes, leaves, strict=True))
    return total / sum(sizes) if any(sizes) else 0.0
