"""Gives a model a calibration: an ensemble as its link, and a single tree in its nodes."""

import math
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
    if model.method is Method.TREE:
        return _calibrate_tree(model, curve)
    return replace(model, link=curve)


def _calibrate_tree(model: Model, curve: Calibration) -> Model:
    """The nodes lose any class weights, so that a parent has the mean probability of its rows."""
    nodes = list(model.trees[0].nodes)
    first_factor, second_factor = (each or 1.0 for each in model.class_weights or (1.0, 1.0))
    for index, node in reversed(list(enumerate(nodes))):  # children before their parents
        if node.split:
            left, right = nodes[node.left], nodes[node.right]
            weight = left.weight + right.weight
            value = tuple(map(math.fsum, zip(left.value, right.value, strict=True)))
        else:
            weight = node.value[0] / first_factor + node.value[1] / second_factor
            value = tuple(weight * _calibrate_share(node, curve, label) for label in (0, 1))
        nodes[index] = replace(node, weight=weight, value=value)
    unweighted = (1.0,) * len(model.class_weights)
    return replace(model, trees=(Tree(tuple(nodes)),), class_weights=unweighted)


def _calibrate_share(leaf: Node, curve: Calibration, label: int) -> float:
    scores = Scores(ArrayAlgebra(), lambda _: leaf.shares[1], count=1, may_overflow=False)
    return float(curve.inverse(scores, label))
