"""Path contributions by a direct walk of the trees, in exact arithmetic."""

from collections import defaultdict
from fractions import Fraction

import numpy as np

from sqltree.model.model import Method
from tests.support.ensembles import leaves_by_tree


def walked_contributions(model, table, weight_of=lambda node: node.cover or node.weight):
    """By row, then column with the base value last, then class or else the one score."""
    classes = len(model.target.classes)
    scores = classes if classes > 2 else 1
    found = defaultdict(Fraction)
    for row, leaves in enumerate(leaves_by_tree(model, table)):
        for score, baseline in enumerate(model.baselines):
            found[row, -1, score] += Fraction(baseline)
        for index, (tree, leaf) in enumerate(zip(model.trees, leaves, strict=True)):
            own = [index % scores] if model.method is Method.BOOSTING else range(scores)
            for score in own:
                means = _means(model, tree, score, weight_of)
                found[row, -1, score] += means[0]
                at = 0
                while at != leaf:
                    node = tree.nodes[at]
                    child = node.right if leaf >= node.right else node.left  # nodes are in preorder
                    derivation = model.features[node.split.feature].derivation
                    columns = derivation.columns if derivation else [node.split.feature]
                    for column in columns:
                        found[row, column, score] += (means[child] - means[at]) / len(columns)
                    at = child
    result = np.zeros((len(table), len(model.columns) + 1, scores))
    for place, amount in found.items():
        result[place] = amount
    return result if scores > 1 else result[:, :, 0]


def _means(model, tree, score, weight_of):
    means = {}
    for index, node in reversed(list(enumerate(tree.nodes))):
        if node.split:
            sides = [
                (Fraction(weight_of(tree.nodes[at])), means[at]) for at in (node.left, node.right)
            ]
            means[index] = sum(w * mean for w, mean in sides) / sum(w for w, _ in sides)
        elif model.method is Method.BOOSTING:
            means[index] = Fraction(node.value[0])
        elif model.is_classifier:
            label = score if len(node.value) > 2 else -1
            means[index] = Fraction(node.value[label]) / Fraction(node.weight) / len(model.trees)
        else:
            means[index] = Fraction(node.value[0]) / len(model.trees)
    return means
