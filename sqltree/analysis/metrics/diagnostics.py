"""Warns where an evaluation is valid, but probably not what the caller meant."""

from collections.abc import Iterable, Sequence

from sqltree.analysis.metrics.evaluation import Evaluation
from sqltree.analysis.metrics.findings import loss_to_constant
from sqltree.errors import listing, warn
from sqltree.model.columns import Field
from sqltree.model.model import Method, Model
from sqltree.model.values import to_python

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
        if models[0].is_calibrated:
            remedy = "as happens when it was calibrated on few rows, or on those of its fit"
        warn(f"{finding}, {remedy}")


def _has_one_target(evaluation: Evaluation) -> bool:
    """Whether a constant is right in every row, so that no model could match it."""
    assert evaluation.baseline
    if evaluation.confusion_matrix:
        return sum(map(any, evaluation.confusion_matrix)) == 1
    return evaluation.baseline.mse == 0
