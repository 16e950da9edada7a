"""Reads scikit-learn's fitted trees, forests and boosting from their attributes.

All send `x <= threshold` left, have a side for missing values, and take an unseen category for
missing. Histogram boosting compares doubles. The others first round each input to a float32.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sqltree.errors import InputError, listing
from sqltree.model.importers import float32, inputs
from sqltree.model.importers.columns import Column, Hints, set_bits
from sqltree.model.importers.settings import read_sklearn_settings
from sqltree.model.importers.trees import (
    REGRESSION,
    Objective,
    boosted_model,
    preorder,
    target_of,
)
from sqltree.model.links import IDENTITY, LOG, LOGIT
from sqltree.model.model import ESTIMATOR_NAMES, Library, Method, Model, Target
from sqltree.model.records import is_missing
from sqltree.model.tree import CategorySplit, Node, Split, Tree

_LIBRARY = Library.SCIKIT_LEARN
_EXPECTED = (
    "a fitted DecisionTree, ExtraTree, RandomForest, ExtraTrees, GradientBoosting or "
    "HistGradientBoosting classifier or regressor"
)
_LINKS = {
    "IdentityLink": Objective(IDENTITY),
    "LogLink": Objective(LOG),
    "LogitLink": Objective(LOGIT),
    "HalfLogitLink": Objective(LOGIT, factor=2.0),
    "MultinomialLogit": Objective(LOGIT),
}
_BARELY_POSITIVE = 1e-30
_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "impurity", "n_node_samples"),
    *("weighted_n_node_samples", "missing_go_to_left", "left_cat_bitset", "split_kind"),
}
_HISTOGRAM_NODE_FIELDS = {
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right"),
    *("gain", "depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
}
_LEAF, _NUMERIC, _BITSET, _HASH = -1, 0, 1, 2
_SPLIT_KINDS = (_LEAF, _NUMERIC, _BITSET, _HASH)


class _EncodedColumn(Column):
    """A categorical feature, whose values the estimator's own `OrdinalEncoder` turns into codes."""

    def __init__(self, index: int, name: str, categories: Sequence[object]) -> None:
        # They are sorted, and then come None and NaN. Only NaN is missing: None is a category.
        present = [value for value in categories if not is_missing(value)]
        has_none = any(value is None for value in categories)
        if has_none and len(categories) > len(present) + 1:
            raise InputError(f"it tells None from NaN in {name!r}, and SQL has only NULL")
        super().__init__(index, name, values=present)
        self.code_count = len(present) + 1 if has_none else len(present)
        self._none_code = len(present) if has_none else None

    def among(self, codes: Iterable[int], *, left: bool, missing_left: bool) -> CategorySplit:
        listed = set(codes)
        split = super().among(listed - {self._none_code}, left=left, missing_left=missing_left)
        if self._none_code is None:
            return split
        return replace(split, missing_left=(self._none_code in listed) == left)


def read_sklearn(x: Any, hints: Hints) -> Model:
    x = _unwrap(x)
    classes = inputs.class_names(x, _LIBRARY)
    if "BaseDecisionTree" in classes:
        read, fitted = _tree, "tree_"
    elif "ForestClassifier" in classes or "ForestRegressor" in classes:
        read, fitted = _forest, "estimators_"
    elif "BaseGradientBoosting" in classes:
        read, fitted = _boosting, "estimators_"
    elif "BaseHistGradientBoosting" in classes:
        read, fitted = _histogram_boosting, "_predictors"
    else:
        raise inputs.refusal(x, _LIBRARY, _EXPECTED)
    if not hasattr(x, fitted):
        raise inputs.not_fitted(x)
    with inputs.parsing(f"this {type(x).__name__}", _LIBRARY):
        inputs.check_predicts_as_library(x, _LIBRARY)
        if getattr(x, "n_outputs_", 1) > 1:
            raise InputError("it predicts several targets, and sqltree only one")
        names = hints.names(getattr(x, "feature_names_in_", ()), x.n_features_in_)
        target = target_of(x.classes_) if hasattr(x, "classes_") else REGRESSION
        model = read(x, _columns(x, names, hints), target)
        return replace(model, parameters=read_sklearn_settings(x, model))


def _columns(x: Any, names: Sequence[str], hints: Hints) -> list[Column]:
    columns = [Column(at, name, values=hints.categories.get(name)) for at, name in enumerate(names)]
    if getattr(x, "is_categorical_", None) is None:
        return columns
    if x._preprocessor is None:
        raise InputError("it is one tree of a forest, which holds its categories; import that")
    transformers = x._preprocessor.named_transformers_
    encoder = transformers["encoder" if "encoder" in transformers else "categorical"]
    coded = np.flatnonzero(x.is_categorical_).tolist()
    for at, categories in zip(coded, encoder.categories_, strict=True):
        if names[at] in hints.categories:
            raise InputError(
                f"it has its own categories for {names[at]!r}; leave that out of categories"
            )
        columns[at] = _EncodedColumn(at, names[at], categories)
    return columns


def _unwrap(x: Any) -> Any:
    """The estimator that a search chose, or that a pipeline passes its input to unchanged."""
    classes = inputs.class_names(x, _LIBRARY)
    if "BaseSearchCV" in classes and hasattr(x, "best_estimator_"):
        return _unwrap(x.best_estimator_)
    if "Pipeline" not in classes:
        return x
    *steps, last = (step for _, step in x.steps)
    if transforms := [type(s).__name__ for s in steps if s is not None and s != "passthrough"]:
        raise InputError(
            "cannot import this Pipeline: sqltree cannot keep its transforms, "
            f"{listing(transforms)}; import its last step, pipeline[-1], and score columns that "
            "are already transformed"
        )
    return _unwrap(last)


def _tree(x: Any, columns: Sequence[Column], target: Target) -> Model:
    return _averaging_model(Method.TREE, [x], columns, target)


def _forest(x: Any, columns: Sequence[Column], target: Target) -> Model:
    model = _averaging_model(Method.FOREST, x.estimators_, columns, target)
    return replace(model, ensemble_rows=int(getattr(x, "_n_samples", 0)))


def _averaging_model(
    method: Method, trees: Sequence[Any], columns: Sequence[Column], target: Target
) -> Model:
    return Model(
        ESTIMATOR_NAMES[method, target.task],
        {},
        target,
        tuple(column.feature for column in columns),
        tuple(Tree(tuple(_nodes(tree.tree_, columns, bool(target.classes)))) for tree in trees),
        imported_from=_LIBRARY,
    )


def _nodes(tree: Any, columns: Sequence[Column], is_classifier: bool = False) -> list[Node]:
    """The nodes of a `sklearn.tree._tree.Tree`."""
    nodes = tree.__getstate__()["nodes"]
    inputs.check_known("nodes' field", nodes.dtype.names, _NODE_FIELDS)
    has_kinds = "split_kind" in nodes.dtype.names  # from release 1.10
    kinds = nodes["split_kind"].tolist() if has_kinds else [_NUMERIC] * len(nodes)
    inputs.check_known("kind of split", kinds, _SPLIT_KINDS)
    weights, values = nodes["weighted_n_node_samples"], tree.value[:, 0]
    if not (weights > 0).all():
        raise InputError("a node has no positive weight, as negative sample weights can cause")
    if is_classifier:
        values = values / values.sum(axis=1, keepdims=True) * weights[:, None]
    lefts, rights, impurities = nodes["left_child"], nodes["right_child"], nodes["impurity"]
    totals = impurities * weights
    gains = (totals - totals[lefts] - totals[rights]) / weights
    arrays = (nodes["n_node_samples"], weights, values, impurities, gains, lefts, rights)
    records = list(zip(*(array.tolist() for array in arrays), strict=True))
    features, thresholds = nodes["feature"].tolist(), nodes["threshold"].tolist()
    missing_lefts = nodes["missing_go_to_left"].astype(bool).tolist()

    def split_at(at: int) -> Split:
        column: Column = columns[features[at]]
        missing_left = missing_lefts[at]
        if kinds[at] == _NUMERIC:
            return column.up_to(float32.last_up_to(thresholds[at]), missing_left=missing_left)
        assert isinstance(column, _EncodedColumn)
        words = nodes["left_cat_bitset"][at].tolist()
        codes = (
            set_bits(words) if kinds[at] == _BITSET else _draw_codes(words[0], column.code_count)
        )
        return column.among(codes, left=True, missing_left=missing_left)

    def node_at(at: int) -> Node:
        rows, weight, value, impurity, gain, left, right = records[at]
        if left < 0:
            return Node(rows, weight, tuple(value), impurity)
        return Node(rows, weight, tuple(value), impurity, gain, split_at(at), left, right)

    return preorder(0, node_at)


def _draw_codes(seed: int, count: int) -> list[int]:
    """The codes that an extra tree sends left: those whose hash, which is lowbias32, is odd."""
    hashes = np.arange(count, dtype=np.uint32) ^ np.uint32(seed)
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        hashes = (hashes ^ hashes >> shift) * np.uint32(multiplier)
    return list(map(int, np.flatnonzero((hashes ^ hashes >> 16) & 1)))


def _objective(x: Any, target: Target) -> Objective:
    if (link := type(x._loss.link).__name__) not in _LINKS:
        raise InputError(f"its loss has the link {link}, which has no counterpart in sqltree")
    return replace(_LINKS[link], target=target)


def _boosting(x: Any, columns: Sequence[Column], target: Target) -> Model:
    init_classes = inputs.class_names(x.init_, _LIBRARY)
    is_dummy = "DummyClassifier" in init_classes or "DummyRegressor" in init_classes
    if x.init_ != "zero" and not (is_dummy and x.init_.strategy != "stratified"):
        raise InputError(f"it starts from the predictions of another model, init={x.init_!r}")
    baselines = x._raw_predict_init(np.zeros((1, len(columns)), np.float32))[0].tolist()
    if len(target.classes) == 2:
        # Here a score of exactly 0 gives the second class, and in sqltree the first.
        baselines = [baselines[0] or _BARELY_POSITIVE]

    def as_step(node: Node) -> Node:
        step = x.learning_rate * node.value[0]
        return replace(node, value=(step,), impurity=0.0, gain=node.gain * node.weight)

    trees = [list(map(as_step, _nodes(tree.tree_, columns))) for tree in x.estimators_.ravel()]
    return boosted_model(_LIBRARY, columns, _objective(x, target), baselines, trees)


def _histogram_boosting(x: Any, columns: Sequence[Column], target: Target) -> Model:
    # Its trees number the categorical features first.
    ordered = sorted(columns, key=lambda column: not isinstance(column, _EncodedColumn))

    def split_of(record: Any, bitsets: Any) -> Split:
        column: Column = ordered[record["feature_idx"]]
        missing_left = bool(record["missing_go_to_left"])
        if not record["is_categorical"]:
            return column.up_to(float(record["num_threshold"]), missing_left=missing_left)
        codes = set_bits(bitsets[record["bitset_idx"]].tolist())
        return column.among(codes, left=True, missing_left=missing_left)

    def nodes_of(predictor: Any) -> list[Node]:
        inputs.check_known("nodes' field", predictor.nodes.dtype.names, _HISTOGRAM_NODE_FIELDS)

        def node_at(at: int) -> Node:
            record = predictor.nodes[at]
            if record["is_leaf"]:
                rows = int(record["count"])
                return Node(rows, float(rows), (float(record["value"]),), 0.0)
            split = split_of(record, predictor.raw_left_cat_bitsets)
            left, right = int(record["left"]), int(record["right"])
            return Node(0, 0.0, (), 0.0, float(record["gain"]), split, left, right)

        return preorder(0, node_at)

    trees = [nodes_of(predictor) for iteration in x._predictors for predictor in iteration]
    baselines = x._baseline_prediction.ravel().tolist()
    return boosted_model(_LIBRARY, columns, _objective(x, target), baselines, trees)
