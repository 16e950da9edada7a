"""An ensemble's predicted class and probabilities, in steps that grow only as the classes do.

A row's scores are one array, so that a probability can be read by its class's index, and the
softmax's denominator is found once.
"""

from sqltree.expr.algebra import T, total
from sqltree.expr.relation import Relation, RowAlgebra
from sqltree.model import outputs
from sqltree.model.classes import Threshold
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output

VOTE, CLASS, PROBABILITY = "vote", "class_index", "probability"

_SCORES, _GREATEST, _DENOMINATOR = "class_scores", "greatest_score", "denominator"


def class_outputs(model: Model, threshold: Threshold | None = None) -> dict[str, Output]:
    """What an engine must score for `with_scores`. Of two classes, a score is the probability."""
    names = _score_names(model)
    if len(names) > 2:
        return dict(zip(names, outputs.score_outputs(model), strict=True))
    shares = {name: outputs.probability_output(model, index) for index, name in enumerate(names)}
    return {VOTE: outputs.vote_output(model, threshold)} | shares


def with_scores(rows: Relation, model: Model) -> Relation:
    """Turn the `class_outputs` into `VOTE`, the predicted class's index, and `score_columns`."""
    a = rows.a
    scores = [a.column(name) for name in _score_names(model)]
    layer = {_SCORES: a.array(scores)}
    if len(scores) > 2:
        layer[VOTE] = a.argmax(scores)
    if not _needs_softmax(model):
        return rows.with_columns(layer)
    return rows.with_columns(
        layer,
        {_GREATEST: a.element(a.column(_SCORES), a.column(VOTE))},
        {_DENOMINATOR: total([a.exp(score - a.column(_GREATEST)) for score in scores])},
    )


def score_columns(model: Model) -> list[str]:
    """The columns that the functions below read."""
    return [_SCORES, _GREATEST, _DENOMINATOR] if _needs_softmax(model) else [_SCORES]


def probability_of(a: RowAlgebra[T], model: Model, index: T) -> T:
    return _probability(a, model, a.element(a.column(_SCORES), index))


def for_each_class(rows: Relation, model: Model, kept: list[str]) -> Relation:
    """The `kept` columns once for each class, with its index as `CLASS`, and its `PROBABILITY`."""
    a = rows.a
    scores, *others = score_columns(model)
    classes = len(model.target.classes)
    rows = rows.unpivoted([*kept, *others], CLASS, PROBABILITY, a.column(scores), classes)
    return rows.with_columns({PROBABILITY: _probability(a, model, a.column(PROBABILITY))})


def _probability(a: RowAlgebra[T], model: Model, score: T) -> T:
    if not _needs_softmax(model):
        return score
    return a.exp(score - a.column(_GREATEST)) / a.column(_DENOMINATOR)


def _needs_softmax(model: Model) -> bool:
    return model.method is Method.BOOSTING and len(model.target.classes) > 2


def _score_names(model: Model) -> list[str]:
    return [f"class_score{index}" for index in range(len(model.target.classes))]
