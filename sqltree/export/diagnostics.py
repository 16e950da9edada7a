"""Warns where an export is valid, but probably not what the caller meant."""

from collections.abc import Sequence
from functools import partial

from sqltree.errors import listing, warn
from sqltree.model.classes import Threshold, checked_threshold, warn_of_assumed_class
from sqltree.model.model import Method, Model
from sqltree.model.outputs import leaf_vote
from sqltree.model.scores import Combination
from sqltree.model.values import to_text


def warn_of_unnamed_outputs(
    model: Model, output: str | Sequence[str] | None, label: object
) -> None:
    """Call this for an export, whose lone probability or score has no class in its name."""
    names = [output] if isinstance(output, str) else list(output or ())
    if unnamed := [name for name in names if name in ("probability", "score")]:
        warn_of_assumed_class(model, label, f"the {unnamed[0]}")


def warn_of_unpredicted_classes(model: Model, threshold: object, label: object) -> None:
    """Call this for an export of the predicted label alone."""
    if len(model.target.classes) < 2:
        return
    if never := _never_predicted(model, checked_threshold(model, threshold, label)):
        names = (to_text(model.target.classes[index], model.target.kind) for index in never)
        warn(
            f"the model never predicts {listing(names)}, since another class always wins; "
            "to rank rows by a rare class, export output='probability' (--output probability), "
            "or else move the threshold or fit with class_weight"
        )


def _never_predicted(model: Model, threshold: Threshold | None) -> list[int]:
    """The classes that win no leaf or, in an ensemble, lose even with each tree's best leaf."""
    classes = range(len(model.target.classes))
    if model.method is Method.TREE:
        (tree,) = model.trees
        return sorted(
            set(classes) - {leaf_vote(tree.nodes[leaf], threshold) for leaf in tree.leaves}
        )

    combination = Combination(model)
    lowest, highest = [], []
    for score in range(combination.count):
        addend = partial(combination.addend, score=score)
        # The trees of the other classes add nothing to this score, so any of their nodes will do.
        ends = [(0, 0)] * len(model.trees)
        for index in combination.trees(score):
            tree = model.trees[index]
            ranked = sorted((addend(tree.nodes[leaf]), leaf) for leaf in tree.leaves)
            ends[index] = ranked[0][1], ranked[-1][1]
        worst, best = zip(*ends, strict=True)
        lowest.append(combination.score_at(worst, score))
        highest.append(combination.score_at(best, score))
    if combination.count == 1:
        cutoff = combination.cutoff(threshold)
        if lowest[0] > cutoff:
            return [0]
        return [1] if highest[0] <= cutoff else []
    needed = max(lowest)
    if combination.is_forest:  # its scores are shares, so the winner has at least an even one
        needed = max(needed, 1 / len(classes))
    return [index for index in classes if highest[index] < needed]
