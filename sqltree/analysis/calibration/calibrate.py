"""Gives a model a calibration: an ensemble as its link, and a single tree in its nodes."""

from dataclasses import replace

from sqltree.analysis.calibration.counts import count_by_score
from sqltree.analysis.calibration.curves import fit_isotonic, fit_sigmoid
from sqltree.analysis.context import AnalysisContext
from sqltree.errors import InputError, suggest
from sqltree.expr.arrays import ArrayAlgebra
from sqltree.model.calibration import Calibration
from sqltree.model.links import Scores
from sqltree.model.model import Method, Model
from sqltree.model.tree import Node, Tree

_METHODS = {"sigmoid": fit_sigmoid, "isotonic": fit_isotonic}


def calibrate(
    context: AnalysisContext, X: object, y: object, method: object, sample_weight: object
) -> Model:
    """The arguments are those of an estimator's `calibrated`."""
    model = context.model
    if not isinstance(method, str) or method not in _METHODS:
        raise InputError(f"method {method!r} is not known; {suggest(method, _METHODS)}")
    if (classes := len(model.target.classes)) != 2:
        raise InputError(f"calibration needs a model of two classes, and this one has {classes}")
    curve = _METHODS[method](count_by_score(context, X, y, sample_weight))
    if model.method is not Method.TREE:
        return replace(model, link=curve)
    tree = Tree(tuple(_calibrate_node(node, curve) for node in model.trees[0].nodes))
    # The shares no longer have the class weights in them, so no rule may take those out.
    return replace(model, trees=(tree,), class_weights=(1.0,) * len(model.class_weights))


def _calibrate_node(node: Node, curve: Calibration) -> Node:
    scores = Scores(ArrayAlgebra(), lambda _: node.shares[1], count=1, may_overflow=False)
    value = (node.weight * float(curve.inverse(scores, label)) for label in (0, 1))
    return replace(node, value=tuple(value))
