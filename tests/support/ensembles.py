"""Ensembles, built or fitted, and what they should predict, in exact arithmetic."""

import math
import random
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa

import sqltree
from sqltree.estimators import loading
from sqltree.model import format as model_format
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import SCORE_UNIT, Method, Model, Target
from sqltree.model.tree import CategorySplit, ThresholdSplit
from tests.support.random_models import REGRESSION, leaves_of, model_of

AWKWARD = "a'b\"c\\ {x}\n--"
FEATURES = (
    Feature("x", Kind.FLOAT),
    Feature("score_0", Kind.INTEGER),  # clashes with a name that the exported SQL uses
    Feature(AWKWARD, Kind.STRING, categorical=True),
)
CATEGORIES = ["A", "O'Brien\n  {0}", "a", "a "]
BINARY = Target("y", Kind.STRING, ("no", "yes"))
THREE = Target("y", Kind.INTEGER, (3, 5, 8))
TARGETS = {"regression": REGRESSION, "binary": BINARY, "three": THREE}
KINDS = [f"{method}-{task}" for method in ("forest", "boosting") for task in TARGETS]


def estimator_of(model, **parameters):
    return loading.estimator_of(model).set_params(**parameters)


def forest_of(preorders, target, features=FEATURES):
    """Each tree is given as for `model_of`."""
    trees = tuple(model_of(features, nodes, target).trees[0] for nodes in preorders)
    return _checked(Model(f"RandomForest{_task(target)}", {}, target, features, trees))


def boosted_of(preorders, target, baselines, features=FEATURES):
    def stepped(node):
        value = round(node.value[0] / SCORE_UNIT) * SCORE_UNIT if target.classes else node.value[0]
        return replace(node, value=(value,))

    trees = (model_of(features, nodes).trees[0] for nodes in preorders)
    trees = tuple(replace(tree, nodes=tuple(map(stepped, tree.nodes))) for tree in trees)
    name = f"GradientBoosting{_task(target)}"
    model = Model(name, {}, target, features, trees, tuple(baselines))
    return _checked(replace(model, link=model.implied_link))


def random_ensemble(kind, trees=18, depth=3, target=None):
    """Full trees, but for the second, which is a leaf. `kind` is one of `KINDS`."""
    method, task = kind.split("-")
    rng, target = random.Random(kind), target or TARGETS[task]

    def grow(levels):
        if levels:
            return [_split(rng), *grow(levels - 1), *grow(levels - 1)]
        if method == "forest" and target.classes:
            return [tuple(float(rng.randint(1, 7)) for _ in target.classes)]
        return [(rng.uniform(-1, 1),)]

    preorders = [grow(0 if index == 1 else depth) for index in range(trees)]
    if method == "forest":
        return forest_of(preorders, target)
    scores = len(target.classes) if len(target.classes) > 2 else 1
    return boosted_of(preorders, target, [0.25 - score / 8 for score in range(scores)])


def random_rows(rows=60):
    rng = random.Random(0)
    return pa.table(
        {
            "id": range(rows),
            "x": [rng.choice([rng.random()] * 8 + [None]) for _ in range(rows)],
            "score_0": [rng.choice([*range(20), None]) for _ in range(rows)],
            AWKWARD: [rng.choice([*CATEGORIES, "unseen", None]) for _ in range(rows)],
        }
    )


def leaves_by_tree(model, table):
    records = table.to_pylist()
    return np.array([leaves_of(replace(model, trees=(t,)), records) for t in model.trees]).T


def exact_results(model, table):
    """Each row's probabilities, or its prediction alone, rounded only at the end."""
    results = []
    for leaves in leaves_by_tree(model, table):
        nodes = [tree.nodes[leaf] for tree, leaf in zip(model.trees, leaves, strict=True)]
        combine = _mean if model.method is Method.FOREST else _boost
        results.append(list(map(float, combine(model, nodes))))
    return np.array(results)


def _mean(model, nodes):
    by_tree = [
        [
            Fraction(value) / Fraction(node.weight if model.is_classifier else 1)
            for value in node.value
        ]
        for node in nodes
    ]
    return [sum(values) / len(nodes) for values in zip(*by_tree, strict=True)]


def _boost(model, nodes):
    count = len(model.baselines)
    scores = [
        math.fsum([baseline, *(node.value[0] for node in nodes[index::count])])
        for index, baseline in enumerate(model.baselines)
    ]
    if not model.is_classifier:
        return scores
    powers = [Decimal(score).exp() for score in ([0, *scores] if count == 1 else scores)]
    return [power / sum(powers) for power in powers]


def _split(rng):
    feature, missing_left = rng.randrange(3), rng.random() < 0.5
    if feature == 2:
        return CategorySplit(2, tuple(sorted(rng.sample(CATEGORIES, 2))), True, missing_left)
    return ThresholdSplit(feature, rng.randrange(20) if feature else rng.random(), missing_left)


def _task(target):
    return "Classifier" if target.classes else "Regressor"


def _checked(model):
    return model_format.loads(model_format.dumps(model))


def noisy_table(rows, classes, seed=0):
    """Columns that float32 holds exactly, a target y (a quantity for no classes) and weights w."""
    random = np.random.default_rng(seed)
    columns = {name: random.integers(0, 40, rows) / 4 for name in "abc"}
    signal = columns["a"] / 3 + np.sin(columns["b"]) + random.normal(size=rows)
    y = np.digitize(signal, np.linspace(0.5, 3, classes + 1)[1:-1]) if classes else signal
    return pa.table(columns | {"y": y, "w": random.uniform(0.5, 2, rows)})


def fit(method, table, weight=None, **parameters):
    """A regressor if y is of floats. `method` begins the estimator's name."""
    role = "Regressor" if pa.types.is_floating(table["y"].type) else "Classifier"
    parameters = {"n_estimators": 3, "max_depth": 2, "exclude": ["w"]} | parameters
    return getattr(sqltree, method + role)(**parameters).fit(table, "y", weight)
