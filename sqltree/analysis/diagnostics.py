"""Warns where an evaluation or an export is valid, but probably not what the caller meant."""

from collections.abc import Iterable, Sequence
from functools import partial

from sqltree.analysis.evaluation.findings import loss_to_constant
from sqltree.analysis.evaluation.result import Evaluation
from sqltree.errors import listing, warn
from sqltree.model.classes import Threshold, checked_threshold, warn_of_assumed_class
from sqltree.model.columns import Field
from sqltree.model.model import Method, Model
from sqltree.model.outputs import leaf_vote
from sqltree.model.scores import Combination
from sqltree.model.values import to_python, to_text

_MIN_ROWS = 50  # on fewer, a sound model often loses to a constant by chance
_REMEDIES = {
    Method.TREE: (
        "as happens when small leaves fit noise; try leaf_smoothing=20 (--leaf-smoothing 20) or a "
        "greater min_samples_leaf, or prune it with choose_ccp_alpha (--ccp-alpha cv)"
    ),
    Method.FOREST: "as happens when small leaves fit noise; try a greater min_samples_leaf",
    Method.BOOSTING: (
        "as happens when late rounds fit noise; try early stopping with n_iter_no_change "
        "(--n-iter-no-change), fewer n_estimators or a greater min_samples_leaf"
    ),
}
_REMEDY_AFTER_EARLY_STOPPING = (
    "despite early stopping; the features may say little about the target, or these rows may "
    "differ from those that it watched"
)


def warn_of_unused_weights(model: Model, fields: Sequence[Field]) -> None:
    """Call this for an evaluation without weights."""
    for field in fields:
        if model.weight_column and field.name.casefold() == model.weight_column.casefold():
            warn(
                f"these metrics are unweighted, although the fit was weighted by column "
                f"{field.name!r}; to weigh them too, name it as sample_weight (--sample-weight)"
            )


def warn_of_unseen_labels(model: Model, labels: Iterable[object]) -> None:
    classes = [to_python(label, model.target.kind) for label in model.target.classes]
    known = set(classes)
    if unseen := [str(label) for label in labels if label not in known]:
        warn(
            f"the target has labels that the model never saw in training, so their rows all count "
            f"as errors: {listing(unseen)}; its classes are {listing(map(str, classes))}"
        )


def warn_of_overfitting(results: Sequence[tuple[Model, Evaluation]]) -> None:
    """Warn if the models, each on its own rows, have a greater mean loss than a constant."""
    models, evaluations = zip(*results, strict=True)
    if sum(evaluation.rows for evaluation in evaluations) < _MIN_ROWS:
        return
    if not any(model.used_features for model in models) or all(map(_has_one_target, evaluations)):
        return
    if finding := loss_to_constant(evaluations):
        remedy = _REMEDIES[models[0].method]
        if "validation_loss" in models[0].history:
            remedy = _REMEDY_AFTER_EARLY_STOPPING
        if len(set(models[0].class_weights)) > 1:
            remedy = "as happens when class_weight moves the probabilities; use a threshold instead"
        warn(f"{finding}, {remedy}")


def _has_one_target(evaluation: Evaluation) -> bool:
    """Whether a constant is right in every row, so that no model could match it."""
    assert evaluation.baseline
    if evaluation.confusion_matrix:
        return sum(map(any, evaluation.confusion_matrix)) == 1
    return evaluation.baseline.mse == 0


def warn_of_unnamed_outputs(
    model: Model, output: str | Sequence[str] | None, label: object
) -> None:
    """Call this for an export, whose lone probability or score has no class in its name."""
    names = [output] if isinstance(output, str) else output or ()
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
        return [0] if lowest[0] > cutoff else [1] if highest[0] <= cutoff else []
    # A forest's scores are shares, so the winner has at least an even share.
    needed = max(*lowest, *[1 / len(classes)] * combination.is_forest)
    return [index for index in classes if highest[index] < needed]
